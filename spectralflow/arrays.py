"""Array types, and the padded layout that the kernels read."""

import math

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels.simd import BLOCK

Array = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]

_CACHE_LINE = 64


def padded_size(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def aligned_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 8)
    start = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[start : start + size].reshape(shape)


def padded(values: Array | ComplexArray, fill: float = 0.0) -> Array:
    """A flat copy in whole blocks, with complex numbers as pairs."""
    flat = np.ascontiguousarray(values).reshape(-1).view(np.float64)
    result = aligned_zeros(padded_size(flat.size))
    result[: flat.size] = flat
    result[flat.size :] = fill
    return result
