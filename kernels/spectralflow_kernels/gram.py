"""The risk of f = Φa and its gradient, from the Gram matrix of the features or of the samples."""

from typing import NamedTuple

from .jit import Array, kernel
from .losses import apply_loss
from .simd import full_like, item, load, store, total
from .symmetric import LANES, Rows, multiply_rows


@kernel
def sweep_gram(rows: Rows, factors: tuple[float, float], gradient: Array, w: Array) -> float:
    """These rows' share of the summed squared loss and of its gradient, from ΦᵀΦ.

    Φ's last cache lines hold minus the labels, as features whose weight is 1 in their own output.
    The gradient and w lie as [line of features, output, feature]; `factors` are for w and for that.
    """
    weights, (outputs, size) = rows.vectors, rows.vectors.shape
    features = (size - outputs) // LANES * LANES
    for c in range(outputs):
        for k in range(0, features, LANES):
            store(weights, c * size + k, factors[0] * load(w, k * outputs + c * LANES, LANES))
        weights[c, features + c] = 1.0
    multiply_rows(rows)
    twice = full_like(load(w, 0, LANES), 0.0)
    for c in range(outputs):
        for k in range(0, size, LANES):
            product = load(rows.sums, c * size + k, LANES)
            twice += product * load(weights, c * size + k, LANES)
            if k < features:
                store(gradient, k * outputs + c * LANES, factors[1] * product)
    return float(0.5 * total(twice))


class Dual(NamedTuple):
    """The weights are a = (1 + γ)·a₀ + Φᵀα/n. A state is α, as [sample, output], and γ last."""

    first_outputs: Array  # Φa₀/m
    first_squares: Array  # one entry, n·‖a₀‖²/m
    outputs: Array
    labels: Array
    loss: int
    decay: float
    factor: float  # 1/nm


@kernel
def sweep_samples(rows: Rows, state: Array, samples: int) -> None:
    """These rows' share of ΦΦᵀα."""
    outputs, size = rows.vectors.shape
    if outputs == 1:
        for i in range(0, samples, LANES):
            store(rows.vectors, i, load(state, i, LANES))
    else:
        for i in range(samples):
            for c in range(outputs):
                store(rows.vectors, c * size + i, load(state, i * outputs + c, 1))
    multiply_rows(rows)


@kernel
def dual_gradient(dual: Dual, sums: Array, gradient: Array, state: Array) -> float:
    """From each thread's `sums`: the summed energy, and the gradient in a, in the state's terms."""
    (samples, count), (threads, _, _, size) = dual.labels.shape, sums.shape
    outputs, first, kept = dual.outputs, dual.first_outputs, 1 + state[state.size - 1]
    for c in range(count):
        for i in range(c * size, c * size + samples, LANES):
            product = load(sums, i, LANES)
            for thread in range(1, threads):
                product += load(sums, thread * sums[0].size + i, LANES)
            store(sums, i, dual.factor * product)
    if count == 1:
        for i in range(0, samples, LANES):
            store(outputs, i, kept * load(first, i, LANES) + load(sums, i, LANES))
    else:
        for i in range(samples):
            for c in range(count):
                outputs[i, c] = kept * first[i, c] + item(sums, c * size + i)
    summed = apply_loss(dual.loss, outputs[:samples], dual.labels, 1.0, gradient)
    if dual.decay == 0:
        return summed
    squares = full_like(load(state, 0, LANES), 0.0)
    for i in range(0, samples * count, LANES):
        own = load(state, i, LANES)
        squares += own * (kept * load(first, i, LANES) + load(outputs, i, LANES))
        store(gradient, i, load(gradient, i, LANES) + dual.decay * own)
    gradient[state.size - 1] = dual.decay * kept
    return float(summed + dual.decay / 2 * (total(squares) + kept * kept * dual.first_squares[0]))
