"""Point and smoothed particles in space."""

import math
from typing import Any

import numpy as np

from spectralflow_kernels.runge_kutta import Slack

from ..arrays import Array
from ..checks import require_memory
from ..clouds import CloudSystem, kept_as_given, smoothing_of
from ..methods import Particles
from ..system import Stepping
from .forces import CloudForces
from .problem import Cloud, Problem
from .state import EuclideanState

_FLOATS_PER_COORDINATE = 24  # a weight counts as one more


class EuclideanSystem(CloudSystem):
    def __init__(self, problem: Problem, method: Particles, stepping: Stepping) -> None:
        self._problem, dim = problem, problem.domain.dim
        self._variance = (smoothing_of(method, problem.terms) or 0.0) ** 2
        points, weights = _placed(problem.initial, method)
        # The tolerance is relative, so a cloud far from the origin is held relative to itself.
        mean = points.mean(axis=0)
        self._origin = np.where(np.abs(mean) > 10 * problem.radius, mean, 0.0)
        super().__init__(points - self._origin, weights, np.ones(dim), problem.terms, method.seed)
        self._units = problem.radius, problem.rate

        slopes = np.abs(problem.kernel_at(problem.radius * np.geomspace(1e-9, 1, 28))[1])
        self._slope = float(np.nanmax(slopes[-7:]) * weights.sum())
        if not self._variance and slopes[0] > 1e-3 * np.nanmax(slopes):
            self.safe_step = 0.05 * problem.radius / (self._slope or float(slopes[0]))
            if stepping.dt is None and problem.target is not None:
                raise ValueError(
                    "the kernel's kink makes the velocity jump at each target point, which stalls "
                    f"error control. Give a fixed step such as dt={self.safe_step:.1g}, or use "
                    "SmoothedParticles."
                )
        self.least_step = 1e-5 / problem.rate  # a user's function may have a kink anywhere
        self._forces = forces = CloudForces(problem, len(weights), self._variance, self._origin)
        self.dynamics = self._in_python()
        self._compile(forces.compiled(self._present))

    def read(self, t: float, y: Array) -> EuclideanState:
        points, weights = self._cloud(y)
        rows = points.reshape(len(weights), -1)
        rows += self._origin
        return EuclideanState(t, self._problem, Cloud(rows, weights, self._variance))

    def energy_slack(self, stepping: Stepping) -> Slack:
        if self._terms.diffusion:
            return Slack(math.inf)
        problem = self._problem
        share = 1e-10 + (0 if stepping.dt else stepping.rtol + stepping.atol)
        share += 1e-15 * np.abs(self._origin).max() / problem.radius
        slack = share * problem.scale
        if self.safe_step is None:  # particles may chatter across a kink in the potential
            return Slack(slack, of_first=share, of_descent=0.1 if problem.potential else share)
        # Particles chatter across the kinks, as on a torus.
        if (stepping.dt or 0) > self.safe_step:
            return Slack(slack, of_first=share, of_descent=0.1)
        chatter = (stepping.dt or self.safe_step) * (2 * self._slope) ** 2 * self._weights.sum()
        return Slack(slack + chatter, of_first=share, of_descent=share)

    def describe(self) -> dict[str, Any]:
        return {"particles": len(self._weights), "path": "pairs"}


def _placed(initial: Cloud, method: Particles) -> tuple[Array, Array]:
    if kept_as_given(method, len(initial.points)):
        return initial.points, initial.weights
    if method.sampling == "grid" or (method.sampling is None and method.seed is None):
        raise ValueError(
            f"initial has {len(initial.points)} points, not {method.m}. Leave m out to use those "
            'points, or pass sampling="random" to draw from them.'
        )
    m, mass, rng = method.m or 0, initial.weights.sum(), np.random.default_rng(method.seed or 0)
    floats = _FLOATS_PER_COORDINATE * m * (initial.points.shape[1] + 1)
    require_memory(f"{m:,} particles", floats, "Use fewer.")
    points = rng.choice(initial.points, m, p=initial.weights / mass)
    points += math.sqrt(initial.variance) * rng.standard_normal(points.shape)
    return points, np.full(m, mass / m)
