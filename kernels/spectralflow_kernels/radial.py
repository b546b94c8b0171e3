"""Sums of a radial kernel over all pairs of points and sources, in any dimension.

A profile is a NamedTuple whose `at(r²)` gives K and K′(r)/r. Distances come from differences of
coordinates, so they are accurate for close points, and exactly 0 for equal ones. Only a Gaussian
in many dimensions takes them from the quicker products, and only near the origin, where that loses
little.
"""

import math
from typing import Any, NamedTuple

from .elementary import halvings, table_cubic
from .indirect import call_at
from .jit import Array, inline, kernel, tuple_method
from .product import ROWS, distance_block
from .simd import (
    BLOCK,
    Vector,
    full_like,
    item,
    load,
    octave_cells,
    square_root,
    store,
    total,
    where_less,
)

LANES = BLOCK // 2  # points in a panel
WIDTH = 4 * LANES  # points at a time
TILE = 96  # sources at a time; their number must be a multiple of SOURCE_UNIT
SOURCE_UNIT = 12
SCRATCH = 2 * TILE * WIDTH
CELLS_PER_OCTAVE, OCTAVES = 256, 128  # of r² in a table, centred on 1

Pair = tuple[Vector, Vector]

_ZERO = 1e-300
_REACH = 16.0  # ‖x‖²/σ², which is also about the units of rounding that products lose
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

    curvature: float = 0.0
    is_own_slope: bool = False

    def at(self, square: Vector) -> Pair:
        root = square_root(square)
        return root, where_less(square, _ZERO, 0.0, 1.0 / root)


class Tabulated(NamedTuple):
    """Cubics on the cells of `octave_cells`."""

    values: Array
    slopes: Array
    at_zero: float
    curvature: float = 0.0
    is_own_slope: bool = False

    def at(self, square: Vector) -> Pair:
        clipped = where_less(square, _LEAST, _LEAST, square)
        cell, u = octave_cells(where_less(clipped, _GREATEST, clipped, _GREATEST))
        cell -= (1023 - OCTAVES // 2) * CELLS_PER_OCTAVE
        return (
            where_less(square, _ZERO, self.at_zero, table_cubic(self.values, cell, u)),
            where_less(square, _ZERO, 0.0, table_cubic(self.slopes, cell, u)),
        )


class Workspace(NamedTuple):
    """The inputs and results of `radial_sums`.

    With two further coordinates, (x, ‖x‖², 1) for a point and (s, −½, −‖s‖²/2) for a source, the
    product of a pair is −r²/2.
    """

    dim: int
    multiply: int  # the address of `product.multiply`
    scratch: Array  # SCRATCH numbers, for one thread
    panels: Array  # [panel, coordinate, point]
    sources: Array  # [source, coordinate]
    carried: Array  # a row for each source, which starts with its weight
    sums: Array  # [panel, row, point]
    returned: Array  # flat, with the rows of `carried`; empty unless pairs may count both ways


@inline
def _is_near_origin(
    workspace: Workspace, start: int, width: int, first: int, count: int, reach: float
) -> bool:
    panels, dim, is_near = workspace.panels, workspace.dim, True
    for i in range(start, start + width):
        is_near &= panels[i // LANES, dim, i % LANES] < reach
    for j in range(first, first + count):
        is_near &= -2 * workspace.sources[j, dim + 1] < reach
    return is_near


@kernel
def radial_sums(
    profile: Any,
    workspace: Workspace,
    scratch: Array,
    points: tuple[int, int],
    acting: tuple[int, int],
    both_ways: bool,
) -> None:
    """Add Σ weight·K, unless K is its own slope, then Σ (K′/r)·carried to the rows of `sums`.

    That is for a range of the points, in whole panels, and a range of `acting` sources.
    With `both_ways` the points are the sources, the rows of `carried` are whole lines, and each
    pair also adds to its source's row of `returned`.
    """
    dim, multiply, _, panels, sources, carried, sums, returned = workspace
    depth, rows, stride = sources.shape[1], sums.shape[1], carried.shape[1]
    loads, totals = carried.reshape(carried.size), sums.reshape(sums.size)
    reach = _REACH / -profile.curvature if depth > dim and profile.curvature else 0.0
    for first in range(acting[0], acting[1], TILE):
        count = min(TILE, acting[1] - first)
        for start in range(points[0], points[1], WIDTH):
            width = min(WIDTH, points[1] - start)
            if reach and _is_near_origin(workspace, start, width, first, count, reach):
                scalars = sources.reshape(sources.size), first * depth, depth, 1
                lines = panels.reshape(panels.size), start * depth, LANES, depth * LANES
                out = scratch, 0, WIDTH, LANES
                call_at(multiply, (depth, scalars, lines, out, count, width // LANES, False))
                for j in range(0, count * WIDTH, BLOCK):
                    store(scratch, j, -2.0 * load(scratch, j, BLOCK))
            else:
                for i in range(0, width, LANES):
                    panel = panels, (start + i) * depth, LANES
                    for j in range(0, count, ROWS):
                        block = sources, (first + j) * depth, depth, 1
                        squares = scratch, j * WIDTH + i, WIDTH
                        distance_block(dim, block, panel, squares, ROWS, False)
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


@inline
def _square(points: Array, row: int) -> float:
    dim, summed = points.shape[1], 0.0
    whole = dim // LANES * LANES
    if whole:
        squares = full_like(load(points, row * dim, LANES), 0.0)
        for i in range(row * dim, row * dim + whole, LANES):
            squares += load(points, i, LANES) * load(points, i, LANES)
        summed = total(squares)
    for i in range(row * dim + whole, (row + 1) * dim):
        summed += item(points, i) * item(points, i)
    return summed


@kernel
def arrange(
    workspace: Workspace, points: Array, given: Array, weights: Array, loads: Array, centre: Array
) -> None:
    """Clear the sums and fill the inputs, padded by weightless copies of the last point or source.

    The `given` sources carry their `loads` less `centre`.
    """
    dim, _, _, panels, sources, carried, sums, returned = workspace
    has_squares = sources.shape[1] > dim
    for i in range(len(panels) * LANES):
        row, panel, lane = min(i, len(points) - 1), panels[i // LANES], i % LANES
        for axis in range(dim):
            panel[axis, lane] = item(points, row * dim + axis)
        if has_squares:
            panel[dim, lane], panel[dim + 1, lane] = _square(points, row), 1.0
    for j in range(len(sources)):
        row = min(j, len(given) - 1)
        for axis in range(dim):
            sources[j, axis] = given[row, axis]
        if has_squares:
            sources[j, dim], sources[j, dim + 1] = -0.5, -0.5 * _square(given, row)
    for j in range(len(given)):
        carried[j, 0] = weight = weights[j]
        for column in range(loads.shape[1]):
            carried[j, 1 + column] = weight * (loads[j, column] - centre[column])
        for column in range(1 + loads.shape[1], carried.shape[1]):
            carried[j, column] = 0.0
    padding = carried.reshape(carried.size)[len(given) * carried.shape[1] :]
    for out in sums.reshape(sums.size), returned, padding:
        for i in range(out.size):
            out[i] = 0.0


@kernel
def add_returned(workspace: Workspace) -> None:
    sums, stride = workspace.sums, workspace.carried.shape[1]
    for panel in range(len(sums)):
        for row in range(sums.shape[1] - 1):
            for lane in range(LANES):
                place = (panel * LANES + lane) * stride + row
                sums[panel, row + 1, lane] += item(workspace.returned, place)


@kernel
def collect(sums: Array, curvature: float, out: Array) -> None:
    """Write a row for each point. `curvature` is 0, or that of a K that is its own slope."""
    factor = curvature if curvature else 1.0
    for i in range(out.shape[0]):
        out[i, 0] = sums[i // LANES, 1 if curvature else 0, i % LANES]
        for row in range(1, out.shape[1]):
            out[i, row] = factor * sums[i // LANES, row, i % LANES]
