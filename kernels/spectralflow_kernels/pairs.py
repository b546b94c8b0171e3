"""Sums over pairs of points on the circle, for a function given as cubic pieces."""

from .jit import Array, kernel

_ON_EDGE = 1e-9  # in cells


@kernel
def pair_sums(
    pieces: Array, points: Array, sources: Array, weights: Array, values: Array, slopes: Array
) -> None:
    """Σ weight·g(point − source) and its derivative, at each point.

    Lengths are in cells, and positions lie in [0, cells]; the count of cells is a power of two.
    At a cell's edge the slope is the mean of both sides, so equal particles exert no force.
    """
    cells = pieces.shape[0]
    for i in range(points.size):
        point = points[i] + (cells + _ON_EDGE)
        value = slope = 0.0
        for j in range(sources.size):
            shifted = point - sources[j]
            whole = int(shifted)
            u = shifted - whole - _ON_EDGE
            cell = whole & (cells - 1)
            cubic = pieces[cell, 3] * u
            quadratic = (cubic + pieces[cell, 2]) * u
            linear = quadratic + pieces[cell, 1]
            derivative = linear + quadratic + cubic * u
            if u < _ON_EDGE:
                left = (cell - 1) & (cells - 1)
                before = pieces[left, 1] + 2 * pieces[left, 2] + 3 * pieces[left, 3]
                derivative = 0.5 * (derivative + before)
            value += weights[j] * (linear * u + pieces[cell, 0])
            slope += weights[j] * derivative
        values[i], slopes[i] = value, slope
