"""The named losses, with their derivatives in the model's outputs."""

import math

from .jit import FloatArray, kernel
from .simd import item

# With GIVEN the labels are the derivatives themselves, and the loss counts as 0.
GIVEN, SQUARED, LOGISTIC, SOFTMAX = range(4)


@kernel
def apply_loss(
    loss: int, outputs: FloatArray, labels: FloatArray, factor: float, slopes: FloatArray
) -> float:
    """The loss summed over the rows of `outputs`; the flat `slopes` get factor·its derivatives.

    The arrays are C-contiguous, and the labels of a classifier are probabilities.
    """
    summed = 0.0
    if loss == GIVEN:
        for i in range(outputs.size):
            slopes[i] = factor * item(labels, i)
        return 0.0
    if loss == SQUARED:
        even = odd = 0.0  # two sums, so that neither waits for the other
        for i in range(outputs.size):
            residual = item(outputs, i) + 0.0 - item(labels, i)
            slopes[i] = factor * residual
            even, odd = odd, even + residual * residual
        return 0.5 * (even + odd)
    for i in range(outputs.shape[0]):
        log_total = 0.0
        if loss == SOFTMAX:
            peak, shares = outputs[i, 0], 0.0
            for c in range(outputs.shape[1]):
                peak = outputs[i, c] if outputs[i, c] > peak else peak
            for c in range(outputs.shape[1]):
                shares += math.exp(outputs[i, c] + 0.0 - peak)
            log_total = peak + math.log(shares)
        for c in range(outputs.shape[1]):
            f, y = outputs[i, c] + 0.0, labels[i, c] + 0.0  # in float64
            if loss == LOGISTIC:
                small = math.exp(-abs(f))
                side = 1.0 if f > 0 else 0.0
                slope = (side - y) + (1 - 2 * side) * small / (1 + small)
                summed += math.log1p(small) + (side - y) * f
            else:
                slope = math.exp(f - log_total) - y
                summed += y * (log_total - f)
            slopes[i * outputs.shape[1] + c] = factor * slope
    return summed
