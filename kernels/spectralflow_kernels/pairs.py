"""Sums over pairs of points on the circle, for a function given as cubic pieces."""

import math

from .jit import Array, kernel
from .simd import full_like, largest, load, nearest_integer, table_rows, total, where_less

_ON_EDGE = 1e-9  # in cells
LANES = 4  # `pair_sums` takes its sources in multiples of this


@kernel
def pair_sums(
    pieces: Array, points: Array, sources: Array, weights: Array, values: Array, slopes: Array
) -> None:
    """Σ weight·g(point − source) and its derivative, at each point.

    `pieces` has four coefficients for each of a power-of-two number of cells. At a cell's edge
    the slope is the mean of both sides, so equal particles exert no force on each other.
    """
    per_radian = pieces.shape[0] / (2 * math.pi)
    for i in range(points.size):
        value = slope = full_like(load(weights, 0, LANES), 0.0)
        point = points[i]
        for j in range(0, sources.size, LANES):
            place = (point - load(sources, j, LANES)) * per_radian
            cell = nearest_integer(place + (_ON_EDGE - 0.5))
            u = place - cell
            constant, a, b, c = table_rows(pieces, cell)
            quadratic = (c * u + b) * u
            derivative = a + 2.0 * quadratic + c * u * u
            weight = load(weights, j, LANES)
            value += weight * ((quadratic + a) * u + constant)
            if largest(0.0 - u) > -2 * _ON_EDGE:
                _, a, b, c = table_rows(pieces, cell - 1.0)
                mean = 0.5 * (derivative + a + 2.0 * b + 3.0 * c)
                derivative = where_less(u, 2 * _ON_EDGE, mean, derivative)
            slope += weight * derivative
        values[i], slopes[i] = total(value), total(slope) * per_radian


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
