"""Matrix products by BLAS that leave no threads spinning."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .arrays import Array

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
