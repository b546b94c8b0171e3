"""Half of a symmetric matrix AᵀA: forming it, and its products with vectors.

The half is a run of strips, each with `LANES` rows up to the diagonal, as [line, row, lane].
Entries above the diagonal are 0 and those on it are halved, so the half and its transpose add up
to the whole.
"""

from typing import NamedTuple

from .claims import Share, claim
from .jit import Array, FloatArray, inline, kernel
from .product import HAS_WIDE_REGISTERS
from .simd import Vector, fold, full_like, item, join_pairs, load, store

LANES = 8
BAND = 6 * LANES  # rows that a thread forms at a time
WIDTH = 2 * LANES if HAS_WIDE_REGISTERS else LANES // 2  # of a strip, whose sums fill the registers

_PIECE = min(WIDTH, LANES)  # of a line, which fills one register
_STRETCH = 256  # columns of a strip, which stay in the first cache for all the vectors


class Rows(NamedTuple):
    """One thread's strips, in sections that are summed apart, and so can be taken in any order."""

    half: Array
    edges: FloatArray  # the first row of each section, and the end
    vectors: Array
    sums: Array  # [section, vector, entry]
    backwards: FloatArray  # one flag


@inline
def strip_start(row: int) -> int:
    """Where the strip that starts at this row lies."""
    return row * (row + LANES) // 2


@inline
def _place(row: int, column: int) -> int:
    """Where a strip's first row has this column, which is a multiple of `_PIECE`."""
    lane = column & LANES - _PIECE
    return strip_start(row) + (column - lane) * LANES + lane


@kernel
def transpose(matrix: Array, column: int, out: Array, start: int, stop: int) -> None:
    """These rows of `out` become the matrix's columns from `column` on."""
    height, width = matrix.shape
    for k in range(0, height, LANES):
        for i in range(start, stop):
            for row in range(LANES):
                entry = load(matrix, (k + row) * width + column + i, 1)
                store(out, i * out.shape[1] + k + row, entry)


@inline
def _sum_block(terms: Array, row: int, column: int, block: Array) -> None:
    """The entries of AᵀA in one strip, for `WIDTH` columns."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full_like(load(terms, 0, WIDTH), 0.0)
    for start in range(0, terms.size, terms.shape[1]):
        i, line = start + row, load(terms, start + column, WIDTH)
        s0, s1 = s0 + item(terms, i) * line, s1 + item(terms, i + 1) * line
        s2, s3 = s2 + item(terms, i + 2) * line, s3 + item(terms, i + 3) * line
        s4, s5 = s4 + item(terms, i + 4) * line, s5 + item(terms, i + 5) * line
        s6, s7 = s6 + item(terms, i + 6) * line, s7 + item(terms, i + 7) * line
    for index, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(block, index * WIDTH, sums)


@kernel
def add_products(
    terms: Array, half: Array, size: int, add: bool, block: Array, share: Share
) -> None:
    """Write or add the products of some rows of A, padded to `WIDTH`, in bands of the half."""
    for turn in range(len(share.taken)):
        band = BAND * claim(share, turn)
        if band < 0:
            continue
        for column in range(0, band + BAND, WIDTH):
            for row in range(max(band, column - column % LANES), min(size, band + BAND), LANES):
                _sum_block(terms, row, column, block)
                for k in range(column, min(column + WIDTH, row + LANES), _PIECE):
                    for i in range(LANES):
                        place = _place(row, k) + i * LANES
                        sums = load(block, i * WIDTH + k - column, _PIECE)
                        if add:  # reading a fresh page before writing it would fault twice
                            sums += load(half, place, _PIECE)
                        store(half, place, sums)


@kernel
def trim(half: Array, size: int) -> None:
    """Once all products are in: clear what lies above the diagonal, and halve that."""
    for row in range(size):
        lane = row % LANES
        line = strip_start(row - lane) + row * LANES
        half[line + lane] *= 0.5
        for above in range(lane + 1, LANES):
            half[line + above] = 0.0


@inline
def _merged(even: Vector, odd: Vector) -> Vector:
    """Both, added up to half a line each, in alternate lanes."""
    return fold(join_pairs(even, odd), LANES)


@inline
def _sweep_stretch(rows: Rows, row: int, start: int, vector: int, out: int) -> None:
    """Add the products of part of a strip, and of its transpose, with one of the vectors."""
    half, vectors, sums, own = rows.half, rows.vectors, rows.sums, vector + row
    a0, a1, a2 = item(vectors, own), item(vectors, own + 1), item(vectors, own + 2)
    a3, a4, a5 = item(vectors, own + 3), item(vectors, own + 4), item(vectors, own + 5)
    a6, a7 = item(vectors, own + 6), item(vectors, own + 7)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full_like(load(vectors, 0, _PIECE), 0.0)
    for k in range(start, min(start + _STRETCH, row + LANES), _PIECE):
        place, a = _place(row, k), load(vectors, vector + k, _PIECE)
        g0, g1 = load(half, place, _PIECE), load(half, place + LANES, _PIECE)
        g2, g3 = load(half, place + 2 * LANES, _PIECE), load(half, place + 3 * LANES, _PIECE)
        s0, s1, s2, s3 = s0 + a * g0, s1 + a * g1, s2 + a * g2, s3 + a * g3
        upper = load(sums, out + k, _PIECE) + a0 * g0 + a1 * g1 + a2 * g2 + a3 * g3
        g4, g5 = load(half, place + 4 * LANES, _PIECE), load(half, place + 5 * LANES, _PIECE)
        g6, g7 = load(half, place + 6 * LANES, _PIECE), load(half, place + 7 * LANES, _PIECE)
        s4, s5, s6, s7 = s4 + a * g4, s5 + a * g5, s6 + a * g6, s7 + a * g7
        store(sums, out + k, upper + (a4 * g4 + a5 * g5 + a6 * g6 + a7 * g7))
    even, odd = _merged(_merged(s0, s4), _merged(s2, s6)), _merged(_merged(s1, s5), _merged(s3, s7))
    store(sums, out + row, load(sums, out + row, LANES) + _merged(even, odd))


@kernel
def multiply_rows(rows: Rows) -> None:
    """Leave these strips' share of the product with each vector, in the first of the `sums`.

    Each call starts with the sections that the last one left in the cache.
    """
    sums, (sections, count, size) = rows.sums, rows.sums.shape
    rows.backwards[0] = backwards = not rows.backwards[0]
    for turn in range(sections):
        section = sections - 1 - turn if backwards else turn
        out = section * count * size
        for i in range(out, out + count * size, LANES):
            store(sums, i, full_like(load(sums, i, LANES), 0.0))
        for row in range(rows.edges[section], rows.edges[section + 1], LANES):
            for start in range(0, row + 1, _STRETCH):
                for vector in range(0, count * size, size):
                    _sweep_stretch(rows, row, start, vector, out + vector)
    for out in range(count * size, sums.size, count * size):
        for i in range(0, count * size, LANES):
            store(sums, i, load(sums, i, LANES) + load(sums, out + i, LANES))
