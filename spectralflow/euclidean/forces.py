"""The forces on a cloud in space, with buffers that last from step to step."""

import math

import numpy as np

from spectralflow_kernels import cloud as kernels
from spectralflow_kernels.indirect import address_of
from spectralflow_kernels.radial import Gaussian

from ..arrays import Array, aligned_zeros, padded
from ..clouds import require_overlap
from ..threads import SHORTEST_TASK
from .potential import blurred
from .problem import Cloud, Problem
from .sums import PairSums, pair_sums

_NO_MASSES = np.zeros(0)


class CloudForces:
    """`clouds.Forces` for `count` Gaussians of this variance, placed relative to `origin`."""

    def __init__(self, problem: Problem, count: int, variance: float, origin: Array) -> None:
        self._problem, self._variance, self._origin = problem, variance, origin
        self._rows = np.empty((count, problem.domain.dim))
        self._pulls: list[tuple[kernels.Pull, PairSums]] = []
        self._add_pulls(self._rows, _NO_MASSES, 2 * variance, sign=1.0, energy_share=0.5)
        if (target := problem.target) is not None:
            places, masses = np.subtract(target.points, origin, order="C"), padded(target.weights)
            self._add_pulls(places, masses, variance + target.variance, sign=-1.0, energy_share=1.0)

    def _add_pulls(
        self, sources: Array, masses: Array, variance: float, sign: float, energy_share: float
    ) -> None:
        rows, dim = self._rows, self._problem.domain.dim
        sums = PairSums(rows, sources, dim, self._pulls[0][1].memory if self._pulls else None)
        for weight, profile in self._problem.kernel:
            factor, compiled = profile.compiled(dim, variance)
            arrays = sums.workspace, rows, sources, masses
            pull = kernels.Pull(compiled, float(sign * weight * factor), energy_share, *arrays)
            self._pulls.append((pull, sums))

    def compiled(self, weights: Array) -> kernels.CloudDynamics | None:
        """The same motion with no Python, unless it needs a potential, log ρ or threads."""
        problem, pulls = self._problem, tuple(pull for pull, _ in self._pulls)
        if (
            (problem.potential or problem.terms.needs_logarithm)
            or len({type(pull.profile) for pull in pulls}) != 1
            or any(sums.seconds > 2 * SHORTEST_TASK for _, sums in self._pulls)
        ):
            return None
        address = address_of(kernels.whole_pull, pulls[0], weights, self._rows, weights)
        chemical = aligned_zeros(weights.size if problem.terms.growth else 0)
        return kernels.CloudDynamics(pulls, address, weights, chemical)

    def __call__(self, points: Array, weights: Array, velocity: Array, chemical: Array) -> float:
        kernels.begin_forces(points, self._rows, velocity, chemical)
        energy = 0.0
        for pull, sums in self._pulls:
            kernels.begin_pull(pull, weights)
            sums.add(pull.profile)
            energy += kernels.end_pull(pull, weights, velocity, chemical)
        m, potential = len(self._rows), self._problem.potential
        if potential is not None:
            places, smoothing = self._rows + self._origin, math.sqrt(self._variance)
            values = blurred(potential, places, smoothing)
            velocity[:, :m] -= blurred(potential.gradient, places, smoothing).T
            chemical[:m] += values[: chemical.size]
            energy += float((weights[:m] * values).sum())
        if chemical.size and (diffusion := self._problem.terms.diffusion):
            chemical[:m] += diffusion * self._logarithm(weights[:m])
        return energy

    def _logarithm(self, weights: Array) -> Array:
        rows = self._rows
        overlaps = pair_sums(Gaussian(-0.5 / self._variance), rows, rows, weights, rows[:, :0])
        require_overlap(float(weights @ weights / (weights @ overlaps[:, 0])))
        return Cloud(rows, weights, self._variance).smoothed_logarithm()
