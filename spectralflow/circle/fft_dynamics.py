"""The general Galerkin right-hand side: a product on a grid padded by 3/2, through pyFFTW."""

import numpy as np
import pyfftw

from spectralflow_kernels import spectral

from ..arrays import Array, aligned_zeros, padded_size
from .risks import ApplyField


def dealiased_size(last: int, band: int) -> int:
    """A fast grid on which factors with wavenumbers up to `last` and `band` alias past `last`."""
    least = 2 * last + band + 1
    odd_parts: list[int] = [3**threes * 5**fives for threes in range(3) for fives in range(6)]
    return min(odd << max(4, (-(-least // odd) - 1).bit_length()) for odd in odd_parts)


class FFTDynamics:
    def __init__(
        self, field: ApplyField, band: int, last: int, rotation: Array, tail_first: int
    ) -> None:
        self._field, self._rotation, self._last, self._tail_first = (
            field,
            rotation,
            last,
            tail_first,
        )
        self._size = size = dealiased_size(last, band)
        self._potential = aligned_zeros(rotation.size)
        self._spectrum, self._factors = aligned_zeros(2, 2 * size)
        self._flux, self._flux_spectrum = aligned_zeros(size), aligned_zeros(padded_size(size + 2))
        # Measured plans take seconds to find, and would round differently in each process.
        flags = ("FFTW_ESTIMATE",)
        spectrum, factors = self._spectrum.view(np.complex128), self._factors.view(np.complex128)
        self._to_grid = pyfftw.FFTW(spectrum, factors, direction="FFTW_BACKWARD", flags=flags)
        flux_spectrum = self._flux_spectrum[: size + 2].view(np.complex128)
        self._to_modes = pyfftw.FFTW(self._flux, flux_spectrum, flags=flags)

    def rate(self, y: Array, out: Array) -> float:
        energy = self._field(y, self._potential)
        scale = spectral.pack_factors(
            y, self._potential, self._rotation, self._last, self._spectrum
        )
        self._to_grid.execute()  # out of place, so the spectrum keeps its zero padding
        spectral.multiply_factors(self._factors, self._flux)
        self._to_modes.execute()
        spectral.differentiate(self._flux_spectrum, self._rotation, scale / self._size, out)
        return energy

    def tail(self, y: Array) -> float:
        return spectral.spectral_tail(y, self._tail_first, self._last)
