"""From users' callables and grid values to checked functions and densities on a torus."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, ComplexArray
from ..checks import UserFunction, drop_column_axis, real_array
from ..domains import Torus, product_points
from . import spectra
from .functions import EPSILON, FINE_GRID, WIDEST, PeriodicFunction, ends_steeply, is_complete
from .spectra import TWO_PI

# Points along each axis, by dimension. A function that needs the last may be rough.
_GRIDS = {1: (3 * 2**9, 3 * 2**12, 3 * 2**15, FINE_GRID), 2: (96, 384, 1536), 3: (48, 96, 192)}
_SHIFTS = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1, math.pi - 3  # in cells, for each axis
_MISMATCH = 1e-6  # of the peak, between values that should be equal
_POINTS_AT_ONCE = 2**20


def fine_grid() -> Array:
    return TWO_PI * _turns(FINE_GRID, 0.0)


def _turns(size: int, start: float, shift: float = 0.0) -> Array:
    """Evenly spaced shares of a period in FFT order, brought into [start, start + 1)."""
    turns = (np.arange(size) + shift) / size
    return np.where(turns < 1 + start, turns, turns - 1)


def _sampled(
    function: UserFunction, domain: Torus, size: int, start: float, shifted: bool = False
) -> Array:
    first, *rest = (
        side * _turns(size, start, shift * shifted)
        for side, shift in zip(domain.lengths, _SHIFTS, strict=False)
    )
    slabs = np.array_split(first, math.ceil(size**domain.dim / _POINTS_AT_ONCE))
    values = np.concatenate([function(product_points([slab, *rest])) for slab in slabs])
    return values.reshape((size,) * domain.dim)


def _denoised(coefficients: ComplexArray, floor: float) -> ComplexArray:
    magnitudes = np.abs(coefficients)
    kept = np.where(magnitudes > floor, coefficients, 0)
    return np.asarray(spectra.resized(kept, spectra.extents(magnitudes, floor)))


def periodic_function(
    function: UserFunction, domain: Torus, start: float, is_density: bool = False
) -> PeriodicFunction:
    """Sample on finer grids until the series has converged. `start` is a share of the period."""
    dim, (*trials, finest) = domain.dim, _GRIDS[domain.dim]
    _require_periodic(function, domain, start)
    for size in trials:
        values, bands = _sampled(function, domain, size, start), (size // 2,) * dim
        peak, coefficients = float(np.abs(values).max()), spectra.from_grid(values, bands)
        # Aliases change phase on a shifted grid, so the difference shows them, and the noise.
        shifted = spectra.from_grid(_sampled(function, domain, size, start, True), bands)
        for shift, k in zip(_SHIFTS, spectra.wavenumbers(bands), strict=False):
            shifted *= np.exp(-1j * TWO_PI * shift / size * k)
        noise = float(np.abs(coefficients - shifted).max())
        floor = max(3 * noise, EPSILON / 2 * peak)
        # Steepness magnifies the rounding of the points.
        steepness = np.sum(np.sqrt(spectra.squares(bands)) * np.abs(shifted))
        rounding = max(1e-13, function.rounding) * peak + TWO_PI * EPSILON * steepness
        profiles = spectra.profiles(np.abs(coefficients))
        if peak > 0 and noise <= rounding and all(ends_steeply(line, floor) for line in profiles):
            result = PeriodicFunction(_denoised(coefficients, floor))
            break
    else:
        values = _sampled(function, domain, finest, start)
        coefficients = spectra.from_grid(values, (WIDEST[dim],) * dim)
        floor = max(EPSILON / 2, function.rounding / 100) * float(np.abs(values).max())
        smooth = is_complete(np.abs(coefficients), floor)
        samples = None if smooth or dim > 1 else values
        result = PeriodicFunction(_denoised(coefficients, floor), smooth=smooth, samples=samples)
    if is_density:
        _require_positive(
            function.name, result.resolved_values() if result.smooth else values, domain
        )
    return result


def _probes(domain: Torus, start: float) -> Array:
    return (np.random.default_rng(0).random((1000, domain.dim)) + start) * domain.lengths


def _require_periodic(function: UserFunction, domain: Torus, start: float) -> None:
    peak = np.abs(function(drop_column_axis(_probes(domain, start)))).max()
    for axis, side in enumerate(domain.lengths):
        low, high = faces = np.array([_probes(domain, start)] * 2)
        low[:, axis], high[:, axis] = start * side, (start + 1) * side
        first, last = (function(drop_column_axis(face)) for face in faces)
        worst = np.argmax(np.abs(first - last))
        if abs(first[worst] - last[worst]) > _MISMATCH * max(peak, np.abs(first).max()):
            raise ValueError(
                f"{function.name} must be periodic, but is {first[worst]:.6g} at "
                f"{_place(low[worst])} and {last[worst]:.6g} at {_place(high[worst])}. Write it "
                f"with sines and cosines, or, if the jump is meant, wrap its argument with % "
                f"{'(2 * np.pi)' if side == TWO_PI else side}."
            )


def _place(point: Array) -> str:
    text = ", ".join(f"{coordinate:.4g}" for coordinate in point)
    return text if len(point) == 1 else f"({text})"


def require_even(function: UserFunction, probes: Array) -> None:
    right, left = (function(drop_column_axis(points)) for points in (probes, -probes))
    worst = np.argmax(np.abs(right - left))
    if abs(right[worst] - left[worst]) > _MISMATCH * np.abs(right).max():
        raise ValueError(
            f"{function.name} must be even, or the flow has no energy, but is {right[worst]:.6g} "
            f"at {_place(probes[worst])} and {left[worst]:.6g} at {_place(-probes[worst])}. "
            "Use (K(d) + K(-d)) / 2."
        )


def even_function(function: UserFunction, domain: Torus) -> PeriodicFunction:
    require_even(function, _probes(domain, -0.5))
    result = periodic_function(function, domain, -0.5)
    result.coefficients.imag = 0.0
    return result


def _require_positive(name: str, values: Array, domain: Torus) -> None:
    if values.min() < -_MISMATCH * np.abs(values).max():
        place = domain.lengths * np.unravel_index(values.argmin(), values.shape) / values.shape
        raise ValueError(
            f"{name} is a density and must not be negative, but is {values.min():.6g} at "
            f"w = {_place(place)}. Shift or clip it, then normalise it."
        )


def _repeats_its_start(values: Array) -> bool:
    """Whether the last axis ends on its first value, and is far smoother without that."""

    def roughness(part: Array) -> float:
        return float(
            np.abs(np.fft.rfft(part, norm="forward")[..., 3 * part.shape[-1] // 8 :]).max()
        )

    peak = np.abs(values).max()
    if values.shape[-1] < 8 or np.abs(values[..., 0] - values[..., -1]).max() > _MISMATCH * peak:
        return False
    return bool(roughness(values) > 10 * roughness(values[..., :-1]) + 1e-12 * peak)


def density_from_values(name: str, given: ArrayLike, domain: Torus) -> PeriodicFunction:
    """The trigonometric interpolant of values on a grid, or the linear one if that undershoots."""
    dim, values = domain.dim, np.atleast_1d(real_array(name, given))
    values = drop_column_axis(values) if dim == 1 else values
    if values.ndim != dim or not values.size:
        shape = ["(n,)", "(n₁, n₂)", "(n₁, n₂, n₃)"][dim - 1]
        raise ValueError(
            f"as values on a grid, {name} must have shape {shape}, not {values.shape}; for points, "
            "use sf.Samples"
        )
    if max(values.shape) > (limit := 2 * WIDEST[dim] + 2):
        raise ValueError(f"{name} has {max(values.shape):,} values, and the limit is {limit:,}")
    _require_positive(name, values, domain)
    if any(_repeats_its_start(np.moveaxis(values, axis, -1)) for axis in range(dim)):
        raise ValueError(
            f"{name} repeats its first value at the end of the period. Drop the last one: the grid "
            "is np.linspace(0, length, n, endpoint=False)."
        )
    bands, peak = tuple(size // 2 for size in values.shape), float(np.abs(values).max())
    coefficients = spectra.from_grid(values, bands)
    for k, size in zip(spectra.wavenumbers(bands), values.shape, strict=True):
        coefficients /= 1 + (2 * abs(k) == size)  # a Nyquist term is shared between ±k
    density = PeriodicFunction(_denoised(coefficients, EPSILON * peak))
    if density.band <= WIDEST[dim] and density.resolved_values().min() >= -1e-4 * peak:
        return density
    for axis, size in enumerate(values.shape):
        places = np.arange(_GRIDS[dim][-1]) * (size / _GRIDS[dim][-1])
        left = places.astype(np.intp)
        before, after = (values.take(left + step, axis, mode="wrap") for step in (0, 1))
        values = before + (places - left).reshape(-1, *[1] * (dim - 1 - axis)) * (after - before)
    coefficients = spectra.from_grid(values, (WIDEST[dim],) * dim)
    return PeriodicFunction(coefficients, smooth=False, samples=values if dim == 1 else None)
