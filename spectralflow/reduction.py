"""Reducing a matrix to bidiagonal form, for a few right-hand sides and with no singular vectors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from spectralflow_kernels import bidiagonal, triangle
from spectralflow_kernels.bidiagonal import DIAGONAL, GROUP, SUMS
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.triangle import HEIGHT, LINE, PANEL, Blocks, Stacked

from .arrays import Array, aligned_zeros, round_up
from .programs import JOIN, Program
from .threads import at_most, available, schedule, share, together

_NEARLY_SQUARE = 1.15
_LEAST_SHARED_ROWS = 160  # for which a further thread repays meeting it at each step
_SECONDS_PER_PRODUCT = 2.5e-11


def _stride(columns: int) -> int:
    """Whole panels, and an odd number of lines so that a column spreads over the cache."""
    return round_up(columns, PANEL) + LINE


class _Triangle:
    """tall = Q·`upper`. The reflections that make up Q overwrite the first `rank` columns."""

    def __init__(self, tall: Array, rank: int, columns: int) -> None:
        self._rank, self._columns = rank, columns
        seconds = _SECONDS_PER_PRODUCT * len(tall) * rank**2
        with at_most(1 + len(tall) // (2 * rank)):  # each thread has a triangle, to be merged
            self._rounds = schedule(len(tall), seconds, HEIGHT)
        self._length, factors = len(tall), self._factors(len(tall))
        tops = [aligned_zeros(round_up(rank, PANEL), tall.shape[1]) for _ in self._rounds[0]]
        self._shares = [self._blocks(top, tall, factors, False) for top in tops]
        for parts in self._rounds:
            together(*[
                partial(triangle.absorb, blocks, *part.indices(len(tall))[:2])
                for blocks, part in zip(self._shares, parts, strict=False)
            ])  # fmt: skip
        self._merges = [
            self._blocks(tops[0], top[:rank], self._factors(rank), True) for top in tops[1:]
        ]
        for blocks in self._merges:
            for start in range(0, rank, HEIGHT):
                triangle.absorb(blocks, start, start + 1)
        self.upper = tops[0][:rank]

    def _factors(self, length: int) -> Array:
        return aligned_zeros(-(-length // HEIGHT) * round_up(self._rank, PANEL) * PANEL)

    def _blocks(self, top: Array, rows: Array, factors: Array, is_triangular: bool) -> Blocks:
        stacked = Stacked(top.ravel(), rows.ravel(), rows.shape[1], self._columns)
        work, multiply = aligned_zeros(triangle.WORK), multiply_address(top.dtype)
        return Blocks(stacked, self._rank, is_triangular, factors, work, multiply)

    def expand(self, short: Array) -> Array:
        """Q·short."""
        rank, width = self._rank, short.shape[1]
        stride = _stride(width)
        tops = aligned_zeros(len(self._shares), round_up(rank, PANEL), stride)
        long = aligned_zeros(self._length, stride)
        tops[0, :rank, :width] = short
        long[:] = 0.0  # a new page that threads read before they write is very slow
        for blocks, top in zip(self._merges[::-1], tops[:0:-1], strict=True):
            triangle.release(blocks, Stacked(tops[0].ravel(), top.ravel(), stride, width), 0, rank)
        targets = [Stacked(top.ravel(), long.ravel(), stride, width) for top in tops]
        for parts in reversed(self._rounds):
            together(*[
                partial(triangle.release, blocks, target, *part.indices(len(long))[:2])
                for blocks, target, part in zip(self._shares, targets, parts, strict=False)
            ])  # fmt: skip
        return long


class Reduction:
    """matrix = U·B·Vᵀ, with B square and upper bidiagonal. Fill `matrix` and `sides` first.

    A matrix that is nearly square is made so with zeros, and any other is first reduced to a
    triangle. U is only applied to the sides, and V stays as reflections.
    """

    def __init__(self, rows: int, columns: int, sides: int) -> None:
        short, long = sorted((rows, columns))
        self._rank = rank = long if long <= _NEARLY_SQUARE * short else short
        self._width, self._is_wide = rank + sides, rank < columns
        self._square = aligned_zeros(rank + GROUP, round_up(self._width, 2 * LINE) + LINE)
        self._tall: Array | None = None
        self._triangle: _Triangle | None = None
        first = self._square
        if rank < long:
            first = self._tall = aligned_zeros(
                long, _stride(rank if self._is_wide else self._width)
            )
        self.matrix = (first.T if self._is_wide else first)[:rows, :columns]
        self.sides = (self._square if self._is_wide else first)[:rows, rank : self._width]

    @staticmethod
    def floats(rows: int, columns: int, width: int) -> float:
        """The memory for all this, with sides and expansions of that width."""
        short, long = sorted((rows, columns))
        triangles = min(available(), 1 + long // (2 * short))
        return (1 + PANEL / HEIGHT) * (long + (1 + triangles) * short) * _stride(short + width)

    def reduce(self) -> tuple[Array, Array]:
        """B's diagonal and the entries above it as two rows, and Uᵀ·sides."""
        square, rank, width = self._square, self._rank, self._width
        if self._tall is not None and self._is_wide:
            self._triangle = _Triangle(self._tall, rank, rank)
            square[:rank, :rank] = self._triangle.upper[:, :rank].T
        elif self._tall is not None:
            square[:rank, :width] = _Triangle(self._tall, rank, width).upper[:, :width]
        del self.matrix, self.sides, self._tall
        threads = min(available(), 1 + rank // _LEAST_SHARED_ROWS)
        arrays = (
            square,
            (vectors := aligned_zeros(SUMS + threads, square.shape[1])),
            np.zeros(1, int),
        )
        if threads > 1:
            sweeps: list[Callable[[], None]] = [
                partial(bidiagonal.sweep, *arrays, own, threads) for own in range(threads)
            ]
            step = Program([sweeps, *JOIN, [partial(bidiagonal.turn, *arrays, threads)]])
            step.run(rank - _LEAST_SHARED_ROWS)
        bidiagonal.finish(*arrays)
        return vectors[DIAGONAL:SUMS, :rank].copy(), square[:rank, rank:width]

    def expand(self, short: Array) -> Array:
        """V·short, with padding. `short` is overwritten, and its rows are whole blocks."""
        rank, width = short.shape
        work, seconds = aligned_zeros(short.size), _SECONDS_PER_PRODUCT * rank**2 * width
        share(bidiagonal.reflect_back, self._square, short, work, size=width, seconds=seconds)
        return short if self._triangle is None else self._triangle.expand(short)
