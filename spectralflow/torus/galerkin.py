"""The Galerkin right-hand side in any dimension, with every term but linear diffusion."""

import math
from collections.abc import Callable

import numpy as np

from spectralflow_kernels import rows
from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import PythonDynamics
from spectralflow_kernels.spectral import restore_mass

from ..arrays import Array, aligned_zeros, padded_size
from . import spectra
from .risks import ToeplitzField, as_function
from .spectra import Bands

# (ρ̂, V̂, out), each a flat box: writes the coefficients of ∇·(ρ∇μ) − growth·ρμ.
Products = Callable[[Array, Array, Array], None]


def shares(count: int, parts: int) -> list[tuple[int, int]]:
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def layout_of(lasts: Bands, bands: Bands, tail_firsts: Bands) -> rows.Layout:
    """For ρ with wavenumbers up to `lasts`, and a field for those up to `bands`."""
    shared, shape = spectra.least(bands, lasts), spectra.shape_of(lasts)

    def starts(within: Bands) -> rows.IndexArray:
        *outer, columns = spectra.shape_of(within)
        places = 2 * columns * np.arange(math.prod(outer)).reshape(outer)
        return np.ravel(places[spectra.window(shared, within)[:-1]])

    numbers = zip(spectra.wavenumbers(lasts)[:-1], tail_firsts, strict=False)
    is_in_tail = sum(abs(k) >= first for k, first in numbers)
    return rows.Layout(
        size=2 * math.prod(shape),
        row=2 * shape[-1],
        mean=2 * int(np.ravel_multi_index(spectra.centre(lasts), shape)),
        tail_firsts=np.ravel(np.where(is_in_tail, 0, 2 * tail_firsts[-1])),
        window=np.column_stack([starts(lasts), starts(bands)]),
        shared=0 if bands == lasts else 2 * shared[-1] + 2,
        cut=aligned_zeros(padded_size(2 * math.prod(spectra.shape_of(bands)))),
    )


class Galerkin(PythonDynamics):
    """For a field or products that cannot be compiled into the steps, or that take threads."""

    def __init__(
        self,
        field: Field | ToeplitzField,
        products: Products,
        layout: rows.Layout,
        birth_share: float,
    ) -> None:
        self._field, self._products, self._birth_share = as_function(field), products, birth_share
        self._layout, self._potential = layout, aligned_zeros(layout.cut.size)

    def rate(self, y: Array, out: Array) -> float:
        layout = self._layout
        if layout.shared:
            rows.cut_box(layout, y)
        energy = self._field(layout.cut if layout.shared else y, self._potential)
        self._products(y, self._potential, out)
        out[layout.size :] = 0.0
        if self._birth_share:
            restore_mass(y, layout.mean, self._birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return rows.box_tail(self._layout, y)
