"""Point and smoothed particles on the circle."""

from typing import Any

import numpy as np

from spectralflow_kernels.runge_kutta import Slack

from ..arrays import Array, padded
from ..methods import Particles, SmoothedParticles
from ..system import Stepping, System
from .functions import TWO_PI, PeriodicFunction, gaussian_decay
from .measures import Atoms
from .particle_dynamics import pair_dynamics, series_dynamics
from .placement import place_particles
from .problem import Problem
from .risks import EmpiricalRisk
from .state import CircleState
from .sums import wrap


class ParticleSystem(System):
    """The particles' angles and any growth factors. Weightless copies of the last one pad them."""

    def __init__(self, problem: Problem, method: Particles) -> None:
        self._problem, risk = problem, problem.risk
        self._smoothing = method.smoothing if isinstance(method, SmoothedParticles) else None
        self._by_pairs = self._smoothing is None and not risk.profile.smooth
        if self._by_pairs:
            self._prepare_pairs(risk.profile)
        cloud = place_particles(problem, method)
        self._weights = cloud.weights
        self.start = padded(cloud.points, fill=cloud.points[-1])
        if problem.reaction:
            self.start = padded(np.append(self.start, np.ones_like(self.start)))
        weights = padded(cloud.weights)
        if self._by_pairs:
            self.dynamics = pair_dynamics(risk, weights, problem.reaction)
        else:
            decay = np.ones(risk.profile.band + 1)
            if self._smoothing is not None:
                decay = gaussian_decay("smoothing", self._smoothing)[: len(decay)]
            self.dynamics = series_dynamics(risk, decay, weights, problem.reaction)

    def _prepare_pairs(self, profile: PeriodicFunction) -> None:
        if not profile.is_continuous:
            raise ValueError(
                "this kernel or feature is singular or discontinuous, so point particles have no "
                "velocity; use SmoothedParticles(m, smoothing=h) or Spectral()"
            )
        if profile.slope_jump:
            # Away from the kinks the curvature is about slope²/range, or for data slope².
            values = profile.pieces[:, 0]
            slope = float(np.abs(np.diff(values)).max()) * len(values) / TWO_PI
            empirical = isinstance(self._problem.risk, EmpiricalRisk)
            self.safe_step = 0.1 * (1.0 if empirical else float(np.ptp(values))) / slope**2

    def read(self, t: float, y: Array) -> CircleState:
        weights, m = self._weights, len(self._weights)
        if self._problem.reaction:
            weights = weights * y[y.size // 2 :][:m]
        cloud = Atoms(wrap(y[:m]), weights)
        return CircleState(t, self._problem, cloud, smoothing=self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        risk = self._problem.risk
        slack = self._problem.rounding_slack(stepping)
        if self._by_pairs:
            slack += 1e-11 * self._problem.scale  # the error of the cubic pieces
        if self.safe_step is None:
            return Slack(slack)
        # Particles chatter across a kink. A step that is surely stable is allowed all of that,
        # and a longer one only while it keeps most of its descent.
        if (stepping.dt or 0) > self.safe_step:
            return Slack(slack, of_descent=0.1)
        if isinstance(risk, EmpiricalRisk):
            return Slack(slack, of_first=0.5)
        return Slack(slack + (stepping.dt or self.safe_step) * risk.kernel.slope_jump**2)

    def describe(self) -> dict[str, Any]:
        return {"particles": len(self._weights), "path": "pairs" if self._by_pairs else "banded"}
