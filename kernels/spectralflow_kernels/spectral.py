"""The Galerkin right-hand side ∂(ρ ∂V)/∂w − reaction·ρV, by a short convolution.

A state holds ρ̂(0), …, ρ̂(K). `rotation` holds (−k, k) for each of them, and zeros as padding.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from .field import Field, apply_field
from .jit import Array, inline, kernel
from .product import ROWS
from .simd import (
    BLOCK,
    Vector,
    VectorType,
    absolute,
    address,
    conjugate,
    full_like,
    intrinsic,
    item,
    load,
    reverse_pairs,
    store,
    swap_pairs,
    total,
    where_less,
)

# Smaller coefficients count as 0, since their products would be subnormal and very slow.
NEGLIGIBLE = 1e-140
_LANES = BLOCK if ROWS > 6 else BLOCK // 2  # a whole block's sums would not fit AVX2's registers
_GROUP = 8  # floats in the four wavenumbers that are summed at a time


@inline
def times_i(pairs: Vector) -> Vector:
    return swap_pairs(conjugate(pairs))


@kernel
def spectral_tail(y: Array, first: int, last: int) -> float:
    """The greatest |ρ̂(k)| / ρ̂(0) for first ≤ k ≤ last."""
    peak = 0.0
    for k in range(first, last + 1):
        pair = load(y, 2 * k, 2)
        square = total(pair * pair)
        peak = peak if square <= peak else square
    return math.sqrt(peak) / float(item(y, 0))


@kernel
def restore_mass(y: Array, mean: int, share: float, out: Array) -> None:
    """Give back a share of the mass that `out` takes, in proportion to ρ: birth against death."""
    if share > 0:
        factor, kept = share * out[mean] / y[mean], (1 - share) * out[mean]
        for i in range(0, y.size, BLOCK):
            store(out, i, load(out, i, BLOCK) - factor * load(y, i, BLOCK))
        out[mean] = kept


@intrinsic
def _shifts(typing: Any, array: Any, index: Any) -> Any:
    """The vectors that start 0 to 4 wavenumbers after an aligned index, from aligned loads.

    A load that straddles two recent stores would wait until both have reached the cache.
    """
    vector = VectorType(array.dtype, _LANES)
    lanes = [*range(_LANES), *range(2 * _LANES - _GROUP, 2 * _LANES)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high = (
            builder.load(address(context, builder, array, values[0], place, vector), align=4)
            for place in (values[1], builder.add(values[1], values[1].type(_GROUP)))
        )
        orders = [ir.VectorType(ir.IntType(32), _LANES)(lanes[2 * j :][:_LANES]) for j in range(5)]
        parts = [builder.shuffle_vector(low, high, order) for order in orders]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 5)(array, types.intp), lower


@inline
def _band_sums(extended: Array, place: int, factor: Array, band: int) -> tuple[Vector, Vector]:
    """Σ a(ρ̂₊ − ρ̂₋) and Σ b(ρ̂₊ + ρ̂₋) over j ≥ 1, with ρ̂± = ρ̂(k ± j) and factor(j) = a + ib."""
    differences = sums = full_like(load(extended, 0, _LANES), 0.0)
    j = 0
    while j < 2 * band:
        above, below = _shifts(extended, place + j), _shifts(extended, place - j - _GROUP)
        differences += item(factor, j + 2) * (above[1] - below[3])
        sums += item(factor, j + 3) * (above[1] + below[3])
        if j + 2 == 2 * band:  # as for a kernel with one mode
            break
        differences += item(factor, j + 4) * (above[2] - below[2])
        sums += item(factor, j + 5) * (above[2] + below[2])
        differences += item(factor, j + 6) * (above[3] - below[1])
        sums += item(factor, j + 7) * (above[3] + below[1])
        differences += item(factor, j + 8) * (above[4] - below[0])
        sums += item(factor, j + 9) * (above[4] + below[0])
        j += _GROUP
    return differences, sums


class BandedDynamics(NamedTuple):
    """For a potential with wavenumbers up to `band` only: exact, with no transform."""

    field: Field
    band: int
    rotation: Array
    tail_first: int
    last: int
    potential: Array  # scratch
    factor: Array  # scratch, a block longer than that
    extended: Array  # scratch: the state between two margins that each hold `band` wavenumbers

    def rate(self, y: Array, out: Array) -> float:
        field, band, rotation, _, _, potential, factor, extended = self
        energy = apply_field(field, y, potential)
        origin = (extended.size - y.size) // 2
        for i in range(0, y.size, BLOCK):
            own = load(y, i, BLOCK)
            store(extended, origin + i, where_less(absolute(own), NEGLIGIBLE, 0.0, own))
        for i in range(0, potential.size, BLOCK):
            store(factor, i, load(potential, i, BLOCK) * absolute(load(rotation, i, BLOCK)))
        for i in range(0, 2 * band, _LANES):
            mirrored = reverse_pairs(conjugate(_shifts(extended, origin + i)[1]))
            store(extended, origin - i - _LANES, mirrored)

        # With the factor jV̂(j), the terms ±j of ∂(ρ ∂V) are k(differences − i·sums).
        for i in range(0, 2 * self.last + 2, _LANES):
            differences, sums = _band_sums(extended, origin + i, factor, band)
            turn = load(rotation, i, _LANES)
            store(out, i, absolute(turn) * differences - turn * swap_pairs(sums))
        return energy

    def tail(self, y: Array) -> float:
        return spectral_tail(y, self.tail_first, self.last)


class ReactingBand(NamedTuple):
    """The same with a reaction, which flows that have none need not compile."""

    motion: BandedDynamics
    reaction: float
    birth_share: float  # of the reaction, for `restore_mass`

    def rate(self, y: Array, out: Array) -> float:
        energy = self.motion.rate(y, out)
        _, band, _, _, last, potential, factor, extended = self.motion
        origin = (extended.size - y.size) // 2
        for i in range(0, potential.size, _LANES):
            store(factor, i, times_i(load(potential, i, _LANES)))

        # With the factor iV̂(j), the terms ±j of ρV are sums + i·differences.
        for i in range(0, 2 * last + 2, _LANES):
            differences, sums = _band_sums(extended, origin + i, factor, band)
            product = potential[0] * load(y, i, _LANES) + sums + times_i(differences)
            store(out, i, load(out, i, _LANES) - self.reaction * product)
        for i in range(2 * last + 2, out.size):
            out[i] = 0.0
        restore_mass(y, 0, self.birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return self.motion.tail(y)
