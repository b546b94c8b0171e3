"""The confining factor of a wave function, and the standard coordinates that go with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spectralflow_kernels.walkers import MEAN, PRECISION, SIZES, WIDTH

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

    def kinetic(self, c: float) -> Array:
        """The kinetic energy of its square root, along each axis."""
        return c / (4 * self.widths**2)


@dataclass(frozen=True, eq=False)
class Envelope(Storable):
    """√q, for a mixture q of Gaussians.

    In the coordinates z of `frame`, q has mean 0 and variance 1 along each axis, and the
    Gaussians, one to a row of `means` and `widths`, are aligned with the axes.
    """

    centre: Array
    axes: Array
    spreads: Array
    weights: Array
    means: Array
    widths: Array

    @classmethod
    def of(cls, wells: Sequence[Gaussian], weights: Array) -> "Envelope":
        """On the axes of the first well. The others keep their kinetic energy along those."""
        axes, centres = wells[0].axes, np.array([well.centre for well in wells])
        centre = weights @ centres
        means = (centres - centre) @ axes.T
        widths = np.array([((axes @ well.axes.T) ** 2 @ well.widths**-2) ** -0.5 for well in wells])
        spreads = np.sqrt(weights @ (means**2 + widths**2))
        return cls(centre, axes, spreads, weights, means / spreads, widths / spreads)

    @cached_property
    def frame(self) -> Gaussian:
        return Gaussian(self.centre, self.axes, self.spreads)

    @cached_property
    def _log_heights(self) -> Array:
        return np.asarray(np.log(self.weights) - np.log(math.tau * self.widths**2).sum(axis=1) / 2)

    @cached_property
    def mixture(self) -> Array:
        """As the kernels take it."""
        count, dim = self.means.shape
        table = np.zeros((count, 4, dim + 1))
        table[:, MEAN, :dim], table[:, WIDTH, :dim] = self.means, self.widths
        table[:, PRECISION, :dim] = self.widths**-2
        table[:, SIZES, 0], table[:, SIZES, 1] = self.weights, self._log_heights
        return table

    def kinetic(self, c: float) -> float:
        """The Gaussians' mean kinetic energy."""
        return float(self.weights @ self.widths**-2 @ self.frame.kinetic(c))

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        """Points z from q."""
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        normals = rng.standard_normal((n, len(self.centre)))
        return np.asarray(self.means[chosen] + self.widths[chosen] * normals)

    def log_density(self, z: FloatArray) -> Array:
        """Of q, per unit volume of x."""
        squares = np.square((z[:, None] - self.means) / self.widths).sum(axis=2)
        logs = np.logaddexp.reduce(self._log_heights - squares / 2, axis=1)
        return np.asarray(logs - np.log(self.spreads).sum())
