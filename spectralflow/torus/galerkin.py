"""The Galerkin right-hand side on a torus of any dimension, with every term but linear diffusion."""

import math
from collections.abc import Callable

import numpy as np

from spectralflow_kernels import rows
from spectralflow_kernels.runge_kutta import PythonDynamics
from spectralflow_kernels.spectral import restore_mass

from ..arrays import Array, aligned_zeros, padded_size, round_up
from ..domains import Torus
from ..terms import Terms
from . import spectra
from .risks import ApplyField
from .spectra import Bands

# (ρ̂, V̂, out), each a flat box: writes the coefficients of ∇·(ρ∇μ) − growth·ρμ.
Products = Callable[[Array, Array, Array], None]


def convolution(
    last: int, band: int, domain: Torus, terms: Terms, columns: slice = slice(None)
) -> rows.Convolution:
    """For these wavenumbers of the last axis."""
    turns = aligned_zeros(round_up(2 * last + 2, rows.LANES))
    turns[: 2 * last + 2] = np.repeat(np.arange(last + 1) * domain._scales[-1] ** 2, 2)
    scratch = aligned_zeros(turns.size + 2 * padded_size(2 * band)), np.zeros(2 * band + 2)
    first, stop, _ = columns.indices(last + 1)
    return rows.Convolution(band, turns, terms.growth, 2 * first, 2 * stop, *scratch)


class Galerkin(PythonDynamics):
    """For ρ with wavenumbers up to `lasts`, and a field that takes and gives those up to `bands`."""

    def __init__(
        self,
        field: ApplyField,
        products: Products,
        lasts: Bands,
        bands: Bands,
        tail_firsts: Bands,
        birth_share: float,
    ) -> None:
        self._field, self._products, self._birth_share = field, products, birth_share
        self._shape, narrow = spectra.shape_of(lasts), spectra.shape_of(bands)
        self._size, shared = 2 * math.prod(self._shape), spectra.least(bands, lasts)
        self._cut, self._potential = aligned_zeros(2, padded_size(2 * math.prod(narrow)))
        self._kept = spectra.as_box(self._cut, bands)[spectra.window(shared, bands)]
        self._window = None if bands == lasts else spectra.window(shared, lasts)
        self._mean = 2 * int(np.ravel_multi_index(spectra.centre(lasts), self._shape))
        *outer, _ = (
            abs(k) >= first
            for k, first in zip(spectra.wavenumbers(lasts), tail_firsts, strict=True)
        )
        self._tail_firsts = np.ravel(np.where(sum(outer), 0, tail_firsts[-1]))

    def rate(self, y: Array, out: Array) -> float:
        if self._window is not None:
            self._kept[:] = np.ndarray(self._shape, complex, y)[self._window]
        energy = self._field(y if self._window is None else self._cut, self._potential)
        self._products(y, self._potential, out)
        out[self._size :] = 0.0
        if self._birth_share:
            restore_mass(y, self._mean, self._birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        spectrum = np.ndarray((self._tail_firsts.size, self._shape[-1]), complex, y)
        return math.sqrt(rows.rows_tail(spectrum, self._tail_firsts)) / abs(y.item(self._mean))
