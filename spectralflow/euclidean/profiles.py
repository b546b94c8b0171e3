"""Radial functions K(r) in the form that the pair sums take, plain or blurred by a Gaussian."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from spectralflow_kernels import radial
from spectralflow_kernels.radial import CELLS_PER_OCTAVE, OCTAVES

from ..arrays import CUBIC_THROUGH_FOUR_POINTS, Array
from ..checks import UserFunction, check_derivative
from ..storable import Storable
from .sums import pair_sums

_BLUR_REACH = 3e4  # in deviations; beyond it the blur changes K by under a part in 10⁹
_BLUR_NODES, _QUADRATURE_NODES = 600, 300

Radial = Callable[[Array], Array]


class Profile(Storable, ABC):
    def __init__(self) -> None:
        self._blurred: dict[tuple[int, float], Any] = {}

    @property
    @abstractmethod
    def plain(self) -> Any: ...

    def at(self, r: Array) -> tuple[Array, Array]:
        """K and K′/r."""
        sums = pair_sums(
            self.plain, r.reshape(-1, 1), np.zeros((1, 1)), np.ones(1), np.ones((1, 0))
        )
        return sums[:, 0].reshape(r.shape), sums[:, 1].reshape(r.shape)

    def compiled(self, dim: int, variance: float) -> tuple[float, Any]:
        """A factor and a profile for E K(‖x + ξ‖), where ξ is normal with this variance.

        Taking K′/r commutes with the blur if the dimension rises by 2, so one rule gives both.
        """
        if variance and (dim, variance) not in self._blurred:
            value = _blur(lambda r: self.at(r)[0], dim, math.sqrt(variance))
            slope = _blur(lambda r: self.at(r)[1], dim + 2, math.sqrt(variance))
            table = radial.Tabulated(_table(value), _table(slope), float(value(np.zeros(1))[0]))
            self._blurred[dim, variance] = table
        return 1.0, self._blurred[dim, variance] if variance else self.plain


class GaussianProfile(Profile):
    def __init__(self, sigma: float) -> None:
        self.sigma = sigma

    @property
    def plain(self) -> Any:
        return radial.Gaussian(-1 / self.sigma**2)

    def compiled(self, dim: int, variance: float) -> tuple[float, Any]:
        wider = self.sigma**2 + variance
        return (self.sigma**2 / wider) ** (dim / 2), radial.Gaussian(-1 / wider)


class DistanceProfile(Profile):
    @property
    def plain(self) -> Any:
        return radial.Distance()


class TableProfile(Profile):
    def __init__(self, values: Array, slopes: Array, at_zero: float) -> None:
        super().__init__()
        if not values.shape == slopes.shape == (CELLS_PER_OCTAVE * OCTAVES, 4):
            raise ValueError("a radial kernel's table has the wrong shape")
        self.values, self.slopes, self.at_zero = values, slopes, float(at_zero)

    @classmethod
    def sampled(cls, value: UserFunction, derivative: UserFunction) -> "TableProfile":
        """A kernel that diverges at 0 counts as 0 there: a particle does not act on itself."""
        r = np.geomspace(1e-3, 1e3, 400)
        claimed, _ = r * derivative.unchecked(r), value.unchecked(r)
        check_derivative(
            derivative.name, lambda step: value.unchecked(r * (1 + step)), claimed, value.rounding
        )
        for function in value, derivative:
            function(np.geomspace(2.0 ** (-OCTAVES / 4), 1e-3, 100))  # which must be finite
        at_zero, nearest, near = value.unchecked(np.array([0, 1e-12, 1e-10]))
        if not math.isfinite(at_zero):  # as sin(r)/r is not, though it has a limit
            at_zero = nearest if math.isclose(nearest, near, rel_tol=1e-3, abs_tol=1e-9) else 0.0
        return cls(_table(value.unchecked), _table(lambda r: derivative.unchecked(r) / r), at_zero)

    @property
    def plain(self) -> Any:
        return radial.Tabulated(self.values, self.slopes, self.at_zero)


def _table(function: Radial) -> Array:
    """Cubics in r². They are NaN where the function oscillates too fast for them."""
    from scipy.ndimage import binary_opening

    octaves, cells = np.divmod(np.arange(CELLS_PER_OCTAVE * OCTAVES), CELLS_PER_OCTAVE)
    shares = 1 + (cells[:, None] + np.array([0, 1 / 3, 2 / 3, 1, 1 / 2])) / CELLS_PER_OCTAVE
    r = np.sqrt(np.ldexp(shares, octaves[:, None] - OCTAVES // 2))
    with np.errstate(all="ignore"):
        values = function(r.ravel()).reshape(r.shape)
        pieces: Array = (values[:, :4] - values[:, :1]) @ CUBIC_THROUGH_FOUR_POINTS
        pieces[:, 0] = values[:, 0]
        errors = np.abs(pieces @ 0.5 ** np.arange(4) - values[:, 4])
    peaks = np.pad(np.abs(values).reshape(OCTAVES, -1).max(axis=1), (15, 0))
    nearby = np.lib.stride_tricks.sliding_window_view(peaks, 16).max(axis=1)[octaves]
    # A kink spoils one cell only, and close to 0 the function's own rounding may be to blame.
    pieces[binary_opening((errors > 1e-6 * nearby) & (r[:, 0] > 1e-3), np.ones(4, bool))] = np.nan
    return pieces


def _blur(function: Radial, dim: int, deviation: float) -> Radial:
    """By quadrature over the noncentral chi law of ‖x + ξ‖ at some r, and a spline between."""
    from scipy.interpolate import make_interp_spline
    from scipy.special import hyp0f1, ive, roots_legendre

    places = np.linspace(0, math.asinh(_BLUR_REACH), _BLUR_NODES)
    r = np.maximum(np.sinh(places), 1e-9)[:, None]
    nodes, weights = roots_legendre(_QUADRATURE_NODES)
    centre = np.sqrt(r**2 + dim)
    low, high = np.maximum(centre - 9, 0), centre + 9
    norms = low + (high - low) * ((nodes + 1) / 2) ** 2  # crowded at 0, where K may be singular
    order, z = dim / 2 - 1, r * norms
    logs = np.log(np.maximum(bessel := ive(order, z), 1e-280))
    small = z[underflows := bessel < 1e-280]
    logs[underflows] = np.log(hyp0f1(dim / 2, small**2 / 4)) + order * np.log(small / 2)
    logs[underflows] -= math.lgamma(dim / 2) + small
    logs += dim / 2 * np.log(norms) - (norms - r) ** 2 / 2
    odds = weights * (nodes + 1) * np.exp(logs - logs.max(axis=1, keepdims=True))
    means = (odds * function(deviation * norms)).sum(axis=1) / odds.sum(axis=1)
    known = int(np.append(np.isfinite(means), False).argmin())
    if known < 6:
        raise ValueError("the radial kernel oscillates too fast to be smoothed; lower smoothing")
    mirrored = np.append(-places[known - 1 : 0 : -1], places[:known])
    spline = make_interp_spline(mirrored, np.append(means[known - 1 : 0 : -1], means[:known]), k=5)

    def blurred(r: Array) -> Array:
        near = spline(np.arcsinh(r / deviation), extrapolate=False)
        return np.where(r < _BLUR_REACH * deviation * (1 - 1e-9), near, function(r))

    return blurred
