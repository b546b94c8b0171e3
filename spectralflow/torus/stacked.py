"""Many series on the circle at the same points, as one matrix product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, ComplexArray
from ..system import require_room_over_time
from .functions import PeriodicFunction
from .spectra import TWO_PI

_FEWEST = 8  # series that repay the table of waves
_WIDEST = 1024
_WAVES = 2**17  # at a time, so that they stay in the cache


def coefficient_table(
    dim: int,
    states: Sequence[Any],
    series_of: Callable[[Any], Any],
    profile: PeriodicFunction | None,
) -> ComplexArray | None:
    """A row for each state's series, convolved with any `profile`, if they are many and short."""
    if dim > 1 or len(states) < _FEWEST:
        return None
    rows = []
    for series in map(series_of, states):
        if not (isinstance(series, PeriodicFunction) and series.smooth) or series.band > _WIDEST:
            return None
        rows.append(series.coefficients[: profile.band + 1 if profile else None])
    table = np.zeros((len(rows), max(map(len, rows))), np.complex128)
    for row, coefficients in zip(table, rows, strict=True):
        row[: len(coefficients)] = coefficients
    return table * (TWO_PI * profile.coefficients[: table.shape[1]]) if profile else table


def sum_table(table: ComplexArray, angles: Array) -> Array:
    """With shape (series, points)."""
    require_room_over_time(len(table), len(angles))
    # Wavenumbers at which every series is far below its own rounding add nothing.
    sizes = np.abs(table.real) + np.abs(table.imag)
    matters = (sizes > 1e-19 * sizes.max(axis=1, keepdims=True)).any(axis=0)
    table = table[:, : 1 + np.flatnonzero(matters).max(initial=0)]
    weights = np.hstack([2 * table.real, -2 * table.imag[:, 1:]])
    weights[:, 0] /= 2
    values, step = np.empty((len(table), len(angles))), _WAVES // table.shape[1]
    for start in range(0, len(angles), step):
        waves = _powers(np.exp(1j * angles[start : start + step]), table.shape[1])
        np.matmul(weights, np.vstack([waves.real, waves.imag[1:]]), values[:, start : start + step])
    return values


def _powers(z: ComplexArray, count: int) -> ComplexArray:
    """Rows of z⁰, z¹, …, by doubling."""
    powers, known = np.empty((count, len(z)), np.complex128), 1
    powers[0] = 1
    while known < count:
        more = min(known, count - known)
        np.multiply(powers[:more], powers[known - 1] * z, powers[known : known + more])
        known += more
    return powers
