"""The Galerkin right-hand side in any dimension, as one-dimensional problems along the last axis.

A spectrum is a matrix with a row for each wavenumber of the other axes. Lifting takes those axes to
a grid, and each row of the result is then the half spectrum of a real function of the last axis.
Here, arrays of floats hold complex numbers as pairs.
"""

import numpy as np
from numpy.typing import NDArray

from .jit import Array, inline, kernel
from .simd import BLOCK, Vector, absolute, conjugate, full_like, item, load, store, where_less
from .spectral import NEGLIGIBLE, times_i

ComplexArray = NDArray[np.complex128]
IndexArray = NDArray[np.intp]

LANES = BLOCK // 2  # rows are padded to this many floats


@kernel
def spread_rows(
    spectrum: ComplexArray,
    places: IndexArray,
    factors: ComplexArray,
    first: int,
    stop: int,
    out: ComplexArray,
) -> None:
    """Put some columns of each row, times its factor for each field, at its place in `out`."""
    for field in range(factors.shape[0]):
        for row in range(places.size):
            factor = factors[field, row]
            source, target = spectrum[row, first:stop], out[field, places[row], first:stop]
            for k in range(source.size):
                target[k] = factor * source[k]


@kernel
def collect_rows(
    fields: ComplexArray,
    places: IndexArray,
    factors: ComplexArray,
    first: int,
    stop: int,
    out: ComplexArray,
) -> None:
    """The reverse of `spread_rows`, which sums over the fields."""
    for row in range(places.size):
        target = out[row, first:stop]
        for k in range(target.size):
            target[k] = 0.0
        for field in range(factors.shape[0]):
            factor, source = factors[field, row], fields[field, places[row], first:stop]
            for k in range(target.size):
                target[k] += factor * source[k]


@inline
def _convolved(extended: Array, place: int, series: Array, start: int, band: int) -> Vector:
    """Coefficients of the product of two real functions, the second with a short series."""
    sums = item(series, start) * load(extended, place, LANES)
    differences = full_like(sums, 0.0)
    for j in range(2, 2 * band + 2, 2):
        above, below = load(extended, place + j, LANES), load(extended, place - j, LANES)
        sums += item(series, start + j) * (below + above)
        differences += item(series, start + j + 1) * (below - above)
    return sums + times_i(differences)


@kernel
def banded_rows(
    density: Array,
    potentials: Array,
    out: Array,
    band: int,
    turns: Array,
    growth: float,
    first: int,
    stop: int,
    extended: Array,
    slopes: Array,
) -> None:
    """Products by direct convolution, for the floats of each row from `first` to `stop`.

    `potentials` holds the derivatives of V along the other axes, then V. `out` gets ρ times each
    derivative, then ∂(ρ ∂V) − growth·ρV along the last axis, whose mobility times k is in `turns`.
    `extended` and `slopes` are scratch: the first for a row between two margins of `band`.
    """
    fields, rows, narrow = potentials.shape
    width, last = turns.size, fields - 1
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
        for i in range(first, stop, LANES):
            for field in range(last):
                start = (field * rows + row) * narrow
                flux = _convolved(extended, origin + i, potentials, start, band)
                store(out, (field * rows + row) * out.shape[2] + i, flux)
            rate = load(turns, i, LANES) * times_i(
                _convolved(extended, origin + i, slopes, 0, band)
            )
            if growth > 0:
                rate -= growth * _convolved(extended, origin + i, potentials, potential, band)
            store(out, (last * rows + row) * out.shape[2] + i, rate)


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


@kernel
def rows_tail(spectrum: ComplexArray, firsts: IndexArray) -> float:
    """The greatest squared coefficient from each row's entry of `firsts` on."""
    peak = 0.0
    for row in range(firsts.size):
        for k in range(firsts[row], spectrum.shape[1]):
            square = spectrum[row, k].real ** 2 + spectrum[row, k].imag ** 2
            peak = peak if square <= peak else square
    return peak
