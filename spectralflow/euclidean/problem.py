"""A kernel flow between point clouds, reduced to checked arrays."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectralflow_kernels.radial import Gaussian

from ..arrays import Array
from ..domains import Euclidean
from ..storable import Storable
from ..terms import Terms
from .potential import Potential, blurred
from .profiles import Profile
from .sums import pair_sums


@dataclass(frozen=True, eq=False)
class Cloud(Storable):
    """Weighted Gaussians of one `variance`, which may be 0, centred on the rows of `points`."""

    points: Array
    weights: Array
    variance: float = 0.0

    def log_density(self, points: Array) -> Array:
        profile, nothing = Gaussian(-1 / self.variance), self.points[:, :0]
        sums = pair_sums(profile, points, self.points, self.weights, nothing)[:, 0]
        with np.errstate(divide="ignore"):
            logs: Array = np.log(sums)
        return logs - len(points.T) / 2 * math.log(2 * math.pi * self.variance)

    def smoothed_logarithm(self) -> Array:
        """The mean of log ρ over each of the Gaussians, or 0 for one with no weight."""
        logarithms = blurred(self.log_density, self.points, math.sqrt(self.variance))
        return np.where(self.weights > 1e-100, logarithms, 0.0)


def radius_of(points: Array) -> float:
    return math.sqrt(points.var(axis=0).sum())


@dataclass(frozen=True, eq=False)
class Problem:
    domain: Euclidean
    kernel: list[tuple[float, Profile]]
    target: Cloud | None
    initial: Cloud
    potential: Potential | None
    terms: Terms

    def convolve(self, cloud: Cloud, points: Array, variance: float = 0.0) -> Array:
        """K∗cloud, averaged over this variance about each point."""
        values = np.zeros(len(points))
        for weight, profile in self.kernel:
            factor, compiled = profile.compiled(self.domain.dim, variance + cloud.variance)
            masses = weight * factor * cloud.weights
            values += pair_sums(compiled, points, cloud.points, masses, cloud.points[:, :0])[:, 0]
        return values

    def interaction(self, first: Cloud, second: Cloud) -> float:
        return float(np.sum(self.convolve(first, second.points, second.variance) * second.weights))

    @cached_property
    def target_energy(self) -> float:
        return 0.0 if self.target is None else self.interaction(self.target, self.target) / 2

    @cached_property
    def radius(self) -> float:
        """Of both clouds together, or 1 if they are a point."""
        clouds = [cloud.points for cloud in (self.initial, self.target) if cloud is not None]
        return radius_of(np.concatenate(clouds)) or 1.0

    def kernel_at(self, r: Array) -> tuple[Array, Array]:
        """K and K′."""
        terms = (np.multiply(weight, profile.at(r)) for weight, profile in self.kernel)
        values, slopes = sum(terms, np.zeros((2, len(r))))
        return values, r * slopes

    @cached_property
    def scale(self) -> float:
        """The size of the terms that add up to the risk."""
        size = np.nanmax(np.abs(self.kernel_at(self.radius * np.array([0, 0.1, 1, 2]))[0]))
        masses = [cloud.weights.sum() for cloud in (self.initial, self.target) if cloud is not None]
        return float(size * max(masses) ** 2)

    @cached_property
    def rate(self) -> float:
        """The inverse of the time in which the forces change the cloud by much."""
        size = self.scale
        if self.potential is not None:
            points = self.initial.points[:: 1 + len(self.initial.points) // 256]
            shifts = self.radius * np.random.default_rng(0).normal(size=points.shape)
            changes = np.abs(self.potential(points + shifts) - self.potential(points))
            size += float(np.mean(np.nan_to_num(changes, posinf=0.0)))
        return size * (self.radius**-2 + self.terms.growth) or 1.0
