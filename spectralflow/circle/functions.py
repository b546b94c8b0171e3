"""Real functions on the circle: densities, kernels and features alike."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, ComplexArray
from ..storable import Storable
from .sums import TWO_PI, pair_sums, sum_series, wrap

__all__ = ["EPSILON", "FINE_GRID", "MAX_WAVENUMBER", "TWO_PI", "PeriodicFunction", "gaussian_decay"]

EPSILON = 2.0**-52
FINE_GRID = 3 * 2**18  # points on which a rough function is held; cubic pieces take three each
MAX_WAVENUMBER = FINE_GRID // 2 - 1

_SHORT_BAND = 512
_CUBIC_THROUGH_FOUR_POINTS = np.array(
    [[1, -5.5, 9, -4.5], [0, 9, -22.5, 13.5], [0, -4.5, 18, -13.5], [0, 1, -4.5, 4.5]]
)


def gaussian_decay(name: str, deviation: float) -> Array:
    """exp(−σ²k²/2), for each k until it is far below rounding."""
    band = math.ceil(min(9.5 / deviation, FINE_GRID)) + 1
    if band > MAX_WAVENUMBER:
        raise ValueError(f"{name} is too small: it needs wavenumbers beyond {MAX_WAVENUMBER:,}")
    return np.exp(-0.5 * (deviation * np.arange(band + 1)) ** 2)


def last_above(magnitudes: Array, floor: float) -> int:
    """The last index whose entry exceeds `floor`, or 0."""
    return int(np.flatnonzero(magnitudes > floor).max(initial=0))


def ends_steeply(magnitudes: Array, floor: float) -> bool:
    """Whether a spectrum falls to `floor` much faster than any usual power of k."""
    band = last_above(magnitudes, floor)
    return band == 0 or bool(magnitudes[(band + 1) // 2 : band + 1].max() > 1e3 * floor)


def is_complete(magnitudes: Array, floor: float) -> bool:
    """Whether all that lies below `floor` adds up to no more than rounding."""
    band = last_above(magnitudes, floor)
    return band <= _SHORT_BAND or (2 * band < len(magnitudes) and ends_steeply(magnitudes, floor))


class PeriodicFunction(Storable):
    """A function with the Fourier coefficients ĉ(0), …, ĉ(band).

    It is `smooth` if that series equals it to rounding. A rough one is evaluated from its values
    on the fine grid: `samples` if they are known, or else those of the series.
    """

    def __init__(
        self,
        coefficients: Array | ComplexArray,
        *,
        smooth: bool = True,
        samples: Array | None = None,
    ) -> None:
        self.coefficients: ComplexArray = np.ascontiguousarray(coefficients, dtype=np.complex128)
        self.smooth, self._samples = bool(smooth), samples

    @classmethod
    def from_exact(cls, coefficients: Array, *, smooth: bool | None = None) -> "PeriodicFunction":
        """From coefficients with no noise, cut where the derivative's fall below rounding."""
        slopes: Array = np.abs(coefficients) * np.arange(len(coefficients), dtype=np.float64)
        floor = EPSILON / 2 * slopes.max()
        if smooth is None:
            smooth = is_complete(slopes, floor)
        return cls(coefficients[: last_above(slopes, floor) + 1], smooth=smooth)

    @classmethod
    def combine(cls, terms: list[tuple[float, "PeriodicFunction"]]) -> "PeriodicFunction":
        band = max(term.band for _, term in terms)
        coefficients = np.sum([weight * term.modes(band) for weight, term in terms], axis=0)
        if all(term.smooth for _, term in terms):
            return cls(coefficients)
        if not all(term.has_values for _, term in terms):
            return cls(coefficients, smooth=False)
        samples = np.sum([weight * term.samples for weight, term in terms], axis=0)
        return cls(coefficients, smooth=False, samples=samples)

    @property
    def band(self) -> int:
        return len(self.coefficients) - 1

    def modes(self, band: int) -> ComplexArray:
        """A new array of the coefficients up to `band`."""
        result = np.zeros(band + 1, dtype=np.complex128)
        result[: self.band + 1] = self.coefficients[: band + 1]
        return result

    def on_grid(self, size: int) -> Array:
        """The series at `size` evenly spaced points, which must be more than twice the band."""
        return np.fft.irfft(self.coefficients, size, norm="forward")

    def resolved_values(self) -> Array:
        """Values on an even grid that is fine enough for quadrature."""
        if self.smooth:
            return self.on_grid(1 << max(12, (4 * self.band).bit_length()))
        return self.samples

    def __call__(self, points: Array) -> Array:
        if self.smooth:
            return sum_series(self.coefficients, points)
        place = wrap(points) * (FINE_GRID / TWO_PI)
        left = place.astype(np.intp)
        before, after = self.samples.take([left, left + 1], mode="wrap")
        values: Array = before + (place - left) * (after - before)
        return values

    def pair_sums(self, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
        """Σ weight·g(point − source) and its derivative, where g is this function."""
        return pair_sums(self.pieces, points, sources, weights)

    @cached_property
    def samples(self) -> Array:
        return self.on_grid(FINE_GRID) if self._samples is None else self._samples

    @cached_property
    def has_values(self) -> bool:
        """False if only a series is known, and it converges too slowly to be summed."""
        if self.smooth or self._samples is not None:
            return True
        magnitudes = np.abs(self.coefficients)
        return bool(magnitudes[MAX_WAVENUMBER // 2 :].sum() <= 1e-3 * magnitudes[1:].sum())

    @cached_property
    def is_continuous(self) -> bool:
        steps = np.abs(self.samples - np.roll(self.samples, 1))
        return self.has_values and bool(steps.max() <= 0.01 * np.ptp(self.samples))

    @cached_property
    def autocorrelation(self) -> "PeriodicFunction":
        """The kernel of a feature."""
        squares = np.abs(self.coefficients) ** 2
        if not self.smooth:
            squares = np.pad(squares, (0, MAX_WAVENUMBER - self.band))
        return PeriodicFunction.from_exact(squares, smooth=self.smooth or None)

    @cached_property
    def pieces(self) -> Array:
        """Cubics in u ∈ [0, 1] on equal cells, as few as match the samples, up to 65,536."""
        closed = np.append(self.samples, self.samples[0])
        for cells in 2**12, 2**14, 2**16:
            third = FINE_GRID // (3 * cells)
            nodes = np.lib.stride_tricks.sliding_window_view(closed[::third], 4)[::3]
            pieces: Array = (nodes - nodes[:, :1]) @ _CUBIC_THROUGH_FOUR_POINTS
            pieces[:, 0] = nodes[:, 0]
            between = np.polynomial.polynomial.polyval(1 / 6, pieces.T)
            if np.abs(between - closed[third // 2 :: 3 * third]).max() <= 1e-13 * np.ptp(closed):
                break
        return pieces

    @cached_property
    def slope_jump(self) -> float:
        """The size of the greatest kink, or 0 if the derivative is continuous."""
        slopes = np.diff(self.samples, append=self.samples[0]) * (FINE_GRID / TWO_PI)
        jumps = np.abs(slopes - np.roll(slopes, 2))
        jump, nearby = (
            float(jumps.max()),
            jumps.take(jumps.argmax() + np.array([-9, 9]), mode="wrap"),
        )
        return jump if jump > 3 * nearby.max() + 1e-8 * np.abs(slopes).max() else 0.0

    def _settings(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients, "smooth": self.smooth, "samples": self._samples}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the large cached tables out of a pickle."""
        return {name: vars(self)[name] for name in ("coefficients", "smooth", "_samples")}
