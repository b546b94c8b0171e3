"""The confining factor of a wave function, and the standard coordinates that go with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spectralflow_kernels.walkers import Space

from ..arrays import Array, FloatArray
from ..storable import Storable


class Gaussian(NamedTuple):
    """A normal density, whose principal axes are the rows of `axes`."""

    centre: Array
    axes: Array
    widths: Array

    def points(self, z: Array) -> Array:
        return np.asarray(self.centre + (z * self.widths) @ self.axes)

    def standard(self, x: Array) -> Array:
        return np.asarray((x - self.centre) @ self.axes.T / self.widths)

    def holds(self, x: Array) -> bool:
        """Whether this point is so near the centre as to belong to the same well."""
        return bool(np.linalg.norm(self.standard(x)) < 0.5)

    def kinetic(self, c: float) -> Array:
        """The kinetic energy of its square root, along each axis."""
        return c / (4 * self.widths**2)


class Isometry(NamedTuple):
    """x ↦ x @ matrix + shift."""

    matrix: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(x @ self.matrix + self.shift)

    def image(self, gaussian: Gaussian) -> Gaussian:
        return Gaussian(self(gaussian.centre), gaussian.axes @ self.matrix, gaussian.widths)


@dataclass(frozen=True, eq=False)
class Envelope(Storable):
    """√q, for a mixture q of Gaussians.

    In the coordinates z of `frame`, q has mean 0 and unit covariance. There, each Gaussian is
    mean + normals @ factor, and each of the `symmetries` is a matrix that leaves q as it is.
    """

    centre: Array
    axes: Array
    spreads: Array
    weights: Array
    means: Array
    factors: Array
    symmetries: Array

    @classmethod
    def single(cls, gaussian: Gaussian) -> "Envelope":
        identity = np.eye(len(gaussian.centre))[None]
        return cls(*gaussian, np.ones(1), 0 * gaussian.centre[None], identity, identity)

    @classmethod
    def of(cls, wells: Sequence[Gaussian], weights: Array, group: Sequence[Isometry]) -> "Envelope":
        """The wells, and their images under the group."""
        wells = [symmetry.image(well) for well in wells for symmetry in group]
        if len(wells) == 1:
            return cls.single(wells[0])
        weights = np.repeat(weights / (weights.sum() * len(group)), len(group))
        centres = np.array([well.centre for well in wells])
        factors = np.array([well.widths[:, None] * well.axes for well in wells])
        centre = weights @ centres
        scatter = np.concatenate([factors, (centres - centre)[:, None]], axis=1)
        scatter *= np.sqrt(weights)[:, None, None]
        _, spreads, axes = np.linalg.svd(np.concatenate(scatter), full_matrices=False)
        inward, outward = axes.T / spreads, spreads[:, None] * axes
        symmetries = np.array([outward @ symmetry.matrix @ inward for symmetry in group])
        means = (centres - centre) @ inward
        return cls(centre, axes, spreads, weights, means, factors @ inward, symmetries)

    @cached_property
    def frame(self) -> Gaussian:
        return Gaussian(self.centre, self.axes, self.spreads)

    @cached_property
    def _whiteners(self) -> Array:
        return np.asarray(np.linalg.inv(self.factors))

    @cached_property
    def _log_heights(self) -> Array:
        volumes = np.linalg.slogdet(math.sqrt(math.tau) * self.factors)[1]
        return np.asarray(np.log(self.weights) - volumes)

    def space(self, c: float) -> Space:
        """As the kernels take it."""
        mixture = self.weights, self._log_heights, self.means, self.factors, self._whiteners
        metric, frame = c / self.spreads**2, [*self.spreads[:, None] * self.axes, self.centre]
        return Space(*(np.array(part, order="C") for part in (*mixture, metric, frame)))

    def kinetic(self, c: float) -> float:
        """The Gaussians' mean kinetic energy."""
        return float(self.weights @ np.square(self._whiteners).sum(axis=2) @ self.frame.kinetic(c))

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        """Points z from q."""
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        z = rng.standard_normal((n, len(self.centre)))
        for k, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            z[chosen == k] = mean + z[chosen == k] @ factor
        return z

    def log_density(self, z: FloatArray) -> Array:
        """Of q, per unit volume of x."""
        parts = zip(self._log_heights, self.means, self._whiteners, strict=True)
        logs = [
            height - np.square((z - mean) @ whitener).sum(axis=1) / 2
            for height, mean, whitener in parts
        ]
        return np.asarray(np.logaddexp.reduce(logs) - np.log(self.spreads).sum())
