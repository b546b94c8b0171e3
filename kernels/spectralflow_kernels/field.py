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
    row: int  # the floats in one row along the last axis; a lone row may count its padding


@kernel
def apply_field(field: Field, density: Array, potential: Array) -> float:
    """Write V̂ into `potential`, and return the energy over (2π)^(dim − 1), up to a constant."""
    diagonal, matrix, offset, row = field
    size = offset.size
    risk = full_like(load(offset, 0, BLOCK), 0.0)
    for i in range(0, size, BLOCK):
        own, target = load(density, i, BLOCK), load(offset, i, BLOCK)
        value = load(diagonal, i, BLOCK) * own - target
        for j in range(matrix.shape[0]):
            value += item(density, j) * load(matrix, j * size + i, BLOCK)
        store(potential, i, value)
        risk += own * (value - target)
    # Each stored wavenumber stands for ±k, except the first of a row.
    summed: float = 2 * total(risk)
    i = 0
    while i < size:  # a range would divide by `row`; any in the padding add 0
        summed -= total(load(density, i, 2) * (load(potential, i, 2) - load(offset, i, 2)))
        i += row
    return math.pi * summed
