"""A network's gradient and Laplacian in its inputs."""

from collections.abc import Callable
from functools import partial

import numpy as np

from spectralflow_kernels.walkers import derivative_weights

from ..activations import CompiledActivation
from ..arrays import Array, FloatArray
from .layer import Layer
from .layout import Layout
from .network import Network

# From the packed parameters and n inputs to ∇f, (n, d), and Σⱼ metricⱼ·∂ⱼ²f, (n,).
Derivatives = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def input_derivatives(network: Network, metric: Array) -> Derivatives:
    """For a smooth network with one output, whose inputs are of order 1."""
    if (
        isinstance(network, Layer)
        and isinstance(network.activation, CompiledActivation)
        and not (network.smoothing or network.bare)
    ):
        return _by_layers(network, network.activation, metric)
    return partial(_by_differences, network, metric)


def _by_layers(layer: Layer, activation: CompiledActivation, metric: Array) -> Derivatives:
    """∇f is a layer with σ′, and Δf one with σ″."""
    layout = layer.layout
    wide = Layout(layout.shapes | {"a": (len(metric),)}, layout.neurons, layout.dtype)
    slope = Layer(activation._differentiated(1), wide, scale=layer.scale)
    laplacian = Layer(activation._differentiated(2), layout, scale=layer.scale)
    first, second = wide.pack({}), layout.pack({})

    def derivatives(w: FloatArray, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        derivative_weights(w[: layout.used], metric, layout.rows, layout.lanes, first, second)
        return slope.forward(first, x), laplacian.forward(second, x).ravel()

    return derivatives


def _by_differences(
    network: Network, metric: Array, w: FloatArray, x: FloatArray
) -> tuple[FloatArray, FloatArray]:
    step = 2.0**-12 if w.dtype == np.float64 else 2.0**-6  # balances truncation and rounding
    middle = network.forward(w, x).ravel()
    slopes, laplacians = np.empty_like(x), np.zeros_like(middle)
    for j, shift in enumerate(step * np.eye(len(metric), dtype=x.dtype)):
        above, below = network.forward(w, np.concatenate([x + shift, x - shift])).reshape(2, -1)
        slopes[:, j] = (above - below) / (2 * step)
        laplacians += float(metric[j] / step**2) * ((above - middle) + (below - middle))
    return slopes, laplacians
