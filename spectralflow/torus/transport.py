"""Quantiles, and the Wasserstein distance on the circle."""

import math

import numpy as np

from spectralflow_kernels.transport import transport_cost

from ..arrays import Array
from .functions import PeriodicFunction
from .measures import Atoms, Measure
from .spectra import TWO_PI
from .sums import wrap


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
    from scipy.optimize import minimize_scalar

    levels, places = quantile_curve(first)
    other_levels, other_places = quantile_curve(second)
    shift = (_mean(levels, places) - _mean(other_levels, other_places)) / TWO_PI
    turns = np.arange(-2.0, 3.0)[:, None]  # which cover every shift that is tried
    other_levels = (other_levels + turns).ravel()
    other_places = (other_places + TWO_PI * turns).ravel()

    def cost(shift: float) -> float:
        skip = max(0, int(np.searchsorted(other_levels, shift)) - 1)
        return transport_cost(levels + shift, places, other_levels[skip:], other_places[skip:])

    def cost_near(offset: float, centre: float, reach: float) -> float:
        return cost(centre + offset * reach)

    # The cost is at least the square of the gap between the means, which `shift` closes.
    least = cost(shift)
    reach = math.sqrt(least) / TWO_PI  # at most 1/2
    # Between two clouds it is piecewise linear, and a rough search isolates the lowest kink.
    are_clouds = isinstance(first, Atoms) and isinstance(second, Atoms)
    share = 1e-3 if are_clouds else 1e-6
    while reach > 1e-16:
        found = minimize_scalar(
            cost_near, bounds=(-1, 1), args=(shift, reach), options={"xatol": share}
        )
        shift, reach, least = shift + found.x * reach, 3 * share * reach, min(least, found.fun)
        if are_clouds:
            lowest, highest = _kinks(levels[1::2], other_levels, shift - reach, shift + reach)
            if highest - lowest < 1e-12:
                least = min(least, cost(lowest))
                break
        if max(cost(shift - reach), cost(shift + reach)) <= (1 + 1e-10) * least:
            break
    return math.sqrt(min(least, cost(0.0)))


def _kinks(levels: Array, others: Array, low: float, high: float) -> tuple[float, float]:
    """The least shift above `low`, and the greatest below `high`, at which two levels meet."""
    above, below = others.searchsorted([levels + low, levels + high])
    return (
        float(np.min(others.take(above, mode="clip") - levels)),
        float(np.max(others[below - 1] - levels)),
    )


def _mean(levels: Array, places: Array) -> float:
    return float(np.sum(np.diff(levels) * (places[1:] + places[:-1]))) / 2
