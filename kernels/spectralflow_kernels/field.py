"""The potential V = δR/δρ as an affine map of the density's Fourier coefficients."""

import math
from typing import NamedTuple

from .jit import Array, kernel
from .simd import BLOCK, full_like, item, load, store, total


class Field(NamedTuple):
    """V̂ = diagonal·ρ̂ + ρ̂ @ matrix − offset. A convolution has a matrix with no rows."""

    diagonal: Array
    matrix: Array
    offset: Array


@kernel
def apply_field(
    diagonal: Array, matrix: Array, offset: Array, density: Array, potential: Array
) -> float:
    """Write V̂ into `potential`, and return the risk up to a constant."""
    size = offset.size
    risk = full_like(load(offset, 0, BLOCK), 0.0)
    for i in range(0, size, BLOCK):
        own, target = load(density, i, BLOCK), load(offset, i, BLOCK)
        value = load(diagonal, i, BLOCK) * own - target
        for j in range(matrix.shape[0]):
            value += item(density, j) * load(matrix, j * size + i, BLOCK)
        store(potential, i, value)
        risk += own * (value - target)
    # Each stored wavenumber stands for ±k, except 0.
    summed: float = 2 * total(risk) - density[0] * (potential[0] - offset[0])
    return math.pi * summed
