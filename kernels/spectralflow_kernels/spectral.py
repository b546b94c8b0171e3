"""The Galerkin right-hand side ∂(ρ ∂V)/∂w − reaction·ρV, by a short convolution.

A state holds ρ̂(0), …, ρ̂(K). `rotation` holds (−k, k) for each of them, and zeros as padding.
"""

import math
from typing import NamedTuple

from .field import Field, apply_field
from .jit import Array, inline, kernel
from .product import ROWS
from .simd import (
    BLOCK,
    Vector,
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
_LANES = BLOCK if ROWS > 6 else BLOCK // 2  # a whole block's sums would not fit AVX2's registers


@inline
def times_i(pairs: Vector) -> Vector:
    return swap_pairs(conjugate(pairs))


@kernel
def spectral_tail(y: Array, first: int, last: int) -> float:
    """The greatest |ρ̂(k)| / ρ̂(0) for first ≤ k ≤ last."""
    peak = 0.0
    for k in range(first, last + 1):
        square = y[2 * k] * y[2 * k] + y[2 * k + 1] * y[2 * k + 1]
        peak = peak if square <= peak else square
    return math.sqrt(peak) / float(y[0])


@kernel
def restore_mass(y: Array, mean: int, share: float, out: Array) -> None:
    """Give back a share of the mass that `out` takes, in proportion to ρ: birth against death."""
    if share > 0:
        factor, kept = share * out[mean] / y[mean], (1 - share) * out[mean]
        for i in range(0, y.size, BLOCK):
            store(out, i, load(out, i, BLOCK) - factor * load(y, i, BLOCK))
        out[mean] = kept


@inline
def _band_sums(extended: Array, place: int, factor: Array, band: int) -> tuple[Vector, Vector]:
    """Σ a(ρ̂₊ − ρ̂₋) and Σ b(ρ̂₊ + ρ̂₋) over j ≥ 1, with ρ̂± = ρ̂(k ± j) and factor(j) = a + ib."""
    differences = sums = full_like(load(extended, 0, _LANES), 0.0)
    for j in range(2, 2 * band + 2, 2):
        above, below = load(extended, place + j, _LANES), load(extended, place - j, _LANES)
        differences += item(factor, j) * (above - below)
        sums += item(factor, j + 1) * (above + below)
    return differences, sums


class BandedDynamics(NamedTuple):
    """For a potential with wavenumbers up to `band` only: exact, with no transform."""

    field: Field
    reaction: float
    birth_share: float  # of the reaction, for `restore_mass`
    band: int
    rotation: Array
    tail_first: int
    last: int
    potential: Array  # scratch
    factor: Array  # scratch
    extended: Array  # scratch: the state between two margins that each hold `band` wavenumbers

    def rate(self, y: Array, out: Array) -> float:
        field, potential, factor, extended = self.field, self.potential, self.factor, self.extended
        energy = apply_field(field, y, potential)
        origin = (extended.size - y.size) // 2
        for i in range(0, y.size, BLOCK):
            own = load(y, i, BLOCK)
            store(extended, origin + i, where_less(absolute(own), NEGLIGIBLE, 0.0, own))
        for j in range(2, 2 * self.band + 2, 2):
            store(extended, origin - j, conjugate(load(extended, origin + j, 2)))
            store(factor, j, load(potential, j, 2) * (j >> 1))

        # With the factor jV̂(j), the terms ±j of ∂(ρ ∂V) are k(differences − i·sums).
        for i in range(0, 2 * self.last + 2, _LANES):
            differences, sums = _band_sums(extended, origin + i, factor, self.band)
            rotation = load(self.rotation, i, _LANES)
            store(out, i, absolute(rotation) * differences - rotation * swap_pairs(sums))

        if self.reaction > 0:  # with the factor iV̂(j), those of ρV are sums + i·differences
            for j in range(2, 2 * self.band + 2, 2):
                store(factor, j, times_i(load(potential, j, 2)))
            for i in range(0, 2 * self.last + 2, _LANES):
                differences, sums = _band_sums(extended, origin + i, factor, self.band)
                product = potential[0] * load(y, i, _LANES) + sums + times_i(differences)
                store(out, i, load(out, i, _LANES) - self.reaction * product)
            for i in range(2 * self.last + 2, out.size):
                out[i] = 0.0
            restore_mass(y, 0, self.birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return spectral_tail(y, self.tail_first, self.last)
