"""A kernel flow on the circle at one time, and its diagnostics."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Array, ComplexArray
from ..checks import drop_column_axis, real_array
from ..system import State, Variables
from .functions import MAX_WAVENUMBER, TWO_PI, PeriodicFunction
from .measures import UNIFORM, Atoms, Measure, mass, mean_product
from .problem import MIDPOINTS, Problem
from .transport import wasserstein

# A prime number of points, which no grid of particles resonates with.
_PROBES = TWO_PI * (np.arange(8191) + 0.5) / 8191


def at_points(name: str, points: ArrayLike, function: Callable[[Array], Array]) -> Any:
    """Evaluate at a number, an (n,) array or a column."""
    array = drop_column_axis(real_array(name, points))
    if array.ndim > 1:
        raise ValueError(f"{name} must have shape (n,) on the circle, not {array.shape}")
    return function(array.reshape(-1)).reshape(array.shape)[()]


def at_wavenumbers(k: ArrayLike, modes: Callable[[int], ComplexArray]) -> Any:
    """Pick coefficients of a real function, at wavenumbers of either sign."""
    array = real_array("k", k)
    if np.any(array % 1 != 0) or np.any(np.abs(array) > MAX_WAVENUMBER):
        raise ValueError(f"k must be whole numbers of size at most {MAX_WAVENUMBER:,}")
    sizes = np.abs(array).astype(np.intp)
    picked = modes(int(sizes.max(initial=0)))[sizes]
    return np.where(array < 0, np.conj(picked), picked)[()]


class CircleState(State):
    """The measure ρ at time `t`, with the function it represents."""

    def __init__(
        self,
        t: float,
        problem: Problem,
        held: Measure,
        *,
        smoothing: float | None = None,
        tail: float | None = None,
    ) -> None:
        self.t = t
        self._problem, self._held, self._smoothing, self._tail = problem, held, smoothing, tail

    @cached_property
    def _measure(self) -> Measure:
        if isinstance(self._held, Atoms) and self._smoothing is not None:
            return self._held.blurred(self._smoothing)
        return self._held

    @property
    def _density(self) -> PeriodicFunction:
        if isinstance(self._measure, Atoms):
            raise AttributeError(
                "point particles have no density; solve with SmoothedParticles or Spectral"
            )
        return self._measure

    @property
    def _cloud(self) -> Atoms:
        if not isinstance(self._held, Atoms):
            raise AttributeError("a spectral solution has no particles; solve with Particles")
        return self._held

    @cached_property
    def risk(self) -> float:
        """½·mean (f − f*)², over the data or `inputs` if the flow has them."""
        return self._problem.risk(self._measure)

    @cached_property
    def test_risk(self) -> float | None:
        """The risk over the whole circle of a flow that trains on `inputs`; otherwise None."""
        risk = self._problem.test_risk
        return None if risk is None else risk(self._measure)

    @cached_property
    def energy(self) -> float:
        """What the flow descends, which for this equation is the risk."""
        return self.risk

    def function(self, x: ArrayLike) -> Any:
        """f(x) = ∫φ(x, w)ρ(dw), or K∗ρ if the kernel has no feature."""
        return at_points("x", x, self._problem.represent(self._measure))

    def density(self, w: ArrayLike) -> Any:
        """ρ(w). A spectral density is not clipped, so it may dip below 0 by its own error."""
        if isinstance(self._measure, Atoms):
            raise ValueError(
                "point particles have no density; solve with SmoothedParticles or Spectral"
            )
        values = at_points("w", w, self._density)
        return values if self._smoothing is None else np.maximum(values, 0.0)

    @property
    def particles(self) -> Array:
        """The particles' angles in [0, 2π), in a fixed order."""
        return self._cloud.points.copy()

    @property
    def weights(self) -> Array:
        return self._cloud.weights.copy()

    def coefficients(self, k: ArrayLike) -> Any:
        """ρ̂(k) = ∫exp(−ikw)ρ(dw)/2π."""
        return at_wavenumbers(k, self._measure.modes)

    def frequency_error(self, k: ArrayLike) -> Any:
        """|f̂(k) − f̂*(k)|. With `Data` as the target, |mean (f(xᵢ) − yᵢ)·exp(−ikxᵢ)|."""
        problem, data = self._problem, self._problem.data

        def error(band: int) -> ComplexArray:
            if data is not None:
                return data.transform(data.residuals(self._measure), band)
            return problem.represent(self._measure).modes(band) - problem.target_function.modes(
                band
            )

        return np.abs(at_wavenumbers(k, error))

    @property
    def mass(self) -> float:
        return mass(self._measure)

    @property
    def min_density(self) -> float:
        values = self._density.resolved_values()
        place, width = TWO_PI * float(values.argmin()) / len(values), TWO_PI / len(values)
        return float(self.density(place + width * np.linspace(-1, 1, 257)).min())

    @property
    def l2_norm(self) -> float:
        """(∫ρ² dw)^½."""
        modes = self._density.coefficients
        return math.sqrt(TWO_PI * mean_product(modes, modes))

    @property
    def relative_entropy(self) -> float:
        """∫ρ·log(ρ/ρ*) dw, the paper's (128); with no target, against the uniform density."""
        problem = self._problem
        target = problem.target or (None if problem.data else UNIFORM)
        if not isinstance(target, PeriodicFunction):
            raise AttributeError("relative_entropy needs a target that is a density")
        own = self._density(MIDPOINTS)
        own[own < 1e-14 * own.max()] = 0.0  # a series cannot tell such values from 0
        wanted = problem.target_values
        if wanted is None:
            wanted = np.maximum(target(MIDPOINTS), 1e-16)
            if own[wanted < 1e-13].sum() > 1e-4 * own.sum():
                raise ValueError(
                    "relative_entropy needs the target's logarithm where it is below rounding; "
                    "give the target as a function"
                )
        from scipy.special import kl_div

        return float(TWO_PI * kl_div(own, wanted).mean())

    @property
    def tail(self) -> float | None:
        """The greatest |ρ̂(k)|/ρ̂(0) among the highest wavenumbers kept; None for particles."""
        return self._tail

    @staticmethod
    def _variables(states: Sequence["CircleState"]) -> Variables:
        if isinstance(states[0]._held, Atoms):
            clouds = [state._cloud for state in states]
            return {
                "particles": (("t", "particle"), np.array([cloud.points for cloud in clouds])),
                "weights": (("t", "particle"), np.array([cloud.weights for cloud in clouds])),
            }
        bands = np.array([state._density.band for state in states])
        modes = np.array([state._density.modes(bands.max()) for state in states])
        size = min(odd << (2 * int(bands.max()) // odd).bit_length() for odd in (4, 5, 6))
        return {
            "w": (("w",), TWO_PI * np.arange(size) / size),
            "k": (("k",), np.arange(modes.shape[1])),
            "density": (("t", "w"), np.fft.irfft(modes, size, norm="forward")),
            "coefficients": (("t", "k", "part"), modes[..., None].view(np.float64)),
            "modes": (("t",), 2 * bands + 1),
            "tail": (("t",), np.array([state.tail for state in states])),
        }

    @classmethod
    def _from_variables(
        cls, problem: Problem, smoothing: float | None, arrays: Mapping[str, NDArray[Any]]
    ) -> list[State]:
        times = arrays["t"].tolist()
        if "particles" in arrays:
            clouds = zip(times, arrays["particles"], arrays["weights"], strict=True)
            return [cls(t, problem, Atoms(*cloud), smoothing=smoothing) for t, *cloud in clouds]
        series = arrays["coefficients"].view(np.complex128)[..., 0]
        rows = zip(times, series, arrays["modes"], arrays["tail"].tolist(), strict=True)
        return [
            cls(t, problem, PeriodicFunction(row[: modes // 2 + 1]), tail=tail)
            for t, row, modes, tail in rows
        ]

    def _distances(self, other: "CircleState") -> tuple[float, float]:
        first, second = (state._problem.represent(state._measure) for state in (self, other))
        if isinstance(first, PeriodicFunction) and isinstance(second, PeriodicFunction):
            band = max(first.band, second.band)
            gap = first.modes(band) - second.modes(band)
            square = mean_product(gap, gap)
        else:
            square = float(np.mean((first(_PROBES) - second(_PROBES)) ** 2))
        return math.sqrt(square), wasserstein(self._measure, other._measure)
