"""The named losses, with their derivatives in the model's outputs."""

import math

from .elementary import decay
from .jit import FloatArray, inline, kernel
from .runs import RUN, load_run, store_run
from .simd import absolute, full_like, item, total

# With GIVEN the labels are the derivatives themselves, and the loss counts as 0.
GIVEN, SQUARED, LOGISTIC, SOFTMAX = range(4)


@inline
def _squared(outputs: FloatArray, labels: FloatArray, factor: float, slopes: FloatArray) -> float:
    summed = full_like(load_run(labels, 0, 1), 0.0)
    for i in range(0, outputs.size, RUN):
        left = outputs.size - i
        residual = load_run(outputs, i, left) - load_run(labels, i, left)
        store_run(slopes, i, left, factor * residual)
        summed += residual * residual
    return float(0.5 * total(summed))


@inline
def _logistic(outputs: FloatArray, labels: FloatArray, factor: float, slopes: FloatArray) -> float:
    """`slopes` holds exp(−|f|) at first."""
    summed = 0.0
    for i in range(outputs.size):
        f, y, small = item(outputs, i) + 0.0, item(labels, i) + 0.0, item(slopes, i) + 0.0
        side = 1.0 if f > 0 else 0.0
        slopes[i] = factor * ((side - y) + (1 - 2 * side) * small / (1 + small))
        summed += math.log1p(small) + (side - y) * f
    return summed


@inline
def _below_peaks(outputs: FloatArray, labels: FloatArray, gaps: FloatArray) -> float:
    """Write how far each output is below its row's greatest, and return Σ label·gap."""
    summed, classes = 0.0, outputs.shape[1]
    for row in range(0, outputs.size, classes):
        peak, own = item(outputs, row) + 0.0, 0.0
        for i in range(row + 1, row + classes):
            peak = item(outputs, i) if item(outputs, i) > peak else peak
        for i in range(row, row + classes):
            gaps[i] = gap = peak - item(outputs, i)
            own += item(labels, i) * gap
        summed += own
    return summed


@inline
def _softmax(outputs: FloatArray, labels: FloatArray, factor: float, slopes: FloatArray) -> float:
    """`slopes` holds exp(−gap) at first, and the gaps' part of the loss is left out."""
    summed, classes = 0.0, outputs.shape[1]
    for row in range(0, outputs.size, classes):
        shares = mass = 0.0
        for i in range(row, row + classes):
            shares, mass = shares + item(slopes, i), mass + item(labels, i)
        summed += mass * math.log(shares)
        inverse = 1 / shares
        for i in range(row, row + classes):
            slopes[i] = factor * (inverse * item(slopes, i) - item(labels, i))
    return summed


@kernel
def apply_loss(
    loss: int, outputs: FloatArray, labels: FloatArray, factor: float, slopes: FloatArray
) -> float:
    """The loss summed over the rows of `outputs`; the flat `slopes` get factor·its derivatives.

    The arrays are C-contiguous, and the labels of a classifier are probabilities.
    """
    if loss == GIVEN or outputs.size == 0:
        for i in range(outputs.size):
            slopes[i] = factor * item(labels, i)
        return 0.0
    if loss == SQUARED:
        return _squared(outputs, labels, factor, slopes)
    summed = _below_peaks(outputs, labels, slopes) if loss == SOFTMAX else 0.0
    for i in range(0, outputs.size, RUN):
        left = outputs.size - i
        gap = load_run(slopes, i, left) if loss == SOFTMAX else load_run(outputs, i, left)
        store_run(slopes, i, left, decay(0.0 - absolute(gap)))
    if loss == LOGISTIC:
        return _logistic(outputs, labels, factor, slopes)
    return summed + _softmax(outputs, labels, factor, slopes)
