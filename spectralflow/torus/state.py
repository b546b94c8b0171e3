"""A kernel flow on a torus at one time, and its diagnostics."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Array, ComplexArray, padded_size
from ..clouds import NO_ENTROPY, cloud_dissipation, cloud_variables
from ..domains import Torus, product_points
from ..errors import Undefined
from ..system import State, Variables
from . import free_energy, spectra
from .forces import forces_on
from .functions import MAX_WAVENUMBER, PeriodicFunction
from .measures import Atoms, Measure, integral, marginal, mass, uniform
from .problem import MIDPOINTS, Problem
from .spectra import TWO_PI, Bands
from .stacked import coefficient_table, sum_table
from .transport import wasserstein

# A prime number of points, which no grid of particles resonates with.
_PROBES = TWO_PI * (np.arange(8191) + 0.5) / 8191


def at_points(
    domain: Torus, name: str, points: ArrayLike, function: Callable[[Array], Array]
) -> Any:
    """Evaluate a function of angles at one point or many."""
    return domain._evaluate(name, points, lambda rows: function(rows * domain._scales))


def at_wavenumbers(domain: Torus, k: ArrayLike, modes: Callable[[Bands], Any]) -> Any:
    """Pick coefficients of a real function, at wavenumbers of either sign."""

    def pick(rows: Array) -> Any:
        rows = rows.reshape(len(rows), domain.dim)
        bands = tuple(int(band) for band in np.abs(rows).max(axis=0, initial=0))
        if np.any(rows % 1 != 0) or max(bands) > MAX_WAVENUMBER or math.prod(bands) > 2**22:
            raise ValueError(
                f"k must be whole numbers of size at most {MAX_WAVENUMBER:,}, which span at most "
                "2²² modes"
            )
        mirrored = rows[:, -1] < 0
        index = np.where(mirrored[:, None], -rows, rows).astype(np.intp) + spectra.centre(bands)
        picked = modes(bands)[tuple(index.T)]
        return np.where(mirrored, np.conj(picked), picked)

    return domain._evaluate("k", k, pick)


def _sum_each(
    states: Sequence["TorusState"],
    name: str,
    points: ArrayLike,
    series_of: Callable[["TorusState"], Any],
    profile: PeriodicFunction | None = None,
) -> Any:
    """Each state's series, convolved with any `profile`, at the points; None to go one by one."""
    domain = states[0]._domain
    if (table := coefficient_table(domain.dim, states, series_of, profile)) is None:
        return None
    return at_points(domain, name, points, lambda angles: sum_table(table, angles).T).T


class TorusState(State):
    """The measure ρ at time `t`, with the function it represents."""

    # It is given, in the user's units, as the density's `series` or a `cloud` of weighted points.
    def __init__(
        self,
        t: float,
        problem: Problem,
        *,
        series: ComplexArray | None = None,
        tail: float | None = None,
        cloud: tuple[Array, Array] | None = None,
        smoothing: float | None = None,
    ) -> None:
        self.t, self._problem, self._domain = t, problem, problem.domain
        self._series, self._tail, self._cloud, self._smoothing = series, tail, cloud, smoothing

    @cached_property
    def _held(self) -> Measure:
        """In angles, and unsmoothed."""
        if self._cloud is not None:
            return Atoms(self._cloud[0] * self._domain._scales, self._cloud[1])
        assert self._series is not None
        scale = self._domain._density_scale
        return PeriodicFunction(self._series if scale == 1 else self._series / scale)

    @cached_property
    def _measure(self) -> Measure:
        if isinstance(self._held, Atoms) and self._smoothing is not None:
            return self._held.blurred(self._smoothing * self._domain._scales)
        return self._held

    def _convolved(self, other: PeriodicFunction) -> Measure:
        """The measure, as far as a convolution with `other` sees it. That may be far cheaper."""
        if isinstance(self._held, Atoms) and self._smoothing is not None and other.dim > 1:
            return self._held.blurred(self._smoothing * self._domain._scales, other.bands)
        return self._measure

    @property
    def _density(self) -> PeriodicFunction:
        if isinstance(self._measure, Atoms):
            raise Undefined(
                "point particles have no density; solve with SmoothedParticles or Spectral"
            )
        return self._measure

    @property
    def _particles(self) -> tuple[Array, Array]:
        if self._cloud is None:
            raise Undefined("a spectral solution has no particles; solve with Particles")
        return self._cloud

    @cached_property
    def risk(self) -> float:
        """½·mean (f − f*)², over the data or `inputs` if the flow has them."""
        return self._problem.risk(self._convolved(self._problem.risk.profile))

    @cached_property
    def test_risk(self) -> float | None:
        """The risk over the whole torus of a flow that trains on `inputs`; otherwise None."""
        risk = self._problem.test_risk
        return None if risk is None else risk(self._convolved(risk.profile))

    @cached_property
    def energy(self) -> float:
        """What the flow descends: the risk + ∫potential·ρ + diffusion·∫ρ·log ρ."""
        potential, terms = self._problem.potential, self._problem.terms
        energy = terms.entropy_energy(self.entropy, self.mass) if terms.diffusion else 0.0
        if potential.coefficients.any():
            energy += integral(potential, self._convolved(potential))
        return self.risk + energy

    @property
    def entropy(self) -> float:
        """∫ρ·log ρ."""
        if isinstance(self._held, Atoms) and self._smoothing is None:
            raise Undefined(NO_ENTROPY)
        return free_energy.entropy(self._problem, self._density)

    @property
    def dissipation(self) -> float:
        """−d(energy)/dt: ∫ρ·(|∇μ|² + reaction·μ² + birth_death·(μ − mean μ)²)."""
        problem, held = self._problem, self._held
        if not isinstance(held, Atoms):
            return free_energy.dissipation(problem, held)
        forces = forces_on(problem, padded_size(len(held.points)), self._smoothing)
        mobilities = self._domain._scales**2
        return cloud_dissipation(forces, held.points, held.weights, mobilities, problem.terms)

    @cached_property
    def _function(self) -> Any:
        problem = self._problem
        return problem.represent(self._convolved(problem.feature or problem.kernel))

    def function(self, x: ArrayLike) -> Any:
        """f(x) = ∫φ(x, w)ρ(dw), or K∗ρ if the kernel has no feature."""
        return at_points(self._domain, "x", x, self._function)

    @staticmethod
    def _function_over_time(states: Sequence["TorusState"], x: ArrayLike) -> Any:
        problem = states[0]._problem
        profile = problem.feature or problem.kernel
        if states[0]._series is not None and profile.smooth:
            return _sum_each(states, "x", x, lambda state: state._density, profile)
        return _sum_each(states, "x", x, lambda state: state._function)

    @staticmethod
    def _density_over_time(states: Sequence["TorusState"], w: ArrayLike) -> Any:
        if (values := _sum_each(states, "w", w, lambda state: state._density)) is None:
            return None
        if (scale := states[0]._domain._density_scale) != 1:
            values *= scale
        return values if states[0]._smoothing is None else np.maximum(values, 0.0)

    def _target_function(self, x: ArrayLike) -> Any:
        return at_points(self._domain, "x", x, self._problem.target_function)

    def density(self, w: ArrayLike) -> Any:
        """ρ(w). A spectral density is not clipped, so it may dip below 0 by its own error."""
        values = at_points(self._domain, "w", w, self._density) * self._domain._density_scale
        return values if self._smoothing is None else np.maximum(values, 0.0)

    @property
    def particles(self) -> Array:
        """The particles' places within the torus, in a fixed order."""
        return self._particles[0].copy()

    @property
    def weights(self) -> Array:
        """The particles' masses."""
        return self._particles[1].copy()

    def coefficients(self, k: ArrayLike) -> Any:
        """ρ̂(k) = ∫exp(−2πi·k·w/length)ρ(dw)/volume, for whole numbers k."""
        return at_wavenumbers(self._domain, k, self._measure.modes) * self._domain._density_scale

    def order_parameter(self, k: ArrayLike = 1) -> Any:
        """|ρ̂(k)|/ρ̂(0), from 0 for the uniform density to 1 for a point."""
        return np.abs(self.coefficients(k)) * self._domain.volume / self.mass

    def frequency_error(self, k: ArrayLike) -> Any:
        """|f̂(k) − f̂*(k)|. With `Data` as the target, |mean (f(xᵢ) − yᵢ)·exp(−ikxᵢ)|."""
        problem, data = self._problem, self._problem.data

        def error(bands: Bands) -> ComplexArray:
            if data is not None:
                return data.transform(self._function(data.x) - data.y, bands)
            return np.asarray(self._function.modes(bands) - problem.target_function.modes(bands))

        return np.abs(at_wavenumbers(self._domain, k, error))

    @property
    def mass(self) -> float:
        """∫ρ."""
        return mass(self._held)

    @property
    def min_density(self) -> float:
        """The least value of ρ."""
        values, steps = self._density.resolved_values(), {1: 257, 2: 17, 3: 9}[self._domain.dim]
        lowest = np.unravel_index(values.argmin(), values.shape)
        nearby = [
            (index + np.linspace(-1, 1, steps)) * side / size
            for index, side, size in zip(lowest, self._domain.lengths, values.shape, strict=True)
        ]
        return float(self.density(product_points(nearby)).min())

    @property
    def l2_norm(self) -> float:
        """(∫ρ² dw)^½."""
        modes = self._density.coefficients * self._domain._density_scale
        return math.sqrt(self._domain.volume * spectra.mean_product(modes, modes))

    @property
    def rkhs_norm(self) -> float:
        """‖a‖ in L²(π), for f = ∫a·φ dπ with π uniform. It bounds the RKHS norm of f."""
        if self._problem.feature is None:
            raise Undefined("rkhs_norm needs a feature, such as GaussianFeature(h); see l2_norm")
        return math.sqrt(self._domain.volume) * self.l2_norm

    @property
    def relative_entropy(self) -> float:
        """∫ρ·log(ρ/ρ*) dw, the paper's (128); with no target, against the uniform density."""
        problem, dim = self._problem, self._domain.dim
        target = problem.target or (None if problem.data else uniform(dim))
        if not isinstance(target, PeriodicFunction):
            raise Undefined("relative_entropy needs a target that is a density")
        if dim == 1:
            own, wanted = self._density(MIDPOINTS), target(MIDPOINTS)
        else:
            sizes = max(self._density, target, key=lambda part: part.band).resolved_sizes()
            own, wanted = (part.on_grid([max(sizes)] * dim) for part in (self._density, target))
        own[own < 1e-14 * own.max()] = 0.0  # a series cannot tell such values from 0
        if problem.target_values is not None:
            wanted = problem.target_values
        elif own[(wanted := np.maximum(wanted, 1e-16)) < 1e-13].sum() > 1e-4 * own.sum():
            raise ValueError(
                "relative_entropy needs the target's logarithm where it is below rounding"
                + "; give the target as a function" * (dim == 1)
            )
        from scipy.special import kl_div

        return float(TWO_PI**dim * kl_div(own, wanted).mean())

    @property
    def tail(self) -> float | None:
        """The greatest |ρ̂(k)|/ρ̂(0) among the highest wavenumbers kept; None for particles."""
        return self._tail

    @staticmethod
    def _variables(states: Sequence["TorusState"]) -> Variables:
        if states[0]._cloud is not None:
            return cloud_variables([state._particles for state in states])
        domain, own = states[0]._domain, np.array([state._density.bands for state in states])
        bands = tuple(own.max(axis=0).tolist())
        boxes = np.array([spectra.resized(state._series, bands) for state in states])
        sizes = [spectra.quick_size(2 * band + 1) for band in bands]
        axes = [""] if domain.dim == 1 else [str(axis) for axis in range(domain.dim)]
        w, k = ([f"{letter}{axis}" for axis in axes] for letter in "wk")
        result: Variables = {}
        for axis, numbers in enumerate(spectra.wavenumbers(bands)):
            places = domain.lengths[axis] * np.arange(sizes[axis]) / sizes[axis]
            result |= {w[axis]: ((w[axis],), places), k[axis]: ((k[axis],), numbers.ravel())}
        modes = 2 * own + 1
        return result | {
            "density": (("t", *w), spectra.to_grid(boxes, sizes)),
            "coefficients": (("t", *k, "part"), boxes[..., None].view(np.float64)),
            "modes": (("t",), modes[:, 0]) if domain.dim == 1 else (("t", "axis"), modes),
            "tail": (("t",), np.array([state.tail for state in states])),
        }

    @classmethod
    def _from_variables(
        cls, problem: Problem, smoothing: float | None, arrays: Mapping[str, NDArray[Any]]
    ) -> list[State]:
        times = arrays["t"].tolist()
        if "particles" in arrays:
            clouds = zip(times, arrays["particles"], arrays["weights"], strict=True)
            return [cls(t, problem, cloud=(x, w), smoothing=smoothing) for t, x, w in clouds]
        boxes = arrays["coefficients"].view(np.complex128)[..., 0]
        bands = (arrays["modes"].reshape(len(times), -1) // 2).tolist()
        widest = spectra.bands_of(boxes[0])
        return [
            cls(t, problem, series=box[spectra.window(own, widest)], tail=tail)
            for t, box, own, tail in zip(times, boxes, bands, arrays["tail"].tolist(), strict=True)
        ]

    def _function_gap(self, other: "TorusState") -> float:
        if (domain := self._domain) != other._domain:
            raise ValueError(f"one solution is on {domain!r}, and the other on {other._domain!r}")
        first, second = self._function, other._function
        if isinstance(first, PeriodicFunction) and isinstance(second, PeriodicFunction):
            bands = spectra.most(first.bands, second.bands)
            gap = first.modes(bands) - second.modes(bands)
            square = spectra.mean_product(gap, gap)
        else:
            square = float(np.mean((first(_PROBES) - second(_PROBES)) ** 2))
        return math.sqrt(square)

    def _marginal_gaps(self, other: "TorusState") -> list[float]:
        return [
            wasserstein(self._marginal(axis), other._marginal(axis)) / scale
            for axis, scale in enumerate(self._domain._scales)
        ]

    def _marginal(self, axis: int) -> Measure:
        line = marginal(self._held, axis)
        if isinstance(line, Atoms) and self._smoothing is not None:
            return line.blurred(self._smoothing * self._domain._scales[axis : axis + 1])
        return line
