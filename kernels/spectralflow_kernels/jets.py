"""A layer with one output, with its gradient and Laplacian in the inputs: sums of σ, σ′ and σ″.

The lanes hold samples, not neurons as in `layer`, so one activation serves all three sums.
"""

from typing import Any

from .jit import Array, FloatArray, inline, kernel
from .product import ROWS, multiply_block
from .simd import full_like, item, line_lanes, load_lines, store

_FEW_INPUTS = 3  # up to this many, a block of ROWS products would be mostly padding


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


@inline
def _sum_slopes(
    neurons: FloatArray, count: int, dim: int, hidden: FloatArray, out: FloatArray
) -> None:
    """Σₖ bₖ·hiddenₖ, as a pair of lines for each input."""
    lanes, stride = line_lanes(out), neurons.shape[1]
    if dim <= _FEW_INPUTS:
        for j in range(dim):
            summed = full_like(load_lines(hidden, 0, 2), 0.0)
            for k in range(count):
                summed += item(neurons, k * stride + j) * load_lines(hidden, 2 * k * lanes, 2)
            store(out, 2 * j * lanes, summed)
        return
    for half in range(0, 2 * lanes, lanes):
        for j in range(0, dim, ROWS):
            scalars, lines = (neurons, j, 1, stride), (hidden, half, 2 * lanes)
            rows = (out, 2 * j * lanes + half, 2 * lanes)
            multiply_block(count, scalars, lines, rows, dim - j, False)


@kernel
def jets(
    activation: Any,
    neurons: FloatArray,
    count: int,
    x: FloatArray,
    work: FloatArray,
    sums: FloatArray,
    slopes: FloatArray,
) -> None:
    """Write f into `sums`; or, if `slopes` has rows, Δf there and ∇f into `slopes`.

    `neurons` has ROWS spare rows after the `count` that matter. `work` has room for a pair of
    lines for each of its rows and columns.
    """
    lanes, dim, stride = line_lanes(x), x.shape[1], neurons.shape[1]
    pair = 2 * lanes
    tile, hidden = work[: stride * pair], work[stride * pair :]
    zero = full_like(load_lines(tile, 0, 2), 0.0)
    first, second = activation.prepare(zero + activation.variance)
    store(tile, dim * pair, zero + 1.0)
    for start in range(0, x.shape[0], pair):
        taken = pair if start + pair <= x.shape[0] else x.shape[0] - start
        for i in range(taken):
            for j in range(dim):
                tile[j * pair + i] = item(x, (start + i) * dim + j)
        for half in range(0, pair, lanes):
            for k in range(0, count, ROWS):
                scalars, lines = (neurons, k * stride, stride, 1), (tile, half, pair)
                multiply_block(
                    dim + 1, scalars, lines, (hidden, k * pair + half, pair), ROWS, False
                )
        summed = zero
        if slopes.size:
            for k in range(count):
                z, a = load_lines(hidden, k * pair, 2), k * stride + dim + 1
                slope = activation.evaluate(z, first, second)[1]
                summed += item(neurons, a + 1) * activation.curvature(z, first, second)
                store(hidden, k * pair, item(neurons, a) * slope)
            _sum_slopes(neurons, count, dim, hidden, tile)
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
