"""A symmetric matrix AᵀA, whose rows are shared out among the threads."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from spectralflow_kernels.claims import Share
from spectralflow_kernels.symmetric import BAND, LANES, WIDTH, Rows, add_products, strip_start, trim

from ..arrays import Array, aligned_zeros, round_up
from ..programs import SHORTEST_CALL
from ..threads import available, together

LARGEST_SIZE = 2048  # forming the matrix costs a pass over A for every 50 columns or so
_CHUNK = 512  # rows of A, enough to repay a pass over the half
_CACHED_BYTES = 5 * 2**17  # of a thread's rows, which its second cache keeps between products


class Symmetric:
    """`size` is in whole cache lines. `shares` are for products with this many `vectors`."""

    def __init__(self, size: int, vectors: int) -> None:
        self._size, self._half = size, aligned_zeros(strip_start(size))
        work = 1e-11 * vectors * self._half.nbytes
        threads = max(1, min(available(), int(work / SHORTEST_CALL)))
        cached = _CACHED_BYTES * threads / self._half.nbytes  # as a part of each thread's rows
        end = min(cached, 1 / 3)
        cuts = [0, end, 1 - end, 1] if cached < 1 and vectors <= 2 else [0, 1]
        self.sums = aligned_zeros(threads, len(cuts) - 1, vectors, size)
        self.shares = [
            Rows(
                self._half, np.array([self._row((thread + cut) / threads) for cut in cuts]),
                aligned_zeros(vectors, size), sums, aligned_zeros(1, dtype=np.int64),
            )
            for thread, sums in enumerate(self.sums)
        ]  # fmt: skip

    def _row(self, part: float) -> int:
        """Before which this part of the half lies."""
        return LANES * round(self._size / LANES * math.sqrt(part))

    def fill(self, depth: int, write: Callable[[slice, Array], None]) -> None:
        """From A's `depth` rows, of which `write` puts a few at the start of an array's rows."""
        size = self._size
        # An odd number of cache lines spreads a column over all of a cache's sets.
        chunk = aligned_zeros(min(depth, _CHUNK), round_up(size, 2 * LANES) + LANES)
        threads = max(1, min(available(), len(chunk) * size**2 // 10**7))
        edges = [-(-self._row(thread / threads) // BAND) for thread in range(threads + 1)]
        blocks = aligned_zeros(threads, LANES * WIDTH)
        for first in range(0, depth, _CHUNK):
            terms, taken = chunk[: depth - first], np.zeros(edges[-1], np.int64)
            write(slice(first, first + len(terms)), terms)
            add = partial(add_products, terms, self._half, size, first > 0)
            shares = (Share(taken, 0, *own) for own in pairwise(edges))
            together(*[partial(add, *own) for own in zip(blocks, shares, strict=True)])
        trim(self._half, size)
