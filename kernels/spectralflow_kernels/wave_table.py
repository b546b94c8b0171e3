"""Many series on the circle at the same points, as a matrix product with a table of waves."""

from .elementary import cos_sin
from .indirect import call_at
from .jit import Array, kernel
from .simd import BLOCK, full_like, item, load, store

WIDTH = 2 * BLOCK  # points at a time

_LINE = BLOCK // 2


@kernel
def floats_that_matter(table: Array) -> int:
    """In the rows' later floats, every series is far below its own rounding."""
    count = 2
    for row in range(table.shape[0]):
        series, peak = table[row], 0.0
        for j in range(series.size):
            peak = max(peak, abs(item(series, j)))
        for j in range(series.size - 1, count - 1, -1):
            if not abs(item(series, j)) <= 1e-19 * peak:
                count = j // 2 * 2 + 2
                break
    return count


@kernel
def sum_rows(multiply: int, table: Array, angles: Array, waves: Array, out: Array) -> None:
    """out[r, i] is the series in row r at angle i, for at least WIDTH angles.

    `waves` is scratch, with WIDTH columns and a row for each float of a series that is to be read.
    """
    rows, depth = table.shape[0], waves.shape[0]
    scalars = table.reshape(table.size), 0, table.shape[1], 1
    lines = waves.reshape(waves.size), 0, WIDTH, _LINE
    for step in range(0, out.shape[1], WIDTH):
        first = min(step, out.shape[1] - WIDTH)  # the last may overlap
        for i in range(0, WIDTH, BLOCK):
            cosine, sine = cos_sin(load(angles, first + i, BLOCK))
            store(waves, i, full_like(sine, 1.0))
            store(waves, WIDTH + i, full_like(sine, 0.0))
            real, imaginary = 2.0 * cosine, -2.0 * sine
            for j in range(2, depth, 2):
                store(waves, j * WIDTH + i, real)
                store(waves, (j + 1) * WIDTH + i, imaginary)
                real, imaginary = real * cosine + imaginary * sine, imaginary * cosine - real * sine
        result = out.reshape(out.size), first, out.shape[1], _LINE
        call_at(multiply, (depth, scalars, lines, result, rows, WIDTH // _LINE, False))
