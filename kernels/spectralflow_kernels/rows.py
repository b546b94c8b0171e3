"""The Galerkin right-hand side in any dimension, as one-dimensional problems along the last axis.

A spectrum is a matrix with a row for each wavenumber of the other axes. Lifting takes those axes to
a grid, and each row of the result is then the half spectrum of a real function of the last axis.
Here, arrays of floats hold complex numbers as pairs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import Array, inline, kernel
from .product import ROWS
from .simd import (
    BLOCK,
    Vector,
    absolute,
    address,
    conjugate,
    full_like,
    intrinsic,
    item,
    load,
    store,
    where_less,
)
from .spectral import NEGLIGIBLE, times_i

ComplexArray = NDArray[np.complex128]
IndexArray = NDArray[np.intp]
Series = tuple[Array, int]  # where its coefficients start

LANES = BLOCK // 2  # rows are padded to this many floats


class Convolution(NamedTuple):
    """For V up to `band` along the last axis, and the floats of each row from `first` to `stop`."""

    band: int
    turns: Array  # the mobility times k
    growth: float
    first: int
    stop: int
    extended: Array  # scratch: a row between two margins of `band`
    slopes: Array  # scratch


@intrinsic
def _like(typing: Any, vector: Any, array: Any, index: Any) -> Any:
    """`load` as many lanes as this vector has."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[1], values[2], vector), align=4)

    return vector(vector, array, types.intp), lower


@inline
def _convolved(
    own: Vector, extended: Array, place: int, band: int, one: Series, other: Series
) -> tuple[Vector, Vector]:
    """Coefficients of a real function's products with two short series, which share its loads."""
    sums, other_sums = item(one[0], one[1]) * own, item(other[0], other[1]) * own
    differences = other_differences = full_like(own, 0.0)
    for j in range(2, 2 * band + 2, 2):
        above, below = _like(own, extended, place + j), _like(own, extended, place - j)
        even, odd = below + above, below - above
        sums += item(one[0], one[1] + j) * even
        differences += item(one[0], one[1] + j + 1) * odd
        other_sums += item(other[0], other[1] + j) * even
        other_differences += item(other[0], other[1] + j + 1) * odd
    return sums + times_i(differences), other_sums + times_i(other_differences)


@inline
def _products(
    own: Vector, convolution: Convolution, potentials: Array, row: int, i: int, out: Array
) -> None:
    """At the floats of a row from `i` on, where its density is `own`."""
    band, turns, growth, _, _, extended, slopes = convolution
    fields, rows, narrow = potentials.shape
    last, middle = (fields - 1) * rows + row, max(fields - 2, 0) * rows + row
    place, wide = (extended.size - turns.size) // 2 + i, out.shape[2]
    flux, last_flux = _convolved(
        own, extended, place, band, (potentials, middle * narrow), (slopes, 0)
    )
    store(out, middle * wide + i, flux)
    rate = _like(own, turns, i) * times_i(last_flux)
    if fields == 3 or growth > 0:
        across, plain = (potentials, row * narrow), (potentials, last * narrow)
        flux, product = _convolved(own, extended, place, band, across, plain)
        store(out, row * wide + i, flux)
        rate -= growth * product
    store(out, last * wide + i, rate)


@kernel
def banded_rows(convolution: Convolution, density: Array, potentials: Array, out: Array) -> None:
    """Products by direct convolution.

    `potentials` holds the derivatives of V along the other axes, then V. `out` gets ρ times each
    derivative, then ∂(ρ ∂V) − growth·ρV along the last axis.
    """
    band, turns, _, first, stop, extended, slopes = convolution
    fields, rows, narrow = potentials.shape
    width, last = turns.size, fields - 1
    # Two lines at a time share the loads of V, if there are the registers for it.
    paired = first + (stop - first + LANES - 1) // BLOCK * BLOCK * (ROWS > 6)
    origin = (extended.size - width) // 2
    margin = (2 * band + LANES - 1) // LANES * LANES
    for row in range(rows):
        for i in range(max(0, first - margin), min(width, stop + margin), LANES):
            own = load(density, row * density.shape[1] + i, LANES)
            store(extended, origin + i, where_less(absolute(own), NEGLIGIBLE, 0.0, own))
        extended[origin + 1] = 0.0
        potential = (last * rows + row) * narrow
        for j in range(2, 2 * band + 2, 2):
            store(extended, origin - j, conjugate(load(extended, origin + j, 2)))
            store(slopes, j, times_i(load(potentials, potential + j, 2)) * (j >> 1))
        for i in range(first, paired, BLOCK):
            _products(load(extended, origin + i, BLOCK), convolution, potentials, row, i, out)
        for i in range(paired, stop, LANES):
            _products(load(extended, origin + i, LANES), convolution, potentials, row, i, out)


@kernel
def load_block(
    density: ComplexArray,
    potentials: ComplexArray,
    first: int,
    last: int,
    band: int,
    block: ComplexArray,
) -> None:
    """Fill a block's half spectra from row `first` on: ρ, V's derivatives, and V if it has room."""
    dim, rows = potentials.shape[:2]
    for field in range(block.shape[0]):
        count = band + 1 if field else last + 1
        for i in range(block.shape[1]):
            row = min(first + i, rows - 1)
            source = potentials[min(field, dim) - 1, row] if field else density[row]
            target = block[field, i]
            if field == dim:
                for k in range(count):
                    target[k] = complex(-k * source[k].imag, k * source[k].real)
            else:
                for k in range(count):
                    target[k] = source[k]
            rest = target[count:]
            for k in range(rest.size):
                rest[k] = 0.0


@kernel
def store_block(
    block: ComplexArray, turns: Array, growth: float, first: int, stop: int, out: ComplexArray
) -> None:
    """From the half spectra of ρ times each later field of a block, what `banded_rows` writes."""
    dim = out.shape[0]
    for field in range(dim):
        for i in range(stop - first):
            source, target = block[field + 1, i], out[field, first + i]
            if field < dim - 1:
                for k in range(turns.size):
                    target[k] = source[k]
                continue
            for k in range(turns.size):
                target[k] = complex(-turns[k] * source[k].imag, turns[k] * source[k].real)
            source = block[block.shape[0] - 1, i]
            for k in range(turns.size if growth > 0 else 0):
                target[k] -= growth * source[k]


class Layout(NamedTuple):
    """Where things are in a flat box of ρ̂, counted in floats."""

    size: int
    row: int
    mean: int
    tail_firsts: IndexArray  # within each row
    window: IndexArray  # for each row that V's box shares: its starts in ρ̂ and in `cut`
    shared: int  # of each such row; 0 if the boxes are the same, and need no copy
    cut: Array  # scratch, in V's box


@kernel
def cut_box(layout: Layout, y: Array) -> None:
    """Fill `layout.cut` with ρ̂."""
    for row in range(layout.window.shape[0]):
        read, write = layout.window[row, 0], layout.window[row, 1]
        for i in range(0, layout.shared, 2):
            store(layout.cut, write + i, load(y, read + i, 2))


@kernel
def box_tail(layout: Layout, y: Array) -> float:
    """The greatest |ρ̂(k)|/ρ̂(0) in the rows' tails."""
    peak = 0.0
    for row in range(layout.tail_firsts.size):
        for i in range(row * layout.row + layout.tail_firsts[row], (row + 1) * layout.row, 2):
            square = item(y, i) * item(y, i) + item(y, i + 1) * item(y, i + 1)
            peak = peak if square <= peak else square
    return math.sqrt(peak) / abs(float(y[layout.mean]))
