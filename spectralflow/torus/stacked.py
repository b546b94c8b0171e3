"""Many series on the circle at the same points, as one matrix product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.wave_table import WIDTH, floats_that_matter, sum_rows

from ..arrays import Array, ComplexArray, aligned_zeros
from ..system import require_room_over_time
from ..threads import deal
from .functions import PeriodicFunction
from .spectra import TWO_PI, resized
from .sums import near_origin

_FEWEST = 8  # series that repay the table of waves
_WIDEST = 1024
_ROWS_AT_A_TIME = 48  # or more, since each task makes its own waves
_WORTH_THREADS = 4e-4  # seconds; a lone call must wake them first


def coefficient_table(
    dim: int,
    states: Sequence[Any],
    series_of: Callable[[Any], Any],
    profile: PeriodicFunction | None,
) -> ComplexArray | None:
    """A row for each state's series, convolved with any `profile`, if they are many and short."""
    if dim > 1 or len(states) < _FEWEST:
        return None
    rows, kept = [], slice(profile.band + 1 if profile else None)
    for series in map(series_of, states):
        if (
            not (isinstance(series, PeriodicFunction) and series.smooth)
            or series.bands[0] > _WIDEST
        ):
            return None
        rows.append(series.coefficients[kept])
    last = max(map(len, rows)) - 1
    table = np.array([row if len(row) > last else resized(row, (last,)) for row in rows])
    return table * (TWO_PI * profile.coefficients[: table.shape[1]]) if profile else table


def sum_table(table: ComplexArray, angles: Array) -> Array:
    """With shape (series, points)."""
    require_room_over_time(len(table), len(angles))
    floats, near, count = table.view(np.float64), near_origin(angles), len(angles)
    if count < WIDTH:
        return sum_table(table, np.resize(near, WIDTH))[:, :count].copy()
    depth, values = floats_that_matter(floats), np.empty((len(table), count))
    multiply, seconds = multiply_address(values.dtype), values.size * (5e-10 + 2e-11 * depth)

    def task(rows: slice) -> None:
        sum_rows(multiply, floats[rows], near, aligned_zeros(depth, WIDTH), values[rows])

    if seconds < _WORTH_THREADS:
        task(slice(None))
    else:  # by rows, so that the threads do not both fault in the same pages
        deal(task, len(table), seconds, unit=min(_ROWS_AT_A_TIME, -(-len(table) // 2)))
    return values
