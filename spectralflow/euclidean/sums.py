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
_WORTH_PRODUCTS = 16  # dimensions
_BLOCK_SECONDS = 0.02  # the longest that one pair of blocks should take

Range = tuple[int, int]


def _carved(spare: Array | None, *shapes: tuple[int, ...]) -> Iterator[Array]:
    """One aligned allocation, which is `spare` if that is enough, and then its parts.

    A small sum takes less time than several allocations, and new memory is slow to touch.
    """
    sizes = [round_up(math.prod(shape), LANES) for shape in shapes]
    whole = spare if spare is not None and spare.size >= sum(sizes) else aligned_zeros(sum(sizes))
    start = 0
    yield whole
    for shape, size in zip(shapes, sizes, strict=True):
        yield np.ndarray(shape, np.float64, whole, 8 * start)
        start += size


class PairSums:
    """A workspace for arrays of these shapes, whose sources each carry this many `loads`.

    If `points` is `sources` itself, a Gaussian is evaluated once for each pair, not twice.
    Sums that take turns may share memory: `spare` is another's `memory`.
    """

    def __init__(
        self, points: Array, sources: Array, loads: int, spare: Array | None = None
    ) -> None:
        (n, dim), columns = points.shape, 1 + loads
        self.seconds = n * len(sources) * (8e-10 + 5e-11 * (dim + columns))
        self._is_mutual = is_mutual = points is sources and self.seconds > _WORTH_SYMMETRY
        count = round_up(len(sources), _UNIT if is_mutual else SOURCE_UNIT)
        size = count if is_mutual else round_up(n, LANES)
        stride = round_up(columns, LANES) if is_mutual else columns
        depth = dim + 2 * (dim >= _WORTH_PRODUCTS)
        self.memory, *arrays = _carved(
            spare,
            (SCRATCH,),
            (size // LANES, depth, LANES),
            (count, depth),
            (count, stride),
            (size // LANES, 1 + columns, LANES),
            (count * stride * is_mutual,),
        )
        multiply = multiply_address(np.dtype(np.float64))
        self.workspace = radial.Workspace(dim, multiply, *arrays)
        self._size, self._count, self._scratches = size, count, [self.workspace.scratch]

    def add(self, profile: Any) -> None:
        """`radial_sums` over all pairs of the arranged workspace."""
        size, seconds, everyone = self._size, self.seconds, (0, self._count)
        sums = partial(radial.radial_sums, profile, self.workspace)

        def task(own: Range, acting: Range = everyone, both_ways: bool = False) -> None:
            sums(aligned_zeros(SCRATCH), own, acting, both_ways)

        if self._is_mutual and profile.is_own_slope:
            _by_symmetry(task, size, seconds)
            radial.add_returned(self.workspace)
        elif seconds > _WORTH_SYMMETRY:
            deal(lambda part: task(part.indices(size)[:2]), size, seconds, WIDTH)
        else:
            for parts in schedule(size, seconds, WIDTH):
                while len(self._scratches) < len(parts):
                    self._scratches.append(aligned_zeros(SCRATCH))
                ranges = zip(self._scratches, (p.indices(size)[:2] for p in parts), strict=False)
                together(*[partial(sums, *own, everyone, False) for own in ranges])


def pair_sums(profile: Any, points: Array, sources: Array, weights: Array, carried: Array) -> Array:
    """For each point, the row Σ weight·(K, K′/r, K′/r·carried) over the sources."""
    loads = carried.shape[1]
    result = np.empty((len(points), 2 + loads))
    if len(points):
        sums, inputs = PairSums(points, sources, loads), (points, sources, weights, carried)
        radial.arrange(sums.workspace, *map(_plain, (*inputs, np.zeros(loads))))
        sums.add(profile)
        radial.collect(sums.workspace.sums, profile.curvature, result)
    return result


def _plain(array: Array) -> Array:
    """Of the one type that the kernel is compiled for."""
    return (
        np.ascontiguousarray(array, np.float64)
        if array.flags.writeable
        else np.array(array, np.float64, order="C")
    )


def _by_symmetry(task: Callable[..., None], count: int, seconds: float) -> None:
    """In one round no two tasks add to the same rows, so the order of every sum is fixed."""
    blocks = 2 * max(4, math.ceil(math.sqrt(seconds / _BLOCK_SECONDS) / 2))
    ranges = list(pairwise(_UNIT * (count // _UNIT * i // blocks) for i in range(blocks + 1)))

    def add(shift: int, part: slice) -> None:
        for i in range(blocks // 2 if 2 * shift == blocks else blocks)[part]:
            task(ranges[i], ranges[(i + shift) % blocks], shift > 0)

    for shift in range(blocks // 2):
        deal(partial(add, shift), blocks, seconds / blocks)
    deal(partial(add, blocks // 2), blocks // 2, seconds / blocks / 2)
