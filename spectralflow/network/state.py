"""A network at one time, and its diagnostics."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import FloatArray
from ..checks import require_memory
from ..system import State, Variables, require_room_over_time
from ..threads import spread
from . import norms
from .layout import Parameters
from .models import evaluate
from .network import Network
from .packing import Packing
from .parameters import checked_parameters, input_rows, require_all
from .problem import Problem


class NetworkState(State):
    """The neurons at time `t`, with the function they represent."""

    def __init__(
        self,
        t: float,
        problem: Problem,
        packing: Packing,
        held: FloatArray | Parameters,
        smoothing: float,
    ) -> None:
        self.t = t
        self._problem, self._packing, self._held, self._smoothing = (
            problem,
            packing,
            held,
            smoothing,
        )

    @staticmethod
    def _of(t: float, problem: Problem, *rest: Any) -> "NetworkState":
        """A state of the class that the objective or the model calls for."""
        kind = problem.objective.state_type or problem.model.state_type or NetworkState
        return kind(t, problem, *rest)

    @property
    def _w(self) -> FloatArray:
        """The packed parameters. A loaded or exact state is packed only if it is used."""
        if isinstance(held := self._held, dict):
            held = self._held = self._packing.pack(held)
        return held

    @staticmethod
    def _variables(states: Sequence["NetworkState"]) -> Variables:
        packing, variables = states[0]._packing, {}
        structure = packing.structure
        for name in structure.names:
            shape = structure.shape(name, packing.neurons)
            last = {"a": "output", "b": "input"}.get(name, f"{name}_entry")
            axes = "t", *["layer"] * len(structure.layers(name)), "particle", last
            variables[name] = axes[: len(shape) + 1], np.empty((len(states), *shape), packing.dtype)

        def unpack(part: slice) -> None:
            for name, (_, stacked) in variables.items():
                for state, out in zip(states[part], stacked[part], strict=True):
                    packing.read(state._w, name, out)

        spread(unpack, len(states), 3e-9 * len(states) * packing.size, unit=1)
        return variables

    def _network(self, neurons: int | None = None) -> Network:
        """A new one each time, so that a saved state holds no work arrays."""
        return self._problem.network(
            neurons or self._packing.neurons, self._w.dtype, self._smoothing
        )

    @property
    def parameters(self) -> Parameters:
        """A dict of arrays with one row for each neuron."""
        if isinstance(held := self._held, dict):
            return {name: values.copy() for name, values in held.items()}
        return self._packing.unpack(held)

    @staticmethod
    def _parameters_over_time(states: Sequence["NetworkState"]) -> Parameters | None:
        """Each number is copied once."""
        if type(states[0]).parameters is not NetworkState.parameters:
            return None
        first = states[0]._packing
        require_room_over_time(len(states), first.size * first.dtype.itemsize / 8)
        held = [state._held for state in states if isinstance(state._held, dict)]
        if len(held) == len(states):
            return {name: np.array([each[name] for each in held]) for name in held[0]}
        variables = NetworkState._variables(states)
        return {name: stacked for name, (_, stacked) in variables.items()}

    @cached_property
    def risk(self) -> float:
        """The objective: over all the data, a stream's evaluation draw, or exact for a teacher."""
        return self._problem.objective.risk(self._network(), self._w)

    @cached_property
    def test_risk(self) -> float | None:
        """The flow's `test` objective, or None."""
        test = self._problem.test
        return None if test is None else test.risk(self._network(), self._w)

    @cached_property
    def energy(self) -> float:
        """The risk plus weight_decay/2 times the mean squared norm of the trained parameters."""
        if not self._problem.weight_decay:
            return self.risk
        problem, parameters = self._problem, self.parameters
        squares = sum(
            float(np.square(parameters[name], dtype=float).sum())
            / math.prod(problem.structure.layers(name))
            for name in problem.trained
        )
        return self.risk + problem.weight_decay / 2 * squares / self._packing.neurons

    @property
    def rkhs_norm(self) -> float:
        """scale·(meanₖ ‖aₖ‖²)^½, which bounds the norm of f in the RKHS of its own neurons."""
        return norms.rkhs_norm(self._problem, self.parameters)

    @property
    def barron_norm(self) -> float:
        """scale·meanₖ ‖aₖ‖·(‖bₖ‖₁ + |biasₖ| + 1), with no 1 for ReLU: a bound on that of f."""
        return norms.barron_norm(self._problem, self.parameters, self._smoothing)

    def function(self, x: ArrayLike) -> Any:
        """f(x), with shape (n,) or (n, outputs). A classifier's outputs are logits."""
        return evaluate(self._network(), self._w, x, self._problem.objective.inputs)

    def _function_over_time(self, states: Sequence["NetworkState"], x: ArrayLike) -> Any:
        """One network, with its work arrays, serves all the states of a run."""
        if type(self).function is not NetworkState.function:
            return None
        network = self._network()
        points, is_single = input_rows("x", x, self._problem.objective.inputs, self._w.dtype)
        require_room_over_time(len(states), len(points) * network.outputs)
        outputs = network.forward_each([state._w for state in states], points)
        outputs = outputs[..., 0] if outputs.shape[-1] == 1 else outputs
        return outputs[:, 0] if is_single else outputs

    def first_variation(self, parameters: Mapping[str, ArrayLike] | None = None) -> FloatArray:
        """δR/δρ = E[ℓ′·φ(x, w)] at each row w of `parameters`; by default, at the state's own.

        The state is a global minimum over all widths when this is least on its own neurons; with
        outer weights of either sign, that means 0 everywhere.
        """
        problem, probes, at = self._problem, self._network(), self._w
        if parameters is not None:
            checked, count = checked_parameters("parameters", parameters, problem.structure)
            require_all("parameters", checked, [name for name in problem.rates if name != "u"])
            probes = self._network(count or 1)
            at = probes.packing.pack(checked)
        return problem.objective.first_variation(self._network(), self._w, probes, at)

    def tangent_kernel(self, x: ArrayLike, other: ArrayLike | None = None) -> FloatArray:
        """Θ(x, x′) such that df(x)/dt = −E Θ(x, x′)·ℓ′(x′), apart from decay and noise.

        `other` is x′, by default x. The shape is (n, n′), or (n, n′, outputs, outputs).
        """
        problem, outputs = self._problem, self._problem.objective.outputs
        left, _ = input_rows("x", x, problem.objective.inputs, self._w.dtype)
        right = left if other is None else input_rows("other", other, left.shape[1], left.dtype)[0]
        floats = len(left) * len(right) * (outputs**2 + 4)
        require_memory("the tangent kernel", floats, "Give fewer points.")
        kernel = self._network().tangent_kernel(self._w, left, right, problem.rates, problem.sphere)
        return kernel if outputs > 1 else kernel[:, :, 0, 0]

    def _function_gap(self, other: "NetworkState") -> float:
        x = self._problem.objective.x
        first, second = self.function(x), other.function(x)
        if first.shape != second.shape:
            raise ValueError("networks with different numbers of outputs cannot be compared")
        return math.sqrt(np.square(first - second, dtype=float).sum() / len(x))
