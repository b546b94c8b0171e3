"""Array types, and the padded layout that the kernels read."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spectralflow_kernels.simd import BLOCK, LINE_BYTES

Array = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]
FloatArray = NDArray[Any]  # float64 or float32


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def padded_size(size: int) -> int:
    return round_up(size, BLOCK)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> FloatArray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + BLOCK, dtype)
    start = -spare.ctypes.data % LINE_BYTES // spare.itemsize
    return spare[start : start + size].reshape(shape)


def padded(values: Array | ComplexArray, fill: float = 0.0) -> Array:
    """A flat copy in whole blocks, with complex numbers as pairs."""
    flat = np.ascontiguousarray(values).reshape(-1).view(np.float64)
    result = aligned_zeros(padded_size(flat.size))
    result[: flat.size] = flat
    result[flat.size :] = fill
    return result
