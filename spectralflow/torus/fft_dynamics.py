"""The Galerkin right-hand side on the circle, compiled around pyFFTW on a grid padded by 3/2."""

import ctypes
import weakref
from functools import partial

import numpy as np
import pyfftw

from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics
from spectralflow_kernels.transforms import (
    Grid,
    GridDynamics,
    average_with_shifted,
    grid_rate,
    shifted_grid_rate,
)

from ..arrays import Array, aligned_zeros, padded_size
from ..threads import together
from .galerkin import Galerkin, Products, layout_of
from .risks import ToeplitzField

_WORTH_TWO_THREADS = 12_000  # grid points


def grid_size(least: int) -> int:
    """A size that FFTW is quick at. Beyond the first caches, many factors of 2 make it thrash."""
    odd_parts = (1, 3, 5, 25) if least < 5000 else (25, 125, 375, 625)
    return min(odd << max(4, (-(-least // odd) - 1).bit_length()) for odd in odd_parts)


def _grid(size: int, band: int, last: int, reaction: float, rotation: Array) -> Grid:
    """Plans reach compiled code as ctypes callbacks, at a tenth the cost of stepping in Python."""
    first, second = aligned_zeros(2, padded_size(2 * size + 2))
    spectrum, factors = first.view(complex)[:size], second.view(complex)[:size]
    flags = ("FFTW_ESTIMATE",)  # measuring takes seconds, and rounds differently each time
    plans = (
        pyfftw.FFTW(spectrum, factors, direction="FFTW_BACKWARD", flags=flags),
        pyfftw.FFTW(first[:size], factors[: size // 2 + 1], flags=flags),
    )
    callbacks = [ctypes.CFUNCTYPE(None)(plan.execute) for plan in plans]
    addresses = [ctypes.c_void_p.from_buffer(callback).value or 0 for callback in callbacks]
    # The grid holds only the addresses, so this keeps the callbacks alive as long as its arrays.
    weakref.finalize(rotation, callbacks.clear).atexit = False
    return Grid(size, band, last, reaction, rotation, first, second, addresses[0], addresses[1])


class _TwoGrids:
    """The even and the odd points of a grid, one thread each. Their aliases cancel in the mean.

    FFTW's own threads hang after a fork, and run 20 times slower when the cores are shared.
    """

    def __init__(self, least: int, band: int, last: int, reaction: float, rotation: Array) -> None:
        size = grid_size(least // 2 + 1)
        self._even, self._odd = (_grid(size, band, last, reaction, rotation) for _ in range(2))
        angles = np.pi / size * rotation
        self._shift = np.stack([np.cos(angles), np.sin(angles)])
        self._work = aligned_zeros(3, rotation.size)

    def rate(self, y: Array, potential: Array, out: Array) -> None:
        together(  # the other thread starts late, so it gets the lighter half
            partial(shifted_grid_rate, self._odd, self._shift, y, potential, self._work),
            partial(grid_rate, self._even, y, potential, out),
        )
        average_with_shifted(out, self._shift, self._work[2])


def fft_dynamics(
    field: Field | ToeplitzField,
    band: int,
    last: int,
    reaction: float,
    birth_share: float,
    rotation: Array,
    tail_first: int,
) -> Dynamics:
    """For ρ with wavenumbers up to `last`, and V with wavenumbers up to `band`."""
    potential, least = aligned_zeros(rotation.size), 2 * last + max(band, 1)
    product: Products
    if least >= _WORTH_TWO_THREADS:
        product = _TwoGrids(least, band, last, reaction, rotation).rate
    else:
        grid = _grid(grid_size(least), band, last, reaction, rotation)
        if isinstance(field, Field):
            return GridDynamics(field, grid, birth_share, tail_first, potential)
        product = partial(grid_rate, grid)
    return Galerkin(field, product, layout_of((last,), (last,), (tail_first,)), birth_share)
