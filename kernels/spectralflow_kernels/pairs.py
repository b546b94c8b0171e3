"""Sums over pairs of points on the circle, for a function given as cubic pieces."""

import math

from .jit import Array, inline, kernel
from .simd import (
    BLOCK,
    Vector,
    full_like,
    item,
    largest,
    load,
    nearest_integer,
    store,
    table_rows,
    total,
    where_less,
)

_ON_EDGE = 1e-9  # in cells
_LANES = BLOCK // 2


@inline
def _looked_up(pieces: Array, gap: Vector) -> tuple[Vector, Vector]:
    """g and g′, from four coefficients for each of a power-of-two number of cells.

    At a cell's edge the slope is the mean of both sides, so equal particles exert no force.
    """
    per_radian = pieces.shape[0] / (2 * math.pi)
    place = gap * per_radian
    cell = nearest_integer(place + (_ON_EDGE - 0.5))
    u = place - cell
    constant, a, b, c = table_rows(pieces, cell)
    quadratic = (c * u + b) * u
    value, slope = (quadratic + a) * u + constant, a + 2.0 * quadratic + c * u * u
    if largest(0.0 - u) > -2 * _ON_EDGE:
        _, a, b, c = table_rows(pieces, cell - 1.0)
        slope = where_less(u, 2 * _ON_EDGE, 0.5 * (slope + a + 2.0 * b + 3.0 * c), slope)
    return value, slope * per_radian


@kernel
def pair_sums(
    pieces: Array, points: Array, sources: Array, weights: Array, out: Array, first: int, stop: int
) -> None:
    """Write Σ weight·g(point − source) and its derivative to the rows of `out`, for some points."""
    for i in range(first, stop, _LANES):
        own = load(points, i, _LANES)
        values = slopes = full_like(own, 0.0)
        for j in range(sources.size):
            value, slope = _looked_up(pieces, own - item(sources, j))
            values += item(weights, j) * value
            slopes += item(weights, j) * slope
        store(out, i, values)
        store(out, points.size + i, slopes)


@kernel
def mutual_sums(
    pieces: Array, points: Array, weights: Array, out: Array, first: int, stop: int
) -> None:
    """Add a share of `pair_sums` of points with themselves, for an even g. Each pair counts once.

    The sources are taken from the two ends in turn, so that equal ranges take equal times.
    """
    size = points.size
    for turn in range(first, stop):
        j = size - 1 - turn // 2 if turn % 2 else turn // 2
        source, weight, start = item(points, j), item(weights, j), j - j % _LANES
        values = slopes = full_like(load(points, 0, _LANES), 0.0)
        for i in range(start, size, _LANES):
            value, slope = _looked_up(pieces, load(points, i, _LANES) - source)
            store(out, i, load(out, i, _LANES) + weight * value)
            store(out, size + i, load(out, size + i, _LANES) + weight * slope)
            if i > start:  # the source's own vector acts on it when their turns come
                values += load(weights, i, _LANES) * value
                slopes += load(weights, i, _LANES) * slope
        out[0, j] += total(values)
        out[1, j] -= total(slopes)


@kernel
def arc_sums(
    arcs: Array, points: Array, sources: Array, weights: Array, values: Array, slopes: Array
) -> None:
    """Add the same sums in linear time, for g(θ) = Σ Re[(a + ib + cθ)·exp(iθ)] over θ > edge.

    Each row of `arcs` is (edge, a, b, c), with |edge| ≤ π, and the rows cancel beyond the last
    edge. `points` and `sources` have the rows (angle, cosine, sine), sorted in [0, 2π).
    """
    for arc in range(arcs.shape[0]):
        edge, a, b, c = arcs[arc, 0], arcs[arc, 1], arcs[arc, 2], arcs[arc, 3]
        plain = moment = 0j  # running sums of weight·exp(−is) and s·weight·exp(−is)
        j = 0
        turn = -2 * math.pi
        for i in range(values.size):
            point = points[0, i]
            while sources[0, j] + turn < point - edge:
                term = complex(weights[j] * sources[1, j], -weights[j] * sources[2, j])
                plain += term
                moment += (sources[0, j] + turn) * term
                j += 1
                if j == weights.size:
                    j = 0
                    turn += 2 * math.pi
            phase = complex(points[1, i], points[2, i])
            total = (complex(a + c * point, b) * plain - c * moment) * phase
            values[i] += total.real
            slopes[i] += c * (plain * phase).real - total.imag
