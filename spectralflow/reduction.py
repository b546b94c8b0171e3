"""Reducing a matrix to bidiagonal form, for a few right-hand sides and with no singular vectors."""

from functools import partial

import numpy as np

from spectralflow_kernels import bidiagonal, triangle
from spectralflow_kernels.bidiagonal import DIAGONAL, GROUP, SUMS
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.triangle import HEIGHT, LINE, PANEL, Blocks, Stacked

from .arrays import Array, aligned_zeros, round_up
from .threads import available, schedule, share, together

_NEARLY_SQUARE = 1.15
_LEAST_SHARED_ROWS = 320  # for which a second thread repays being called at each step
_SECONDS_PER_PRODUCT = 2.5e-11


def _stride(columns: int) -> int:
    """Whole panels, and an odd number of lines so that a column spreads over the cache."""
    return round_up(columns, PANEL) + LINE


class _Triangle:
    """tall = Q·`upper`. The reflections that make up Q overwrite the first `rank` columns."""

    def __init__(self, tall: Array, rank: int, columns: int) -> None:
        self._rank, self._columns = rank, columns
        self._rounds = schedule(len(tall), _SECONDS_PER_PRODUCT * len(tall) * rank**2, HEIGHT)
        if len(tall) * rank**2 < 2e6:
            self._rounds = [[slice(0, len(tall))]]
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
    """matrix = U·B·Vᵀ, with B square and upper bidiagonal. Fill `matrix` and `sides`, then `reduce`.

    A matrix that is nearly square is made so with zeros, and any other is first reduced to a
    triangle. U is only applied to the sides, and V stays as reflections.
    """

    def __init__(self, rows: int, columns: int, sides: int) -> None:
        short, long = sorted((rows, columns))
        self._rank = rank = long if long <= _NEARLY_SQUARE * short else short
        self._width, self._is_wide = rank + sides, rank < columns
        self._square = aligned_zeros(rank + GROUP, round_up(self._width, 2 * LINE) + LINE)
        self._tall = self._triangle = None
        first = self._square
        if rank < long:
            first = self._tall = aligned_zeros(
                long, _stride(rank if self._is_wide else self._width)
            )
        self.matrix = (first.T if self._is_wide else first)[:rows, :columns]
        self.sides = (self._square if self._is_wide else first)[:rows, rank : self._width]

    def reduce(self) -> tuple[Array, Array]:
        """B's diagonal and the entries above it as two rows, and Uᵀ·sides."""
        square, rank, width = self._square, self._rank, self._width
        if self._tall is not None and self._is_wide:
            self._triangle = _Triangle(self._tall, rank, rank)
            square[:rank, :rank] = self._triangle.upper[:, :rank].T
        elif self._tall is not None:
            square[:rank, :width] = _Triangle(self._tall, rank, width).upper[:, :width]
        del self.matrix, self.sides, self._tall
        vectors, shared = aligned_zeros(SUMS + available(), square.shape[1]), 0
        for k in range(shared := max(0, rank - _LEAST_SHARED_ROWS)):
            step = round_up(-(-(rank - k) // available()), GROUP)
            tasks = [
                partial(
                    bidiagonal.sweep, square, vectors, k, thread, start, min(start + step, rank)
                )
                for thread, start in enumerate(range(k, rank, step))
            ]
            together(*tasks)
            bidiagonal.turn(square, vectors, rank, k, len(tasks))
        bidiagonal.finish(square, vectors, rank, shared)
        return vectors[DIAGONAL:SUMS, :rank].copy(), square[:rank, rank:width]

    def expand(self, short: Array) -> Array:
        """V·short, with padding. `short` is overwritten, and its rows are whole blocks."""
        rank, width = short.shape
        bidiagonal.reflect_back(self._square, rank, short, 0, width)
        return short if self._triangle is None else self._triangle.expand(short)
