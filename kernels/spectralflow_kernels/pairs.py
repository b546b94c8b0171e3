"""Sums over pairs of points on the circle, for a function given as cubic pieces.

The points come as turns: 1 plus their share of the circle. Differences of those are exact, and
their bits are whole numbers from which a pair's cell follows.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from .jit import Array, inline, kernel
from .simd import (
    BLOCK,
    Vector,
    VectorType,
    absolute,
    address,
    any_less,
    columns_of,
    full_like,
    intrinsic,
    item,
    load,
    nearest_integer,
    store,
    total,
    where_less,
)

_EDGE_BITS = 30
_ON_EDGE = 2.0**-_EDGE_BITS  # in cells
_LANES = BLOCK // 2
_WILD_ANGLE = 1e6


@kernel
def as_turns(angles: Array, out: Array) -> None:
    """`out` may be `angles`."""
    for i in range(0, angles.size, BLOCK):
        store(out, i, load(angles, i, BLOCK))
        if any_less(0.0 - absolute(load(out, i, BLOCK)), -_WILD_ANGLE):
            for j in range(i, i + BLOCK):  # exactly, so that a wild step's energy is its state's
                out[j] %= 2 * math.pi
        share = load(out, i, BLOCK) * (0.5 / math.pi)
        share -= nearest_integer(share)
        store(out, i, share + where_less(share, 0.0, 2.0, 1.0))


@intrinsic
def _cubics(typing: Any, pieces: Any, turns: Any, index: Any, source: Any, back: Any) -> Any:
    """The coefficients for a vector of turns less a source, or of the cells `back` before those.

    Integer arithmetic finds them long before the vector units could. Even NaN stays in the table.
    """
    word, row = ir.IntType(64), ir.VectorType(ir.DoubleType(), 4)
    vector = VectorType(turns.dtype, _LANES)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = context.make_array(pieces)(context, builder, values[0])
        cells = builder.extract_value(table.shape, 0)
        bits = builder.sub(word(52), builder.cttz(cells, ir.IntType(1)(1)))  # of a cell
        lead = builder.sub(word(1), builder.shl(values[4], word(_EDGE_BITS)))
        lead = builder.shl(lead, builder.sub(bits, word(_EDGE_BITS)))
        origin = builder.sub(builder.bitcast(values[3], word), lead)
        own = address(context, builder, turns, values[1], values[2], vector)
        own = builder.bitcast(own, word.as_pointer())
        start = builder.bitcast(table.data, row.as_pointer())
        rows = []
        for lane in range(_LANES):
            gap = builder.sub(builder.load(builder.gep(own, [word(lane)])), origin)
            cell = builder.and_(builder.lshr(gap, bits), builder.sub(cells, word(1)))
            rows.append(builder.load(builder.gep(start, [cell]), align=8))
        return context.make_tuple(builder, signature.return_type, columns_of(builder, rows))

    return types.UniTuple(vector, 4)(pieces, turns, types.intp, types.float64, types.intp), lower


@inline
def _looked_up(pieces: Array, turns: Array, i: int, source: float) -> tuple[Vector, Vector]:
    """g and g′, from four coefficients for each of a power-of-two number of cells.

    At a cell's edge the slope is the mean of both sides, so equal particles exert no force.
    """
    constant, a, b, c = _cubics(pieces, turns, i, source, 0)
    place = (load(turns, i, _LANES) - source) * pieces.shape[0]
    # Half a unit of the turns' last bit keeps this from a tie.
    u = place - nearest_integer(place + (_ON_EDGE - 0.5 + 2.0**-53 * pieces.shape[0]))
    linear = c * u + b
    quadratic = linear * u + a
    value, slope = quadratic * u + constant, (c * u + linear) * u + quadratic
    if any_less(u, 2 * _ON_EDGE):
        _, a, b, c = _cubics(pieces, turns, i, source, 1)
        slope = where_less(u, 2 * _ON_EDGE, 0.5 * (slope + a + 2.0 * b + 3.0 * c), slope)
    return value, slope * (pieces.shape[0] / (2 * math.pi))


@kernel
def pair_sums(
    pieces: Array, points: Array, sources: Array, weights: Array, out: Array, first: int, stop: int
) -> None:
    """Write Σ weight·g(point − source) and its derivative to the rows of `out`, for some points."""
    for i in range(first, stop, _LANES):
        values = slopes = full_like(load(points, i, _LANES), 0.0)
        for j in range(sources.size):
            value, slope = _looked_up(pieces, points, i, item(sources, j))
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
            value, slope = _looked_up(pieces, points, i, source)
            store(out, i, load(out, i, _LANES) + weight * value)
            store(out, size + i, load(out, size + i, _LANES) + weight * slope)
            if i > start:  # the source's own vector acts on it when their turns come
                values += load(weights, i, _LANES) * value
                slopes += load(weights, i, _LANES) * slope
        out[0, j] += total(values)
        out[1, j] -= total(slopes)


class Landscape(NamedTuple):
    """The fixed potential Σ weight·g(w − source)."""

    pieces: Array
    sources: Array  # as turns
    weights: Array


class PairDynamics(NamedTuple):
    """The motion of a few particles, under an even kernel and in fixed potentials."""

    pieces: Array
    landscapes: tuple[Landscape, ...]
    mobility: float
    weights: Array
    turns: Array  # scratch
    sums: Array  # scratch, with two rows

    def rate(self, y: Array, out: Array) -> float:
        pieces, landscapes, mobility, weights, turns, sums = self
        size = y.size
        as_turns(y, turns)
        energy = zeros = full_like(load(y, 0, BLOCK), 0.0)
        for i in range(0, size, BLOCK):
            store(out, i, zeros)
            store(sums, i, zeros)
            store(sums, size + i, zeros)
        for term in range(-1, len(landscapes)):  # the particles' own potential comes first
            if term < 0:
                mutual_sums(pieces, turns, weights, sums, 0, size)
            else:
                table, sources, masses = landscapes[term]
                pair_sums(table, turns, sources, masses, sums, 0, size)
            share = 0.5 if term < 0 else 1.0
            for i in range(0, size, BLOCK):
                energy += share * load(weights, i, BLOCK) * load(sums, i, BLOCK)
                store(out, i, load(out, i, BLOCK) - mobility * load(sums, size + i, BLOCK))
        summed: float = total(energy)
        return summed

    def tail(self, y: Array) -> float:
        return 0.0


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
