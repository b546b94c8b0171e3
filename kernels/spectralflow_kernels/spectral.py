"""The Galerkin right-hand side ∂(ρ ∂V)/∂w, by a short convolution.

A state holds ρ̂(0), …, ρ̂(K). `rotation` holds (−k, k) for each of them, and zeros as padding.
"""

import math
from typing import NamedTuple

from .field import Field, apply_field
from .jit import Array, kernel
from .simd import (
    BLOCK,
    absolute,
    conjugate,
    full_like,
    item,
    load,
    store,
    swap_pairs,
    where_less,
)

# Smaller coefficients count as 0, since their products would be subnormal and very slow.
NEGLIGIBLE = 1e-140
_LANES = BLOCK // 2  # a whole block's sums would not fit in AVX2's registers


@kernel
def spectral_tail(y: Array, first: int, last: int) -> float:
    """The greatest |ρ̂(k)| / ρ̂(0) for first ≤ k ≤ last."""
    peak = 0.0
    for k in range(first, last + 1):
        square = y[2 * k] * y[2 * k] + y[2 * k + 1] * y[2 * k + 1]
        peak = peak if square <= peak else square
    return math.sqrt(peak) / float(y[0])


class BandedDynamics(NamedTuple):
    """For a potential with wavenumbers up to `band` only: exact, with no transform."""

    field: Field
    band: int
    rotation: Array
    tail_first: int
    last: int
    potential: Array  # scratch
    extended: Array  # scratch: the state between two margins that each hold `band` wavenumbers

    def rate(self, y: Array, out: Array) -> float:
        field, potential, extended = self.field, self.potential, self.extended
        energy = apply_field(field.diagonal, field.matrix, field.offset, y, potential)
        origin = (extended.size - y.size) // 2
        for i in range(0, y.size, BLOCK):
            own = load(y, i, BLOCK)
            store(extended, origin + i, where_less(absolute(own), NEGLIGIBLE, 0.0, own))
        for j in range(2, 2 * self.band + 2, 2):
            store(extended, origin - j, conjugate(load(extended, origin + j, 2)))
            store(potential, j, load(potential, j, 2) * (j >> 1))

        # With jV̂(j) = a + ib, the terms ±j add k[a(ρ̂₊ − ρ̂₋) − ib(ρ̂₊ + ρ̂₋)], ρ̂± = ρ̂(k ± j).
        for i in range(0, 2 * self.last + 2, _LANES):
            differences = sums = full_like(load(y, 0, _LANES), 0.0)
            for j in range(2, 2 * self.band + 2, 2):
                above = load(extended, origin + i + j, _LANES)
                below = load(extended, origin + i - j, _LANES)
                differences += item(potential, j) * (above - below)
                sums += item(potential, j + 1) * (above + below)
            rotation = load(self.rotation, i, _LANES)
            store(out, i, absolute(rotation) * differences - rotation * swap_pairs(sums))
        return energy

    def tail(self, y: Array) -> float:
        return spectral_tail(y, self.tail_first, self.last)
