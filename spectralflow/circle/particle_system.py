"""Point and smoothed particles on the circle, by Fourier sums or by pairs."""

from typing import Any

import numpy as np

from spectralflow_kernels import series
from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics, PythonDynamics, Slack

from ..arrays import Array, aligned_zeros, padded, padded_size
from ..methods import Particles, SmoothedParticles
from ..system import Stepping, System
from ..threads import SHORTEST_TASK
from .functions import TWO_PI, PeriodicFunction, gaussian_decay
from .measures import Atoms
from .placement import place_particles
from .problem import Problem
from .risks import ApplyField, EmpiricalRisk, PopulationRisk, Risk, as_function, rounding_slack
from .state import CircleState
from .sums import Phases, pass_seconds


class _ThreadedSeries(PythonDynamics):
    """`SeriesDynamics` with its two passes over the particles spread over threads."""

    def __init__(self, field: ApplyField, band: int, weights: Array) -> None:
        self._field, self._band, self._weights = field, band, weights
        self._phases = Phases(weights.size, band)
        self._density, self._potential = aligned_zeros(2, padded_size(2 * band + 2))

    def rate(self, y: Array, out: Array) -> float:
        modes = self._phases.gather(y, self._weights)
        self._density[: 2 * len(modes)] = modes.view(np.float64)
        energy = self._field(self._density, self._potential)
        series.descend(self._potential, self._band)
        self._phases.scatter(self._potential, out)
        return energy


class _PopulationPairs(PythonDynamics):
    def __init__(self, risk: PopulationRisk, weights: Array) -> None:
        self._kernel, self._pull, self._weights = risk.kernel, risk.pull, weights

    def rate(self, y: Array, out: Array) -> float:
        own, own_slopes = self._kernel.pair_sums(y, y, self._weights)
        target, target_slopes = self._pull.with_slopes(y)
        np.subtract(target_slopes, own_slopes, out=out)
        return float((self._weights * (own / 2 - target)).sum())


class _EmpiricalPairs(PythonDynamics):
    def __init__(self, risk: EmpiricalRisk, weights: Array) -> None:
        self._risk, self._weights = risk, weights

    def rate(self, y: Array, out: Array) -> float:
        risk = self._risk
        residuals = risk.residuals(Atoms(y, self._weights))
        # Negating both sets of points gives φ′(xᵢ − w) at each particle w.
        out[:] = risk.profile.pair_sums(-y, -risk.x, residuals / len(residuals))[1]
        return float(np.mean(residuals**2) / 2)


def _series_dynamics(risk: Risk, decay: Array, weights: Array) -> Dynamics:
    band, field = len(decay) - 1, risk.field(decay)
    if not isinstance(field, Field) or pass_seconds(weights.size, band) > 2 * SHORTEST_TASK:
        return _ThreadedSeries(as_function(field), band, weights)
    partial = aligned_zeros(series.PARTIAL_SUMS * (2 * band + 2))
    phases, modes = aligned_zeros(2, weights.size), aligned_zeros(2, field.offset.size)
    return series.SeriesDynamics(field, band, weights, phases[0], phases[1], partial, *modes)


class ParticleSystem(System):
    """The particles' angles. Weightless copies of the last one pad the state."""

    def __init__(self, problem: Problem, method: Particles) -> None:
        self._problem, risk = problem, problem.risk
        self._smoothing = method.smoothing if isinstance(method, SmoothedParticles) else None
        self._by_pairs = self._smoothing is None and not risk.profile.smooth
        if self._by_pairs:
            self._prepare_pairs(risk.profile)
        cloud = place_particles(problem, method)
        self._weights = cloud.weights
        self.start = padded(cloud.points, fill=cloud.points[-1])
        weights = padded(cloud.weights)
        if not self._by_pairs:
            decay = np.ones(risk.profile.band + 1)
            if self._smoothing is not None:
                decay = gaussian_decay("smoothing", self._smoothing)[: len(decay)]
            self.dynamics = _series_dynamics(risk, decay, weights)
        elif isinstance(risk, PopulationRisk):
            self.dynamics = _PopulationPairs(risk, weights)
        else:
            self.dynamics = _EmpiricalPairs(risk, weights)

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
        cloud = Atoms(y[: len(self._weights)].copy(), self._weights)
        return CircleState(t, self._problem, cloud, smoothing=self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        risk = self._problem.risk
        slack = rounding_slack(risk, stepping)
        if self._by_pairs:
            slack += 1e-11 * risk.scale  # the error of the cubic pieces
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
