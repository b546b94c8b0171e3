"""Threaded sums of a radial kernel over all pairs, in memory linear in the points."""

from typing import Any

import numpy as np

from spectralflow_kernels.radial import LANES, SOURCE_UNIT, TILE, radial_sums

from ..arrays import Array, aligned_zeros, round_up
from ..threads import deal


def _extended(rows: Array, count: int) -> Array:
    """Padded by copies of the last row, at which the kernel is as finite as it is there."""
    result = np.empty((count, *rows.shape[1:]))
    result[: len(rows)], result[len(rows) :] = rows, rows[-1]
    return result


def pair_sums(profile: Any, points: Array, sources: Array, weights: Array, carried: Array) -> Array:
    """For each point, the row Σ weight·(K, K′/r, K′/r·carried) over the sources."""
    (n, dim), columns = points.shape, carried.shape[1]
    if not n:
        return np.zeros((0, 2 + columns))
    count, padded_count = -(-n // LANES), round_up(len(sources), SOURCE_UNIT)
    panels, sums = aligned_zeros(count, dim, LANES), aligned_zeros(count, 2 + columns, LANES)
    panels[:] = _extended(points, count * LANES).reshape(count, LANES, dim).swapaxes(1, 2)
    weighted = aligned_zeros(padded_count + SOURCE_UNIT, 1 + columns)
    weighted[: len(weights), 0] = weights
    np.multiply(carried, weights[:, None], out=weighted[: len(weights), 1:])
    given = _extended(sources, padded_count), weighted[:padded_count, 0].copy(), weighted

    def task(part: slice) -> None:
        radial_sums(profile, panels[part], *given, aligned_zeros(2 * TILE * LANES), sums[part])

    deal(task, count, n * padded_count * (8e-10 + 5e-11 * (dim + columns)))
    if profile.is_own_slope:
        sums[:, 0] = sums[:, 1]
        sums[:, 1:] *= profile.curvature
    return sums.swapaxes(1, 2).reshape(-1, 2 + columns)[:n]
