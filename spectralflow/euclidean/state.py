"""A cloud of particles in space at one time, and its diagnostics."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectralflow_kernels.transport import transport_cost

from ..arrays import Array
from ..checks import drop_column_axis
from ..clouds import NO_ENTROPY, cloud_dissipation, cloud_variables
from ..errors import Undefined
from ..system import State, Variables
from ..torus.transport import staircase
from .forces import CloudForces
from .potential import blurred
from .problem import Cloud, Problem


def function_at(problem: Problem, cloud: Cloud | None, x: ArrayLike) -> Any:
    def values(rows: Array) -> Array:
        points = rows.reshape(len(rows), problem.domain.dim)
        return np.zeros(len(rows)) if cloud is None else problem.convolve(cloud, points)

    return problem.domain._evaluate("x", x, values)


class EuclideanState(State):
    """The weighted particles at time `t`."""

    test_risk = None

    def __init__(self, t: float, problem: Problem, cloud: Cloud) -> None:
        self.t, self._problem, self._domain, self._cloud = t, problem, problem.domain, cloud

    @cached_property
    def risk(self) -> float:
        """½∬K d(ρ − ρ*)d(ρ − ρ*): half the squared MMD, or half the energy distance."""
        problem, cloud = self._problem, self._cloud
        risk = problem.interaction(cloud, cloud) / 2
        if problem.target is None:
            return risk
        risk += problem.target_energy - problem.interaction(problem.target, cloud)
        return 0.0 if -1e-13 * problem.scale < risk < 0 else risk

    @cached_property
    def energy(self) -> float:
        """What the flow descends: the risk + ∫potential·ρ + diffusion·∫ρ·log ρ."""
        potential, terms, cloud = self._problem.potential, self._problem.terms, self._cloud
        energy = terms.entropy_energy(self.entropy, self.mass) if terms.diffusion else 0.0
        if potential is not None:
            values = blurred(potential, cloud.points, math.sqrt(cloud.variance))
            energy += float(cloud.weights @ values)
        return float(self.risk + energy)

    @property
    def entropy(self) -> float:
        """∫ρ·log ρ, by a cubature rule about each smoothed particle."""
        if not self._cloud.variance:
            raise Undefined(NO_ENTROPY)
        return float(self._cloud.weights @ self._cloud.smoothed_logarithm())

    @property
    def dissipation(self) -> float:
        """−d(energy)/dt: ∫ρ·(|∇μ|² + reaction·μ² + birth_death·(μ − mean μ)²)."""
        problem, cloud, origin = self._problem, self._cloud, np.zeros(self._domain.dim)
        forces = CloudForces(problem, len(cloud.points), cloud.variance, origin)
        return cloud_dissipation(forces, cloud.points, cloud.weights, origin + 1, problem.terms)

    def function(self, x: ArrayLike) -> Any:
        """K∗ρ(x)."""
        return function_at(self._problem, self._cloud, x)

    def _target_function(self, x: ArrayLike) -> Any:
        return function_at(self._problem, self._problem.target, x)

    def density(self, w: ArrayLike) -> Any:
        """ρ(w), for smoothed particles."""
        if not self._cloud.variance:
            raise Undefined("point particles have no density; solve with SmoothedParticles")
        shape = -1, self._domain.dim
        return self._domain._evaluate(
            "w", w, lambda rows: np.exp(self._cloud.log_density(rows.reshape(shape)))
        )

    @property
    def particles(self) -> Array:
        """The particles' places, in a fixed order."""
        return drop_column_axis(self._cloud.points).copy()

    @property
    def weights(self) -> Array:
        """The particles' masses."""
        return self._cloud.weights.copy()

    @property
    def mass(self) -> float:
        """The sum of the weights."""
        return float(self._cloud.weights.sum())

    @staticmethod
    def _variables(states: Sequence["EuclideanState"]) -> Variables:
        clouds = [state._cloud for state in states]
        return cloud_variables([(drop_column_axis(c.points), c.weights) for c in clouds])

    def _function_gap(self, other: "EuclideanState") -> float:
        if self._domain != other._domain:
            raise ValueError(f"one solution is on {self._domain}, and the other on {other._domain}")
        x = np.concatenate([self._cloud.points, other._cloud.points])
        return math.sqrt(np.mean((self.function(x) - other.function(x)) ** 2))

    def _marginal_gaps(self, other: "EuclideanState") -> list[float]:
        own, others = (
            [staircase(line, cloud.weights) for line in cloud.points.T]
            for cloud in (self._cloud, other._cloud)
        )
        return [math.sqrt(transport_cost(*a, *b)) for a, b in zip(own, others, strict=True)]
