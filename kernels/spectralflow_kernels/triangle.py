"""Householder's QR of a tall matrix, a block of rows at a time so that the work stays in cache.

Each block is stacked under the triangle so far, and cleared one panel of columns after another.
A panel's reflections are I + V·S·Vᵀ with V = [I; Y]. Y replaces the panel, and S is its factor.
"""

import math
from typing import Any, NamedTuple

from .indirect import call_at
from .jit import Array, inline, kernel
from .simd import full_like, item, load, store, where_less

PANEL = 32
HEIGHT = 192  # of a block
LINE = 8
NEGLIGIBLE = 1e-280  # a sum of squares that may have lost terms to underflow

_SUMS, _MIXED, _DOTS, _LANES = (PANEL * (HEIGHT + k) for k in (0, PANEL, 2 * PANEL, 2 * PANEL + 1))
WORK = _LANES + PANEL


class Stacked(NamedTuple):
    """Flat matrices, one above the other, of which the first `columns` are in use."""

    top: Array
    rows: Array
    stride: int
    columns: int


class Blocks(NamedTuple):
    """Rows that are to be cleared in their first `rank` columns, or have been."""

    stacked: Stacked
    rank: int
    is_triangular: bool
    factors: Array  # [block, panel, row, column]
    work: Array
    multiply: int


@inline
def _fetch_panel(blocks: Blocks, start: int, first: int) -> int:
    """Copy a block's panel to the work array, and return how many of its rows can be non-zero."""
    _, rows, stride, _ = blocks.stacked
    stop = min(start + HEIGHT, len(rows) // stride)
    height = (min(stop, first + PANEL) if blocks.is_triangular else stop) - start
    for i in range(height):
        store(blocks.work, i * PANEL, load(rows, (start + i) * stride + first, PANEL))
    return height


@inline
def _clear_panel(blocks: Blocks, height: int, first: int, factor: int) -> None:
    """Turn the fetched panel into Y. Each pass also takes the next column's dot products."""
    work, factors, (top, _, stride, _) = blocks.work, blocks.factors, blocks.stacked
    for j in range(PANEL):
        work[_LANES + j] = j
    lanes = load(work, _LANES, PANEL)
    zero = dots = full_like(lanes, 0.0)
    for at in range(0, height * PANEL, PANEL):
        dots += item(work, at) * load(work, at, PANEL)
    for j in range(min(PANEL, blocks.rank - first)):
        store(work, _DOTS, dots)
        place = (first + j) * stride + first
        corner, squares = top[place + j], work[_DOTS + j]
        length, weight, scale = corner, 0.0, 0.0
        if not squares < NEGLIGIBLE:
            length = -math.copysign(math.sqrt(corner * corner + squares), corner)
            weight, scale = (length - corner) / length, 1 / (corner - length)
        unit, earlier = where_less(lanes, j, 0.0, where_less(lanes, j + 1, 1.0, 0.0)), zero
        for k in range(j):
            earlier += item(work, _DOTS + k) * load(factors, factor + k * PANEL, PANEL)
        store(factors, factor + j * PANEL, -weight * (unit + scale * earlier))

        above = load(top, place, PANEL)
        change = where_less(lanes, j + 1, 0.0, weight * (above + scale * dots))
        store(top, place, above - change)
        top[place + j] = length
        kept, change, dots = (1.0 - unit) + scale * unit, scale * change, zero
        following = min(j + 1, PANEL - 1)
        for at in range(0, height * PANEL, PANEL):
            row = kept * load(work, at, PANEL) - item(work, at + j) * change
            store(work, at, row)
            dots += item(work, at + following) * row


@inline
def _reflect(
    blocks: Blocks, factor: Any, height: int, target: Stacked, start: int, first: int, skipped: int
) -> None:
    """Apply the fetched panel's reflections to the target's columns, but for those `skipped`."""
    work, multiply, (top, rows, stride, columns) = blocks.work, blocks.multiply, target
    sums, mixed = (work, _SUMS, PANEL, LINE), (work, _MIXED, PANEL, LINE)
    for column in range(skipped, columns, PANEL):
        lines = (min(PANEL, columns - column) + LINE - 1) // LINE
        strip, corner = (rows, start * stride + column, stride, LINE), first * stride + column
        for j in range(PANEL):
            store(work, _SUMS + j * PANEL, load(top, corner + j * stride, PANEL))
        call_at(multiply, (height, (work, 0, 1, PANEL), strip, sums, PANEL, lines, True))
        call_at(multiply, (PANEL, factor, sums, mixed, PANEL, lines, False))
        call_at(multiply, (PANEL, (work, 0, PANEL, 1), mixed, strip, height, lines, True))
        for j in range(PANEL):
            for c in range(0, lines * LINE, LINE):
                place = corner + j * stride + c
                store(top, place, load(top, place, LINE) + load(work, _MIXED + j * PANEL + c, LINE))


@inline
def _factor_at(blocks: Blocks, start: int, first: int) -> int:
    return (start // HEIGHT * ((blocks.rank + PANEL - 1) // PANEL) * PANEL + first) * PANEL


@kernel
def absorb(blocks: Blocks, begin: int, end: int) -> None:
    """Clear the blocks in this range of rows into the triangle on top."""
    stacked, work = blocks.stacked, blocks.work
    for start in range(begin, end, HEIGHT):
        for first in range(0, blocks.rank, PANEL):
            height = _fetch_panel(blocks, start, first)
            if height > 0:
                place = _factor_at(blocks, start, first)
                _clear_panel(blocks, height, first, place)
                for i in range(height):
                    row = load(work, i * PANEL, PANEL)
                    store(stacked.rows, (start + i) * stacked.stride + first, row)
                factor = blocks.factors, place, PANEL, 1
                _reflect(blocks, factor, height, stacked, start, first, first + PANEL)


@kernel
def release(blocks: Blocks, target: Stacked, begin: int, end: int) -> None:
    """Undo on `target` what `absorb` did. No column has any effect on another."""
    for start in range(begin + (end - begin - 1) // HEIGHT * HEIGHT, begin - 1, -HEIGHT):
        for first in range((blocks.rank - 1) // PANEL * PANEL, -1, -PANEL):
            height = _fetch_panel(blocks, start, first)
            if height > 0:
                factor = blocks.factors, _factor_at(blocks, start, first), 1, PANEL
                _reflect(blocks, factor, height, target, start, first, 0)
