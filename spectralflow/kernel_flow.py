"""The flow ∂ρ/∂t = ∇·(ρ∇μ) − reaction·μρ − birth_death·(μ − mean μ)ρ."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import number, whole_number
from .data import Data, Samples
from .domains import Euclidean, Torus
from .euclidean.statement import EuclideanStatement
from .interactions import Kernel, KernelSum
from .methods import Method, Particles, Spectral
from .system import Flow, State, Stepping, System
from .terms import Terms
from .torus.state import at_wavenumbers
from .torus.statement import TorusStatement

Function = Callable[..., Any]
DensityLike = Function | ArrayLike | Samples | State


class KernelFlow(Flow):
    """The gradient flow ∂ρ/∂t = ∇·(ρ∇μ), with μ = K∗(ρ − ρ*) + potential + diffusion·log ρ.

    Args:
        kernel: A feature such as `GaussianFeature(h)`, any other `Kernel`, or None for K = 0.
        target: ρ*, as a NumPy function, its values on an even grid, `Samples`, or a state such as
            `solution[-1]`. Or `Data(x, y)`, to descend the empirical risk. None is ρ* = 0.
        initial: ρ at t = 0, in any of those forms but `Data`. None is the uniform density.
        domain: A `Torus`, by default the circle, or `Euclidean(dim)`, which takes only `Samples`
            and states. It must be given with `Samples`, which wrap on a torus.
        inputs: The points xᵢ of the empirical kernel (152). The risk is then the mean over them
            alone, and `test_risk` is that over the torus.
        potential: A NumPy function. In space it may be a pair (function, gradient), which is
            quicker than the differences that are taken otherwise.
        diffusion: The temperature. For particles it is Langevin noise.
        reaction: Adds −reaction·μρ to ∂ρ/∂t. Mass is then free, and need not be 1.
        birth_death: Adds −birth_death·(μ − mean μ)·ρ, which keeps the mass.

    Points are (n,) in one dimension and (n, dim) otherwise. Functions are sampled here, once, so
    later changes to what they refer to have no effect; a potential in space is the exception.
    """

    def __init__(
        self,
        kernel: Kernel | None,
        target: DensityLike | Data | None = None,
        initial: DensityLike | None = None,
        *,
        domain: Torus | Euclidean | None = None,
        inputs: ArrayLike | None = None,
        potential: Function | tuple[Function, Function] | None = None,
        diffusion: float = 0.0,
        reaction: float = 0.0,
        birth_death: float = 0.0,
    ) -> None:
        if not isinstance(kernel, Kernel | None):
            raise TypeError(
                "kernel must be a feature or a kernel, such as sf.GaussianFeature(h) or "
                f"sf.Kernel.from_displacement(function), not {kernel!r}"
            )
        if not isinstance(domain, Torus | Euclidean | None):
            raise TypeError(f"domain must be sf.Torus(dim) or sf.Euclidean(dim), not {domain!r}")
        if domain is None and (isinstance(target, Samples) or isinstance(initial, Samples)):
            raise ValueError(
                "Samples need a domain: domain=sf.Euclidean(dim), or sf.Torus(dim) to wrap them"
            )
        of_state = getattr(initial, "_domain", None) or getattr(target, "_domain", None)
        self.domain: Torus | Euclidean = domain or of_state or Torus(1)
        self.kernel = KernelSum([]) if kernel is None else kernel
        self.data = target if isinstance(target, Data) else None
        self._terms = terms = Terms.checked(diffusion, reaction, birth_death)
        self.diffusion, self.reaction, self.birth_death = vars(terms).values()
        given = {"target": target, "initial": initial, "inputs": inputs, "potential": potential}
        self._statement: TorusStatement | EuclideanStatement
        if isinstance(self.domain, Torus):
            self._statement = TorusStatement(self.kernel, self.domain, terms, given)
        else:
            self._statement = EuclideanStatement(self.kernel, self.domain, terms, given)

    def _settings(self) -> dict[str, Any]:
        return {**self._statement.settings, "domain": self.domain, **vars(self._terms)}

    def _on_torus(self, what: str) -> TorusStatement:
        if not isinstance(self._statement, TorusStatement):
            raise ValueError(f"{what} needs a Torus, and this flow is on {self.domain!r}")
        return self._statement

    def is_random(self, method: Method) -> bool:
        return isinstance(method, Particles) and self.diffusion > 0

    def is_stiff(self, method: Method, dt: float | None) -> bool:
        if not (isinstance(method, Spectral) and self.diffusion and isinstance(self.domain, Torus)):
            return False
        if method.modes is None or dt is None:  # the modes or the step may grow
            return True
        return dt * self._on_torus("Spectral").fastest_diffusion(method.modes) > 1

    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        if stepping.batch or stepping.dtype != np.float64:
            raise ValueError("batch and dtype=float32 are for a NetworkFlow only")
        return self._statement.discretise(method, stepping, level)

    def restore(self, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        return self._statement.restore(getattr(method, "smoothing", None), arrays)

    def target_function(self, x: ArrayLike) -> Any:
        """f*(x), the function of the target density."""
        if self.data is not None:
            raise ValueError("a Data target is known only at its own points, `flow.data.x`")
        return self._statement.target_function(x)

    def target_density(self, w: ArrayLike) -> Any:
        """ρ*(w)."""
        return self._on_torus("target_density").target_density(w)

    def decay_rates(self, k: ArrayLike) -> Any:
        """How fast a small wave on the uniform density decays, if it has k periods in the torus.

        That is (‖2πk/length‖² + reaction + birth_death)·(mass·K̂(k) + diffusion). The target and
        the potential, which may move the uniform density, play no part.
        """
        statement = self._on_torus("a rate about the uniform density")
        return at_wavenumbers(statement.problem.domain, k, statement.decay_rates)

    def growth_rates(self, k: ArrayLike) -> Any:
        """−`decay_rates(k)`. Where any is positive, the uniform density is unstable."""
        return -self.decay_rates(k)

    def fastest_growth(self) -> tuple[Any, float]:
        """The wavenumber other than 0 with the greatest growth rate, and that rate."""
        k, rate = self._on_torus("a rate about the uniform density").fastest_growth()
        return k[0] if len(k) == 1 else k, rate

    def perturbed(self, size: float = 1e-3, *, seed: int = 0) -> "KernelFlow":
        """This flow with its initial density times 1 + noise, to leave an unstable rest.

        The noise has random low modes, the fastest-growing included. Its greatest size is `size`.
        """
        if number("size", size, above=0) >= 1:
            raise ValueError(f"size must be below 1 for the density to stay positive, not {size}")
        flow, seed = copy.copy(self), whole_number("seed", seed, at_least=0)
        flow._statement = self._on_torus("perturbed").perturbed(float(size), seed)
        return flow

    def __repr__(self) -> str:
        options = {"domain": self.domain != Torus(1) and self.domain, **vars(self._terms)}
        listed = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"KernelFlow({self.kernel!r}{listed})"
