"""Least squares in the outer weights, at a cost for each step that is free of the samples."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spectralflow_kernels.gram import LANES, STRIP, add_samples, strip_start, sweep_gram, trim
from spectralflow_kernels.losses import SQUARED
from spectralflow_kernels.product import multiply_address

from ..arrays import FloatArray, aligned_zeros
from ..losses import Loss
from ..programs import SHORTEST_CALL, Script
from ..threads import available, together
from .network import Network
from .recipe import Recipe

_MOST_FEATURES = 2048  # forming the matrix costs a pass over the samples for every 50 or so
_CHUNK_FLOATS = 2**20  # of Φ at a time


class Gram(Recipe):
    """For a network with one output that is linear in `outer`, as in `FeatureTable`."""

    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray
    ) -> None:
        self._network, self._outer, self._x, self._labels = network, outer, x, labels
        self._places = network.lines_of(outer)
        self._size = size = LANES * (len(self._places) + 1)
        self._half, self._diagonal = aligned_zeros(strip_start(size)), np.zeros(0)
        threads = max(1, min(available(), int(1e-11 * self._half.nbytes / SHORTEST_CALL)))
        edges = STRIP * np.round(size / STRIP * np.linspace(0, 1, threads + 1) ** 0.5).astype(int)
        self._ranges = list(zip(edges.tolist(), edges[1:].tolist(), strict=False))
        super().__init__(aligned_zeros(threads, network.packing.size), len(x))

    @staticmethod
    def suits(network: Network, outer: Sequence[str], x: FloatArray, loss: Loss) -> bool:
        """Half of ΦᵀΦ is then no larger than Φ. In float32 it would round too much."""
        is_small = len(outer) * network.packing.neurons <= min(2 * len(x), _MOST_FEATURES)
        return is_small and loss.code == SQUARED and network.outputs == 1 and x.dtype == np.float64

    def _form(self, w: FloatArray) -> None:
        x, neurons = self._x, self._network.packing.neurons
        step, multiply = _CHUNK_FLOATS // self._size, multiply_address(x.dtype)
        chunk = aligned_zeros(min(step, len(x)), self._size)
        for part in (slice(start, start + step) for start in range(0, len(x), step)):
            rows = chunk[: len(x[part])]
            features = rows[:, :-LANES].reshape(len(rows), len(self._outer), -1)
            self._network.write_features(w, x[part], self._outer, features[:, :, :neurons])
            rows[:, -LANES] = -self._labels[part, 0]
            add = partial(add_samples, multiply, rows, self._half)
            together(*[partial(add, *own) for own in self._ranges])
        self._diagonal = np.zeros(self._size)
        trim(self._half, self._diagonal)

    def script(self, w: FloatArray) -> Script:
        if not self._diagonal.size:
            self._form(w)
        factors = 1 / self._network.packing.neurons, 1 / len(self._x)
        sweep = partial(sweep_gram, self._half, self._places, factors)
        return [
            [
                partial(sweep, aligned_zeros(3, self._size), *own, gradient, w)
                for own, gradient in zip(self._ranges, self.parts, strict=True)
            ]
        ]

    def rounding(self, w: FloatArray) -> float:
        """The terms of the risk cancel. The second part allows for a billion steps' growth."""
        if not self._diagonal.size:
            self._form(w)
        sizes = np.sqrt(self._diagonal / len(self._x))
        weights = np.abs(w[np.add.outer(self._places, range(LANES))]).ravel()
        terms = float((weights * sizes[:-LANES]).sum()) / self._network.packing.neurons
        return 1e-14 * terms**2 + 1e-7 * (self(w)[0] + float(sizes[-LANES]) ** 2)
