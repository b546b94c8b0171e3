"""A singular value decomposition for a few right-hand sides, which forms no long vectors."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .arrays import Array

_BLOCK = 64  # reflections that LAPACK applies as one matrix product
_LEAST_SHARED_RANK = 512


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (which loads the library to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def threads_for(rank: int) -> AbstractContextManager[Any]:
    """One BLAS thread for a small rank. Its many short calls crawl when processes share cores."""
    return nullcontext() if rank >= _LEAST_SHARED_RANK else _blas().limit(limits=1)


def product(left: Array, right: Array) -> Array:
    """left·right in column order, by SciPy's BLAS.

    NumPy has a BLAS of its own, whose threads go on spinning after a product, and made the
    factorisation that followed thirty times slower.
    """
    from scipy.linalg.blas import dgemm

    flips = left.flags.c_contiguous, right.flags.c_contiguous  # so that neither is copied
    left, right = left.T if flips[0] else left, right.T if flips[1] else right
    return np.asarray(dgemm(1.0, left, right, trans_a=flips[0], trans_b=flips[1]))


class Decomposition:
    """matrix = U·diag(values)·Vᵀ, with `projected` = Uᵀ·sides. The matrix is overwritten.

    A matrix that is far from square is first reduced to a triangle, by reflections that stay in
    factored form. Values that rounding cannot tell from 0 are 0.
    """

    def __init__(self, matrix: Array, sides: Array) -> None:
        from scipy.linalg import lapack, svd

        rows, columns = matrix.shape
        rank, self._columns = min(rows, columns), columns
        self._reflections = None
        if max(rows, columns) > 1.2 * rank:
            tall = matrix if rows > columns else matrix.T
            *reflections, _ = lapack.dgeqrt(min(_BLOCK, rank), tall, overwrite_a=True)
            triangle = np.triu(reflections[0][:rank])
            if rows > columns:
                matrix, sides = triangle, lapack.dgemqrt(*reflections, sides, trans="T")[0][:rank]
            else:
                matrix, self._reflections = triangle.T, reflections
        left, values, self._right = svd(matrix, False, overwrite_a=True, check_finite=False)
        noise = max(rows, columns) * np.finfo(float).eps * values[0]
        self.values, self.projected = np.where(values > noise, values, 0.0), product(left.T, sides)

    def expand(self, coefficients: Array) -> Array:
        """V·coefficients."""
        from scipy.linalg import lapack

        short = product(self._right.T, coefficients)
        if self._reflections is None:
            return short
        padded = np.zeros((self._columns, short.shape[1]), order="F")
        padded[: len(short)] = short
        return np.asarray(lapack.dgemqrt(*self._reflections, padded, overwrite_c=True)[0])
