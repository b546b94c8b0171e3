"""Choosing the frequencies that matter in labels over scattered points on a line."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array
from ..torus.spectra import TWO_PI
from ..torus.sums import fourier_sums

MOST = 6
FAINTEST = 1e-3  # as a share of the strongest amplitude

_HARMONICS = 512  # of the data's range, within which lines are sought
_FITTED_POINTS = 2048


def waves(p: Array, k: Array) -> Array:
    """Columns of ones, then the cosines, then the sines."""
    phases = np.outer(p, k)
    return np.column_stack([np.ones(len(p)), np.cos(phases), np.sin(phases)])


def strongest(amplitudes: Array) -> NDArray[np.intp]:
    """The indices of up to `MOST` amplitudes that are not faint, in increasing order."""
    leading = np.argsort(-amplitudes, kind="stable")[:MOST]
    return np.sort(leading[amplitudes[leading] >= FAINTEST * amplitudes.max()])


def leading_frequencies(p: Array, y: Array, fundamental: float | None) -> Array:
    """A few sinusoids if they explain the labels, and otherwise the peak of each octave.

    On a circle they are multiples of its `fundamental`.
    """
    distinct, is_periodic = len(np.unique(p)), fundamental is not None
    lowest = fundamental or TWO_PI * (1 - 1 / distinct) / float(np.ptp(p))
    count = int(np.clip((distinct - 1) // 2, 1, _HARMONICS))
    phases, y = lowest * (p - p.min()), y - y.mean(axis=0)
    some = np.random.default_rng(0).permutation(len(p))[:_FITTED_POINTS]
    if len(lines := _lines(phases[some], y[some], count, is_periodic)):
        return lowest * lines
    return lowest * _octave_peaks(phases, y, min(count, 2**MOST - 1), is_periodic)


def _octave_peaks(phases: Array, y: Array, band: int, is_periodic: bool) -> Array:
    """Only those that are the labels' own: the rest would be ranked by chance.

    Scattered points leave a floor of noise, and a trend leaves a tail from the jump between ends.
    """
    amplitudes = _amplitudes(phases, y, band)
    octaves = np.split(amplitudes, 2 ** np.arange(band.bit_length()))[1:]
    peaks = np.array([2**j + octave.argmax() for j, octave in enumerate(octaves)])
    floor = min(float(np.sum(y**2)) / TWO_PI**2, float(np.mean(octaves[-1] ** 2)))
    chance = floor * (1 + 2 / y.shape[1] ** 0.5) ** 2
    is_own = amplitudes[peaks] >= max(chance**0.5, FAINTEST * amplitudes.max())
    if not is_periodic:
        powers = np.polynomial.legendre.legvander(phases / np.pi - 1, 3)
        detrended = _amplitudes(phases, y - powers @ np.linalg.lstsq(powers, y)[0], band)
        is_own[1:] &= (detrended >= amplitudes / 2)[peaks[1:]]
    return np.asarray(peaks[is_own] if is_own.any() else peaks[:1], dtype=np.float64)


def _amplitudes(phases: Array, y: Array, band: int) -> Array:
    return np.asarray(np.linalg.norm([fourier_sums(phases, part, (band,)) for part in y.T], axis=0))


def _lines(phases: Array, y: Array, count: int, whole: bool) -> Array:
    """Fit the strongest sinusoid of what is left, again and again, so that none is a side lobe."""
    from scipy.optimize import least_squares

    def misfit(k: Array) -> Array:
        design = waves(phases, k)
        fit = np.linalg.lstsq(design.T @ design, design.T @ y)[0]
        return np.asarray(y - design @ fit).ravel()

    y = y / (np.abs(y).max() or 1.0)
    fine = 1 if whole else 4
    path, left = [np.zeros(0)], misfit(np.zeros(0))
    powers = [float(left @ left)]
    while len(path) <= min(MOST, len(phases) // 5) and powers[-1] > FAINTEST**2 * powers[0]:
        peak = 1 + _amplitudes(phases / fine, left.reshape(y.shape), fine * count)[1:].argmax()
        k = np.append(path[-1], peak / fine)
        if not whole:
            k = np.abs(least_squares(misfit, k, max_nfev=8).x)
        path.append(k)
        left = misfit(k)
        powers.append(float(left @ left))
        if powers[-1] > powers[0] * (1 - 0.5 * (len(path) - 1) / MOST):  # too slow to get there
            return path[0]
    noise = powers[-1] / (len(phases) - 3 * len(path[-1]) - 1)
    kept = np.flatnonzero(-np.diff(powers) > 25 * noise).max(initial=-1) + 1
    lines = np.sort(path[kept])
    are_resolved = np.all(np.diff(lines, prepend=-0.25) > 0.75)
    return lines if are_resolved and powers[kept] <= 0.2 * powers[0] else path[0]
