"""A `KernelFlow` in space: its arguments checked, and what follows from them."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ..data import Samples
from ..density_checks import check_mass, refuse_other_solutions
from ..domains import Euclidean
from ..interactions import Kernel, SampledRadialKernel
from ..methods import Method, Particles
from ..system import State, Stepping, System
from ..terms import Terms
from .potential import Potential
from .problem import Cloud, Problem, radius_of
from .state import EuclideanState, function_at
from .system import EuclideanSystem


class EuclideanStatement:
    def __init__(
        self, kernel: Kernel, domain: Euclidean, terms: Terms, given: dict[str, Any]
    ) -> None:
        """`given` has the target, initial, inputs and potential. `settings` has them checked."""
        if given["inputs"] is not None:
            raise ValueError(
                "inputs are for a feature on a Torus; for data in space, use NetworkFlow"
            )
        profiles = kernel.in_space()
        if not kernel._is_built_in:
            kernel = SampledRadialKernel(repr(kernel), [list(term) for term in profiles])
        initial = _cloud("initial", given["initial"], domain, terms)
        target = (
            None if given["target"] is None else _cloud("target", given["target"], domain, terms)
        )
        potential = None
        if given["potential"] is not None:
            radius = radius_of(initial.points) or 1.0
            potential = Potential(given["potential"], initial.points, radius)
        self.settings = {
            "kernel": kernel,
            "target": target,
            "initial": initial,
            "potential": potential and potential.functions,
        }
        self.problem = Problem(domain, profiles, target, initial, potential, terms)

    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        if not isinstance(method, Particles):
            raise ValueError(
                f"Spectral needs a Torus of up to 3 dimensions, and cannot hold "
                f"{self.problem.domain!r}; use Particles() or SmoothedParticles(smoothing=h)"
            )
        return EuclideanSystem(self.problem, method, stepping)

    def restore(self, smoothing: float | None, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        problem, variance = self.problem, (smoothing or 0.0) ** 2
        rows = zip(arrays["t"].tolist(), arrays["particles"], arrays["weights"], strict=True)
        return [
            EuclideanState(t, problem, Cloud(x.reshape(len(w), problem.domain.dim), w, variance))
            for t, x, w in rows
        ]

    def target_function(self, x: ArrayLike) -> Any:
        return function_at(self.problem, self.problem.target, x)


def _cloud(name: str, given: object, domain: Euclidean, terms: Terms) -> Cloud:
    if isinstance(given, Cloud):
        return given
    if isinstance(given, EuclideanState) and given._domain == domain:
        cloud = given._cloud
    elif isinstance(given, Samples):
        points = domain._rows(f"the points of {name}", given.points)
        cloud = Cloud(points.reshape(len(points), -1).copy(), given.weights)
    else:
        refuse_other_solutions(name, given, domain)
        raise TypeError(
            f"on {domain!r}, {name} must be sf.Samples(points) or a state, not "
            f"{type(given).__name__}; a density needs a Torus"
        )
    check_mass(name, total := float(cloud.weights.sum()), terms.reaction > 0)
    return Cloud(cloud.points, cloud.weights / (1.0 if terms.reaction else total), cloud.variance)
