"""Training by successive approximations, with the proximal step of (72)."""

from typing import Any

import numpy as np

from ..arrays import FloatArray
from ..errors import SolveError
from ..system import Stepping
from .network import Network
from .objectives import SampleObjective
from .problem import Problem

_MOST_SWEEPS = 100
_CHATTER = 0.25  # the share of a step by which kinks may keep the sweeps from settling


class Proximal(Network):
    """A network whose gradient, in an Euler step dt, gives the proximal step.

    With the states and co-states held, each neuron moves to the w that minimises
    V(w) + ‖w − wⁿ‖²/2dt, where V is the Hamiltonian's first variation. That solves
    w = wⁿ − dt·∇V(w), which is iterated until it settles.
    """

    def __init__(self, network: Network, problem: Problem, stepping: Stepping) -> None:
        if not (isinstance(problem.objective, SampleObjective) and problem.model.is_gradient_flow):
            raise ValueError('stepper="proximal" needs a gradient flow on Data or a Stream')
        if problem.sphere:
            raise ValueError('stepper="proximal" cannot keep to the sphere; use "euler"')
        self._network, self._problem, self._tolerance = network, problem, stepping.rtol
        self.packing, self.outputs = network.packing, network.outputs
        self._steps = (stepping.dt or 0.0) * self.packing.pack(problem.rates)

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._network.forward(w, x)

    def responses(self, *arguments: Any, **options: Any) -> FloatArray:
        return self._network.responses(*arguments, **options)

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        pull, decay = self._network.held_pullback(w, x, cotangents), self._problem.weight_decay
        factors, move, last = -self._steps / (1 + decay * self._steps), np.zeros_like(w), np.inf
        rounding = 100 * np.finfo(w.dtype).eps * np.abs(w).max()
        for _ in range(_MOST_SWEEPS):
            gradient = pull(w + move).sum(axis=0, keepdims=True)
            before, move = move, factors * (gradient[0] + decay * w)
            change, size = np.abs(move - before).max(), np.abs(move).max()
            is_stuck = self._problem.model.has_kink is not False and last <= change
            if not change > rounding + (_CHATTER if is_stuck else self._tolerance) * size:
                return np.asarray(gradient + decay * move)
            last = change
        raise SolveError(
            "The proximal step did not settle, as dt times the Hamiltonian's curvature is near 1 "
            "or above. Give a smaller dt."
        )
