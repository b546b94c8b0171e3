"""What this machine allows, measured beside the row that is held to it."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from spectralflow.arrays import aligned_zeros
from spectralflow.threads import THREADS
from spectralflow_kernels.product import ROWS
from spectralflow_kernels.simd import LINE_BYTES, load_lines, total
from timing import Row, race

GOAL = 0.8  # within 25 % of the limit
_LINES = ROWS // 3


@numba.njit(nogil=True, fastmath={"contract"})
def _multiply_add(values, count):
    """Enough independent sums to fill the registers."""
    a, b = load_lines(values, 0, _LINES), load_lines(values, 1, _LINES)
    c = load_lines(values, 2, _LINES)
    factor = values[0]
    for _ in range(count):
        a, b, c = a * factor + factor, b * factor + factor, c * factor + factor
    return total(a + b + c)


@numba.njit(nogil=True)
def _read(values, count):
    summed = load_lines(values, 0, 4)
    for _ in range(count):
        for i in range(0, values.size, 32):
            summed += load_lines(values, i, 4)
    return total(summed)


def _on_all_cores(kernel, arrays, count: int) -> float:
    with ThreadPoolExecutor(THREADS) as pool:
        return race({"": lambda: list(pool.map(kernel, arrays, [count] * THREADS))})[""]


def at_peak(row: Row, multiply_adds: float, dtype=np.float64) -> Row:
    count = 2 * 10**7
    seconds = _on_all_cores(_multiply_add, np.full((THREADS, 128), 0.5, dtype), count)
    rate = THREADS * count * ROWS * LINE_BYTES / np.dtype(dtype).itemsize / seconds
    return Row(row.work, "its products at the cores' peak", row.ours, multiply_adds / rate, GOAL)


def at_bandwidth(row: Row, floats: int) -> Row:
    arrays, count = aligned_zeros(THREADS, floats // (32 * THREADS) * 32), 1 + 10**9 // floats
    arrays += 1
    seconds = _on_all_cores(_read, arrays, count) / count
    return Row(row.work, "reading the matrix once", row.ours, seconds, GOAL)
