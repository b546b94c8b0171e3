"""The tangent kernel of a mean-field layer."""

import numpy as np

from ..activations import Activation
from ..arrays import FloatArray
from .layout import Parameters

_NEURONS_AT_ONCE = 256


def layer_tangent_kernel(
    activation: Activation,
    smoothing: float,
    parameters: Parameters,
    x: FloatArray,
    other: FloatArray,
    rates: dict[str, float],
    sphere: bool,
) -> FloatArray:
    """Θ(x, x′), the mean over neurons of ∇φ(x) times the velocity that x′ drives."""
    m, has_bias = len(parameters["b"]), "bias" in parameters
    outer = parameters["a"].reshape(m, -1)
    outputs = outer.shape[1]
    overlap = rates["b"] * (x @ other.T) + rates.get("bias", 0.0)
    kernel = np.zeros((len(x), len(other), outputs, outputs), x.dtype)

    def activate(points: FloatArray, part: slice) -> tuple[FloatArray, FloatArray, FloatArray]:
        along = points @ parameters["b"][part].T
        variance = smoothing**2 * ((points**2).sum(axis=1, keepdims=True) + has_bias)
        z = along + parameters["bias"][part] if has_bias else along
        return along, *activation.apply(z, variance if smoothing else None)

    for part in (slice(k, k + _NEURONS_AT_ONCE) for k in range(0, m, _NEURONS_AT_ONCE)):
        (along, value, slope), (other_along, other_value, other_slope) = (
            activate(points, part) for points in (x, other)
        )
        left = rates["a"] * value
        if "u" in parameters:  # section 5.3, where b also moves along −u·g
            u = parameters["u"][part]
            pushed = rates["b"] * (x @ u[:, : x.shape[1]].T)
            pushed += rates["bias"] * u[:, -1] if has_bias else 0
            left = left + outer[part, 0] * slope * pushed
        through_outer = left @ other_value.T
        for c, e in np.ndindex(outputs, outputs):
            weighted = slope * (outer[part, c] * outer[part, e])
            block = (weighted @ other_slope.T) * overlap + (c == e) * through_outer
            if sphere:
                block -= rates["b"] * ((weighted * along) @ (other_slope * other_along).T)
            kernel[:, :, c, e] += block
    kernel /= m
    return kernel
