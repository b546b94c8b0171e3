"""Metropolis walkers on |φ|² = q·exp(2f), where q is a mixture of Gaussians.

They go through in tiles, whose rows have a lane for each walker. A mixture of just one is the
standard normal, for which no matrices are needed.
"""

import math
from typing import NamedTuple

from .elementary import decay
from .jit import Array, FloatArray, inline, kernel, subroutine
from .normals import exponential, fill_normals, subkey, uniform_pairs
from .runs import store_run
from .simd import (
    BLOCK,
    Vector,
    full_like,
    item,
    line_lanes,
    load_lines,
    square_root,
    store,
    where_less,
)

LINES = 4  # in a row of a tile


class Space(NamedTuple):
    """q and the Laplacian in the coordinates z. The first five have a row for each Gaussian."""

    weights: Array
    log_heights: Array
    means: Array
    factors: Array  # z = mean + normals @ factor
    whiteners: Array  # the factors' inverses
    metric: Array  # Δ = Σⱼ metricⱼ·∂ⱼ²
    frame: Array  # x = (z, 1) @ frame


class Tiles(NamedTuple):
    here: FloatArray  # z, and a row to spare
    there: FloatArray  # likewise the proposals
    slopes: FloatArray  # ∇f, or any other row for each axis
    chances: FloatArray  # Metropolis's threshold, then three uniform numbers
    shares: FloatArray  # of each Gaussian in q
    places: FloatArray  # z's normals in each


def tile_rows(gaussians: int, dim: int) -> int:
    """How many `cut_tiles` needs."""
    return (3 + gaussians) * (dim + 1) + 4


@inline
def cut_tiles(space: Space, work: FloatArray) -> Tiles:
    size, gaussians = len(space.metric) + 1, len(space.weights)
    rest = work[3 * size + 4 :]
    return Tiles(
        work[:size], work[size : 2 * size], work[2 * size : 3 * size],
        work[3 * size : 3 * size + 4], rest[:gaussians], rest[gaussians:],
    )  # fmt: skip


@inline
def row(tile: FloatArray, index: int) -> Vector:
    return load_lines(tile, index * LINES * line_lanes(tile), LINES)


@inline
def set_row(tile: FloatArray, index: int, values: Vector) -> None:
    store(tile, index * LINES * line_lanes(tile), values)


@subroutine
def read_tile(points: FloatArray, tile: FloatArray) -> None:
    """The lanes beyond the points are 0."""
    count, dim = points.shape
    for j in range(dim):
        set_row(tile, j, full_like(row(tile, j), 0.0))
        for i in range(count):
            tile[j, i] = item(points, i * dim + j)


@subroutine
def write_tile(tile: FloatArray, points: FloatArray) -> None:
    for j in range(points.shape[1]):
        for i in range(points.shape[0]):
            points[i, j] = tile[j, i]


@subroutine
def _locate(space: Space, tiles: Tiles) -> None:
    """Fill in the places and shares."""
    dim, shares = len(space.metric), tiles.shares
    summed = full_like(row(shares, 0), 0.0)
    highest = summed - math.inf
    for k in range(len(shares)):
        height = full_like(summed, space.log_heights[k])
        for column in range(dim):
            place = full_like(summed, 0.0)
            for j in range(dim):
                place += (row(tiles.here, j) - space.means[k, j]) * space.whiteners[k, j, column]
            set_row(tiles.places, k * dim + column, place)
            height -= 0.5 * place * place
        set_row(shares, k, height)
        highest = where_less(highest, height, height, highest)
    for k in range(len(shares)):
        set_row(shares, k, decay(row(shares, k) - highest))
        summed += row(shares, k)
    for k in range(len(shares)):
        set_row(shares, k, row(shares, k) / summed)


@subroutine
def propose_tile(space: Space, tiles: Tiles, key: int, move: int, start: int) -> None:
    """Crank-Nicolson proposals, which are reversible under q, for the walkers from `start` on.

    Each keeps a random part of its place within its own Gaussian, and lands in any of them. So
    there is no step to tune, and barriers are no obstacle.
    """
    dim, gaussians, there, chances = (
        len(space.metric),
        len(space.weights),
        tiles.there,
        tiles.chances,
    )
    width, key = there.shape[1], subkey(key, move)
    fill_normals(subkey(key, 0), start * dim // 2, there, 0, dim * width)
    for pair in range(2 if gaussians > 1 else 1):
        for i in range(0, width, BLOCK):
            one, other = uniform_pairs(subkey(key, 1 + pair), start + i)
            store_run(chances, 2 * pair * width + i, BLOCK, one if pair else exponential(one))
            store_run(chances, (2 * pair + 1) * width + i, BLOCK, other)
    fresh = 1.5 * row(chances, 1)
    fresh = where_less(fresh, 1.0, fresh, 1.0)
    kept = square_root(1.0 - fresh * fresh)
    if gaussians == 1:
        for j in range(dim):
            set_row(there, j, kept * row(tiles.here, j) + fresh * row(there, j))
        return
    # Each picks the last Gaussian before which the shares add up to less than its chance.
    _locate(space, tiles)
    for j in range(dim):
        left = place = row(chances, 2)
        for k in range(gaussians):
            place = where_less(left, 0.0, place, row(tiles.places, k * dim + j))
            left -= row(tiles.shares, k)
        set_row(tiles.slopes, j, kept * place + fresh * row(there, j))
    left = row(chances, 3)
    for k in range(gaussians):
        for j in range(dim):
            landing = full_like(left, space.means[k, j])
            for axis in range(dim):
                landing += row(tiles.slopes, axis) * space.factors[k, axis, j]
            set_row(there, j, where_less(left, 0.0, row(there, j), landing))
        left -= space.weights[k]


@inline
def _log_derivatives(space: Space, tiles: Tiles, j: int) -> tuple[Vector, Vector]:
    """The first two of log q along axis j, at the points last located."""
    dim = len(space.metric)
    first = second = full_like(row(tiles.shares, 0), 0.0)
    for k in range(len(space.weights)):
        pull, precision = full_like(first, 0.0), 0.0
        for column in range(dim):
            entry = space.whiteners[k, j, column]
            pull -= entry * row(tiles.places, k * dim + column)
            precision += entry * entry
        first += row(tiles.shares, k) * pull
        second += row(tiles.shares, k) * (pull * pull - precision)
    return first, second - first * first


@subroutine
def measure_tile(space: Space, tiles: Tiles, sums: Array, x: Array, start: int, count: int) -> None:
    """From ∇f, and Δf in the spare row after it, write these walkers' x and last two `sums`.

    The rows of `sums` are f; −Δφ/φ; and Δf + 2∇f·∇log φ, whose mean under |φ|² is 0 by parts.
    """
    dim, is_mixed = len(space.metric), len(space.weights) > 1
    if is_mixed:
        _locate(space, tiles)
    kinetic = balance = row(tiles.slopes, dim)
    for j in range(dim):
        first, second = 0.0 - row(tiles.here, j), full_like(kinetic, -1.0)
        if is_mixed:
            first, second = _log_derivatives(space, tiles, j)
        whole = row(tiles.slopes, j) + 0.5 * first
        kinetic += space.metric[j] * (0.5 * second + whole * whole)
        balance += 2.0 * space.metric[j] * row(tiles.slopes, j) * whole
    store_run(sums, sums.shape[1] + start, count, 0.0 - kinetic)
    store_run(sums, 2 * sums.shape[1] + start, count, balance)
    points = x[start:]
    for column in range(dim):
        offset, centre = full_like(kinetic, 0.0), space.frame[dim, column]
        for j in range(dim):
            offset += row(tiles.here, j) * space.frame[j, column]
        set_row(tiles.there, 0, offset)
        for i in range(count):
            points[i, column] = centre + tiles.there[0, i]


@kernel
def propose(
    space: Space, work: FloatArray, key: int, move: int, z: FloatArray, proposed: FloatArray,
    thresholds: FloatArray,
) -> None:  # fmt: skip
    """A proposal is to be accepted if it lowers 2f by less than its threshold."""
    tiles, width = cut_tiles(space, work), work.shape[1]
    for start in range(0, len(z), width):
        read_tile(z[start : start + width], tiles.here)
        propose_tile(space, tiles, key, move, start)
        write_tile(tiles.there, proposed[start : start + width])
        store_run(thresholds, start, len(z) - start, row(tiles.chances, 0))


@kernel
def measure(
    space: Space, work: FloatArray, z: FloatArray, derivatives: FloatArray, sums: Array, x: Array
) -> None:
    """`measure_tile` for all the walkers. A row of `derivatives` is ∇f and then Δf."""
    tiles, width = cut_tiles(space, work), work.shape[1]
    for start in range(0, len(z), width):
        own = z[start : start + width]
        read_tile(own, tiles.here)
        read_tile(derivatives[start : start + width], tiles.slopes)
        measure_tile(space, tiles, sums, x, start, len(own))


@kernel
def centre_twice(energies: Array, sums: Array, scale: float, out: Array) -> float:
    """Write 2·(E − Ē), times n/(n − 1) since Ē comes from the same n. Returns the roughness.

    That is the spread of E, plus `scale` times that of f, whose cliffs may fall between the points.
    """
    count, mean, squares, cliffs = len(energies), 0.0, 0.0, 0.0
    for i in range(count):
        mean += energies[i]
        cliffs += (sums[0, i] - sums[0, 0]) ** 2
    mean /= count
    for i in range(count):
        squares += (energies[i] - mean) ** 2
        out[i] = 2 * count / (count - 1) * (energies[i] - mean)
    return math.sqrt(squares / count) + scale * math.sqrt(cliffs / count)
