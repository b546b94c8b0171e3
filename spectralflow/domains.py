"""Where a density lives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .checks import drop_column_axis, number, real_array, real_vector, require_memory, whole_number
from .storable import Storable


@dataclass(frozen=True)
class Domain(Storable):
    dim: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole_number("dim", self.dim, at_least=1))

    def _rows(self, name: str, points: Array) -> Array:
        """The points, if their shape is (n,) in one dimension, or else (n, dim)."""
        wanted = () if self.dim == 1 else (self.dim,)
        if points.ndim == 0 or points.shape[1:] != wanted:
            shape = f"(n, {self.dim})" if wanted else "(n,)"
            raise ValueError(f"{name} must have shape {shape} on {self!r}, not {points.shape}")
        return points

    def _evaluate(self, name: str, points: ArrayLike, function: Callable[[Array], Any]) -> Any:
        """Apply a function of rows to rows, or to one point."""
        array = drop_column_axis(real_array(name, points))
        if array.shape == (() if self.dim == 1 else (self.dim,)):
            return function(array[None])[0]
        return function(self._rows(name, array))


@dataclass(frozen=True, repr=False)
class Euclidean(Domain):
    """All of space in `dim` dimensions, for flows between point clouds."""

    def __repr__(self) -> str:
        return f"Euclidean({self.dim})"


@dataclass(frozen=True, repr=False)
class Torus(Domain):
    """The periodic box [0, length)^dim, for dim ≤ 3. `length` may be one for each axis."""

    length: float | tuple[float, ...] = 2 * math.pi

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim > 3:
            raise ValueError(
                f"Fourier modes can hold a torus of up to 3 dimensions, not {self.dim}. "
                f"Use sf.Euclidean({self.dim}) with Particles."
            )
        sides = [number("length", side, above=0) for side in real_vector("length", self.length)]
        if len(sides) not in (1, self.dim):
            raise ValueError(f"length must be one number or {self.dim}, not {len(sides)}")
        if not 1e-30 < min(sides) <= max(sides) < 1e30:
            raise ValueError(f"length must be between 1e-30 and 1e30, not {self.length}")
        object.__setattr__(self, "length", sides[0] if len(set(sides)) == 1 else tuple(sides))

    @property
    def lengths(self) -> Array:
        """The period along each axis."""
        return np.full(self.dim, self.length)

    @property
    def volume(self) -> float:
        """The product of the periods."""
        return float(self.lengths.prod())

    def grid(self, size: int | tuple[int, ...]) -> Array:
        """The points of an even grid, in the order that `values.reshape(size, …)` undoes."""
        sizes = [whole_number("size", n, at_least=1) for n in np.broadcast_to(size, self.dim)]
        count = math.prod(sizes)
        require_memory(f"a grid of {count:,} points", 2 * count * self.dim, "Give a smaller size.")
        axes = [side * np.arange(n) / n for side, n in zip(self.lengths, sizes, strict=True)]
        return product_points(axes)

    @cached_property
    def _scales(self) -> Array:
        """Radians per unit of length. The numerics work in angles."""
        return 2 * math.pi / self.lengths

    @cached_property
    def _density_scale(self) -> float:
        """A density over its value per unit of angle."""
        return float(self._scales.prod())

    def __repr__(self) -> str:
        usual = self.length == 2 * math.pi
        return f"Torus({self.dim})" if usual else f"Torus({self.dim}, length={self.length})"


def product_points(axes: list[Array]) -> Array:
    if len(axes) == 1:
        return axes[0]
    return np.stack(np.broadcast_arrays(*np.ix_(*axes)), axis=-1).reshape(-1, len(axes))
