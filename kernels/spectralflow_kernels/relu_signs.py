"""Products with fixed ReLU features, of which only the signs are stored.

relu(u·v) is u·v or 0, so Σᵢ cᵢ·relu(uᵢ·v) is v times the sum of cᵢuᵢ over a subset of the u.
As in `relu_layer`, the subset sums of each group go into a table, in which each v looks one up.
The sources u and the targets v are neurons and samples, either way round.
"""

from typing import NamedTuple

from .indirect import call_at
from .jit import FloatArray, inline, kernel
from .relu_layer import GROUP, GROUPS, SUBSETS
from .simd import (
    full_like,
    item,
    line_lanes,
    load,
    load_lines,
    store,
    store_bytes,
    total,
    where_less,
)

SET = GROUP * GROUPS  # sources, as [bit, group], whose tables fit in the first cache together
TILE = 2048  # targets, whose sums stay in the second


class Signs(NamedTuple):
    """The rows of both are whole cache lines, and the sources are whole sets."""

    sources: FloatArray
    targets: FloatArray
    codes: FloatArray  # an int64 for each [set, target], with a byte of signs for each group


@kernel
def find_signs(multiply: int, signs: Signs, room: FloatArray, start: int, stop: int) -> None:
    """Write these targets' codes, which come as bytes. `room` is (SET + a source's size, SET)."""
    (sources, targets, codes), lanes = signs, line_lanes(room)
    width, flat, rows = sources.shape[1], room.reshape(room.size), targets.reshape(targets.size)
    lines, out = (flat, SET * SET, SET, lanes), (flat, 0, SET, lanes)
    for index in range(len(codes)):
        for i in range(SET):
            for j in range(width):
                room[SET + j, i] = sources[index * SET + i, j]
        for first in range(start, stop, SET):
            count, scalars = min(SET, stop - first), (rows, first * width, width, 1)
            call_at(multiply, (width, scalars, lines, out, count, SET // lanes, False))
            for i in range(count):
                code = zero = full_like(load(room, 0, GROUPS), 0.0)
                for bit in range(GROUP):
                    code += where_less(
                        zero, load(room, i * SET + bit * GROUPS, GROUPS), 1 << bit, 0
                    )
                store_bytes(codes, index * codes.shape[1] + (first + i) * GROUPS, code)


@inline
def _fill_tables(
    sources: FloatArray, weights: FloatArray, first: int, column: int, tables: FloatArray
) -> None:
    """The subset sums of a set's groups, in one line of the columns."""
    lanes = line_lanes(tables)
    for group in range(GROUPS):
        start = group * SUBSETS * lanes
        for bit in range(GROUP):
            i = first + bit * GROUPS + group
            weight = item(weights, i) if i < weights.size else 0.0
            term = weight * load_lines(sources, i * sources.shape[1] + column, 1)
            for known in range(start, start + (lanes << bit), lanes):
                store(tables, known + (lanes << bit), load_lines(tables, known, 1) + term)


@kernel
def sum_features(
    signs: Signs, factor: float, out: FloatArray, tables: FloatArray, sums: FloatArray,
    start: int, stop: int, weights: FloatArray,
) -> None:  # fmt: skip
    """For these targets, out = factor·Σ weight·relu(source·target). `tables` start at 0."""
    (sources, targets, codes), lanes = signs, line_lanes(tables)
    width = sources.shape[1]
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for column in range(0, width, lanes):
            for i in range(count):
                store(sums, i * lanes, load_lines(tables, 0, 1))
            for index in range(len(codes)):
                _fill_tables(sources, weights, index * SET, column, tables)
                for i in range(count):
                    code = item(codes, index * codes.shape[1] + first + i)
                    summed = load_lines(tables, (code & SUBSETS - 1) * lanes, 1)
                    for group in range(1, GROUPS):
                        subset = group * SUBSETS + (code >> 8 * group & SUBSETS - 1)
                        summed += load_lines(tables, subset * lanes, 1)
                    store(sums, i * lanes, load_lines(sums, i * lanes, 1) + summed)
            for i in range(count):
                target = load_lines(targets, (first + i) * width + column, 1)
                own = factor * total(target * load_lines(sums, i * lanes, 1))
                out[first + i] = out[first + i] + own if column else own
