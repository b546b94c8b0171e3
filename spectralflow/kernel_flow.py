"""The flow ∂ρ/∂t = ∇·(ρ∇K∗(ρ − ρ*))."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Array
from .checks import UserFunction, number, real_vector, whole_number
from .circle import sampling
from .circle.densities import CircleDensity, DensityLike, angles, checked_density
from .circle.functions import TWO_PI, PeriodicFunction
from .circle.measures import NOTHING, UNIFORM, Atoms, Measure, convolve, mass, with_mass
from .circle.particle_system import ParticleSystem
from .circle.problem import Problem
from .circle.risks import EmpiricalRisk, PopulationRisk, Risk
from .circle.spectral_system import SpectralSystem
from .circle.state import CircleState, at_points, at_wavenumbers
from .circle.sums import wrap
from .data import Data, Samples
from .domains import Torus
from .interactions import Kernel, SampledKernel
from .losses import LOSSES
from .methods import Method, Spectral
from .system import Flow, State, Stepping, System

_PERTURBED_BAND = 16


class KernelFlow(Flow):
    """The gradient flow ∂ρ/∂t = ∇·(ρ∇K∗(ρ − ρ*)) of a probability density on the circle.

    Args:
        kernel: A feature such as `GaussianFeature(h)`, or any other `Kernel`.
        target: ρ*, as a NumPy function on [0, 2π], its values at 2πj/n, `Samples`, or a state
            such as `solution[-1]`. Or `Data(x, y)`, to descend the empirical risk. None is ρ* = 0.
        initial: ρ at t = 0, in any of those forms but `Data`. None is the uniform density.
        domain: `Torus(1)`, the default. It must be given with `Samples`, which then wrap.
        inputs: The points xᵢ of the empirical kernel (152). The risk is then the mean over them
            alone, and `test_risk` is that over the circle.
        reaction: Adds −reaction·ρ·K∗(ρ − ρ*) to ∂ρ/∂t. Mass is then free, and need not be 1.

    Functions are sampled here, once, so later changes to what they refer to have no effect.
    """

    def __init__(
        self,
        kernel: Kernel,
        target: DensityLike | Data | None = None,
        initial: DensityLike | None = None,
        *,
        domain: Torus | None = None,
        inputs: ArrayLike | None = None,
        reaction: float = 0.0,
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(
                "kernel must be a feature or a kernel, such as sf.GaussianFeature(h) or "
                f"sf.Kernel.from_displacement(function), not {kernel!r}"
            )
        if domain is not None and not isinstance(domain, Torus):
            raise TypeError(f"domain must be sf.Torus(1), not {domain!r}")
        if domain is None and (isinstance(target, Samples) or isinstance(initial, Samples)):
            raise ValueError("Samples need a domain: pass domain=sf.Torus(1) to wrap them mod 2π")
        self.kernel, self.domain = kernel, domain or Torus(1)
        self.reaction = number("reaction", reaction, at_least=0)

        profile, feature = kernel.on_circle()
        self.data = target if isinstance(target, Data) else None
        self._inputs = None if inputs is None else wrap(real_vector("inputs", inputs))
        self._target = self._initial = None
        if target is not None and not isinstance(target, Data):
            self._target = checked_density("target", target, self.reaction > 0)
        start = CircleDensity(UNIFORM)
        if initial is not None:
            self._initial = start = checked_density("initial", initial, self.reaction > 0)
        goal = None if self._target is None else self._target.measure
        population = PopulationRisk(profile, goal or NOTHING)
        risk: Risk = population
        if isinstance(target, Data) or inputs is not None:
            risk = _empirical_risk(feature, self.data or goal, self._inputs)
        self._problem = Problem(
            kernel=profile,
            feature=feature,
            target=goal,
            target_values=None if self._target is None else self._target.small_values,
            initial=start.measure,
            initial_particles=start.particles,
            risk=risk,
            test_risk=None if inputs is None else population,
            reaction=self.reaction,
        )

    def _settings(self) -> dict[str, Any]:
        kernel, feature = self.kernel, self._problem.feature
        if not kernel._is_built_in:
            profile = feature or self._problem.kernel
            kernel = SampledKernel(repr(kernel), profile, feature is not None)
        return {
            "kernel": kernel,
            "target": self.data or self._target,
            "initial": self._initial,
            "domain": self.domain,
            "inputs": self._inputs,
            "reaction": self.reaction,
        }

    def restore(self, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        smoothing = getattr(method, "smoothing", None)
        return CircleState._from_variables(self._problem, smoothing, arrays)

    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        if stepping.batch or stepping.stepper == "adam" or stepping.dtype != np.float64:
            raise ValueError('batch, stepper="adam" and dtype=float32 are for a NetworkFlow only')
        if isinstance(method, Spectral):
            return SpectralSystem(self._problem, method.modes, stepping, level)
        return ParticleSystem(self._problem, method)

    def target_function(self, x: ArrayLike) -> Any:
        """f*(x), the function of the target density."""
        if self.data is not None:
            raise ValueError("a Data target is known only at its own points, `flow.data.x`")
        return at_points("x", x, self._problem.target_function)

    def target_density(self, w: ArrayLike) -> Any:
        """ρ*(w)."""
        if not isinstance(self._problem.target, PeriodicFunction):
            raise ValueError("this flow's target is not a density")
        return at_points("w", w, self._problem.target)

    def decay_rates(self, k: ArrayLike) -> Any:
        """λₖ = (k² + reaction)·K̂(k): how a small error in mode k decays about the uniform density.

        A negative rate means that the mode grows: the uniform density is then unstable.
        """
        kernel = self._problem.kernel
        return at_wavenumbers(k, kernel.modes).real * (
            np.square(np.asarray(k, float)) + self.reaction
        )

    def perturbed(self, size: float = 1e-3, *, seed: int = 0) -> "KernelFlow":
        """This flow with its initial density times 1 + noise, to leave an unstable rest.

        The noise has random modes 1 to 16, and its greatest size is `size`.
        """
        initial = self._problem.initial
        if isinstance(initial, Atoms):
            raise ValueError("only an initial density can be perturbed; move the points instead")
        if number("size", size, above=0) >= 1:
            raise ValueError(f"size must be below 1 for the density to stay positive, not {size}")
        rng = np.random.default_rng(whole_number("seed", seed, at_least=0))
        noise = PeriodicFunction(np.append(0, np.exp(1j * TWO_PI * rng.random(_PERTURBED_BAND))))
        scale = size / float(np.abs(noise.resolved_values()).max())

        def product(w: Array) -> Array:
            return initial(w) * (1 + scale * noise(w))

        density = with_mass(
            sampling.periodic_function(UserFunction("initial", product), 0), mass(initial)
        )
        flow = copy.copy(self)
        flow._initial = CircleDensity(density)
        flow._problem = dataclasses.replace(self._problem, initial=density, initial_particles=None)
        return flow

    def __repr__(self) -> str:
        return f"KernelFlow({self.kernel!r})"


def _empirical_risk(
    feature: PeriodicFunction | None, target: Data | Measure | None, inputs: Array | None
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
            raise ValueError(f"y must have shape (n,) on the circle, not {target.y.shape}")
        return EmpiricalRisk(feature, angles("x", target.x), target.y.copy())
    assert inputs is not None
    return EmpiricalRisk(feature, inputs, convolve(feature, target or NOTHING)(inputs))
