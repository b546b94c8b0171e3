"""Boxes of Fourier coefficients of real functions.

The last axis holds k = 0, …, band, and each other axis k = −band, …, band.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, ComplexArray

TWO_PI = 2 * math.pi

Bands = tuple[int, ...]


def least(*bands: Bands) -> Bands:
    return tuple(map(min, *bands))


def most(*bands: Bands) -> Bands:
    return tuple(map(max, *bands))


def bands_of(box: Any) -> Bands:
    return (*[size // 2 for size in box.shape[:-1]], box.shape[-1] - 1)


def shape_of(bands: Bands) -> tuple[int, ...]:
    return (*[2 * band + 1 for band in bands[:-1]], bands[-1] + 1)


def as_box(flat: Array, bands: Bands) -> ComplexArray:
    """A view of the box at the start of a padded array."""
    return np.ndarray(shape_of(bands), np.complex128, flat)


def centre(bands: Bands) -> tuple[int, ...]:
    """The index of k = 0."""
    return (*bands[:-1], 0)


def window(bands: Bands, within: Bands) -> tuple[slice, ...]:
    """The part of a larger box that a smaller one takes."""
    outer = zip(bands[:-1], within, strict=False)
    return (*(slice(big - band, big + band + 1) for band, big in outer), slice(bands[-1] + 1))


def resized(box: Any, bands: Bands) -> Any:
    """A new box, cut or filled with zeros."""
    if len(bands) == 1:
        result, kept = np.zeros(bands[0] + 1, box.dtype), box[: bands[0] + 1]
        result[: len(kept)] = kept
        return result
    own, result = bands_of(box), np.zeros(shape_of(bands), box.dtype)
    shared = least(own, bands)
    result[window(shared, bands)] = box[window(shared, own)]
    return result


def wavenumbers(bands: Bands) -> tuple[Any, ...]:
    """Whole numbers for each axis, shaped to broadcast against the box."""
    firsts = (*(-band for band in bands[:-1]), 0)
    return tuple(
        np.arange(first, band + 1).reshape(-1, *[1] * (len(bands) - 1 - axis))
        for axis, (first, band) in enumerate(zip(firsts, bands, strict=True))
    )


def squares(bands: Bands, scales: Array | None = None) -> Array:
    """‖k‖², in units of length if `scales` are given."""
    factors = [1.0] * len(bands) if scales is None else scales
    first, *rest = ((scale * k) ** 2 for scale, k in zip(factors, wavenumbers(bands), strict=True))
    return np.asarray(sum(rest, first))


def fft_places(bands: Bands, sizes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(k % size for k, size in zip(wavenumbers(bands), sizes, strict=True))


def to_grid(box: ComplexArray, sizes: Sequence[int]) -> Array:
    """The function on an even grid, which must have more than twice the band along each axis.

    Any axes before those of `sizes` hold separate boxes.
    """
    if (dim := len(sizes)) == 1:
        return np.fft.irfft(box, sizes[0], norm="forward")
    spectrum = np.zeros((*box.shape[:-dim], *sizes[:-1], box.shape[-1]), np.complex128)
    spectrum[..., *fft_places(bands_of(box)[-dim:], sizes)] = box
    return np.fft.irfftn(spectrum, sizes, range(-dim, 0), norm="forward")


def from_grid(values: Array, bands: Bands) -> ComplexArray:
    spectrum = np.fft.rfft(values, norm="forward")[..., : bands[-1] + 1]
    if (dim := len(bands)) == 1:
        return spectrum
    spectrum = np.fft.fftn(spectrum, axes=range(-dim, -1), norm="forward")
    return np.asarray(spectrum[..., *fft_places(bands, values.shape[-dim:])])


def quick_size(least_size: int) -> int:
    """A grid size with only small factors."""
    odd_parts = 1, 3, 5, 7, 9, 25, 35, 75
    return min(odd << (-(-least_size // odd) - 1).bit_length() for odd in odd_parts)


def last_above(magnitudes: Array, floor: float) -> int:
    """The last index whose entry exceeds `floor`, or 0."""
    (above,) = (magnitudes > floor).nonzero()
    return int(above[-1]) if above.size else 0


def profiles(magnitudes: Array) -> list[Array]:
    """For each axis, the greatest entry at |k| = 0, 1, …."""
    if magnitudes.ndim == 1:
        return [magnitudes]
    *outer, last = (
        np.moveaxis(magnitudes, axis, 0).max(axis=tuple(range(1, magnitudes.ndim)))
        for axis in range(magnitudes.ndim)
    )
    return [*(np.maximum(line, line[::-1])[len(line) // 2 :] for line in outer), last]


def extents(magnitudes: Array, floor: float) -> Bands:
    """The least bands that hold all entries above `floor`."""
    return tuple(last_above(profile, floor) for profile in profiles(magnitudes))


def mean_product(first: ComplexArray, second: ComplexArray) -> float:
    """The mean of a product of two functions, from their coefficients."""
    products = first.real * second.real + first.imag * second.imag
    return float(products[..., 0].sum() + 2 * products[..., 1:].sum())
