"""Least squares in the outer weights, at a cost for each step that is free of the samples."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from spectralflow_kernels.gram import (
    BAND,
    LANES,
    STRIP,
    TILE,
    add_samples,
    strip_start,
    sweep_gram,
    trim,
)
from spectralflow_kernels.losses import SQUARED
from spectralflow_kernels.product import multiply_address

from ..arrays import FloatArray, aligned_zeros, round_up
from ..losses import Loss
from ..programs import SHORTEST_CALL
from ..threads import available, together
from .network import Network
from .recipe import Recipe
from .stored import StoredFeatures

_MOST_FEATURES = 2048  # forming the matrix costs a pass over the samples for every 50 or so
_CHUNK_FLOATS = 2**19  # of Φ at a time
_PROBES = 16  # samples of each kind, from which rounding is judged


class Gram(StoredFeatures):
    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray
    ) -> None:
        super().__init__(network, outer, x)
        self._labels, outputs = labels, network.outputs
        self._size = size = self.features + round_up(outputs, LANES)
        self._half = half = aligned_zeros(strip_start(size))
        threads = max(1, min(available(), int(1e-11 * outputs * half.nbytes / SHORTEST_CALL)))
        edges = STRIP * np.round(size / STRIP * np.linspace(0, 1, threads + 1) ** 0.5).astype(int)
        self._ranges = list(pairwise(edges.tolist()))
        parts = aligned_zeros(threads, self.entries.size)
        factors = 1 / network.packing.neurons, 1 / len(x)
        sweeps = [
            partial(sweep_gram, half, factors, aligned_zeros(outputs, 3, size), *own, gradient)
            for own, gradient in zip(self._ranges, parts, strict=True)
        ]
        self.recipe: Recipe = Recipe(lambda w: [[partial(s, w) for s in sweeps]], parts, len(x))

    @staticmethod
    def suits(network: Network, outer: Sequence[str], x: FloatArray, loss: Loss) -> bool:
        """Where it takes less work than Φ itself. In float32 it would round too much."""
        features, outputs = len(outer) * network.packing.neurons, network.outputs
        most = min(_MOST_FEATURES, 2 * len(x) if outputs == 1 else len(x))
        return outputs <= features <= most and loss.code == SQUARED and x.dtype == np.float64

    def fill(self, w: FloatArray) -> None:
        n, size = len(self._x), self._size
        step = min(n, round_up(_CHUNK_FLOATS // size, TILE))
        chunk, add = aligned_zeros(step, size), partial(add_samples, multiply_address(w.dtype))
        blocks = [aligned_zeros(TILE * round_up(size, BAND)) for _ in self._ranges]
        for part in (slice(start, start + step) for start in range(0, n, step)):
            rows = chunk[: len(self._labels[part])]
            self._write(w, part, rows)
            rows[:, self.features :][:, : self._network.outputs] = -self._labels[part]
            shares = zip(blocks, self._ranges, strict=True)
            together(*[partial(add, rows, room, self._half, *own) for room, own in shares])
        trim(self._half, size)

    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]:
        return self.recipe(entries)

    def rounding(self, w: FloatArray, scale: float) -> float:
        """The risk is a difference of large terms, which grow over as many as a billion steps."""
        outputs = self._network.outputs
        lines = w[self.entries[: self.features * outputs]].reshape(-1, outputs, LANES)
        if not (weights := np.abs(lines).sum(axis=1).ravel()).any():
            return 1e-7 * scale
        n, norms = len(self._x), np.einsum("ij,ij->i", self._x, self._x)
        typical = np.arange(0, n, 1 + n // _PROBES)
        outliers = np.argpartition(norms, max(0, n - _PROBES))[-_PROBES:]
        features = np.zeros((len(typical) + len(outliers), self.features))
        self._write(w, np.concatenate([typical, outliers]), features)
        terms = (np.abs(features) * weights).sum(axis=1) / self._network.packing.neurons
        terms[len(typical) :] /= n**0.5  # each of these stands for itself alone
        return 1e-7 * scale + 1e-11 * float(terms.max()) ** 2
