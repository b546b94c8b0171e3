"""Walkers under an exponent f that is one layer, so that f, ∇f and Δf are sums of σ, σ′ and σ″.

The lanes hold walkers, not neurons as in `layer`, so one activation serves all three sums. A tile's
activations are a row of σ for each neuron, then one of its weight times σ′. A mean over symmetries
is just a wider layer.
"""

from typing import Any

from .indirect import call_at
from .jit import Array, FloatArray, inline, kernel, subroutine
from .runs import RUN, load_run, neuron_start, store_run
from .simd import Vector, full_like, item, line_lanes, load_lines, store, total, where_less
from .walkers import (
    LINES,
    Space,
    cut_tiles,
    measure_tile,
    propose_tile,
    read_tile,
    row,
    set_row,
    write_tile,
)


@kernel
def list_neurons(
    w: FloatArray, rows: int, scale: float, metric: Array, symmetries: Array, table: FloatArray
) -> None:
    """A row for each neuron under each symmetry: b, the bias, its weight, and that times Σ metric·b².

    The first symmetry is the identity.
    """
    lanes, dim, count = line_lanes(w), len(metric), len(table) // len(symmetries)
    for k in range(count):
        start, square = neuron_start(w, rows, k), 0.0
        for j in range(rows - 1):
            table[k, j] = item(w, start + j * lanes)
        for j in range(dim):
            square += metric[j] * table[k, j] * table[k, j]
        table[k, dim + 1] = scale / len(table) * item(w, start + (rows - 1) * lanes)
        table[k, dim + 2] = table[k, dim + 1] * square
        for copy in range(1, len(symmetries)):
            for j in range(dim + 3):
                entry = 0.0 if j < dim else table[k, j]
                for axis in range(dim if j < dim else 0):
                    entry += symmetries[copy, j, axis] * table[k, axis]
                table[copy * count + k, j] = entry


@subroutine
def _evaluate(
    activation: Any, multiply: int, table: FloatArray, tile: FloatArray, hidden: FloatArray,
    in_full: bool,
) -> tuple[Vector, Vector]:  # fmt: skip
    """f at a tile; and `in_full` also Δf, with the activations left in `hidden`."""
    lanes, (count, stride) = line_lanes(tile), table.shape
    dim, width = stride - 3, LINES * lanes
    f = laplacian = full_like(row(tile, 0), 0.0)
    first, second = activation.prepare(f + activation.variance)
    set_row(tile, dim, f + 1.0)
    scalars, inputs = (table.reshape(table.size), 0, stride, 1), tile.reshape(tile.size)
    units = (hidden.reshape(hidden.size), 0, width, lanes)
    call_at(multiply, (dim + 1, scalars, (inputs, 0, width, lanes), units, count, LINES, False))
    if not in_full:
        for k in range(count):
            value = activation.evaluate(row(hidden, k), first, second)[0]
            f += item(table, k * stride + dim + 1) * value
        return f, laplacian
    for k in range(count):
        z = row(hidden, k)
        value, slope = activation.evaluate(z, first, second)
        f += item(table, k * stride + dim + 1) * value
        laplacian += item(table, k * stride + dim + 2) * activation.bend(z, first, second)
        set_row(hidden, k, value)
        set_row(hidden, count + k, item(table, k * stride + dim + 1) * slope)
    return f, laplacian


@subroutine
def _follow(margin: Vector, here: FloatArray, there: FloatArray, rows: int) -> None:
    """Copy the lanes in which the margin is negative."""
    for j in range(rows):
        # Adding 0 keeps LLVM from using a masked store, which is very slow on AMD processors.
        set_row(here, j, where_less(margin, 0.0, row(there, j), row(here, j)) + 0.0)


@kernel
def walk(
    activation: Any, multiply: int, space: Space, table: FloatArray, work: FloatArray,
    hidden: FloatArray, kept: FloatArray, z: FloatArray, moves: FloatArray,
    sums: Array, x: Array, first: int, last: int,
) -> None:  # fmt: skip
    """Move these walkers and write their f; and unless `x` is empty, all that `measure_tile` does.

    `moves` holds a key, the number of the first move, and how many they are.
    `hidden` has room for two tiles' activations. Each tile's are left in `kept`, unless that is
    empty. `multiply` is the address of that kernel.
    """
    tiles, lanes, in_full = cut_tiles(space, work), line_lanes(z), x.size > 0
    (count, stride), dim, width = table.shape, z.shape[1], LINES * lanes
    for start in range(first, last, width):
        points, own = z[start : start + width], kept[start // width] if kept.size else hidden[0]
        read_tile(points, tiles.here)
        f, laplacian = _evaluate(activation, multiply, table, tiles.here, own, in_full)
        for move in range(moves[1], moves[1] + moves[2]):
            propose_tile(space, tiles, moves[0], move, start)
            new = _evaluate(activation, multiply, table, tiles.there, hidden[1], in_full)
            margin = 2.0 * (f - new[0]) - row(tiles.chances, 0)
            f, laplacian = (
                where_less(margin, 0, new[0], f),
                where_less(margin, 0, new[1], laplacian),
            )
            _follow(margin, tiles.here, tiles.there, dim)
            _follow(margin, own, hidden[1], 2 * count if in_full else 0)
        if moves[2]:
            write_tile(tiles.here, points)
        store_run(sums, start, len(points), f)
        if in_full:
            scalars = (table.reshape(table.size), 0, 1, stride)
            slopes = (own.reshape(own.size), count * width, width, lanes)
            out = (tiles.slopes.reshape(tiles.slopes.size), 0, width, lanes)
            call_at(multiply, (count, scalars, slopes, out, dim, LINES, False))
            set_row(tiles.slopes, dim, laplacian)
            measure_tile(space, tiles, sums, x, start, len(points))


@inline
def _write_gradient(
    symmetries: Array, totals: FloatArray, rows: int, scale: float, factor: float, out: FloatArray
) -> None:
    """From each neuron's sums under each symmetry to the panels."""
    lanes, (copies, dim, _) = line_lanes(out), symmetries.shape
    count, size = len(totals) // copies, totals.shape[1]
    for k in range(count):
        start, outer = neuron_start(out, rows, k), 0.0
        for j in range(rows - 1):
            inner = 0.0 + totals[k, j]
            for copy in range(1, copies):
                inner += 0.0 if j < dim else totals[copy * count + k, j]
                for axis in range(dim if j < dim else 0):
                    inner += symmetries[copy, axis, j] * totals[copy * count + k, axis]
            out[start + j * lanes] = factor * count * inner
        for copy in range(copies):
            outer += total(load_lines(totals, (copy * count + k + 1) * size - lanes, 1))
        out[start + (rows - 1) * lanes] = factor * scale / copies * outer


@kernel
def pull_back(
    multiply: int, rows: int, scale: float, symmetries: Array, kept: FloatArray, z: FloatArray,
    cotangents: FloatArray, inputs: FloatArray, totals: FloatArray, gradient: FloatArray,
    first: int, last: int,
) -> None:  # fmt: skip
    """These walkers' part in the gradient of the mean of cotangent·f, from what `walk` kept.

    `cotangents` is padded with zeros to whole tiles. `inputs` has a row of whole lines for each
    walker of a tile, and `totals` one for each neuron, with a further line for the gradient of a.
    """
    lanes, dim, (count, size) = line_lanes(z), z.shape[1], totals.shape
    width, length = LINES * lanes, size - lanes
    for start in range(first, last, width):
        own, taken = kept[start // width], len(z[start : start + width])
        for i in range(taken):
            cotangent = item(cotangents, start + i)
            for j in range(0, dim, RUN):
                point = load_run(z, (start + i) * dim + j, dim - j)
                store_run(inputs, i * length + j, RUN, cotangent * point)
            inputs[i, dim] = cotangent
        slopes = (own.reshape(own.size), count * width, width, 1)
        lines = (inputs.reshape(inputs.size), 0, length, lanes)
        out = (totals.reshape(totals.size), 0, size, lanes)
        call_at(multiply, (taken, slopes, lines, out, count, length // lanes, start > first))
        for k in range(count):
            summed = load_lines(totals, k * size + length, 1)
            summed = summed if start > first else full_like(summed, 0.0)
            for i in range(0, width, lanes):
                summed += load_lines(cotangents, start + i, 1) * load_lines(own, k * width + i, 1)
            store(totals, k * size + length, summed)
    _write_gradient(symmetries, totals, rows, scale, 1 / len(z), gradient)
