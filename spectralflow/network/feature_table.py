"""Training outer weights alone on all the data, with the features computed once."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from spectralflow_kernels.feature_table import TILE, Table, sweep_table
from spectralflow_kernels.layer import TILE_UNIT
from spectralflow_kernels.losses import GIVEN
from spectralflow_kernels.product import multiply_address

from ..arrays import FloatArray, aligned_zeros, round_up
from ..checks import require_memory
from ..losses import Loss
from ..programs import SHORTEST_CALL, Program, Script, joined
from ..threads import schedule
from .feature_writer import FeatureWriter
from .gram import Gram
from .layer import Layer
from .network import Network
from .recipe import Recipe
from .relu_signs import ReluSigns
from .stored import CACHED_BYTES, LARGEST_BYTES, StoredFeatures, table_bytes

_SECONDS_PER_BYTE = 2e-11


class FeatureTable(StoredFeatures):
    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray, loss: Loss
    ) -> None:
        super().__init__(network, outer, x)
        self._labels, self._loss = labels, loss
        packing, count, size = network.packing, network.outputs, self.features
        zeros, rows = partial(aligned_zeros, dtype=x.dtype), round_up(len(x), TILE)
        floats = (rows * size + 20 * packing.size) * x.itemsize / 8  # the states come next
        require_memory("the table of features", floats, "Use fewer neurons, or give a batch.")
        self.matrix = matrix = zeros(rows, size)
        width = round_up(count, packing.layouts[0].lanes) if count > 1 else 1
        seconds = _SECONDS_PER_BYTE * matrix.nbytes * width**0.5
        rounds = schedule(len(x), seconds, TILE_UNIT, SHORTEST_CALL)
        tables = [
            Table(
                matrix, zeros(size * width), zeros(size * count), zeros(TILE * width),
                zeros(TILE * (count + 1)), 1 / packing.neurons, 1 / len(x),
                multiply_address(x.dtype),
            )
            for _ in rounds[0]
        ]  # fmt: skip
        self._outputs, self._parts = zeros(len(x), count), zeros(len(tables), self.entries.size)
        sweeps: Script = [
            [
                partial(sweep_table, table, part.start, self._outputs[part], gradient, index > 0)
                for table, part, gradient in zip(tables, parts, self._parts, strict=False)
            ]
            for index, parts in enumerate(rounds)
        ]
        self._calls = partial(_calls, sweeps)
        if loss.code != GIVEN:
            self.recipe = Recipe(partial(_calls, sweeps, loss.code, labels), self._parts, len(x))

    def fill(self, w: FloatArray) -> None:
        self._write(w, slice(None), self.matrix)

    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]:
        if self.recipe:
            return self.recipe(entries)
        summed, cotangents = self._loss.apply(self.forward(entries), self._labels)
        return summed / len(self._labels), self.pullback(entries, cotangents)

    def forward(self, entries: FloatArray) -> FloatArray:
        """f on the samples, good until the next call."""
        self.pullback(entries, np.zeros_like(self._outputs))
        return self._outputs

    def pullback(self, entries: FloatArray, cotangents: FloatArray) -> FloatArray:
        """Rows that add up to Φᵀ·cotangents/n."""
        Program(self._calls(GIVEN, np.ascontiguousarray(cotangents), entries)).run()
        return self._parts


def _calls(sweeps: Script, loss: int, labels: FloatArray, entries: FloatArray) -> Script:
    return joined([[partial(sweep, entries, loss, labels) for sweep in row] for row in sweeps])


def stored_features(
    network: Network,
    outer: Sequence[str],
    x: FloatArray,
    labels: FloatArray,
    loss: Loss,
    seconds_per_sample: float = math.inf,
) -> StoredFeatures | None:
    """The quickest way to keep the features, unless they are too many or as quick to compute."""
    if Gram.suits(network, outer, x, loss):
        return Gram(network, outer, x, labels)
    size = table_bytes(network, outer, len(x))
    is_slow = size > CACHED_BYTES and 7 * _SECONDS_PER_BYTE * size > len(x) * seconds_per_sample
    if size > LARGEST_BYTES or is_slow:
        return None
    return FeatureTable(network, outer, x, labels, loss)


class FrozenLayer(Layer):
    """A layer in which only `a` is trained."""

    linear_in = ("a",)

    def stored(self, x: FloatArray, labels: FloatArray, loss: Loss) -> StoredFeatures | None:
        if ReluSigns.suits(self, x, loss) and not Gram.suits(self, ["a"], x, loss):
            return ReluSigns(self, x, labels, loss)
        return stored_features(self, ["a"], x, labels, loss, self._tiling.seconds_per_sample)

    def write_features(
        self, w: FloatArray, x: FloatArray, names: Sequence[str], out: FloatArray
    ) -> None:
        self._writer(w, x, out, [0], self.scale)

    @cached_property
    def _writer(self) -> FeatureWriter:
        return FeatureWriter(self)
