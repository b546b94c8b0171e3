"""Point and smoothed particles on a torus."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from spectralflow_kernels import series
from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics, Slack

from ..arrays import Array, aligned_zeros
from ..clouds import CloudSystem, Forces, smoothing_of
from ..methods import Particles
from ..system import Stepping
from ..threads import SHORTEST_TASK
from .forces import box_phases, compiled_pairs, forces_on, series_decay
from .placement import place_particles
from .problem import Problem
from .risks import EmpiricalRisk
from .spectra import TWO_PI
from .state import TorusState
from .sums import pass_seconds, wrap


class ParticleSystem(CloudSystem):
    def __init__(self, problem: Problem, method: Particles) -> None:
        self._problem, self._smoothing = problem, smoothing_of(method, problem.terms)
        self._by_pairs = self._smoothing is None and not problem.is_smooth
        cloud = place_particles(problem, method)
        mobilities = problem.domain._scales**2
        super().__init__(cloud.points, cloud.weights, mobilities, problem.terms, method.seed)
        self._gain, self._units = 1.0, (1.0, problem.rate)
        if not self._compile_whole():
            self.dynamics = self._in_python()
            self.safe_step = self._step_across_kinks() if self._by_pairs else None
            if self._by_pairs:
                self._compile(compiled_pairs(problem, self._present, float(mobilities[0])))

    @cached_property
    def _forces(self) -> Forces:  # type: ignore[override]
        """Only when needed, since compiled steps do without them."""
        return forces_on(self._problem, self._shape[1], self._smoothing)

    def _compile_whole(self) -> bool:
        """Few particles take microseconds a step, too little to leave Numba for."""
        problem, size = self._problem, self._shape[1]
        if self._by_pairs or self._terms.needs_logarithm:
            return False
        decay = series_decay(problem, self._smoothing)
        band, gain = len(decay) - 1, float(self._mobilities[0]) if decay.ndim == 1 else 1.0
        if not isinstance(field := problem.field(decay, gain), Field):
            return False
        motion: Dynamics | None = None
        if decay.ndim > 1:
            motion = box_phases(problem, decay).compiled(field, self._mobilities, self._present)
        elif pass_seconds(size, band) <= 2 * SHORTEST_TASK:
            partial = aligned_zeros(series.PARTIAL_SUMS * (2 * band + 2))
            scratch = *aligned_zeros(2, size), partial, *aligned_zeros(2, field.offset.size)
            motion, self._gain = series.SeriesDynamics(field, band, self._present, *scratch), gain
        self._compile(motion, gain)
        return motion is not None

    def _step_across_kinks(self) -> float | None:
        """Away from the kinks the curvature is about slope²/range, or for data slope²."""
        risk, curvatures = self._problem.risk, []
        parts = [part for part in (risk.profile, self._problem.potential) if part.band]
        if not any(part.slope_jump for part in parts):
            return None
        for part in parts:
            values = part.pieces[:, 0]
            slope = float(np.abs(np.diff(values)).max()) * len(values) / TWO_PI
            is_feature = part is risk.profile and isinstance(risk, EmpiricalRisk)
            curvatures.append(slope**2 / (1.0 if is_feature else float(np.ptp(values)) or 1.0))
        return 0.1 / (sum(curvatures) * float(self._mobilities[0]))

    def read(self, t: float, y: Array) -> TorusState:
        angles, weights = self._cloud(y)
        points = wrap(angles) / self._problem.domain._scales
        return TorusState(t, self._problem, cloud=(points, weights), smoothing=self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        problem = self._problem
        if self._terms.diffusion:
            return Slack(math.inf)
        slack = self._gain * problem.rounding_slack(stepping)
        if self._by_pairs:
            slack += 1e-11 * problem.scale  # the error of the cubic pieces
        if self.safe_step is None:
            return Slack(slack)
        # Particles chatter across a kink. A step that is surely stable is allowed all of that,
        # and a longer one only while it keeps most of its descent.
        if (stepping.dt or 0) > self.safe_step:
            return Slack(slack, of_descent=0.1)
        if isinstance(problem.risk, EmpiricalRisk):
            return Slack(slack, of_first=0.5)
        jump = sum(part.slope_jump for part in (problem.kernel, problem.potential) if part.band)
        return Slack(slack + (stepping.dt or self.safe_step) * self._mobilities[0] * jump**2)

    def describe(self) -> dict[str, Any]:
        return {"particles": len(self._weights), "path": "pairs" if self._by_pairs else "banded"}
