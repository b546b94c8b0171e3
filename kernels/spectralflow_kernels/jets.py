"""A layer with one output, with its gradient and Laplacian in the inputs: sums of σ, σ′ and σ″.

The lanes hold samples, not neurons as in `layer`, so one activation serves all three sums.
"""

from typing import Any

from .indirect import call_at
from .jit import Array, FloatArray, kernel
from .simd import full_like, item, line_lanes, load_lines, store


@kernel
def list_neurons(
    w: FloatArray, rows: int, metric: Array, factor: float, neurons: FloatArray
) -> None:
    """From panels to a row for each neuron: b, the bias, factor·a, and that times Σ metric·b²."""
    lanes, dim = line_lanes(w), len(metric)
    for k in range(w.size // rows):
        start, square = k // lanes * rows * lanes + k % lanes, 0.0
        for j in range(rows - 1):
            neurons[k, j] = w[start + j * lanes]
        for j in range(dim):
            square += metric[j] * neurons[k, j] * neurons[k, j]
        neurons[k, dim + 1] = factor * w[start + (rows - 1) * lanes]
        neurons[k, dim + 2] = neurons[k, dim + 1] * square


@kernel
def jets(
    activation: Any,
    multiply: int,
    table: FloatArray,
    count: int,
    x: FloatArray,
    work: FloatArray,
    sums: FloatArray,
    slopes: FloatArray,
) -> None:
    """Write f into `sums`; or, if `slopes` has rows, Δf there and ∇f into `slopes`.

    `table` has the `count` rows of `list_neurons`, and `work` has room for a pair of lines for each
    of its rows and columns. `multiply` is the address of that kernel.
    """
    lanes, dim, stride = line_lanes(x), x.shape[1], table.shape[1]
    neurons, pair = table.reshape(table.size), 2 * lanes
    tile, hidden = work[: stride * pair], work[stride * pair :]
    zero = full_like(load_lines(tile, 0, 2), 0.0)
    first, second = activation.prepare(zero + activation.variance)
    store(tile, dim * pair, zero + 1.0)
    for start in range(0, x.shape[0], pair):
        taken = pair if start + pair <= x.shape[0] else x.shape[0] - start
        for i in range(taken):
            for j in range(dim):
                tile[j * pair + i] = item(x, (start + i) * dim + j)
        units, inputs = (hidden, 0, pair, lanes), (tile, 0, pair, lanes)
        call_at(multiply, (dim + 1, (neurons, 0, stride, 1), inputs, units, count, 2, False))
        summed = zero
        if slopes.size:
            for k in range(count):
                z, a = load_lines(hidden, k * pair, 2), k * stride + dim + 1
                slope = activation.evaluate(z, first, second)[1]
                summed += item(neurons, a + 1) * activation.bend(z, first, second)
                store(hidden, k * pair, item(neurons, a) * slope)
            call_at(multiply, (count, (neurons, 0, 1, stride), units, inputs, dim, 2, False))
            for i in range(taken):
                for j in range(dim):
                    slopes[start + i, j] = item(tile, j * pair + i)
        else:
            for k in range(count):
                value = activation.evaluate(load_lines(hidden, k * pair, 2), first, second)[0]
                summed += item(neurons, k * stride + dim + 1) * value
        store(hidden, 0, summed)
        for i in range(taken):
            sums[start + i] = item(hidden, i)
