"""The products of the Galerkin right-hand side on a torus of any dimension, by FFTs.

FFTs lift all axes but the last to a grid. Each row is then a product of functions of one angle,
formed by a short convolution or by more FFTs.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import pyfftw

from spectralflow_kernels import rows

from ..arrays import Array, ComplexArray, aligned_zeros, round_up
from ..domains import Torus
from ..terms import Terms
from ..threads import available, together
from . import spectra
from .galerkin import convolution
from .spectra import Bands

_FLAGS = ("FFTW_ESTIMATE",)  # measuring takes seconds, and rounds differently each time
_WORTH_A_THREAD = 3000  # lifted coefficients
_BLOCK_POINTS = 2**15  # of the grid at a time, to stay in cache


def _complex_zeros(*shape: int) -> ComplexArray:
    return aligned_zeros(*shape[:-1], 2 * shape[-1]).view(np.complex128)


def _shares(count: int, parts: int) -> list[tuple[int, int]]:
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _column_shares(columns: int, parts: int) -> list[tuple[int, int]]:
    """In whole cache lines, which threads then do not share."""
    line = rows.LANES // 2
    return [(line * a, min(line * b, columns)) for a, b in _shares(-(-columns // line), parts)]


class _Lift:
    """Between a box and its rows on the grid of the other axes, for a field of each factor."""

    def __init__(
        self, bands: Bands, sizes: list[int], factors: list[Any], threads: int, direction: str
    ) -> None:
        *outer, columns = spectra.shape_of(bands)
        # A stride with many factors of 2 would put a whole line of the FFT in one cache set.
        width = round_up(columns, rows.LANES // 2)
        width += rows.LANES // 2 * (width % 16 == 0)
        self._box = (-1, columns)
        self.rows = _complex_zeros(len(factors), math.prod(sizes), width)
        # Going up, the padding must stay 0. Going down, a box is quicker in place, and a plane not.
        is_in_place = not sizes or (direction == "FORWARD" and len(sizes) > 1)
        self._spectrum = self.rows if is_in_place else _complex_zeros(*self.rows.shape)
        self._factors = np.array(
            [np.broadcast_to(factor, (*outer, 1)).ravel() for factor in factors], np.complex128
        )
        places = np.broadcast_arrays(*spectra.fft_places(bands, [*sizes, columns])[:-1])
        self._places = np.ravel(np.ravel_multi_index(places, sizes) if sizes else 0)
        self._columns, self._transforms = _column_shares(columns, threads), []
        for first, stop in self._columns:
            pair = [
                part.reshape(len(factors), *sizes, width)[..., first:stop]
                for part in (self._spectrum, self.rows)[:: 1 if direction == "BACKWARD" else -1]
            ]
            axes = tuple(range(1, len(bands)))
            is_needed = sizes and stop > first
            plan = is_needed and pyfftw.FFTW(*pair, axes, f"FFTW_{direction}", _FLAGS)
            self._transforms.append(plan.execute if plan else lambda: None)

    def up(self, box: ComplexArray, thread: int) -> None:
        columns, box = self._columns[thread], box.reshape(self._box)
        rows.spread_rows(box, self._places, self._factors, *columns, self._spectrum)
        self._transforms[thread]()

    def down(self, box: ComplexArray, thread: int) -> None:
        self._transforms[thread]()
        columns, box = self._columns[thread], box.reshape(self._box)
        rows.collect_rows(self._spectrum, self._places, self._factors, *columns, box)


class _GridRows:
    """What `rows.banded_rows` does, on a grid. There it can add the logarithm in μ too."""

    def __init__(
        self, last: int, band: int, domain: Torus, terms: Terms, first: int, stop: int
    ) -> None:
        reach = max(last, band) if terms.needs_logarithm else band
        size = 2 * spectra.quick_size(last + reach // 2 + 1)
        blocks = math.ceil((stop - first) / max(1, _BLOCK_POINTS // size))
        self._blocks = [(first + a, first + b) for a, b in _shares(stop - first, blocks)]
        count, fields = math.ceil((stop - first) / blocks), domain.dim + 1 + bool(terms.growth)
        self._half = _complex_zeros(fields, count, size // 2 + 1)
        self._grid = aligned_zeros(fields, count, size)
        flags = (*_FLAGS, "FFTW_DESTROY_INPUT")
        self._to_grid = pyfftw.FFTW(self._half, self._grid, (-1,), "FFTW_BACKWARD", flags)
        self._to_modes = pyfftw.FFTW(self._grid[1:], self._half[1:], flags=flags)
        self._bands, self._turns = (last, band), np.arange(last + 1) * domain._scales[-1] ** 2
        self._terms, self._density_scale, self.size = terms, domain._density_scale, size

    def __call__(self, density: ComplexArray, potentials: ComplexArray, out: ComplexArray) -> None:
        terms, grid = self._terms, self._grid
        with np.errstate(all="ignore"):  # each thread has its own setting
            for first, stop in self._blocks:
                rows.load_block(density[0], potentials, first, *self._bands, self._half)
                self._to_grid.execute()
                if terms.needs_logarithm:  # ripples below 0 have no entropy
                    positive = np.where(grid[0] > 0, grid[0] * self._density_scale, 1.0)
                    grid[-1] += terms.diffusion * np.log(positive)
                grid[1:] *= grid[0]
                self._to_modes.execute()
                rows.store_block(self._half, self._turns, terms.growth, first, stop, out)


class _BandedRows:
    size = 1  # what its products must be divided by

    def __init__(
        self, last: int, band: int, domain: Torus, terms: Terms, first: int, stop: int
    ) -> None:
        self._convolution = convolution(last, band, domain, terms, slice(first, stop))

    def __call__(self, density: ComplexArray, potentials: ComplexArray, out: ComplexArray) -> None:
        own, given, result = (part.view(np.float64) for part in (density[0], potentials, out))
        rows.banded_rows(self._convolution, own, given, result)


class FftProducts:
    """For ρ with wavenumbers up to `lasts`, and V with wavenumbers up to `bands`."""

    def __init__(
        self, lasts: Bands, bands: Bands, domain: Torus, terms: Terms, is_banded: bool
    ) -> None:
        reach = spectra.most(lasts, bands) if terms.needs_logarithm else bands
        sizes = [spectra.quick_size(2 * a + b + 1) for a, b in zip(lasts, reach, strict=True)][:-1]
        count = math.prod(sizes)
        worth = _WORTH_A_THREAD * (12 if is_banded else 1)  # a band does little with each number
        threads = max(1, min(available(), count, count * lasts[-1] // worth))
        # By columns, a thread keeps its data through all three phases.
        kind = _BandedRows if is_banded else _GridRows
        shares = _column_shares(lasts[-1] + 1, threads) if is_banded else _shares(count, threads)
        self._products = [kind(lasts[-1], bands[-1], domain, terms, *share) for share in shares]
        slopes = [1j * k for k in spectra.wavenumbers(bands)[:-1]]
        self._density = _Lift(lasts, sizes, [1], threads, "BACKWARD")
        self._potentials = _Lift(bands, sizes, [*slopes, 1], threads, "BACKWARD")
        *outer, _ = (
            1j * s**2 * k for s, k in zip(domain._scales, spectra.wavenumbers(lasts), strict=True)
        )
        factors = [factor / (count * self._products[0].size) for factor in (*outer, 1)]
        self._fluxes = _Lift(lasts, sizes, factors, threads, "FORWARD")
        self._lasts, self._bands = lasts, bands

    def __call__(self, y: Array, potential: Array, out: Array) -> None:
        def lift(thread: int) -> None:
            self._density.up(spectra.as_box(y, self._lasts), thread)
            self._potentials.up(spectra.as_box(potential, self._bands), thread)

        def multiply(thread: int) -> None:
            self._products[thread](self._density.rows, self._potentials.rows, self._fluxes.rows)

        for phase in lift, multiply, partial(self._fluxes.down, spectra.as_box(out, self._lasts)):
            together(*[partial(phase, thread) for thread in range(len(self._products))])
