"""From users' callables and grid values to checked functions and densities on the circle."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, ComplexArray
from ..checks import UserFunction, real_vector
from .functions import (
    EPSILON,
    FINE_GRID,
    TWO_PI,
    PeriodicFunction,
    ends_steeply,
    is_complete,
    last_above,
)

_TRIAL_GRIDS = (3 * 2**9, 3 * 2**12, 3 * 2**15)
_GOLDEN = (math.sqrt(5) - 1) / 2
_MISMATCH = 1e-6  # of the peak, between values that should be equal


def fine_grid() -> Array:
    return _grid(FINE_GRID, 0.0)


def _grid(size: int, start: float, shift: float = 0.0) -> Array:
    """Evenly spaced angles in FFT order, brought into [start, start + 2π)."""
    turns = (np.arange(size) + shift) / size
    return TWO_PI * np.where(turns < 1 + start / TWO_PI, turns, turns - 1)


def _transform(values: Array) -> ComplexArray:
    return np.fft.rfft(values, norm="forward")


def _denoised(coefficients: ComplexArray, floor: float) -> ComplexArray:
    magnitudes = np.abs(coefficients)
    return np.where(magnitudes > floor, coefficients, 0)[: last_above(magnitudes, floor) + 1]


def periodic_function(function: UserFunction, start: float) -> PeriodicFunction:
    """Sample a function of [start, start + 2π] on finer grids until its series has converged."""
    for size in _TRIAL_GRIDS:
        values = function(_grid(size, start))
        peak = float(np.abs(values).max())
        coefficients = _transform(values)
        # Aliases change phase on a shifted grid, so the difference shows them, and the noise.
        shifted = _transform(function(_grid(size, start, _GOLDEN)))
        shifted *= np.exp(-1j * TWO_PI * _GOLDEN / size * np.arange(len(shifted)))
        noise = float(np.abs(coefficients - shifted).max())
        floor = max(3 * noise, EPSILON / 2 * peak)
        steepness = np.sum(np.arange(len(shifted)) * np.abs(shifted))  # magnifies rounding in w
        rounding = max(1e-13, function.rounding) * peak + TWO_PI * EPSILON * steepness
        converged = peak > 0 and noise <= rounding
        if converged and ends_steeply(np.abs(coefficients), floor):
            result = PeriodicFunction(_denoised(coefficients, floor))
            break
    else:
        values = function(_grid(FINE_GRID, start))
        peak, coefficients = float(np.abs(values).max()), _transform(values)[:-1]
        floor = max(EPSILON / 2, function.rounding / 100) * peak
        smooth = is_complete(np.abs(coefficients), floor)
        result = PeriodicFunction(
            _denoised(coefficients, floor), smooth=smooth, samples=None if smooth else values
        )
    first, last = function(np.array([start, start + TWO_PI]))
    if abs(first - last) > _MISMATCH * peak:
        raise ValueError(
            f"{function.name} must be periodic, but is {first:.6g} at {start:.4g} and {last:.6g} "
            f"at {start + TWO_PI:.4g}. Write it with sines and cosines, or, if the jump is "
            "meant, wrap its argument with % (2 * np.pi)."
        )
    return result


def even_function(function: UserFunction) -> PeriodicFunction:
    probes = math.pi * (np.arange(1000) + _GOLDEN) / 1000
    right, left = function(probes), function(-probes)
    worst = np.argmax(np.abs(right - left))
    if abs(right[worst] - left[worst]) > _MISMATCH * np.abs(right).max():
        raise ValueError(
            f"{function.name} must be even, but is {right[worst]:.6g} at {probes[worst]:.4g} and "
            f"{left[worst]:.6g} at {-probes[worst]:.4g}. Use (K(d) + K(-d)) / 2."
        )
    result = periodic_function(function, -math.pi)
    result.coefficients.imag = 0.0
    return result


def _require_positive(name: str, values: Array) -> None:
    if values.min() < -_MISMATCH * np.abs(values).max():
        place = TWO_PI * values.argmin() / len(values)
        raise ValueError(
            f"{name} is a density and must not be negative, but is {values.min():.6g} at "
            f"w = {place:.4g}. Shift or clip it, then normalise it."
        )


def density_from_function(function: UserFunction) -> PeriodicFunction:
    density = periodic_function(function, 0.0)
    _require_positive(function.name, density.resolved_values())
    return density


def _roughness(values: Array) -> float:
    return float(np.abs(_transform(values)[3 * len(values) // 8 :]).max())


def density_from_values(name: str, given: ArrayLike) -> PeriodicFunction:
    """The trigonometric interpolant of values at 2πj/n, or the linear one if that undershoots."""
    values = real_vector(name, given)
    size, peak = len(values), float(np.abs(values).max())
    if size > FINE_GRID:
        raise ValueError(f"{name} has {size:,} values, and the limit is {FINE_GRID:,}")
    _require_positive(name, values)
    ends_agree = size >= 8 and abs(values[0] - values[-1]) <= _MISMATCH * peak
    if ends_agree and _roughness(values) > 10 * _roughness(values[:-1]) + 1e-12 * peak:
        raise ValueError(
            f"{name} repeats its first value at w = 2π. Drop the last one: the grid is "
            "np.linspace(0, 2 * np.pi, n, endpoint=False)."
        )
    coefficients = _transform(values)
    if size % 2 == 0:
        coefficients[-1] /= 2  # the Nyquist term is shared between ±k
    density = PeriodicFunction(_denoised(coefficients, EPSILON * peak))
    if density.resolved_values().min() < -1e-4 * peak or 2 * density.band >= FINE_GRID:
        samples = np.interp(fine_grid(), _grid(size, 0.0), values, period=TWO_PI)
        density = PeriodicFunction(_transform(samples)[:-1], smooth=False, samples=samples)
    return density
