"""Quantiles, and the Wasserstein distance on the circle."""

import math

import numpy as np

from spectralflow_kernels.transport import transport_cost

from ..arrays import Array
from .functions import PeriodicFunction
from .measures import Atoms, Measure
from .spectra import TWO_PI
from .sums import wrap

_SHRINK = (math.sqrt(5) - 1) / 2
_SEARCH_STEPS = 76  # narrows the shift from 2 to rounding


def staircase(points: Array, weights: Array) -> tuple[Array, Array]:
    """`quantile_curve` for weighted points on a line."""
    order = np.argsort(points)
    levels = np.repeat(np.append(0.0, np.cumsum(weights[order])), 2)[1:-1]
    return levels / levels[-1], np.repeat(points[order], 2)


def quantile_curve(measure: Measure) -> tuple[Array, Array]:
    """The quantile function as a polyline of (level, place), with levels from 0 to 1."""
    if isinstance(measure, Atoms):
        return staircase(wrap(measure.points), measure.weights)
    if measure.smooth:  # the exact mass of each cell, by a convolution with the cell
        size = 1 << max(13, (8 * measure.band).bit_length())
        turns = np.arange(measure.band + 1) / size
        window = np.sinc(turns) * np.exp(1j * math.pi * turns)
        masses = PeriodicFunction(measure.coefficients * window).on_grid([size])
    else:
        masses = measure.samples + np.roll(measure.samples, -1)
    levels = np.maximum.accumulate(np.append(0.0, np.cumsum(masses)) / masses.sum()).clip(max=1)
    levels[-1] = 1.0
    return levels, np.linspace(0, TWO_PI, len(levels))


def wasserstein(first: Measure, second: Measure) -> float:
    """W₂: the least cost over all shifts of one quantile function, in which it is convex."""
    levels, places = quantile_curve(first)
    other_levels, other_places = quantile_curve(second)
    turns = np.array([[-1.0], [0.0], [1.0]])
    other_levels = (other_levels + turns).ravel()
    other_places = (other_places + TWO_PI * turns).ravel()

    def cost(shift: float) -> float:
        skip = max(0, int(np.searchsorted(other_levels, shift)) - 1)
        return transport_cost(levels + shift, places, other_levels[skip:], other_places[skip:])

    low, high = -1.0, 1.0
    inner = high - _SHRINK * (high - low)
    least = cost(inner)
    for _ in range(_SEARCH_STEPS):  # golden section: probe the longer side, from `inner`
        far = high if high - inner > inner - low else low
        probe = inner + (1 - _SHRINK) * (far - inner)
        if (value := cost(probe)) < least:
            inner, probe, least = probe, inner, value
        low, high = (probe, high) if probe < inner else (low, probe)
    return math.sqrt(min(least, cost(0.0)))
