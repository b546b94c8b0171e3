"""Sums of a radial kernel over all pairs of points and sources, in any dimension.

A profile is a NamedTuple whose `at(r²)` gives K and K′(r)/r. Distances come from differences of
coordinates, so they are accurate for close points, and exactly 0 for equal ones.
"""

from typing import Any, NamedTuple

from .elementary import decay
from .jit import Array, inline, kernel, tuple_method
from .product import ROWS, distance_block, multiply_block
from .simd import (
    BLOCK,
    Vector,
    full_like,
    item,
    load,
    octave_cells,
    square_root,
    store,
    table_rows,
    where_less,
)

LANES = BLOCK // 2  # points in a panel
TILE = 96  # sources at a time; their number must be a multiple of SOURCE_UNIT
SOURCE_UNIT = 12
CELLS_PER_OCTAVE, OCTAVES = 256, 128  # of r² in a table, centred on 1

Pair = tuple[Vector, Vector]

_LEAST, _GREATEST = 2.0 ** (-OCTAVES // 2), 2.0 ** (OCTAVES // 2) * (1 - 1e-9)

tuple_method("at")(lambda self, square: self.instance_class.at)


class Gaussian(NamedTuple):
    """exp(curvature·r²/2), with curvature < 0."""

    curvature: float

    def at(self, square: Vector) -> Pair:
        value = decay((0.5 * self.curvature) * square)
        return value, self.curvature * value


class Distance(NamedTuple):
    """r. Equal points exert no force."""

    floor: float = 1e-300

    def at(self, square: Vector) -> Pair:
        root = square_root(square)
        return root, where_less(square, self.floor, 0.0, 1.0 / root)


@inline
def _cubic(table: Array, cell: Vector, u: Vector) -> Vector:
    constant, a, b, c = table_rows(table, cell)
    return ((c * u + b) * u + a) * u + constant


class Tabulated(NamedTuple):
    """Cubics on the cells of `octave_cells`."""

    values: Array
    slopes: Array
    at_zero: float

    def at(self, square: Vector) -> Pair:
        clipped = where_less(square, _LEAST, _LEAST, square)
        cell, u = octave_cells(where_less(clipped, _GREATEST, clipped, _GREATEST))
        cell -= (1023 - OCTAVES // 2) * CELLS_PER_OCTAVE
        return (
            where_less(square, 1e-300, self.at_zero, _cubic(self.values, cell, u)),
            where_less(square, 1e-300, 0.0, _cubic(self.slopes, cell, u)),
        )


@kernel
def radial_sums(
    profile: Any,
    panels: Array,
    sources: Array,
    weights: Array,
    carried: Array,
    scratch: Array,
    sums: Array,
) -> None:
    """Add Σ weight·K, then Σ weight·K′/r, then Σ weight·(K′/r)·carried to the rows of `sums`.

    `panels` is [panel, coordinate, point], and `sums` is [panel, row, point]. `carried` has a row
    for each source and SOURCE_UNIT spare ones. `scratch` holds 2 × TILE × LANES numbers.
    """
    dim, columns, rows = sources.shape[1], carried.shape[1], sums.shape[1]
    for first in range(0, weights.size, TILE):
        count = TILE if first + TILE <= weights.size else weights.size - first
        for panel in range(panels.shape[0]):
            points = (panels, panel * dim * LANES, LANES)
            for j in range(0, count, ROWS):
                scalars = (sources, (first + j) * dim, dim, 1)
                distance_block(dim, scalars, points, (scratch, j * LANES, LANES), ROWS, False)
            out = panel * rows * LANES
            values, slopes = load(sums, out, LANES), load(sums, out + LANES, LANES)
            for j in range(0, count, 2):
                value, slope = profile.at(load(scratch, j * LANES, BLOCK))
                store(scratch, j * LANES, slope)
                store(scratch, (TILE + j) * LANES, value)
            other_values = other_slopes = full_like(values, 0.0)  # so that no sum waits for itself
            for j in range(count):
                weight = item(weights, first + j)
                slope = weight * load(scratch, j * LANES, LANES)
                store(scratch, j * LANES, slope)
                value = weight * load(scratch, (TILE + j) * LANES, LANES)
                values, other_values = other_values, values + value
                slopes, other_slopes = other_slopes, slopes + slope
            store(sums, out, values + other_values)
            store(sums, out + LANES, slopes + other_slopes)
            for c in range(0, columns, ROWS):
                scalars = (carried, first * columns + c, 1, columns)
                moments = (sums, out + (2 + c) * LANES, LANES)
                multiply_block(count, scalars, (scratch, 0, LANES), moments, columns - c, True)
