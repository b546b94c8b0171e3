"""Quantiles, and the Wasserstein distance on the circle."""

import math
from collections.abc import Callable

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
    levels, places = quantile_curve(first)
    other_levels, other_places = quantile_curve(second)
    shift = (_mean(levels, places) - _mean(other_levels, other_places)) / TWO_PI
    turns = np.arange(-2.0, 3.0)[:, None]  # which cover every shift that is tried
    other_levels = (other_levels + turns).ravel()
    other_places = (other_places + TWO_PI * turns).ravel()

    def cost(shift: float) -> float:
        skip = max(0, int(np.searchsorted(other_levels, shift)) - 1)
        return transport_cost(levels + shift, places, other_levels[skip:], other_places[skip:])

    # The cost is at least the square of the gap between the means, which `shift` closes.
    least = cost(shift)
    reach = math.sqrt(least) / TWO_PI  # at most 1/2
    # Between two clouds it is piecewise linear, and a rough search isolates the lowest kink.
    are_clouds = isinstance(first, Atoms) and isinstance(second, Atoms)
    share = 1e-3 if are_clouds else 1e-6
    while reach > 1e-16:
        shift, found = _minimum(cost, shift, reach, share)
        reach, least = 3 * share * reach, min(least, found)
        if are_clouds:
            lowest, highest = _kinks(levels[1::2], other_levels, shift - reach, shift + reach)
            if highest - lowest < 1e-12:
                least = min(least, cost(lowest))
                break
        if max(cost(shift - reach), cost(shift + reach)) <= (1 + 1e-10) * least:
            break
    return math.sqrt(min(least, cost(0.0)))


def _minimum(
    cost: Callable[[float], float], centre: float, reach: float, share: float
) -> tuple[float, float]:
    """The place and value of a convex function's minimum near `centre`, to share·reach.

    It takes the vertex of a parabola through a bracket, or a golden section if that has not been
    shrinking the bracket. SciPy's like routine takes longer to import than most comparisons do.
    """
    a, b, c = -1.0, 0.0, 1.0  # in units of `reach`; b has the least cost of all that were tried
    at_a, at_b, at_c = (cost(centre + offset * reach) for offset in (a, b, c))
    widths = [math.inf, math.inf]
    while (width := c - a) > 2 * share:
        left, right = (b - a) * (at_c - at_b), (c - b) * (at_a - at_b)
        longer = c - b if c - b > b - a else a - b
        step = 0.382 * longer
        if left > 0 and right > 0 and width < widths[-2] / 2:
            step = ((c - b) * right - (b - a) * left) / (2 * (left + right))
        new = b + (step if abs(step) > share / 2 else math.copysign(share / 2, longer))
        if (at_new := cost(centre + new * reach)) < at_b:
            b, new, at_b, at_new = new, b, at_new, at_b
        if new < b:
            a, at_a = new, at_new
        else:
            c, at_c = new, at_new
        widths.append(width)
    return centre + b * reach, at_b


def _kinks(levels: Array, others: Array, low: float, high: float) -> tuple[float, float]:
    """The least shift above `low`, and the greatest below `high`, at which two levels meet."""
    above, below = others.searchsorted([levels + low, levels + high])
    return (
        float(np.min(others.take(above, mode="clip") - levels)),
        float(np.max(others[below - 1] - levels)),
    )


def _mean(levels: Array, places: Array) -> float:
    return float(np.sum(np.diff(levels) * (places[1:] + places[:-1]))) / 2
