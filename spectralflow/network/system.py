"""The particle system of a network: its start, and what counts as a failed step."""

import math
from typing import Any

import numpy as np

from spectralflow_kernels.runge_kutta import Slack

from ..arrays import FloatArray
from ..losses import LOSSES
from ..methods import Particles, SmoothedParticles
from ..system import Stepping, System
from .descent import Descent
from .dual import DualDescent
from .initial import InitialLaw
from .network import Network
from .problem import Problem
from .state import NetworkState
from .steppers import STEPPERS


class NetworkSystem(System):
    def __init__(
        self, problem: Problem, law: InitialLaw, method: Particles, stepping: Stepping
    ) -> None:
        kind = STEPPERS.get(stepping.stepper, Descent)
        self._problem, self._stepping = problem, stepping
        self._smoothing = method.smoothing if isinstance(method, SmoothedParticles) else 0.0
        for objective in filter(None, (problem.objective, problem.test)):
            objective.admit(problem, self._smoothing)
        bulk = (1 + kind.moments / 2) * stepping.dtype.itemsize / 8
        parameters, neurons = law.draw(method, bulk)
        network = problem.network(neurons, stepping.dtype, self._smoothing)
        self._network, self._packing = network, network.packing
        w = self._packing.pack(parameters)
        network.verify(w, problem.objective.x)
        self._ceiling = self._divergence_ceiling(network, w, kind.descends)
        if (
            kind is Descent
            and self._ceiling is None
            and DualDescent.suits(problem, network, stepping)
        ):
            kind = DualDescent
        self.dynamics = dynamics = kind(problem, network, stepping, method.seed, self._ceiling)
        self.start, self._rounding = dynamics.start(w), dynamics.rounding(w)
        self.moving, self._descent = dynamics.moving, dynamics
        # Outer weights that start at 0 grow only to the labels' size, which may be below atol.
        outer = (float(np.abs(parameters[name]).max()) for name in problem.model.outer)
        size = math.sqrt(problem.objective.scale) + max(outer, default=1.0)
        self.greatest_atol = 100 * size * stepping.atol

        meets_kinks = problem.objective.keeps_kinks and problem.trains_inner and not self._smoothing
        kinked = meets_kinks and problem.model.has_kink
        # Nothing is known of the kinks in a user's neuron or loss until error control meets them.
        self._may_jump = kinked is not False or problem.objective.loss not in LOSSES.values()
        if self._may_jump and stepping.dt is None:
            self.safe_step = self._stable_step(network, w)
            if kinked:
                raise ValueError(
                    "the activation's kink makes the velocity jump, which stalls error control. "
                    f"Give a fixed step such as dt={self.safe_step:.1g}, or use SmoothedParticles."
                )

    def _divergence_ceiling(self, network: Network, w: FloatArray, descends: bool) -> float | None:
        """For a run whose risk may rise, the risk at which it has diverged."""
        problem, stepping = self._problem, self._stepping
        is_random = problem.diffusion or problem.objective.is_stream or stepping.batch
        if problem.model.is_gradient_flow and descends and not is_random:
            return None
        usual = abs(problem.objective.quick_risk(network, w)) + problem.objective.scale
        return 10 * usual + 1e6 * problem.diffusion

    def hold(self, y: FloatArray) -> None:
        self._descent.hold(y)

    def is_stale(self) -> bool:
        return self._network.is_stale()

    def has_strayed(self, y: FloatArray) -> bool:
        if self._ceiling is None:
            return False
        risk = self._problem.objective.quick_risk(self._network, y[: self._packing.size])
        return risk > self._ceiling / 5

    def _stable_step(self, network: Network, w: FloatArray) -> float:
        """Well below 2 over the curvature: the tangent kernel's trace, and what that grows by."""
        problem = self._problem
        x = problem.objective.x[:: 1 + len(problem.objective.x) // 16].astype(w.dtype)
        kernel = network.tangent_kernel(w, x, x, problem.rates, problem.sphere)
        # Weights grow until a·‖b‖·‖x‖ matches the residual.
        residual = math.sqrt(2 * abs(problem.objective.quick_risk(network, w)))
        growth = 2 * problem.model.scale * residual * math.sqrt(1 + np.sum(x * x) / len(x))
        curvature = abs(float(np.einsum("iicc", kernel))) / len(x)
        curvature += (growth + problem.weight_decay) * max(problem.rates.values())
        return 0.5 / (curvature + 1e-30)

    def read(self, t: float, y: FloatArray) -> NetworkState:
        w = self._descent.parameters(y)
        return NetworkState._of(t, self._problem, self._packing, w, self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        if self._ceiling is not None:
            return Slack(self._ceiling)
        scale = self._problem.objective.scale
        error = 100 * float(np.finfo(stepping.dtype).eps) + (0 if stepping.dt else stepping.rtol)
        absolute = error * scale + self._rounding
        if self._may_jump:  # neurons chatter across the kinks
            return Slack(absolute, of_first=0.02, of_descent=0.1)
        return Slack(absolute, of_first=error)

    def describe(self) -> dict[str, Any]:
        stepping, objective = self._stepping, self._problem.objective
        batch = stepping.batch or (objective.default_batch if objective.is_stream else None)
        return {
            "particles": self._packing.neurons,
            "dtype": stepping.dtype.name,
            "batch": batch,
        }
