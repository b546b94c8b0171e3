"""Threaded sums of a radial kernel over all pairs, in memory linear in the points."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from spectralflow_kernels import radial
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.radial import LANES, SCRATCH, SOURCE_UNIT, WIDTH

from ..arrays import Array, aligned_zeros, round_up
from ..threads import deal, schedule, together

_UNIT = math.lcm(LANES, SOURCE_UNIT)
_WORTH_SYMMETRY = 5e-3  # seconds; shorter sums are also cut evenly, not dealt
_BLOCK_SECONDS = 0.02  # the longest that one pair of blocks should take

Range = tuple[int, int]


def _carved(*shapes: tuple[int, ...]) -> Iterator[Array]:
    """Aligned zeros from one allocation, since a small sum takes less time than several do."""
    sizes = [round_up(math.prod(shape), LANES) for shape in shapes]
    whole, start = aligned_zeros(sum(sizes)), 0
    for shape, size in zip(shapes, sizes, strict=True):
        yield np.ndarray(shape, np.float64, whole, 8 * start)
        start += size


def pair_sums(profile: Any, points: Array, sources: Array, weights: Array, carried: Array) -> Array:
    """For each point, the row Σ weight·(K, K′/r, K′/r·carried) over the sources.

    If `points` is `sources` itself, a Gaussian is evaluated once for each pair, not twice.
    """
    (n, dim), columns = points.shape, 1 + carried.shape[1]
    result = np.empty((n, 1 + columns))
    if not n:
        return result
    seconds = n * len(sources) * (8e-10 + 5e-11 * (dim + columns))
    is_mutual = points is sources and profile.is_own_slope and seconds > _WORTH_SYMMETRY
    count = round_up(len(sources), _UNIT if is_mutual else SOURCE_UNIT)
    size, stride = (count, round_up(columns, LANES)) if is_mutual else (round_up(n, LANES), columns)
    *inputs, sums, returned = _carved(
        (size // LANES, dim, LANES),
        (count, dim),
        (count, stride),
        (size // LANES, 1 + columns, LANES),
        (count * stride * is_mutual,),
    )
    radial.arrange(*map(_plain, (points, sources, weights, carried)), *inputs)
    shared = profile, multiply_address(sums.dtype), *inputs, sums, returned

    def task(own: Range, acting: Range = (0, count), both_ways: bool = False) -> "partial[None]":
        arguments: Any = *shared, aligned_zeros(SCRATCH), own, acting, both_ways
        return partial(radial.radial_sums, *arguments)

    if is_mutual:
        _by_symmetry(task, count, seconds)
    elif seconds > _WORTH_SYMMETRY:
        deal(lambda part: task(part.indices(size)[:2])(), size, seconds, WIDTH)
    else:
        for parts in schedule(size, seconds, WIDTH):
            together(*[task(part.indices(size)[:2]) for part in parts])
    radial.collect(sums, returned, profile.curvature if profile.is_own_slope else 0.0, result)
    return result


def _plain(array: Array) -> Array:
    """Of the one type that the kernel is compiled for."""
    return (
        np.ascontiguousarray(array, np.float64)
        if array.flags.writeable
        else np.array(array, np.float64, order="C")
    )


def _by_symmetry(task: Callable[..., Callable[[], None]], count: int, seconds: float) -> None:
    """In one round no two tasks add to the same rows, so the order of every sum is fixed."""
    blocks = 2 * max(4, math.ceil(math.sqrt(seconds / _BLOCK_SECONDS) / 2))
    ranges = list(pairwise(_UNIT * (count // _UNIT * i // blocks) for i in range(blocks + 1)))

    def add(shift: int, part: slice) -> None:
        for i in range(blocks // 2 if 2 * shift == blocks else blocks)[part]:
            task(ranges[i], ranges[(i + shift) % blocks], shift > 0)()

    for shift in range(blocks // 2):
        deal(partial(add, shift), blocks, seconds / blocks)
    deal(partial(add, blocks // 2), blocks // 2, seconds / blocks / 2)
