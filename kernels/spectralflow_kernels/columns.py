"""FFTs down the columns of an array, a cache line of neighbouring columns at a time.

Each lane has its own transform, so a butterfly is plain vector arithmetic on a strip that stays in
the first cache. FFTW takes about twice as long over such strided columns.
"""

import math
from typing import NamedTuple

from .jit import Array, inline, subroutine
from .rows import LANES, IndexArray
from .simd import Vector, full_like, item, load, store
from .spectral import times_i

Range = tuple[int, int]  # of floats, from the start of a line
Rows = tuple[Array, int, int]  # an array, and the flat index and the stride of the rows in it

RADICES = 5, 3, 4, 2

_SIN_THIRD = math.sin(2 * math.pi / 3)
_COS_1, _COS_2 = math.cos(2 * math.pi / 5), math.cos(4 * math.pi / 5)
_SIN_1, _SIN_2 = math.sin(2 * math.pi / 5), math.sin(4 * math.pi / 5)


class Axis(NamedTuple):
    """A grid of n points, which are held in the order of their reversed digits."""

    radices: IndexArray
    twiddles: Array  # for each pass, butterfly of a block, and result but the first
    points: IndexArray  # which point each row of the grid is
    rows: IndexArray  # the inverse of that
    strip: Array  # scratch: a line for each point


@inline
def _times(line: Vector, factors: Array, index: int) -> Vector:
    return item(factors, index) * line + item(factors, index + 1) * times_i(line)


@inline
def _put(axis: Axis, i: int, gap: int, twiddle: int, results: tuple[Vector, ...]) -> None:
    store(axis.strip, i, results[0])
    for p in range(1, len(results)):
        line = results[p] if gap == LANES else _times(results[p], axis.twiddles, twiddle + 2 * p)
        store(axis.strip, i + p * gap, line)


@inline
def _butterfly(axis: Axis, radix: int, i: int, gap: int, twiddle: int) -> None:
    strip = axis.strip
    a, b = load(strip, i, LANES), load(strip, i + gap, LANES)
    if radix == 2:
        _put(axis, i, gap, twiddle, (a + b, a - b))
    elif radix == 3:
        c = load(strip, i + 2 * gap, LANES)
        even, odd = a - 0.5 * (b + c), _SIN_THIRD * times_i(b - c)
        _put(axis, i, gap, twiddle, (a + (b + c), even + odd, even - odd))
    elif radix == 4:
        c, d = load(strip, i + 2 * gap, LANES), load(strip, i + 3 * gap, LANES)
        a, b, c, d = a + c, b + d, a - c, times_i(b - d)
        _put(axis, i, gap, twiddle, (a + b, c + d, a - b, c - d))
    else:
        c, d = load(strip, i + 2 * gap, LANES), load(strip, i + 3 * gap, LANES)
        e = load(strip, i + 4 * gap, LANES)
        b, c, d, e = b + e, c + d, times_i(c - d), times_i(b - e)
        even, odd = a + _COS_1 * b + _COS_2 * c, _SIN_1 * e + _SIN_2 * d
        even_2, odd_2 = a + _COS_2 * b + _COS_1 * c, _SIN_2 * e - _SIN_1 * d
        results = a + (b + c), even + odd, even_2 + odd_2, even_2 - odd_2, even - odd
        _put(axis, i, gap, twiddle, results)


@inline
def _pass(axis: Axis, radix: int, gap: int, twiddle: int) -> None:
    for j in range(0, gap, LANES):
        i = j
        while i < axis.strip.size:  # a range with this step would cost a division
            _butterfly(axis, radix, i, gap, twiddle)
            i += radix * gap
        twiddle += 2 * (radix - 1)


@subroutine
def _transform_strip(axis: Axis) -> None:
    """Sums with exp(+2πi·jk/n), in place, by decimation in frequency."""
    gap, twiddle = axis.strip.size, -2
    for radix in axis.radices:
        gap //= radix
        if radix == 2:  # each gets its own loop
            _pass(axis, 2, gap, twiddle)
        elif radix == 3:
            _pass(axis, 3, gap, twiddle)
        elif radix == 4:
            _pass(axis, 4, gap, twiddle)
        else:
            _pass(axis, 5, gap, twiddle)
        twiddle += 2 * (radix - 1) * (gap // LANES)


@subroutine
def to_grid(axis: Axis, modes: Rows, factors: Array, grid: Rows, columns: Range) -> None:
    """From rows for k = −band, …, band, each times its complex factor, to rows of whole lines.

    On a grid with fewer points than that, the wavenumbers alias.
    """
    (source, read, stride), (out, write, width), strip = modes, grid, axis.strip
    size, count = axis.points.size, factors.size // 2
    lowest, zeros = -(count // 2) % size * LANES, full_like(load(strip, 0, LANES), 0.0)
    for i in range(columns[0], columns[1], LANES):
        place, is_whole = lowest, i + LANES <= columns[1]
        for row in range(size):
            store(strip, row * LANES, zeros)
        for row in range(count):
            j = read + row * stride + i
            if is_whole:
                line = _times(load(source, j, LANES), factors, 2 * row)
                store(strip, place, load(strip, place, LANES) + line)
            else:
                for lane in range(0, columns[1] - i, 2):
                    pair = _times(load(source, j + lane, 2), factors, 2 * row)
                    store(strip, place + lane, load(strip, place + lane, 2) + pair)
            place = place + LANES if place + LANES < strip.size else 0
        _transform_strip(axis)
        for row in range(size):
            store(out, write + row * width + i, load(strip, row * LANES, LANES))


@subroutine
def to_modes(
    axis: Axis, modes: Rows, factors: Array, grid: Rows, columns: Range, add: bool
) -> None:
    """The reverse of `to_grid` with no normalising, which may `add` to the modes."""
    (out, write, stride), (source, read, width), strip = modes, grid, axis.strip
    size, count = axis.points.size, factors.size // 2
    highest = count // 2 % size
    for i in range(columns[0], columns[1], LANES):
        for row in range(size):
            store(
                strip, item(axis.points, row) * LANES, load(source, read + row * width + i, LANES)
            )
        _transform_strip(axis)
        minus_k = highest
        for row in range(count):
            place, j = item(axis.rows, minus_k) * LANES, write + row * stride + i
            if i + LANES <= columns[1]:
                line = _times(load(strip, place, LANES), factors, 2 * row)
                store(out, j, line + load(out, j, LANES) if add else line)
            else:
                for lane in range(0, columns[1] - i, 2):
                    pair = _times(load(strip, place + lane, 2), factors, 2 * row)
                    store(out, j + lane, pair + load(out, j + lane, 2) if add else pair)
            minus_k = minus_k - 1 if minus_k else size - 1
