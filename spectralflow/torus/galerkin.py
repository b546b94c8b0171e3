"""The Galerkin right-hand side on a torus of any dimension, with every term but linear diffusion.

FFTs lift all axes but the last to a grid. Each row is then a product of functions of one angle,
formed by a short convolution or by more FFTs.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import pyfftw

from spectralflow_kernels import rows
from spectralflow_kernels.runge_kutta import PythonDynamics
from spectralflow_kernels.spectral import restore_mass

from ..arrays import Array, ComplexArray, aligned_zeros, padded_size, round_up
from ..domains import Torus
from ..terms import Terms
from ..threads import available, together
from . import spectra
from .risks import ApplyField
from .spectra import Bands

_FLAGS = ("FFTW_ESTIMATE",)  # measuring takes seconds, and rounds differently each time
_WORTH_A_THREAD = 3000  # lifted coefficients
_BLOCK_POINTS = 2**14  # of the grid at a time, to stay in cache


def _complex_zeros(*shape: int) -> ComplexArray:
    return aligned_zeros(*shape[:-1], 2 * shape[-1]).view(np.complex128)


def _shares(count: int, parts: int) -> list[tuple[int, int]]:
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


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
        self._spectrum = _complex_zeros(*self.rows.shape) if sizes else self.rows
        self._factors = np.array(
            [np.broadcast_to(factor, (*outer, 1)).ravel() for factor in factors], np.complex128
        )
        places = np.broadcast_arrays(*spectra.fft_places(bands, [*sizes, columns])[:-1])
        self._places = np.ravel(np.ravel_multi_index(places, sizes) if sizes else 0)
        self._columns, self._transforms = _shares(columns, threads), []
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
        reach = last if terms.needs_logarithm else band
        size = 2 * spectra.quick_size(last + reach // 2 + 1)
        blocks = math.ceil((stop - first) / max(1, _BLOCK_POINTS // size))
        self._blocks = [slice(first + a, first + b) for a, b in _shares(stop - first, blocks)]
        count, fields = math.ceil((stop - first) / blocks), domain.dim + 1 + bool(terms.growth)
        self._half = _complex_zeros(fields, count, size // 2 + 1)
        self._grid = aligned_zeros(fields, count, size)
        flags = (*_FLAGS, "FFTW_DESTROY_INPUT")
        self._to_grid = pyfftw.FFTW(self._half, self._grid, (-1,), "FFTW_BACKWARD", flags)
        self._to_modes = pyfftw.FFTW(self._grid[1:], self._half[1:], flags=flags)
        self._slope = 1j * np.arange(band + 1)
        self._turns = 1j * np.arange(last + 1) * domain._scales[-1] ** 2
        self._terms, self._density_scale, self.size = terms, domain._density_scale, size

    def __call__(self, density: ComplexArray, potentials: ComplexArray, out: ComplexArray) -> None:
        dim, terms, grid = len(out), self._terms, self._grid
        wide, narrow = len(self._turns), len(self._slope)
        for block in self._blocks:
            self._half.fill(0)
            half, given = self._half[:, : block.stop - block.start], potentials[:, block, :narrow]
            half[0, :, :wide] = density[0, block, :wide]
            half[1:dim, :, :narrow] = given[:-1]
            np.multiply(given[-1], self._slope, out=half[dim, :, :narrow])
            half[dim + 1 :, :, :narrow] = given[-1]
            self._to_grid.execute()
            if terms.needs_logarithm:  # ripples below 0 have no entropy
                positive = np.where(grid[0] > 0, grid[0] * self._density_scale, 1.0)
                grid[-1] += terms.diffusion * np.log(positive)
            grid[1:] *= grid[0]
            self._to_modes.execute()
            out[:-1, block, :wide] = half[1:dim, :, :wide]
            np.multiply(half[dim, :, :wide], self._turns, out=out[-1, block, :wide])
            if terms.growth:
                out[-1, block, :wide] -= terms.growth * half[-1, :, :wide]


class _BandedRows:
    size = 1  # what its products must be divided by

    def __init__(
        self, last: int, band: int, domain: Torus, terms: Terms, first: int, stop: int
    ) -> None:
        turns = aligned_zeros(round_up(2 * last + 2, rows.LANES))
        turns[: 2 * last + 2] = np.repeat(np.arange(last + 1) * domain._scales[-1] ** 2, 2)
        scratch = aligned_zeros(turns.size + 2 * padded_size(2 * band)), np.zeros(2 * band + 2)
        self._settings: Any = band, turns, terms.growth, first, stop, *scratch

    def __call__(self, density: ComplexArray, potentials: ComplexArray, out: ComplexArray) -> None:
        own, given, result = (part.view(np.float64) for part in (density[0], potentials, out))
        rows.banded_rows(own, given, result, *self._settings)


class Galerkin(PythonDynamics):
    """For ρ with wavenumbers up to `lasts`, and V with wavenumbers up to `bands`."""

    def __init__(
        self,
        field: ApplyField,
        lasts: Bands,
        bands: Bands,
        tail_firsts: Bands,
        domain: Torus,
        terms: Terms,
        is_banded: bool,
    ) -> None:
        reach = lasts if terms.needs_logarithm else bands
        sizes = [spectra.quick_size(2 * a + b + 1) for a, b in zip(lasts, reach, strict=True)][:-1]
        count = math.prod(sizes)
        threads = max(1, min(available(), count, count * lasts[-1] // _WORTH_A_THREAD))
        kind = _BandedRows if is_banded else _GridRows
        self._products = [
            kind(lasts[-1], bands[-1], domain, terms, *share) for share in _shares(count, threads)
        ]
        slopes = [1j * k for k in spectra.wavenumbers(bands)[:-1]]
        self._density = _Lift(lasts, sizes, [1], threads, "BACKWARD")
        self._potentials = _Lift(bands, sizes, [*slopes, 1], threads, "BACKWARD")
        *outer, _ = (
            1j * s**2 * k for s, k in zip(domain._scales, spectra.wavenumbers(lasts), strict=True)
        )
        factors = [factor / (count * self._products[0].size) for factor in (*outer, 1)]
        self._fluxes = _Lift(lasts, sizes, factors, threads, "FORWARD")

        self._field, self._birth_share = field, terms.birth_share
        self._shape, self._narrow = spectra.shape_of(lasts), spectra.shape_of(bands)
        self._window = None if bands == lasts else spectra.window(bands, lasts)
        self._cut, self._potential = aligned_zeros(2, padded_size(2 * math.prod(self._narrow)))
        self._mean = 2 * int(np.ravel_multi_index(spectra.centre(lasts), self._shape))
        *outer, _ = (
            abs(k) >= first
            for k, first in zip(spectra.wavenumbers(lasts), tail_firsts, strict=True)
        )
        self._tail_firsts = np.ravel(np.where(sum(outer), 0, tail_firsts[-1]))

    def rate(self, y: Array, out: Array) -> float:
        density, cut = _box(y, self._shape), y
        if self._window is not None:
            _box(cut := self._cut, self._narrow)[:] = density[self._window]
        energy = self._field(cut, self._potential)
        potential, threads = _box(self._potential, self._narrow), range(len(self._products))

        def lift(thread: int) -> None:
            self._density.up(density, thread)
            self._potentials.up(potential, thread)

        def multiply(thread: int) -> None:
            with np.errstate(all="ignore"):  # each thread has its own setting
                self._products[thread](self._density.rows, self._potentials.rows, self._fluxes.rows)

        for phase in lift, multiply, partial(self._fluxes.down, _box(out, self._shape)):
            together(*[partial(phase, thread) for thread in threads])
        out[2 * density.size :] = 0.0
        restore_mass(y, self._mean, self._birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        spectrum = _box(y, self._shape).reshape(-1, self._shape[-1])
        return math.sqrt(rows.rows_tail(spectrum, self._tail_firsts)) / abs(y.item(self._mean))


def _box(flat: Array, shape: tuple[int, ...]) -> ComplexArray:
    return flat.view(np.complex128)[: math.prod(shape)].reshape(shape)
