"""The risk and gradient of f = Φa, in one pass over a stored matrix Φ with a row for each sample.

Φ is padded with zeros, to whole cache lines in a row and to a multiple of `TILE_UNIT` rows.
"""

from typing import NamedTuple

from .indirect import call_at
from .jit import FloatArray, inline, kernel
from .layer import TILE_UNIT, copy_run
from .losses import apply_loss
from .simd import full_like, item, line_lanes, load_lines, store, total

TILE = 2 * TILE_UNIT  # samples at a time, with several outputs


class Table(NamedTuple):
    """Φ, and one thread's flat work arrays."""

    matrix: FloatArray
    weights: FloatArray  # a row for each feature
    pulled: FloatArray  # a row for each output
    sums: FloatArray
    cotangents: FloatArray
    output_factor: float
    cotangent_factor: float
    multiply: int  # the address of `product.multiply`


@inline
def _one_output(
    table: Table, first: int, loss: int, labels: FloatArray, outputs: FloatArray
) -> float:
    """Four rows at a time, so that they are still in the cache when they are pulled back."""
    matrix, size, lanes = table.matrix, table.matrix.shape[1], line_lanes(table.matrix)
    zero, slopes, summed = full_like(load_lines(matrix, 0, 1), 0.0), table.cotangents, 0.0
    for i in range(0, outputs.shape[0], 4):
        row, s0, s1, s2, s3 = (first + i) * size, zero, zero, zero, zero
        for k in range(0, size, lanes):
            a = load_lines(table.weights, k, 1)
            s0 += a * load_lines(matrix, row + k, 1)
            s1 += a * load_lines(matrix, row + size + k, 1)
            s2 += a * load_lines(matrix, row + 2 * size + k, 1)
            s3 += a * load_lines(matrix, row + 3 * size + k, 1)
        own, totals = outputs[i : i + 4], (total(s0), total(s1), total(s2), total(s3))
        for j in range(own.shape[0]):
            own[j, 0] = table.output_factor * totals[j]
        summed += apply_loss(loss, own, labels[i : i + 4], table.cotangent_factor, slopes)
        c0, c1, c2, c3 = slopes[0], slopes[1], slopes[2], slopes[3]
        for k in range(0, size, lanes):
            pulled = load_lines(table.pulled, k, 1) + c0 * load_lines(matrix, row + k, 1)
            pulled += c1 * load_lines(matrix, row + size + k, 1)
            pulled += c2 * load_lines(matrix, row + 2 * size + k, 1)
            store(table.pulled, k, pulled + c3 * load_lines(matrix, row + 3 * size + k, 1))
    return summed


@inline
def _several_outputs(
    table: Table, first: int, loss: int, labels: FloatArray, outputs: FloatArray
) -> float:
    size, lanes = table.matrix.shape[1], line_lanes(table.matrix)
    matrix = table.matrix.reshape(table.matrix.size)
    count, width, summed = outputs.shape[1], table.weights.size // size, 0.0
    for start in range(0, outputs.shape[0], TILE):
        own, row = outputs[start : start + TILE], (first + start) * size
        rows, out = (matrix, row, size, 1), (table.sums, 0, width, lanes)
        weights = (table.weights, 0, width, lanes)
        call_at(table.multiply, (size, rows, weights, out, len(own), width // lanes, False))
        for i in range(len(own)):
            copy_run(count, table.output_factor, table.sums, i * width, own, i * count)
        summed += apply_loss(
            loss, own, labels[start : start + TILE], table.cotangent_factor, table.cotangents
        )
        slopes, out = (table.cotangents, 0, 1, count), (table.pulled, 0, size, lanes)
        lines = (matrix, row, size, lanes)
        call_at(table.multiply, (len(own), slopes, lines, out, count, size // lanes, True))
    return summed


@kernel
def sweep_table(
    table: Table,
    first: int,
    outputs: FloatArray,
    gradient: FloatArray,
    add: bool,
    w: FloatArray,
    loss: int,
    labels: FloatArray,
) -> float:
    """The summed loss of the samples from `first` on, with their outputs and their gradient.

    That and w lie as [line of features, output, feature].
    """
    size, lanes, count = table.matrix.shape[1], line_lanes(w), outputs.shape[1]
    width = table.weights.size // size
    for line in range(size // lanes):
        for c in range(count):
            place = (line * count + c) * lanes
            if count == 1:
                store(table.weights, line * lanes, load_lines(w, place, 1))
            else:
                for lane in range(lanes):
                    table.weights[(line * lanes + lane) * width + c] = item(w, place + lane)
            before = load_lines(gradient, place, 1)
            store(table.pulled, c * size + line * lanes, before if add else full_like(before, 0.0))
    own = labels[first : first + outputs.shape[0]]
    if count == 1:
        summed = _one_output(table, first, loss, own, outputs)
    else:
        summed = _several_outputs(table, first, loss, own, outputs)
    for line in range(size // lanes):
        for c in range(count):
            pulled = load_lines(table.pulled, c * size + line * lanes, 1)
            store(gradient, (line * count + c) * lanes, pulled)
    return summed
