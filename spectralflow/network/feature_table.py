"""Training outer weights alone on all the data, with the features computed once."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from spectralflow_kernels.feature_table import TILE, Table, sweep_table
from spectralflow_kernels.layer import OUTER_GRADIENT, TILE_UNIT
from spectralflow_kernels.losses import GIVEN
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.simd import LINE_BYTES

from ..arrays import FloatArray, aligned_zeros, round_up
from ..checks import require_memory
from ..losses import Loss
from ..programs import SHORTEST_CALL, Program, Script, joined
from ..threads import schedule, spread
from .gram import Gram
from .layer import Layer
from .network import Network
from .python_sweep import activate_tile
from .recipe import Recipe
from .stored import StoredFeatures
from .tiling import Tiling

# Not a share of the free memory, since a resumed run must take the same path to the last bit.
LARGEST_BYTES = 2**29
_SECONDS_PER_BYTE = 2e-11
_CACHED_BYTES = 2**25  # a larger table comes from memory, several times slower


class FeatureTable(StoredFeatures):
    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray, loss: Loss
    ) -> None:
        super().__init__(network, outer, x)
        self._labels, self._loss = labels, loss
        packing, count, size = network.packing, network.outputs, self.features
        zeros, rows = partial(aligned_zeros, dtype=x.dtype), round_up(len(x), TILE_UNIT)
        floats = (rows * size + 20 * packing.size) * x.itemsize / 8  # the states come next
        require_memory("the table of features", floats, "Use fewer neurons, or give a batch.")
        self._matrix = matrix = zeros(rows, size)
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
        self._write(w, slice(None), self._matrix)

    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]:
        if self.recipe:
            return self.recipe(entries)
        Program(self._calls(GIVEN, np.zeros_like(self._outputs), entries)).run()  # for the outputs
        summed, cotangents = self._loss.apply(self._outputs, self._labels)
        Program(self._calls(GIVEN, np.ascontiguousarray(cotangents), entries)).run()
        return summed / len(self._labels), self._parts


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
    row_bytes = LINE_BYTES * len(outer) * network.packing.layouts[-1].panels
    size = round_up(len(x), TILE_UNIT) * row_bytes
    is_slow = size > _CACHED_BYTES and 7 * _SECONDS_PER_BYTE * row_bytes > seconds_per_sample
    if size > LARGEST_BYTES or is_slow:
        return None
    return FeatureTable(network, outer, x, labels, loss)


def each_tile(
    layer: Layer, w: FloatArray, x: FloatArray, take: Callable[[slice, FloatArray], None]
) -> None:
    """Pass `take` each tile of the samples, and the layer's activations as [sample, neuron]."""
    layout, seconds = layer.layout, layer.activation.seconds(layer.smoothing > 0)
    tiling = Tiling(layout, seconds, in_python=False, whole=True)
    plan = tiling.plan(OUTER_GRADIENT, 0.0)._replace(variance=layer.smoothing**2)

    def task(part: slice) -> None:
        scratch, stop = tiling.scratch(), min(part.stop, len(x))
        for start in range(part.start, stop, plan.tile):
            tile = slice(start, min(start + plan.tile, stop))
            values = activate_tile(layer.activation, plan, scratch, w[: layout.used], x[tile])
            take(tile, values.swapaxes(0, 1).reshape(len(x[tile]), -1)[:, : layout.neurons])

    spread(task, len(x), len(x) * tiling.seconds_per_sample, TILE_UNIT)


class FrozenLayer(Layer):
    """A layer in which only `a` is trained."""

    def stored(self, x: FloatArray, labels: FloatArray, loss: Loss) -> StoredFeatures | None:
        return stored_features(self, ["a"], x, labels, loss, self._tiling.seconds_per_sample)

    def write_features(
        self, w: FloatArray, x: FloatArray, names: Sequence[str], out: FloatArray
    ) -> None:
        def take(tile: slice, values: FloatArray) -> None:
            np.multiply(values, self.scale, out=out[tile, 0])

        each_tile(self, w, x, take)
