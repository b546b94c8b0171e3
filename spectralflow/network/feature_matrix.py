"""The features of a network that is linear in its trained parameters."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..singular import product
from ..threads import spread
from .layer import Layer
from .network import Network

_ENTRIES_AT_ONCE = 2**15  # which stay in the cache between the product and the activation


def feature_matrix(network: Network, w: Array, x: Array, names: Sequence[str]) -> Array:
    """Φ, whose columns are the neurons of each name in turn: f(x) = Φ·weights/m + the rest.

    All outputs have the same features.
    """
    packing, m = network.packing, network.packing.neurons
    if isinstance(network, Layer):
        return _of_layer(network, w, x)
    matrix = np.empty((len(x), len(names) * m))
    first_output, share = np.eye(1, network.outputs), np.empty((m, network.outputs))
    for i, row in enumerate(matrix):
        gradient = network.pullback(w, x[i : i + 1], first_output).sum(axis=0)
        for k, name in enumerate(names):
            row[k * m : (k + 1) * m] = packing.read(gradient, name, share)[:, 0]
    return matrix


def _of_layer(layer: Layer, w: Array, x: Array) -> Array:
    """The longer axis is the contiguous one, which saves LAPACK a copy."""
    inner = layer.layout.matrix(w, "b")
    if "bias" in layer.layout.shapes:
        inner = np.column_stack([inner, layer.layout.matrix(w, "bias")])
        x = np.column_stack([x, np.ones(len(x))])
    variances = layer.smoothing**2 * np.einsum("ij,ij->i", x, x)[:, None]
    is_tall = len(x) >= len(inner)
    lines = (product(x, inner.T) if is_tall else product(inner, x.T)).T
    variances = np.broadcast_to(variances.T if is_tall else variances, lines.shape)
    step = 1 + _ENTRIES_AT_ONCE // lines.shape[1]

    def activate(part: slice) -> None:
        for start in range(*part.indices(len(lines))[:2], step):
            block = slice(start, start + step)
            values, _ = layer.activation.apply(
                lines[block], variances[block] if layer.smoothing else None
            )
            np.multiply(values, layer.scale, out=lines[block])

    seconds = lines.size * layer.activation.seconds(layer.smoothing > 0)
    spread(activate, len(lines), seconds, unit=step)
    return lines.T if is_tall else lines
