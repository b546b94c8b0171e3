"""Products of lifted rows by FFTs along the last axis, for a V with no short band."""

import math

import numpy as np
import pyfftw

from spectralflow_kernels import rows

from ..arrays import Array, aligned_zeros
from ..domains import Torus
from ..terms import Terms
from . import spectra
from .galerkin import shares

_FLAGS = ("FFTW_ESTIMATE",)  # measuring takes seconds, and rounds differently each time
_BLOCK_POINTS = 2**15  # of the grid at a time, to stay in cache


class GridRows:
    """What `rows.banded_rows` does, on a grid. There it can add the logarithm in μ too."""

    def __init__(
        self, last: int, band: int, domain: Torus, terms: Terms, first: int, stop: int
    ) -> None:
        reach = max(last, band) if terms.needs_logarithm else band
        size = 2 * spectra.quick_size(last + reach // 2 + 1)
        blocks = math.ceil((stop - first) / max(1, _BLOCK_POINTS // size))
        self._blocks = [(first + a, first + b) for a, b in shares(stop - first, blocks)]
        count, fields = math.ceil((stop - first) / blocks), domain.dim + 1 + bool(terms.growth)
        self._half = aligned_zeros(fields, count, size + 2).view(np.complex128)
        self._grid = aligned_zeros(fields, count, size)
        flags = (*_FLAGS, "FFTW_DESTROY_INPUT")
        self._to_grid = pyfftw.FFTW(self._half, self._grid, (-1,), "FFTW_BACKWARD", flags)
        self._to_modes = pyfftw.FFTW(self._grid[1:], self._half[1:], flags=flags)
        self._bands, self._turns = (last, band), np.arange(last + 1) * domain._scales[-1] ** 2
        self._terms, self._density_scale, self.size = terms, domain._density_scale, size

    def __call__(self, *lifted: Array) -> None:
        density, potentials, out = (part.view(np.complex128) for part in lifted)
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
