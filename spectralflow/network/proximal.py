"""Training by successive approximations, with the proximal step of (72)."""

from typing import Any

import numpy as np

from ..arrays import FloatArray
from ..errors import SolveError
from ..losses import Loss
from ..system import Stepping
from .network import Network
from .objectives import SampleObjective
from .problem import Problem

_MOST_SWEEPS = 100
_CHATTER = 1e-3  # how well a minimum on a kink is located, as a share of the step


class Proximal(Network):
    """A network whose gradient, in an Euler step dt, gives the proximal step.

    With the states and co-states held, each neuron moves to the w that minimises
    V(w) + ‖w − wⁿ‖²/2dt, where V is the Hamiltonian's first variation. That solves
    w = wⁿ − dt·∇V(w), which is iterated until it settles, with damping where it overshoots.
    """

    def __init__(self, network: Network, problem: Problem, stepping: Stepping) -> None:
        if not (isinstance(problem.objective, SampleObjective) and problem.model.is_gradient_flow):
            raise ValueError('stepper="proximal" needs a gradient flow on Data or a Stream')
        if problem.sphere:
            raise ValueError('stepper="proximal" cannot keep to the sphere; use "euler"')
        self._network, self._problem, self._tolerance = network, problem, stepping.rtol
        self.packing, self.outputs = network.packing, network.outputs
        self._steps = (stepping.dt or 0.0) * self.packing.pack(problem.rates)
        self._inverse_steps = -1 / np.where(self._steps > 0, self._steps, np.inf)

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._network.forward(w, x)

    def responses(self, *arguments: Any, **options: Any) -> FloatArray:
        return self._network.responses(*arguments, **options)

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        return self._network.pullback(w, x, cotangents)

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        risk, parts, pull = self._network.held_gradient(w, x, labels, loss)
        decay = self._problem.weight_decay
        factors, move = -self._steps / (1 + decay * self._steps), np.zeros_like(w)
        rounding = 100 * np.finfo(w.dtype).eps * np.abs(w).max()
        may_chatter, damping, last = self._problem.model.has_kink is not False, 1.0, np.inf
        for _ in range(_MOST_SWEEPS):
            correction = factors * (parts.sum(axis=0) + decay * w) - move
            change = np.abs(correction).max()
            damping /= 2 if change > 0.9 * last else 1
            move += damping * correction
            size, last = np.abs(move).max(), change
            is_on_kinks = may_chatter and damping < 1 and damping * change < _CHATTER * size
            if is_on_kinks or not change > rounding + self._tolerance * size:
                return risk, (self._inverse_steps * move - decay * w)[None]
            parts = pull(w + move)
        raise SolveError(
            "The proximal step did not settle, as dt times the Hamiltonian's curvature is near 1 "
            "or above. Give a smaller dt."
        )
