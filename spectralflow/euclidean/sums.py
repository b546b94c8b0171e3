"""Threaded sums of a radial kernel over all pairs, in memory linear in the points."""

import math
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.radial import LANES, SOURCE_UNIT, TILE, WIDTH, radial_sums

from ..arrays import Array, aligned_zeros, round_up
from ..threads import deal

_UNIT = math.lcm(LANES, SOURCE_UNIT)
_WORTH_SYMMETRY = 5e-3  # seconds
_BLOCK_SECONDS = 0.02  # the longest that one pair of blocks should take
_NOTHING = np.zeros((0, 0))


def _extended(rows: Array, count: int) -> Array:
    """Padded by copies of the last row, at which the kernel is as finite as it is there."""
    result = np.empty((count, *rows.shape[1:]))
    result[: len(rows)], result[len(rows) :] = rows, rows[-1]
    return result


def pair_sums(profile: Any, points: Array, sources: Array, weights: Array, carried: Array) -> Array:
    """For each point, the row Σ weight·(K, K′/r, K′/r·carried) over the sources.

    If `points` is `sources` itself, a Gaussian is evaluated once for each pair, not twice.
    """
    (n, dim), columns = points.shape, 1 + carried.shape[1]
    if not n:
        return np.zeros((0, 1 + columns))
    seconds = n * len(sources) * (8e-10 + 5e-11 * (dim + columns))
    is_mutual = points is sources and profile.is_own_slope and seconds > _WORTH_SYMMETRY
    count = round_up(len(sources), _UNIT if is_mutual else SOURCE_UNIT)
    panel_count = count // LANES if is_mutual else -(-n // LANES)
    panels, sums = (aligned_zeros(panel_count, rows, LANES) for rows in (dim, 1 + columns))
    panels[:] = _extended(points, panel_count * LANES).reshape(-1, LANES, dim).swapaxes(1, 2)
    weighted = aligned_zeros(count + SOURCE_UNIT, round_up(columns, LANES if is_mutual else 1))
    weighted[: len(weights), 0] = weights
    np.multiply(carried, weights[:, None], out=weighted[: len(weights), 1:columns])
    sources, weights = _extended(sources, count), weighted[:count, 0].copy()
    returned = aligned_zeros(count, weighted.shape[1]) if is_mutual else _NOTHING

    def add(own: slice, other: slice = slice(0, count), both_ways: bool = False) -> None:
        """`own` counts panels, and `other` counts sources."""
        given = sources[other], weights[other], weighted[other.start :]
        back = (weighted[own.start * LANES :], returned[other]) if both_ways else (_NOTHING,) * 2
        radial_sums(profile, panels[own], *given, aligned_zeros(2 * TILE * WIDTH), sums[own], *back)

    if is_mutual:
        blocks = 2 * max(4, math.ceil(math.sqrt(seconds / _BLOCK_SECONDS) / 2))
        edges = [_UNIT * (count // _UNIT * block // blocks) for block in range(blocks + 1)]

        def add_blocks(shift: int, part: slice) -> None:
            for i in range(blocks // 2 if 2 * shift == blocks else blocks)[part]:
                j, own = (i + shift) % blocks, slice(edges[i] // LANES, edges[i + 1] // LANES)
                add(own, slice(edges[j], edges[j + 1]), shift > 0)

        # In one round no two tasks add to the same rows, so the order of every sum is fixed.
        for shift in range(blocks // 2):
            deal(partial(add_blocks, shift), blocks, seconds / blocks)
        deal(partial(add_blocks, blocks // 2), blocks // 2, seconds / blocks / 2)
    else:
        deal(add, panel_count, seconds, WIDTH // LANES)
    result = sums.swapaxes(1, 2).reshape(-1, 1 + columns)[:n]
    if is_mutual:
        result[:, 1:] += returned[:n, :columns]
    if profile.is_own_slope:
        result[:, 0] = result[:, 1]
        result[:, 1:] *= profile.bend
    return result
