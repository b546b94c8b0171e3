"""Fourier sums at scattered points of a torus in two or three dimensions.

Coefficients fill a box [k₀ + B₀, k₁ + B₁, 2·k₂ + part] with k₂ ≥ 0. A plane has B₀ = 0, and its
points have no row for that axis. Each row of the box is used up to its entry of `lengths`.
"""

import math
from typing import Any, NamedTuple

from .elementary import cos_sin
from .field import Field, apply_field
from .jit import Array, inline, kernel
from .runge_kutta import copy_row
from .simd import BLOCK, Vector, fold, full_like, item, load, store, total

PARTIAL_SUMS = 4  # per real number in `box_sums`

_LANES = BLOCK // 2

Pair = tuple[Vector, Vector]


@inline
def _times(first: Pair, second: Pair) -> Pair:
    return first[0] * second[0] - first[1] * second[1], first[0] * second[1] + first[1] * second[0]


@kernel
def box_sums(
    points: Array, weights: Array, first: int, stop: int, lengths: Any, partial: Array
) -> None:
    """Add weight·exp(−ik·w) over some of the points to a box of partial sums."""
    dim, size = points.shape
    for i in range(first, stop, BLOCK):
        outer, middle = load(points, i, BLOCK), load(points, (dim - 2) * size + i, BLOCK)
        outer_turn, middle_turn = cos_sin(0.0 - outer), cos_sin(0.0 - middle)
        turn = cos_sin(0.0 - load(points, (dim - 1) * size + i, BLOCK))
        real, imaginary = cos_sin(
            (lengths.shape[0] // 2) * outer + (lengths.shape[1] // 2) * middle
        )
        plane = real * load(weights, i, BLOCK), imaginary * load(weights, i, BLOCK)
        for a in range(lengths.shape[0]):
            row = plane
            for b in range(lengths.shape[1]):
                term, start = row, (a * lengths.shape[1] + b) * partial.shape[2] * PARTIAL_SUMS
                for j in range(start, start + 2 * PARTIAL_SUMS * lengths[a, b], 2 * PARTIAL_SUMS):
                    after = j + PARTIAL_SUMS
                    store(partial, j, load(partial, j, PARTIAL_SUMS) + fold(term[0], PARTIAL_SUMS))
                    summed = load(partial, after, PARTIAL_SUMS) + fold(term[1], PARTIAL_SUMS)
                    store(partial, after, summed)
                    term = _times(term, turn)
                row = _times(row, middle_turn)
            plane = _times(plane, outer_turn)


@kernel
def sum_box(
    box: Array, lengths: Any, points: Array, first: int, stop: int, values: Array, slopes: Array
) -> None:
    """The real function and its gradient at some of the points, by Horner's rule along k₂."""
    dim, size = points.shape
    outer_band, middle_band = lengths.shape[0] // 2, lengths.shape[1] // 2
    for i in range(first, stop, _LANES):
        outer, middle = load(points, i, _LANES), load(points, (dim - 2) * size + i, _LANES)
        outer_turn, middle_turn = cos_sin(outer), cos_sin(middle)
        cosine, sine = turn = cos_sin(load(points, (dim - 1) * size + i, _LANES))
        plane = cos_sin(-outer_band * outer - middle_band * middle)
        zero = value = outer_slope = middle_slope = last_slope = full_like(outer, 0.0)
        for a in range(lengths.shape[0]):
            row = plane
            for b in range(lengths.shape[1]):
                start = (a * lengths.shape[1] + b) * box.shape[2]
                if lengths[a, b]:
                    real = imaginary = real_slope = imaginary_slope = zero
                    for j in range(start + 2 * lengths[a, b] - 2, start - 2, -2):
                        real_slope, imaginary_slope = (
                            real + real_slope * cosine - imaginary_slope * sine,
                            imaginary + real_slope * sine + imaginary_slope * cosine,
                        )
                        real, imaginary = (
                            item(box, j) + real * cosine - imaginary * sine,
                            item(box, j + 1) + real * sine + imaginary * cosine,
                        )
                    # Each k₂ > 0 stands for −k too, but k₂ = 0 does not.
                    halved = real - 0.5 * item(box, start), imaginary - 0.5 * item(box, start + 1)
                    real, imaginary = _times(halved, row)
                    value += real
                    outer_slope -= (a - outer_band) * imaginary
                    middle_slope -= (b - middle_band) * imaginary
                    last_slope -= _times((real_slope, imaginary_slope), _times(row, turn))[1]
                row = _times(row, middle_turn)
            plane = _times(plane, outer_turn)
        store(values, i, 2.0 * value)
        store(slopes, i, 2.0 * outer_slope)
        store(slopes, (dim - 2) * size + i, 2.0 * middle_slope)
        store(slopes, (dim - 1) * size + i, 2.0 * last_slope)


class BoxDynamics(NamedTuple):
    """The motion of a few particles. The state has a row of angles for each axis."""

    field: Field
    lengths: Any
    mobilities: Array
    weights: Array
    partial: Array  # scratch, as are the rest
    density: Array
    potential: Array
    chemical: Array

    def rate(self, y: Array, out: Array) -> float:
        field, lengths, mobilities, weights, partial, density, potential, chemical = self
        dim, size, floats = mobilities.size, weights.size, partial.size // PARTIAL_SUMS
        points, volume = y.reshape(dim, size), math.pow(2 * math.pi, dim)
        for j in range(0, partial.size, PARTIAL_SUMS):
            store(partial, j, full_like(load(partial, 0, PARTIAL_SUMS), 0.0))
        box_sums(points, weights, 0, size, lengths, partial)
        for j in range(floats):
            density[j] = total(load(partial, j * PARTIAL_SUMS, PARTIAL_SUMS)) * (1 / volume)
        energy = apply_field(field, density, potential)
        box = potential[:floats].reshape(partial.shape[:3])
        sum_box(box, lengths, points, 0, size, chemical, out.reshape(dim, size))
        for i in range(0, out.size, BLOCK):
            store(out, i, -item(mobilities, i // size) * load(out, i, BLOCK))
        return energy

    def chemical_into(self, out: Array) -> None:
        copy_row(self.chemical, out)

    def tail(self, y: Array) -> float:
        return 0.0
