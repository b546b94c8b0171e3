"""Weighted particles on any domain: their motion, growth and noise, given the forces on them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spectralflow_kernels.populations import Growing, Growth, Noise, Noisy, grow, reweigh, shake
from spectralflow_kernels.runge_kutta import Dynamics, PythonDynamics

from .arrays import Array, aligned_zeros, padded, padded_size
from .errors import SolveError, Undefined
from .krylov import has_negative_mode
from .methods import Particles, SmoothedParticles
from .randomness import NOISE, Draws, new_key
from .system import System, Variables
from .terms import Terms

# (points, weights, velocity, chemical) → the energy without entropy, up to a constant. It writes
# −∇μ, without the diffusion's part, and μ if there is room for it. Points are (dim, padded count).
Forces = Callable[[Array, Array, Array, Array], float]

_STRIP = 8  # axes

NO_ENTROPY = (
    "point particles have no density, and so no entropy; use SmoothedParticles(m, smoothing=h)"
)


def smoothing_of(method: Particles, terms: Terms) -> float | None:
    if isinstance(method, SmoothedParticles):
        return method.smoothing
    if terms.needs_logarithm:
        raise ValueError(f"with diffusion, reaction and birth_death need log ρ, but {NO_ENTROPY}")
    return None


def kept_as_given(method: Particles, count: int) -> bool:
    """Whether the method takes the `count` initial particles as they are."""
    if method.m is None and method.sampling is not None:
        raise ValueError(f"sampling={method.sampling!r} needs m, the number of particles")
    is_plain = method.sampling is None and method.seed is None
    return method.m is None or (method.m == count and is_plain)


def cloud_variables(clouds: Sequence[tuple[Array, Array]]) -> Variables:
    points, weights = (np.array(part) for part in zip(*clouds, strict=True))
    return {
        "particles": (("t", "particle", "axis")[: points.ndim], points),
        "weights": (("t", "particle"), weights),
    }


def by_axis(points: Array, more_rows: int = 0) -> Array:
    """Points as (dim, padded count), padded by copies of the last, above any rows of ones."""
    columns, count = np.atleast_2d(points.T), len(points)
    result = aligned_zeros(len(columns) + more_rows, padded_size(count))
    places, result[len(columns) :] = result[: len(columns)], 1.0
    places[:, :count], places[:, count:] = columns, columns[:, -1:]
    return result


def _by_particle(places: Array) -> Array:
    """A new transpose, made in strips, since long rows would evict each other from the cache."""
    if len(places) <= _STRIP:
        return places.T.copy()
    points = np.empty(places.shape[::-1])
    for first in range(0, len(places), _STRIP):
        points[:, first : first + _STRIP] = places[first : first + _STRIP].T
    return points


def require_overlap(own_share: float) -> None:
    """`own_share` is the part of ∫ρ² that comes from each smoothed particle with itself."""
    if own_share > 0.5:
        raise SolveError(
            "The smoothed particles overlap too little to estimate log ρ, which reaction and "
            "birth_death need under diffusion. Use more particles or a larger smoothing; many "
            "dimensions need very many."
        )


def cloud_dissipation(
    forces: Forces, points: Array, weights: Array, mobilities: Array, terms: Terms
) -> float:
    if terms.diffusion:
        raise Undefined("with diffusion, particles have no exact dissipation; use Spectral")
    places, masses = by_axis(points), padded(weights)
    velocity, chemical = aligned_zeros(*places.shape), aligned_zeros(masses.size)
    forces(places, masses, velocity, chemical)
    return terms.dissipation(masses, mobilities @ velocity**2, chemical)


class CloudSystem(System):
    """The state is `by_axis(points)`, then under growth the factors that the weights grew by.

    `mobilities` are the squared units of the state per unit of length, for each axis.
    """

    _forces: Forces

    def __init__(
        self, points: Array, weights: Array, mobilities: Array, terms: Terms, seed: int | None
    ) -> None:
        self._weights, self._mobilities, self._terms = weights, mobilities, terms
        self._shape = len(mobilities), padded_size(len(points))
        self._units = 1.0, 1.0  # the state's own length and rate
        self.start = by_axis(points, more_rows=bool(terms.growth)).ravel()
        self._present = present = padded(weights)  # the weights that the forces read
        self._growth = self._noise = None
        if terms.growth:
            self._growth = Growth(terms.growth, terms.birth_share, padded(weights), present)
        if terms.diffusion:
            key, variances = new_key(Draws(seed, NOISE).at(0)), 2 * terms.diffusion * mobilities
            self._noise = Noise(key, variances, aligned_zeros(*self._shape))

    @property
    def noise(self) -> float:  # type: ignore[override]
        """It is not watched at a kink, where the velocity jumps however short the step."""
        if self._noise is None or self.safe_step is not None:
            return 0.0
        return float(self._noise.variances.sum()) * self._shape[1]

    def _in_python(self) -> Dynamics:
        return _Cloud(self._forces, self._present, self._mobilities, self._growth, self._noise)

    def _compile(self, motion: Dynamics | None, gain: float = 1.0) -> None:
        """Step with no Python, around any motion that reads `_present` and has `gain` times μ."""
        if motion and self._growth:
            self.dynamics = Growing(motion, self._growth._replace(speed=self._growth.speed / gain))
        elif motion:
            self.dynamics = Noisy(motion, self._noise) if self._noise else motion

    def _cloud(self, y: Array) -> tuple[Array, Array]:
        """New arrays of the points and their weights."""
        m, split = len(self._weights), math.prod(self._shape)
        points = _by_particle(y[:split].reshape(self._shape)[:, :m])
        factors = np.maximum(y[split : split + m], 0.0) if self._terms.growth else 1.0
        return (points[:, 0] if len(self._mobilities) == 1 else points), self._weights * factors

    def speed(self, y: Array, rate: Array) -> float:
        """The root-mean-square speed, and the share of the mass that changes."""
        weights, rates = (
            self._cloud(y)[1],
            rate.reshape(-1, self._shape[1])[:, : len(self._weights)],
        )
        squares = np.sum((rates[: self._shape[0]] / self._units[0]) ** 2, axis=0)
        growth = float(np.abs(rates[self._shape[0] :] * self._weights).sum() / weights.sum())
        return (math.sqrt(np.sum(weights * squares) / weights.sum()) + growth) / self._units[1]

    def is_stable(self, y: Array) -> bool:
        """From differences of the velocity, in the scaling that makes them symmetric."""
        split, weights = math.prod(self._shape), padded(self._cloud(y)[1])
        scale = np.sqrt(np.outer(1 / self._mobilities, weights / weights.max())).ravel()
        inverse = np.divide(1, scale, out=np.zeros(split), where=scale > 1e-6 * scale.max())
        length = 1e-5 * (float(np.ptp(y[:split])) or 1.0) / (2 * math.pi)
        rate = self._in_python().rate  # compiled dynamics may not run as Python

        def hessian(z: Array) -> Array:
            shift = np.pad(z * inverse, (0, y.size - split))
            step, ahead, behind = length / (np.abs(shift).max() or 1.0), *aligned_zeros(2, y.size)
            rate(y + step * shift, ahead)
            rate(y - step * shift, behind)
            return np.asarray((inverse > 0) * scale * (behind - ahead)[:split] / (2 * step))

        return not has_negative_mode(hessian, split, of_greatest=1e-5)


class _Cloud(PythonDynamics):
    def __init__(
        self, forces: Forces, weights: Array, mobilities: Array, growth: Growth | None,
        noise: Noise | None,
    ) -> None:  # fmt: skip
        self._forces, self._weights, self._growth, self._noise = forces, weights, growth, noise
        self._shape, self._split = (len(mobilities), weights.size), mobilities.size * weights.size
        self._mobilities, self._is_scaled = mobilities[:, None], bool(np.any(mobilities != 1))

    def rate(self, y: Array, out: Array) -> float:
        growth, split = self._growth, self._split
        factors, chemical, velocity = y[split:], out[split:], out[:split].reshape(self._shape)
        if growth:
            reweigh(growth, factors)
        energy = self._forces(y[:split].reshape(self._shape), self._weights, velocity, chemical)
        if self._is_scaled:
            velocity *= self._mobilities
        return energy if not growth or grow(growth, factors, chemical) else math.inf

    def settle(self, y: Array, steps: float, dt: float) -> None:
        if dt and self._noise:
            shake(self._noise, y, float(steps), dt)
