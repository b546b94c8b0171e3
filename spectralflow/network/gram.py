"""Least squares in the outer weights, at a cost for each step that is free of the samples."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spectralflow_kernels.gram import sweep_gram
from spectralflow_kernels.losses import SQUARED
from spectralflow_kernels.symmetric import LANES

from ..arrays import FloatArray, aligned_zeros, round_up
from ..losses import Loss
from . import symmetric
from .network import Network
from .recipe import Recipe
from .stored import StoredFeatures


class Gram(StoredFeatures):
    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray
    ) -> None:
        super().__init__(network, outer, x)
        self._labels, size = labels, self.features + round_up(network.outputs, LANES)
        self._matrix = symmetric.Symmetric(size, network.outputs)
        parts = aligned_zeros(len(self._matrix.shares), self.entries.size)
        factors = 1 / network.packing.neurons, 1 / len(x)
        sweeps = [
            partial(sweep_gram, rows, factors, gradient)
            for rows, gradient in zip(self._matrix.shares, parts, strict=True)
        ]
        self.recipe: Recipe = Recipe(lambda w: [[partial(s, w) for s in sweeps]], parts, len(x))

    @staticmethod
    def suits(network: Network, outer: Sequence[str], x: FloatArray, loss: Loss) -> bool:
        """Where it takes less work than Φ itself. In float32 it would round too much."""
        features, outputs = len(outer) * network.packing.neurons, network.outputs
        most = min(symmetric.LARGEST_SIZE, 2 * len(x) if outputs == 1 else len(x))
        return outputs <= features <= most and loss.code == SQUARED and x.dtype == np.float64

    def fill(self, w: FloatArray) -> None:
        def write(part: slice, rows: FloatArray) -> None:
            self._write(w, part, rows)
            rows[:, self.features :][:, : self._network.outputs] = -self._labels[part]

        self._matrix.fill(len(self._x), write)

    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]:
        return self.recipe(entries)

    def rounding(self, w: FloatArray, scale: float) -> float:
        return self.gram_rounding(w, scale)
