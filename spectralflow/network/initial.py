"""Where a network's neurons start."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..checks import UserFunction, require_memory
from ..methods import Particles
from ..randomness import START, Draws
from .layout import Parameters
from .parameters import checked_parameters
from .problem import Problem
from .state import NetworkState

Initial = Mapping[str, Any] | Callable[[np.random.Generator, int], Mapping[str, Any]] | NetworkState

_COPIES_OF_THE_STATE = 16  # in a run: stages, gradients, rates and cursors


class InitialLaw:
    """The user's `initial`, completed from the model's default law, and mirrored if `symmetric`."""

    def __init__(self, problem: Problem, initial: Initial | None, symmetric: bool) -> None:
        if symmetric and "a" not in problem.shapes:
            raise ValueError(
                "symmetric=True needs outer weights to negate; mirror `initial` yourself"
            )
        self._problem, self._symmetric = problem, symmetric
        self._law = UserFunction("initial", initial) if callable(initial) else None
        if isinstance(initial, NetworkState):
            initial = initial.parameters
        fixed = {} if initial is None or self._law else initial
        self._fixed, self._count = checked_parameters("initial", fixed, problem.shapes)

    def settings(self) -> dict[str, Any]:
        return {"initial": self._law or self._fixed, "symmetric": bool(self._symmetric)}

    def draw(self, method: Particles) -> tuple[Parameters, int]:
        problem, copies = self._problem, 2 if self._symmetric else 1
        count = self._neurons_to_draw(method, copies)
        floats = copies * count * sum(sum(shape) or 1 for shape in problem.shapes.values())
        require_memory(f"{copies * count:,} neurons", _COPIES_OF_THE_STATE * floats, "Use fewer.")
        rng, given = Draws(method.seed, START).at(0), self._fixed
        if self._law is not None:
            drawn = self._law.function(rng, count)
            given, rows = checked_parameters("the result of initial", drawn, problem.shapes)
            if rows not in (None, count):
                raise ValueError(f"initial(rng, m) must return m = {count} rows, not {rows}")
        parameters = {}
        for name, shape in problem.shapes.items():
            if name in given:
                parameters[name] = np.broadcast_to(given[name], (count, *shape))
            else:
                spread = problem.model.spread(name, problem.objective.inputs)
                parameters[name] = spread * rng.standard_normal((count, *shape))
        if problem.sphere:
            self._put_on_sphere(parameters, problem.model.inner in given)
        if self._symmetric:
            signs = {name: -1 if name in ("a", "u") else 1 for name in parameters}
            parameters = {
                name: np.concatenate([p, signs[name] * p]) for name, p in parameters.items()
            }
        return parameters, copies * count

    def _neurons_to_draw(self, method: Particles, copies: int) -> int:
        if method.sampling == "grid":
            raise ValueError('a network\'s neurons are drawn at random; leave sampling="grid" out')
        if self._count is not None:
            if method.m not in (None, copies * self._count):
                raise ValueError(
                    f"initial has {copies * self._count} neurons, not {method.m}; leave m out"
                )
            return self._count
        if method.m is None:
            raise ValueError("m, the number of neurons, is needed unless initial holds arrays")
        if method.m % copies:
            raise ValueError(f"symmetric=True pairs the neurons, so m must be even, not {method.m}")
        return method.m // copies

    def _put_on_sphere(self, parameters: Parameters, was_given: bool) -> None:
        name = self._problem.model.inner
        norms = np.linalg.norm(parameters[name], axis=1, keepdims=True)
        if was_given and np.abs(norms - 1).max() > 1e-5:
            raise ValueError(
                f"with sphere=True, each row of initial[{name!r}] must have norm 1; normalise them"
            )
        parameters[name] = parameters[name] / norms
