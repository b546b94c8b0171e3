"""The filtering method of Xu et al.: a Gaussian mean splits labels into a low and a high part."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels.radial import Gaussian

from ..arrays import Array
from ..checks import number
from ..data import Data
from ..euclidean.sums import pair_sums
from ..solution import Solution, require_states
from .observations import Observations, checked_threshold
from .report import FrequencyErrors

_NARROWEST = 1e-5  # as a share of the inputs' radius, for the default width
_PROBES = 256

Rows = NDArray[np.intp] | None


def filtering(
    solution: Solution,
    width: float | None = None,
    *,
    data: Data | None = None,
    threshold: float = 0.1,
    predict: bool = True,
) -> FrequencyErrors:
    """The relative errors of the low and the high part of f, over time.

    The low part at a sample is the mean over all samples, weighted by exp(−‖x − x′‖²/2·width²),
    and the high part is the rest. Neither includes the overall mean. By default the `width`
    gives the labels' high part half their standard deviation. The other arguments are those of
    `spectrum`.
    """
    require_states(solution)
    threshold, seen = checked_threshold(threshold), Observations(solution, data)
    x, y = seen.x, seen.y
    if seen.scales is not None:  # each axis of a torus becomes a ring
        x = np.hstack([wave(x * seen.scales) / seen.scales for wave in (np.cos, np.sin)])
    if not np.ptp(y, axis=0).any():
        raise ValueError("the target is constant, so it has no high part")
    radius = float(np.linalg.norm(x - x.mean(axis=0), axis=1).max())
    smooth = partial(low_pass, x) if seen.grid is None else partial(_convolved, x, seen.grid)
    if width is None:
        width = _balanced_width(smooth, y, radius)
    width = number("width", width, above=0)

    residuals = seen.residuals(predict)
    whole = np.stack([y, *residuals.reshape(-1, *y.shape)], axis=1)
    whole -= whole.mean(axis=0)  # or an offset in the labels would be all of the low part
    low = smooth(whole.reshape(len(x), -1), width, None).reshape(whole.shape)
    norms = np.sqrt([np.einsum("ijc,ijc->j", part, part) for part in (low, whole - low)]).T
    if norms[0].min() <= 1e-6 * np.linalg.norm(whole[:, 0]):
        part, remedy = ("low", "smaller") if norms[0].argmin() == 0 else ("high", "larger")
        raise ValueError(f"at width={width:g} the labels have no {part} part; give a {remedy} one")
    errors = (norms[1:] / norms[0]).reshape(*residuals.shape[:2], 2)
    predicted = errors[1] if len(errors) > 1 else None
    method = f"A Gaussian filter of width {width:.3g}"
    return FrequencyErrors(solution.t, errors[0], predicted, threshold, method, width=width)


def low_pass(x: Array, values: Array, width: float, rows: Rows) -> Array:
    """Gaussian means of the values, at these rows of x or at all, in linear memory."""
    at = x if rows is None else x[rows]
    sums = pair_sums(Gaussian(-1 / width**2), at, x, np.ones(len(x)), values)
    return np.asarray(sums[:, 2:] / sums[:, 1:2])


def _convolved(x: Array, grid: tuple[int, ...], values: Array, width: float, rows: Rows) -> Array:
    """The same on an even grid over a torus, where every point has the same neighbourhood."""
    weights = np.exp(-np.sum((x - x[0]) ** 2, axis=1) / (2 * width**2))
    multiplier = np.fft.rfftn(weights.reshape(grid) / weights.sum()).real
    axes = range(1, 1 + len(grid))
    spectrum = np.fft.rfftn(values.T.reshape(-1, *grid), axes=axes)
    low = np.fft.irfftn(spectrum * multiplier, grid, axes).reshape(-1, len(x)).T
    return low if rows is None else low[rows]


def _balanced_width(
    smooth: Callable[[Array, float, Rows], Array], y: Array, radius: float
) -> float:
    """Bisection, with the high part measured at some of the samples."""
    probes = np.random.default_rng(0).permutation(len(y))[:_PROBES]
    wanted = np.linalg.norm((y - y.mean(axis=0))[probes]) / 2
    narrow, wide = _NARROWEST * radius, 4 * radius
    for _ in range(10):
        width = math.sqrt(narrow * wide)
        high = np.linalg.norm(y[probes] - smooth(y, width, probes))
        narrow, wide = (width, wide) if high < wanted else (narrow, width)
    return wide
