"""Sums of a radial kernel over all pairs of points and sources, in any dimension.

A profile is a NamedTuple whose `at(r²)` gives K and K′(r)/r. Distances come from differences of
coordinates, so they are accurate for close points, and exactly 0 for equal ones.
"""

import math
from typing import Any, NamedTuple

from .elementary import halvings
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
WIDTH = 4 * LANES  # points at a time
TILE = 48  # sources at a time; their number must be a multiple of SOURCE_UNIT
SOURCE_UNIT = 12
CELLS_PER_OCTAVE, OCTAVES = 256, 128  # of r² in a table, centred on 1

Pair = tuple[Vector, Vector]

_ZERO = 1e-300
_LEAST, _GREATEST = 2.0 ** (-OCTAVES // 2), 2.0 ** (OCTAVES // 2) * (1 - 1e-9)

tuple_method("at")(lambda self, square: self.instance_class.at)


class Gaussian(NamedTuple):
    """exp(bend·r²/2), with bend < 0. Its slope leaves out the factor `bend`."""

    bend: float
    is_own_slope: bool = True

    def at(self, square: Vector) -> Pair:
        value = halvings((0.5 / math.log(2) * self.bend) * square)
        return value, value


class Distance(NamedTuple):
    """r. Equal points exert no force."""

    is_own_slope: bool = False

    def at(self, square: Vector) -> Pair:
        root = square_root(square)
        return root, where_less(square, _ZERO, 0.0, 1.0 / root)


@inline
def _cubic(table: Array, cell: Vector, u: Vector) -> Vector:
    constant, a, b, c = table_rows(table, cell)
    return ((c * u + b) * u + a) * u + constant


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
            where_less(square, _ZERO, self.at_zero, _cubic(self.values, cell, u)),
            where_less(square, _ZERO, 0.0, _cubic(self.slopes, cell, u)),
        )


@inline
def _add_values(
    weights: Array, first: int, count: int, scratch: Array, start: int, out: Vector
) -> Vector:
    other = full_like(out, 0.0)  # two sums, so that neither waits for the other
    for j in range(count):
        out, other = other, out + item(weights, first + j) * load(scratch, start + j * WIDTH, LANES)
    return out + other


@kernel
def radial_sums(
    profile: Any,
    panels: Array,
    sources: Array,
    weights: Array,
    carried: Array,
    scratch: Array,
    sums: Array,
    own: Array,
    returned: Array,
) -> None:
    """Add Σ weight·K, unless K is its own slope, then Σ (K′/r)·carried to the rows of `sums`.

    `panels` is [panel, coordinate, point], and `sums` is [panel, row, point]. `carried` has a row
    for each source and SOURCE_UNIT spare ones. `scratch` holds 2 × TILE × WIDTH numbers.
    If `own` has columns, a multiple of LANES, it is what the points carry, and each pair also adds
    to its source's row of `returned`.
    """
    dim, columns, rows, wide = sources.shape[1], sums.shape[1] - 1, sums.shape[1], own.shape[1]
    stride = carried.shape[1]
    for first in range(0, weights.size, TILE):
        count = min(TILE, weights.size - first)
        for start in range(0, panels.shape[0] * LANES, WIDTH):
            width = min(WIDTH, panels.shape[0] * LANES - start)
            for i in range(0, width, LANES):
                points = (panels, (start + i) * dim, LANES)
                for j in range(0, count, ROWS):
                    scalars = (sources, (first + j) * dim, dim, 1)
                    distance_block(
                        dim, scalars, points, (scratch, j * WIDTH + i, WIDTH), ROWS, False
                    )
            for j in range(0, count * WIDTH, BLOCK):
                value, slope = profile.at(load(scratch, j, BLOCK))
                store(scratch, j, slope)
                if not profile.is_own_slope:
                    store(scratch, TILE * WIDTH + j, value)
            for i in range(0, width, LANES):
                out = (start + i) * rows
                if not profile.is_own_slope:
                    before = load(sums, out, LANES)
                    store(
                        sums,
                        out,
                        _add_values(weights, first, count, scratch, TILE * WIDTH + i, before),
                    )
                for c in range(0, columns, ROWS):
                    scalars = (carried, first * stride + c, 1, stride)
                    moments = (sums, out + (1 + c) * LANES, LANES)
                    multiply_block(count, scalars, (scratch, i, WIDTH), moments, columns - c, True)
            for c in range(0, wide, LANES):
                for j in range(0, count, ROWS):
                    scalars, lines = (scratch, j * WIDTH, WIDTH, 1), (own, start * wide + c, wide)
                    back = (returned, (first + j) * wide + c, wide)
                    multiply_block(width, scalars, lines, back, ROWS, True)
