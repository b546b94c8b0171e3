"""The gradient flow of a mean-field network's risk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import number
from .data import Data, Stream
from .losses import LOSSES
from .methods import Method, Particles
from .network.circle import law_on_circle
from .network.exact import ExactSystem
from .network.initial import Initial, InitialLaw
from .network.models import Model
from .network.objectives import Objective, SampleObjective
from .network.packing import Packing
from .network.parameters import checked_parameters, require_all
from .network.problem import Problem
from .network.state import NetworkState
from .network.steppers import STEPPERS
from .network.system import NetworkSystem
from .solution import Solution
from .system import Flow, State, Stepping, System


class NetworkFlow(Flow):
    """The flow dw = −rate·(∇δR/δρ + weight_decay·w)·dt + √(2·rate·diffusion)·dW of each neuron.

    Time is on the continuous clock, and so means the same at every width: an Euler step dt is
    gradient descent with the learning rate m·dt.

    Args:
        model: Any model, such as `TwoLayer`, `RandomFeatures`, `Deep` or `ResNet`.
        objective: `Data`, `Stream`, `Teacher`, `GroundState` or `ParabolicPDE`.
        initial: A dict of parameter arrays, a function `initial(rng, m)` that returns one, or a
            state. A number stands for all neurons; a missing parameter has the default law.
        test: Another objective, whose risk under the same loss is `test_risk`.
        symmetric: Give each initial neuron a twin with the opposite `a`, so that f starts at 0.
        rates: The rate of each named parameter, by default 1. A rate of 0 freezes it.
        sphere: Keep each neuron's inner weights `b` on the unit sphere.
        weight_decay: Applies to the parameters that are not frozen.
        diffusion: The temperature of the Langevin noise.
    """

    def __init__(
        self,
        model: Model,
        objective: Data | Stream | Objective,
        *,
        initial: Initial | None = None,
        test: Data | Stream | Objective | None = None,
        symmetric: bool = False,
        rates: Mapping[str, float] | None = None,
        sphere: bool = False,
        weight_decay: float = 0.0,
        diffusion: float = 0.0,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f'model must be a model such as sf.TwoLayer("relu"), not {model!r}')
        if isinstance(initial, Solution):
            raise TypeError("initial must be one state, such as solution[-1], not a whole solution")
        self.model, self.objective, self.test = model, objective, test
        training = _objective("objective", objective, None)
        structure = model.structure(training.inputs, training.outputs)
        self._problem = Problem(
            model=model,
            structure=structure,
            objective=training,
            test=None if test is None else _objective("test", test, training),
            rates=_rates(model, structure.names, {} if rates is None else rates),
            weight_decay=number("weight_decay", weight_decay, at_least=0),
            diffusion=number("diffusion", diffusion, at_least=0),
            sphere=bool(sphere),
        )
        self._law = InitialLaw(self._problem, initial, symmetric)

    @property
    def own_steppers(self) -> list[str]:
        return [*STEPPERS, "exact"]

    def is_random(self, method: Method) -> bool:
        return self._problem.objective.is_stream or self._problem.diffusion > 0

    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        problem, law = self._problem, self._law
        if not isinstance(method, Particles):
            law, method = law_on_circle(problem, law, method, stepping), Particles()
        kind = ExactSystem if stepping.stepper == "exact" else NetworkSystem
        return kind(problem, law, method, stepping)

    def restore(self, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        problem, times = self._problem, arrays["t"].tolist()
        structure, first = problem.structure, problem.structure.names[0]
        m = arrays[first].shape[1 + len(structure.layers(first))]
        packing = Packing(structure, m, arrays[first].dtype)
        stacked = {
            name: arrays[name].reshape(len(times), *structure.shape(name, m))
            for name in structure.names
        }
        smoothing = getattr(method, "smoothing", 0.0)
        return [
            NetworkState._of(
                t, problem, packing, {name: stacked[name][i] for name in stacked}, smoothing
            )
            for i, t in enumerate(times)
        ]

    def _settings(self) -> dict[str, Any]:
        problem = self._problem
        frozen = problem.model.frozen
        return {
            "model": self.model,
            "objective": self.objective,
            "test": self.test,
            **self._law.settings(),
            "rates": {name: rate for name, rate in problem.rates.items() if name not in frozen},
            **{name: getattr(problem, name) for name in ("sphere", "weight_decay", "diffusion")},
        }

    def state(self, parameters: Mapping[str, ArrayLike], *, smoothing: float = 0.0) -> NetworkState:
        """The state at these parameters, with its risk and other members, without a solve."""
        problem, smoothing = self._problem, number("smoothing", smoothing, at_least=0)
        checked, count = checked_parameters("parameters", parameters, problem.structure)
        require_all("parameters", checked, problem.structure.names)
        packing = problem.network(count or 1, np.dtype(np.float64), smoothing).packing
        return NetworkState._of(0.0, problem, packing, packing.pack(checked), smoothing)

    def __repr__(self) -> str:
        return f"NetworkFlow({self.model!r}, {self.objective!r})"


def _objective(name: str, given: object, training: Objective | None) -> Objective:
    if not isinstance(given, Data | Stream | Objective):
        raise TypeError(
            f"{name} must be sf.Data(x, y), sf.Stream, sf.Teacher, sf.GroundState or "
            f"sf.ParabolicPDE, not {type(given).__name__}"
        )
    try:
        objective = given if isinstance(given, Objective) else SampleObjective(given, training)
    except ValueError as error:
        raise ValueError(f"in {name}, {error}") from None
    if training is not None:
        stated = given.evaluation.loss if isinstance(given, Stream) else given.loss
        if stated not in (objective.loss, LOSSES["squared"]) or objective.loss is not training.loss:
            raise ValueError(
                f"test has the loss {stated!r}, but the objective has {training.loss!r}"
            )
        sizes = [(part.inputs, part.outputs) for part in (objective, training)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"test has (inputs, outputs) = {sizes[0]}, but the objective has {sizes[1]}"
            )
    return objective


def _rates(model: Model, names: list[str], given: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise TypeError(f'rates must be a dict such as {{"a": 0}}, not {given!r}')
    free = [name for name in names if name not in model.frozen]
    if unknown := [name for name in given if name not in free]:
        raise ValueError(f"rates names {unknown}, but this model trains {free}")
    rates = {name: number(f"rates[{name!r}]", given.get(name, 1.0), at_least=0) for name in free}
    return dict.fromkeys(names, 0.0) | rates
