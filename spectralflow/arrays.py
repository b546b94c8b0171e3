"""Array types, and the padded layout that the kernels read."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spectralflow_kernels.simd import BLOCK, LINE_BYTES

Array = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]
FloatArray = NDArray[Any]  # float64 or float32

# From values at u = 0, 1/3, 2/3 and 1 to the coefficients of 1, u, u² and u³.
CUBIC_THROUGH_FOUR_POINTS = np.array(
    [[1, -5.5, 9, -4.5], [0, 9, -22.5, 13.5], [0, -4.5, 18, -13.5], [0, 1, -4.5, 4.5]]
)


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def padded_size(size: int) -> int:
    return round_up(size, BLOCK)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> FloatArray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + BLOCK, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(spare.data))  # `.ctypes` is far slower
    start = -address % LINE_BYTES // spare.itemsize
    return spare[start : start + size].reshape(shape)


def padded(values: Array | ComplexArray, fill: float = 0.0) -> Array:
    """A flat copy in whole blocks, with complex numbers as pairs."""
    flat = np.ascontiguousarray(values).reshape(-1).view(np.float64)
    result = aligned_zeros(padded_size(flat.size))
    result[: flat.size] = flat
    result[flat.size :] = fill
    return result
