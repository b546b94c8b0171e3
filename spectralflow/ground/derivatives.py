"""A network's value, gradient and Laplacian as functions of its inputs."""

from collections import defaultdict
from functools import partial

import numpy as np

from spectralflow_kernels import jets
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.simd import BLOCK

from ..activations import CompiledActivation
from ..arrays import Array, FloatArray, aligned_zeros
from ..network.layer import Layer
from ..network.network import Network
from ..threads import schedule, together


class Derivatives:
    """By central differences, for any smooth network with one output and inputs of order 1."""

    def __init__(self, network: Network, metric: Array) -> None:
        self._network, self._metric = network, metric

    @staticmethod
    def of(network: Network, metric: Array) -> "Derivatives":
        if (
            isinstance(network, Layer)
            and isinstance(network.activation, CompiledActivation)
            and not (network.smoothing or network.bare)
        ):
            return _LayerDerivatives(network, metric)
        return Derivatives(network, metric)

    def values(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._network.forward(w, x).ravel()

    def slopes_and_laplacians(self, w: FloatArray, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """∇f, (n, d), and Σⱼ metricⱼ·∂ⱼ²f, (n,)."""
        step = 2.0**-12 if w.dtype == np.float64 else 2.0**-6  # balances truncation and rounding
        middle = self.values(w, x)
        slopes, laplacians = np.empty_like(x), np.zeros_like(middle)
        for j, shift in enumerate(step * np.eye(x.shape[1], dtype=x.dtype)):
            above, below = self.values(w, np.concatenate([x + shift, x - shift])).reshape(2, -1)
            slopes[:, j] = (above - below) / (2 * step)
            laplacians += float(self._metric[j] / step**2) * ((above - middle) + (below - middle))
        return slopes, laplacians


class _LayerDerivatives(Derivatives):
    """Exactly, as sums over the neurons with σ′ and σ″."""

    def __init__(self, layer: Layer, metric: Array) -> None:
        super().__init__(layer, metric)
        self._layout = layout = layer.layout
        self._kernel, self._factor = layer.activation.kernel(False), layer.scale / layout.neurons
        shape = layout.panels * layout.lanes, len(metric) + 3
        self._neurons = np.zeros(shape, layout.dtype)
        room = partial(aligned_zeros, 2 * layout.lanes * sum(shape), dtype=layout.dtype)
        self._work: dict[int, FloatArray] = defaultdict(room)  # by thread
        self._seconds = layout.neurons * (4e-10 + 3e-11 * len(metric))  # for each sample

    def values(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._sums(w, x, x[:0])

    def slopes_and_laplacians(self, w: FloatArray, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        slopes = np.empty_like(x)
        return slopes, self._sums(w, x, slopes)

    def _sums(self, w: FloatArray, x: FloatArray, slopes: FloatArray) -> FloatArray:
        layout, sums = self._layout, np.empty(len(x), x.dtype)
        jets.list_neurons(w[: layout.used], layout.rows, self._metric, self._factor, self._neurons)
        shared = self._kernel, multiply_address(x.dtype), self._neurons, layout.neurons

        for parts in schedule(len(x), len(x) * self._seconds, BLOCK):
            each = [
                (x[p], self._work[thread], sums[p], slopes[p]) for thread, p in enumerate(parts)
            ]
            together(*[partial(jets.jets, *shared, *own) for own in each])
        return sums
