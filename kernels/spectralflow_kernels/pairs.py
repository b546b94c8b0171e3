"""Sums over pairs of points on the circle, for a function given as cubic pieces."""

import math

from .jit import Array, kernel
from .simd import item

_ON_EDGE = 1e-9  # in cells
_FARTHEST = 2.0**52


@kernel
def pair_sums(
    pieces: Array, points: Array, sources: Array, weights: Array, values: Array, slopes: Array
) -> None:
    """Σ weight·g(point − source) and its derivative, at each point.

    `pieces` has four coefficients for each of a power-of-two number of cells. At a cell's edge
    the slope is the mean of both sides, so equal particles exert no force on each other.
    """
    cells = pieces.shape[0]
    per_radian = cells / (2 * math.pi)
    for i in range(points.size):
        point = points[i]
        value = slope = 0.0
        for j in range(sources.size):
            place = (point - item(sources, j)) * per_radian
            # A diverged run's NaN must reach the sums, and not the index.
            cell = math.floor(place + _ON_EDGE if abs(place) < _FARTHEST else 0.0)
            u, row = place - cell, 4 * (cell & (cells - 1))
            cubic = item(pieces, row + 3) * u
            quadratic = (cubic + item(pieces, row + 2)) * u
            linear = quadratic + item(pieces, row + 1)
            derivative = linear + quadratic + cubic * u
            if u < _ON_EDGE:
                left = (cell - 1) & (cells - 1)
                before = pieces[left, 1] + 2 * pieces[left, 2] + 3 * pieces[left, 3]
                derivative = 0.5 * (derivative + before)
            value += item(weights, j) * (linear * u + item(pieces, row))
            slope += item(weights, j) * derivative
        values[i], slopes[i] = value, slope * per_radian


@kernel
def arc_sums(
    arcs: Array, points: Array, sources: Array, weights: Array, values: Array, slopes: Array
) -> None:
    """Add the same sums in linear time, for g(θ) = Σ Re[(a + ib + cθ)·exp(iθ)] over θ > edge.

    Each row of `arcs` is (edge, a, b, c), with |edge| ≤ π, and the rows cancel beyond the last
    edge. `points` and `sources` have the rows (angle, cosine, sine), sorted in [0, 2π).
    """
    for arc in range(arcs.shape[0]):
        edge, a, b, c = arcs[arc, 0], arcs[arc, 1], arcs[arc, 2], arcs[arc, 3]
        plain = moment = 0j  # running sums of weight·exp(−is) and s·weight·exp(−is)
        j = 0
        turn = -2 * math.pi
        for i in range(values.size):
            point = points[0, i]
            while sources[0, j] + turn < point - edge:
                term = complex(weights[j] * sources[1, j], -weights[j] * sources[2, j])
                plain += term
                moment += (sources[0, j] + turn) * term
                j += 1
                if j == weights.size:
                    j = 0
                    turn += 2 * math.pi
            phase = complex(points[1, i], points[2, i])
            total = (complex(a + c * point, b) * plain - c * moment) * phase
            values[i] += total.real
            slopes[i] += c * (plain * phase).real - total.imag
