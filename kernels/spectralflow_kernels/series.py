"""Fourier sums at scattered points in O(points × band), and the particle flow built on them."""

import math
from typing import NamedTuple

from .elementary import cos_sin
from .field import Field, apply_field
from .jit import Array, kernel
from .simd import BLOCK, conjugate, fold, full_like, item, load, store, swap_pairs, total

PARTIAL_SUMS = 4  # per real number in `fourier_sums`


@kernel
def phases(points: Array, cosines: Array, sines: Array) -> None:
    for i in range(0, points.size, BLOCK):
        cosine, sine = cos_sin(load(points, i, BLOCK))
        store(cosines, i, cosine)
        store(sines, i, sine)


@kernel
def fourier_sums(cosines: Array, sines: Array, weights: Array, partial: Array, out: Array) -> None:
    """Σ weight·exp(−ikw)/2π for each k that `partial`, a scratch array, has room for."""
    for j in range(partial.size):
        partial[j] = 0.0
    for i in range(0, weights.size, BLOCK):
        cosine, sine = load(cosines, i, BLOCK), load(sines, i, BLOCK)
        real = load(weights, i, BLOCK)
        imaginary = full_like(real, 0.0)
        for j in range(0, partial.size, 2 * PARTIAL_SUMS):
            after = j + PARTIAL_SUMS
            store(partial, j, load(partial, j, PARTIAL_SUMS) + fold(real, PARTIAL_SUMS))
            store(
                partial, after, load(partial, after, PARTIAL_SUMS) + fold(imaginary, PARTIAL_SUMS)
            )
            real, imaginary = real * cosine + imaginary * sine, imaginary * cosine - real * sine
    for j in range(partial.size // PARTIAL_SUMS):
        out[j] = total(load(partial, j * PARTIAL_SUMS, PARTIAL_SUMS)) * (0.5 / math.pi)


@kernel
def sum_series(coefficients: Array, band: int, cosines: Array, sines: Array, out: Array) -> None:
    """The real function with the coefficients ĉ(0), …, ĉ(band), by Horner's rule."""
    for i in range(0, out.size, BLOCK):
        cosine, sine = load(cosines, i, BLOCK), load(sines, i, BLOCK)
        real = full_like(cosine, item(coefficients, 2 * band))
        imaginary = full_like(cosine, item(coefficients, 2 * band + 1))
        for j in range(2 * band - 2, -2, -2):
            real, imaginary = (
                item(coefficients, j) + real * cosine - imaginary * sine,
                item(coefficients, j + 1) + real * sine + imaginary * cosine,
            )
        store(out, i, 2.0 * real - item(coefficients, 0))


@kernel
def descend(potential: Array, band: int, out: Array) -> None:
    """From the coefficients of V, write those of −∂V/∂w. `out` may be `potential`."""
    for k in range(band + 1):
        store(out, 2 * k, k * conjugate(swap_pairs(load(potential, 2 * k, 2))))


class SeriesDynamics(NamedTuple):
    """Particles in a potential with wavenumbers up to `band` only. The state is their angles."""

    field: Field
    band: int
    weights: Array
    cosines: Array  # scratch, as are the rest
    sines: Array
    partial: Array
    density: Array
    potential: Array

    def rate(self, y: Array, out: Array) -> float:
        field, band, weights, cosines, sines, partial, density, potential = self
        phases(y, cosines, sines)
        fourier_sums(cosines, sines, weights, partial, density)
        energy = apply_field(field, density, potential)
        descend(potential, band, density)
        sum_series(density, band, cosines, sines, out)
        return energy

    def tail(self, y: Array) -> float:
        return 0.0

    def chemical_into(self, out: Array) -> None:
        sum_series(self.potential, self.band, self.cosines, self.sines, out)
