"""A `KernelFlow` on a torus: its arguments sampled and checked, and what follows from them."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Array
from ..checks import UserFunction, drop_column_axis, real_array
from ..data import Data
from ..domains import Torus
from ..interactions import Kernel, SampledKernel
from ..losses import LOSSES
from ..methods import Method, Spectral
from ..system import State, Stepping, System
from ..terms import Terms
from . import sampling, spectra
from .densities import TorusDensity, angles, checked_density
from .functions import WIDEST, PeriodicFunction
from .measures import Atoms, Measure, convolve, mass, nothing, uniform, with_mass
from .particle_system import ParticleSystem
from .problem import Problem
from .risks import EmpiricalRisk, PopulationRisk, Risk
from .spectra import Bands
from .spectral_system import LAST_AUTOMATIC, SpectralSystem, fixed_bands
from .state import TorusState, at_points

_PERTURBED_BAND = {1: 16, 2: 8, 3: 4}


class TorusStatement:
    def __init__(self, kernel: Kernel, domain: Torus, terms: Terms, given: dict[str, Any]) -> None:
        """`given` has the target, initial, inputs and potential. `settings` has them sampled."""
        profile, feature = kernel.on_torus(domain)
        if not kernel._is_built_in:
            kernel = SampledKernel(repr(kernel), domain, feature or profile, feature is not None)
        data = given["target"] if isinstance(given["target"], Data) else None
        target, initial = (
            None
            if given[name] is None or (name == "target" and data)
            else checked_density(name, given[name], domain, terms.reaction > 0)
            for name in ("target", "initial")
        )
        inputs, potential = given["inputs"], given["potential"]
        if inputs is not None:
            inputs = drop_column_axis(np.atleast_1d(real_array("inputs", inputs)))
        if not isinstance(potential, PeriodicFunction | None):
            function = potential[0] if isinstance(potential, tuple | list) else potential
            potential = sampling.periodic_function(UserFunction("potential", function), domain, 0)
        self.settings = {
            "kernel": kernel,
            "target": data or target,
            "initial": initial,
            "inputs": inputs,
            "potential": potential,
        }

        goal = None if target is None else target.measure
        start = initial or TorusDensity(uniform(domain.dim))
        population = PopulationRisk(profile, goal or nothing(domain.dim))
        risk: Risk = population
        if data or inputs is not None:
            risk = _empirical_risk(domain, feature, data or population.target, inputs)
        self.problem = Problem(
            domain=domain,
            kernel=profile,
            feature=feature,
            target=goal,
            target_values=None if target is None else target.small_values,
            initial=start.measure,
            initial_particles=start.particles,
            risk=risk,
            test_risk=None if inputs is None else population,
            potential=potential or nothing(domain.dim),
            terms=terms,
        )

    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        if isinstance(method, Spectral):
            return SpectralSystem(self.problem, method.modes, stepping, level)
        return ParticleSystem(self.problem, method)

    def restore(self, smoothing: float | None, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        return TorusState._from_variables(self.problem, smoothing, arrays)

    def target_function(self, x: ArrayLike) -> Any:
        return at_points(self.problem.domain, "x", x, self.problem.target_function)

    def target_density(self, w: ArrayLike) -> Any:
        domain, target = self.problem.domain, self.problem.target
        if not isinstance(target, PeriodicFunction):
            raise ValueError("this flow's target is not a density")
        return at_points(domain, "w", w, target) * domain._density_scale

    def fastest_diffusion(self, modes: int | tuple[int, ...]) -> float:
        domain = self.problem.domain
        highest = domain._scales * fixed_bands(modes, domain.dim)
        return self.problem.terms.diffusion * float(highest @ highest)

    def decay_rates(self, bands: Bands) -> Array:
        problem, terms = self.problem, self.problem.terms
        mobility = spectra.squares(bands, problem.domain._scales) + terms.growth
        mobility[spectra.centre(bands)] = terms.reaction
        return mobility * (
            mass(problem.initial) * problem.kernel.modes(bands).real + terms.diffusion
        )

    def fastest_growth(self) -> tuple[Bands, float]:
        """Beyond the kernel's band the rates only fall, so one more wavenumber is enough."""
        bands = tuple(
            min(band + 1, WIDEST[len(self.problem.bands)]) for band in self.problem.kernel.bands
        )
        rates = -self.decay_rates(bands)
        rates[spectra.centre(bands)] = -np.inf
        last = (
            rates.size - 1 - int(rates.ravel()[::-1].argmax()) if rates.ndim > 1 else rates.argmax()
        )
        index = np.unravel_index(last, rates.shape)  # of ±k, the positive one
        return tuple(np.subtract(index, spectra.centre(bands)).tolist()), float(rates[index])

    def perturbed(self, size: float, seed: int) -> "TorusStatement":
        initial, dim = self.problem.initial, self.problem.domain.dim
        if isinstance(initial, Atoms):
            raise ValueError("only an initial density can be perturbed; move the points instead")
        (k, rate), usual = self.fastest_growth(), _PERTURBED_BAND[dim]
        fastest = (rate > 0) * (max(map(abs, k)) + 1)
        bands = (int(np.clip(fastest, usual, LAST_AUTOMATIC[dim] // 2)),) * dim
        white = np.random.default_rng(seed).standard_normal([2 * band + 1 for band in bands])
        phases = np.exp(1j * np.angle(spectra.from_grid(white, bands)))
        phases[spectra.centre(bands)] = 0.0
        factor = phases * (size / np.abs(PeriodicFunction(phases).resolved_values()).max())
        factor[spectra.centre(bands)] = 1.0
        density = with_mass(initial.times(PeriodicFunction(factor)), mass(initial))
        other = copy.copy(self)
        other.settings = self.settings | {"initial": TorusDensity(density)}
        other.problem = dataclasses.replace(self.problem, initial=density, initial_particles=None)
        return other


def _empirical_risk(
    domain: Torus, feature: PeriodicFunction | None, target: Data | Measure, inputs: Array | None
) -> EmpiricalRisk:
    if feature is None:
        raise ValueError(
            "Data and inputs need a feature, such as GaussianFeature(h), RidgeFeature or Feature; "
            "a plain, scaled or summed kernel has none"
        )
    if isinstance(target, Data):
        if target.loss is not LOSSES["squared"]:
            raise ValueError(
                f"a KernelFlow has the squared loss only; for {target.loss!r} use NetworkFlow"
            )
        if inputs is not None:
            raise ValueError("a Data target has its own x; leave inputs out")
        if target.y.ndim != 1:
            raise ValueError(f"y must have shape (n,) for a KernelFlow, not {target.y.shape}")
        return EmpiricalRisk(feature, angles("x", target.x, domain), target.y.copy())
    assert inputs is not None
    if not len(inputs):
        raise ValueError("inputs must have at least one point")
    x = angles("inputs", inputs, domain)
    return EmpiricalRisk(feature, x, convolve(feature, target)(x))
