"""Where a network's neurons start."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..arrays import FloatArray, padded_size
from ..checks import UserFunction, require_memory
from ..methods import Particles
from ..randomness import START, Draws
from .layout import Parameters
from .models import Model
from .parameters import checked_parameters
from .problem import Problem
from .state import NetworkState

Initial = Mapping[str, Any] | Callable[[np.random.Generator, int], Mapping[str, Any]] | NetworkState

_COPIES_OF_THE_STATE = 22  # in a run: stages, gradients, rates and cursors


class InitialLaw:
    """The user's `initial`, completed from the model's default law, and mirrored if `symmetric`."""

    def __init__(self, problem: Problem, initial: Initial | None, symmetric: bool) -> None:
        if symmetric and not problem.model.outer:
            raise ValueError(
                "symmetric=True needs outer weights to negate; mirror `initial` yourself"
            )
        self._problem, self._symmetric = problem, symmetric
        self._law = UserFunction("initial", initial) if callable(initial) else None
        if isinstance(initial, NetworkState):
            initial = initial.parameters
        fixed = {} if initial is None or self._law else initial
        self._fixed, self._count = checked_parameters("initial", fixed, problem.structure)

    def settings(self) -> dict[str, Any]:
        return {"initial": self._law or self._fixed, "symmetric": bool(self._symmetric)}

    def draw(self, method: Particles, bulk: float = 1.0) -> tuple[Parameters, int]:
        """`bulk` is the memory that the run will need, over that of a float64 gradient flow."""
        problem, copies = self._problem, 2 if self._symmetric else 1
        count = self._neurons_to_draw(method, copies)
        floats = bulk * padded_size(copies * count) * problem.structure.floats_per_neuron
        require_memory(f"{copies * count:,} neurons", _COPIES_OF_THE_STATE * floats, "Use fewer.")
        structure, model, given = problem.structure, problem.model, self._fixed
        missing = [name for name in structure.names if name not in given]
        is_random = self._law or type(model).draw is not Model.draw
        if is_random or any(model.spread(name, structure.share(name)) for name in missing):
            given, drawn = self._random(Draws(method.seed, START).at(0), count)
        else:  # seeding a generator would be much of a short run
            given, drawn = self._full(given, count), self._full(dict.fromkeys(missing, 0.0), count)
        parameters = given | drawn
        for name in structure.inner if problem.sphere else ():
            parameters[name] = _on_sphere(name, parameters[name], name in given)
        for name, p in parameters.items() if self._symmetric else ():
            twin = -p if name in (*problem.model.outer, "u") else p
            parameters[name] = np.concatenate([p, twin], axis=len(structure.layers(name)))
        return parameters, copies * count

    def _random(self, rng: np.random.Generator, count: int) -> tuple[Parameters, Parameters]:
        """The user's parameters, and the rest."""
        structure, given = self._problem.structure, self._fixed
        if self._law is not None:
            drawn = self._law.function(rng, count)
            given, rows = checked_parameters("the result of initial", drawn, structure)
            if rows not in (None, count):
                raise ValueError(f"initial(rng, m) must return m = {count} rows, not {rows}")
        given = self._full(given, count)
        return given, self._problem.model.draw(rng, structure, count, given)

    def _full(self, parameters: Mapping[str, Any], count: int) -> Parameters:
        shape = self._problem.structure.shape
        return {
            name: values if np.ndim(values) else np.full(shape(name, count), values)
            for name, values in parameters.items()
        }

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


def _on_sphere(name: str, weights: FloatArray, was_given: bool) -> FloatArray:
    norms = np.linalg.norm(weights, axis=-1, keepdims=True)
    if was_given and np.abs(norms - 1).max() > 1e-5:
        raise ValueError(
            f"with sphere=True, each row of initial[{name!r}] must have norm 1; normalise them"
        )
    return np.asarray(weights / norms)
