"""Sums of a radial kernel over all pairs of points and sources, in any dimension.

A profile is a NamedTuple whose `at(r²)` gives K and K′(r)/r. Distances come from differences of
coordinates, so they are accurate for close points, and exactly 0 for equal ones.
"""

import math
from typing import Any, NamedTuple

from .elementary import halvings, table_cubic
from .indirect import call_at
from .jit import Array, kernel, tuple_method
from .product import ROWS, distance_block
from .simd import (
    BLOCK,
    Vector,
    load,
    octave_cells,
    square_root,
    store,
    where_less,
)

LANES = BLOCK // 2  # points in a panel
WIDTH = 4 * LANES  # points at a time
TILE = 48  # sources at a time; their number must be a multiple of SOURCE_UNIT
SOURCE_UNIT = 12
SCRATCH = 2 * TILE * WIDTH
CELLS_PER_OCTAVE, OCTAVES = 256, 128  # of r² in a table, centred on 1

Pair = tuple[Vector, Vector]

_ZERO = 1e-300
_LEAST, _GREATEST = 2.0 ** (-OCTAVES // 2), 2.0 ** (OCTAVES // 2) * (1 - 1e-9)

tuple_method("at")(lambda self, square: self.instance_class.at)


class Gaussian(NamedTuple):
    """exp(curvature·r²/2), with curvature < 0. Its slope leaves out the factor `curvature`."""

    curvature: float
    is_own_slope: bool = True

    def at(self, square: Vector) -> Pair:
        value = halvings((0.5 / math.log(2) * self.curvature) * square)
        return value, value


class Distance(NamedTuple):
    """r. Equal points exert no force."""

    is_own_slope: bool = False

    def at(self, square: Vector) -> Pair:
        root = square_root(square)
        return root, where_less(square, _ZERO, 0.0, 1.0 / root)


class Tabulated(NamedTuple):
    """Cubics on the cells of `octave_cells`."""

    values: Array
    slopes: Array
    at_zero: float
    is_own_slope: bool = False

    def at(self, square: Vector) -> Pair:
        clipped = where_less(square, _LEAST, _LEAST, square)
        cell, u = octave_cells(where_less(clipped, _GREATEST, clipped, _GREATEST))
        cell -= (1023 - OCTAVES // 2) * CELLS_PER_OCTAVE
        return (
            where_less(square, _ZERO, self.at_zero, table_cubic(self.values, cell, u)),
            where_less(square, _ZERO, 0.0, table_cubic(self.slopes, cell, u)),
        )


@kernel
def radial_sums(
    profile: Any,
    multiply: int,
    panels: Array,
    sources: Array,
    carried: Array,
    sums: Array,
    returned: Array,
    scratch: Array,
    points: tuple[int, int],
    acting: tuple[int, int],
    both_ways: bool,
) -> None:
    """Add Σ weight·K, unless K is its own slope, then Σ (K′/r)·carried to the rows of `sums`.

    That is for a range of the points, in whole panels, and a range of `acting` sources.
    `panels` is [panel, coordinate, point], and `sums` is [panel, row, point]. `carried` has a row
    for each source, which starts with its weight. `scratch` holds SCRATCH numbers.
    With `both_ways` the points are the sources, the rows of `carried` are whole lines, and each
    pair also adds to its source's row of `returned`. `multiply` is that kernel's address.
    """
    dim, rows, stride = sources.shape[1], sums.shape[1], carried.shape[1]
    loads, totals = carried.reshape(carried.size), sums.reshape(sums.size)
    for first in range(acting[0], acting[1], TILE):
        count = min(TILE, acting[1] - first)
        for start in range(points[0], points[1], WIDTH):
            width = min(WIDTH, points[1] - start)
            for i in range(0, width, LANES):
                panel = (panels, (start + i) * dim, LANES)
                for j in range(0, count, ROWS):
                    block = (sources, (first + j) * dim, dim, 1)
                    distance_block(dim, block, panel, (scratch, j * WIDTH + i, WIDTH), ROWS, False)
            for j in range(0, count * WIDTH, BLOCK):
                value, slope = profile.at(load(scratch, j, BLOCK))
                store(scratch, j, slope)
                if not profile.is_own_slope:
                    store(scratch, TILE * WIDTH + j, value)
            scalars = loads, first * stride, 1, stride
            if not profile.is_own_slope:
                lines = scratch, TILE * WIDTH, WIDTH, LANES
                out = totals, start * rows, LANES, rows * LANES
                call_at(multiply, (count, scalars, lines, out, 1, width // LANES, True))
            lines = scratch, 0, WIDTH, LANES
            out = totals, start * rows + LANES, LANES, rows * LANES
            call_at(multiply, (count, scalars, lines, out, rows - 1, width // LANES, True))
            if both_ways:
                scalars, lines = (scratch, 0, WIDTH, 1), (loads, start * stride, stride, LANES)
                out = returned, first * stride, stride, LANES
                call_at(multiply, (width, scalars, lines, out, count, stride // LANES, True))


@kernel
def arrange(
    points: Array,
    given: Array,
    weights: Array,
    loads: Array,
    panels: Array,
    sources: Array,
    carried: Array,
) -> None:
    """Fill the inputs of `radial_sums`, padded by weightless copies of the last point or source."""
    for i in range(panels.shape[0] * LANES):
        for axis in range(points.shape[1]):
            panels[i // LANES, axis, i % LANES] = points[min(i, points.shape[0] - 1), axis]
    for j in range(sources.shape[0]):
        for axis in range(points.shape[1]):
            sources[j, axis] = given[min(j, weights.size - 1), axis]
    for j in range(weights.size):
        carried[j, 0] = weights[j]
        for column in range(loads.shape[1]):
            carried[j, 1 + column] = weights[j] * loads[j, column]


@kernel
def collect(sums: Array, returned: Array, curvature: float, out: Array) -> None:
    """Write a row for each point. `curvature` is 0, or that of a K that is its own slope."""
    stride = returned.size // (sums.shape[0] * LANES)
    for i in range(out.shape[0]):
        out[i, 0] = sums[i // LANES, 0, i % LANES]
        for row in range(1, out.shape[1]):
            summed = sums[i // LANES, row, i % LANES]
            if stride:
                summed += returned[i * stride + row - 1]
            out[i, row] = summed * curvature if curvature else summed
            if curvature and row == 1:
                out[i, 0] = summed
