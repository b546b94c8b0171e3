"""The error of each frequency: exactly on the circle, and along a projection for data."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, ComplexArray
from ..checks import real_vector, require_memory
from ..data import Data
from ..solution import Solution, require_states
from ..torus import spectra
from ..torus.functions import WIDEST
from ..torus.linearised import function_changes
from ..torus.state import TorusState
from .observations import Observations, checked_threshold, has_tangent_kernel
from .peaks import leading_frequencies, strongest, waves
from .report import FrequencyErrors

_SEARCHED_BAND = {1: 4096, 2: 128, 3: 32}
_WORST_CONDITION = 10.0  # of a fit that can still tell its frequencies apart


def spectrum(
    solution: Solution,
    k: ArrayLike | None = None,
    *,
    direction: ArrayLike | None = None,
    data: Data | None = None,
    relative_to: str | None = None,
    threshold: float = 0.1,
    predict: bool = True,
) -> FrequencyErrors:
    """|f̂(k) − f̂*(k)| / |f̂*(k)| over time, with the linearised kernel's prediction.

    Args:
        k: Angular frequencies, as in sin(kx); on a torus, the lengths of wave vectors. By default,
            up to six that matter in the target.
        direction: The line onto which inputs are projected, as by Xu et al. By default, their
            first principal component.
        data: Where to look. By default the training data, or the whole torus if f* is known.
        relative_to: "target", or "start" for the error at the first saved time. The latter is the
            default only where the flow has no target.
        threshold: The relative error that counts as converged.
        predict: Whether to compute the prediction, which can cost as much as the run.
    """
    require_states(solution)
    threshold, first = checked_threshold(threshold), solution[0]
    is_exact = isinstance(first, TorusState) and data is None and first._problem.data is None
    if relative_to is None:
        relative_to = "start" if is_exact and first._problem.target is None else "target"
    if relative_to not in ("target", "start"):
        raise ValueError(f'relative_to must be "target" or "start", not {relative_to!r}')
    if direction is not None and is_exact:
        raise ValueError(
            "a torus is analysed as a whole, not in one direction; leave direction out"
        )
    chosen = None if k is None else np.unique(np.abs(real_vector("k", k)))
    if is_exact:
        chosen, target, gaps, scale = _on_torus(solution, chosen, relative_to, predict)
        method = f"Fourier coefficients on {first._domain!r}"
    else:
        seen = Observations(solution, data)
        p = _projected(seen.x, direction)
        if chosen is None:
            _require_variation(seen.y)
            is_periodic = seen.scales is not None and len(seen.scales) == 1
            chosen = leading_frequencies(
                p, seen.y, first._domain._scales[0] if is_periodic else None
            )
        transform, method = _transform(p, chosen, seen.x.shape[1])
        residuals = seen.residuals(predict)
        target, gaps = (
            np.hypot(*(np.linalg.norm(part @ values, axis=-1) for part in transform))
            for values in (seen.y, residuals)
        )
        scale = float(np.abs(seen.y).max() + np.abs(residuals[0, 0]).max())
    reference = target if relative_to == "target" else gaps[0, 0]
    if (absent := reference <= 1e-13 * scale).any():
        raise ValueError(
            f"the {relative_to} has nothing at frequency {chosen[absent][0]:g} for the error to "
            "be relative to; give other frequencies as k, or change relative_to"
        )
    errors = gaps / reference
    predicted = errors[1] if len(errors) > 1 else None
    return FrequencyErrors(solution.t, errors[0], predicted, threshold, method, k=chosen)


def _require_variation(y: Array) -> None:
    if not np.ptp(y, axis=0).any():
        raise ValueError("the labels are constant, so they have no frequencies")


def _on_torus(
    solution: Solution, k: Array | None, relative_to: str, predict: bool
) -> tuple[Array, Array, Array, float]:
    """The frequencies, the target's amplitudes, those of the errors, and the scale of rounding."""
    first: TorusState = solution[0]
    problem, scales = first._problem, first._domain._scales
    profile, goal, dim = problem.feature or problem.kernel, problem.target_function, len(scales)
    if k is None:
        bands = spectra.least(spectra.most(profile.bands, (1,) * dim), (_SEARCHED_BAND[dim],) * dim)
        box = goal.modes(bands) - (relative_to == "start") * first._function.modes(bands)
        lengths, norms = _shells(bands, scales)
        k = lengths[1 + strongest(norms(box)[1:])]
    bands = tuple(min(math.ceil(1.001 * k[-1] / scale), WIDEST[dim]) for scale in scales)
    lengths, norms = _shells(bands, scales)
    nearest = np.searchsorted((lengths[1:] + lengths[:-1]) / 2, k)
    if (misses := np.abs(lengths[nearest] - k) > 1e-3 * k).any():
        raise ValueError(
            f"no wave on {first._domain!r} has the frequency {k[misses][0]:g}, since waves have "
            f"whole numbers of periods; the nearest is {lengths[nearest][misses][0]:.6g}"
        )
    nearest, target = np.unique(nearest), goal.modes(bands)
    runs = [[norms(state._function.modes(bands) - target)[nearest] for state in solution]]
    if predict and has_tangent_kernel(solution):
        gap = first._function.modes(bands) - target
        changes = function_changes(first, solution.t - first.t, max(bands))
        runs.append([norms(gap + change.modes(bands))[nearest] for change in changes])
    scale = float(np.abs(profile.coefficients).max())
    return lengths[nearest], norms(target)[nearest], np.array(runs), scale


def _shells(bands: spectra.Bands, scales: Array) -> tuple[Array, Callable[[ComplexArray], Array]]:
    """The lengths that wave vectors have, and the function for a box's norm at each length."""
    lengths = np.sqrt(spectra.squares(bands, scales))
    rounded = np.round(lengths / scales.min(), 9).ravel()
    _, firsts, shell = np.unique(rounded, return_index=True, return_inverse=True)
    pairs = 1 + (spectra.wavenumbers(bands)[-1] > 0)

    def norms(box: ComplexArray) -> Array:
        return np.sqrt(np.bincount(shell, (pairs * np.abs(box) ** 2).ravel()))

    return lengths.ravel()[firsts], norms


def _projected(x: Array, direction: ArrayLike | None) -> Array:
    centred = x - x.mean(axis=0)
    if direction is not None:
        line = real_vector("direction", direction)
        if len(line) != x.shape[1]:
            raise ValueError(f"direction must have {x.shape[1]} entries, not {len(line)}")
        if not np.ptp(centred @ line):
            raise ValueError("the inputs do not vary along direction")
    elif x.shape[1] == 1:
        line = np.ones(1)
    else:
        from scipy.sparse.linalg import svds

        line = svds(centred, 1, v0=np.random.default_rng(0).normal(size=min(x.shape)))[2][0]
    return np.asarray(centred @ (line / np.linalg.norm(line)))


def _transform(p: Array, k: Array, dim: int) -> tuple[Array, str]:
    """Two matrices that give each frequency's cosine and sine parts, and the method's name.

    On an even grid over whole periods both methods are the discrete Fourier transform. Elsewhere
    plain sums leak one frequency into another, which a joint fit avoids.
    """
    require_memory(f"{len(k):,} frequencies", 8 * len(k) * len(p), "Give fewer.")
    moving = k[k > 0]
    design, method = waves(p, moving), "Fourier sums"
    if dim == 1 and (rows := _least_squares(design)) is not None:
        method = "A least-squares fit of the frequencies"
    else:
        rows = (design - np.append(0, design.mean(axis=0)[1:])).T / len(p)
    cosines, sines = rows[1 : 1 + len(moving)], rows[1 + len(moving) :]
    if len(moving) < len(k):
        cosines, sines = np.vstack([rows[0], cosines]), np.vstack([0 * p, sines])
    return np.array([cosines, sines]), method + " along a projection" * (dim > 1)


def _least_squares(design: Array) -> Array | None:
    """The matrix that fits these columns to any values, if it can tell them apart."""
    if design.shape[1] > min(len(design), 1025):
        return None
    squares, axes = np.linalg.eigh(design.T @ design)
    if squares[-1] > _WORST_CONDITION**2 * squares[0]:
        return None
    return np.asarray((axes / squares) @ axes.T @ design.T)
