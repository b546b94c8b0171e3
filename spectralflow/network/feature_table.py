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
from ..programs import SHORTEST_CALL, Script, joined
from ..threads import schedule, spread, together
from .gram import Gram
from .layer import Layer
from .network import Network, TableGradient
from .python_sweep import activate_tile
from .recipe import Scripted
from .tiling import Tiling

# Not a share of the free memory, since a resumed run must take the same path to the last bit.
LARGEST_BYTES = 2**29
_SECONDS_PER_BYTE = 2e-11
_CACHED_BYTES = 2**25  # a larger table comes from memory, several times slower


class FeatureTable:
    """The risk and gradient of a network that is linear in `outer`, and otherwise frozen.

    The `outer` parameters lie in the last layer. The rest are read from the first state given.
    """

    def __init__(
        self, network: Network, outer: Sequence[str], x: FloatArray, labels: FloatArray, loss: Loss
    ) -> None:
        packing, layout, count = network.packing, network.packing.layouts[-1], network.outputs
        self._labels, self._loss = labels, loss
        zeros = partial(aligned_zeros, dtype=packing.dtype)
        shape = round_up(len(x), TILE_UNIT), len(outer), layout.panels * layout.lanes
        floats = (math.prod(shape) + 20 * packing.size) * x.itemsize / 8  # the stages come next
        require_memory("the table of features", floats, "Use fewer neurons, or give a batch.")
        features = zeros(*shape)
        self._fill = partial(
            network.write_features, x=x, names=outer, out=features[: len(x), :, : layout.neurons]
        )
        self._is_filled = False

        matrix = features.reshape(len(features), -1)
        size, width = matrix.shape[1], round_up(count, layout.lanes) if count > 1 else 1
        rounds = schedule(
            len(x), _SECONDS_PER_BYTE * matrix.nbytes * width**0.5, TILE_UNIT, SHORTEST_CALL
        )
        tables = [
            Table(
                matrix, network.lines_of(outer), zeros(size * width),
                zeros(size * count), zeros(TILE * width), zeros(TILE * (count + 1)),
                1 / packing.neurons, 1 / len(x), multiply_address(packing.dtype),
            )
            for _ in rounds[0]
        ]  # fmt: skip
        self._outputs, self._gradients = zeros(len(x), count), zeros(len(tables), packing.size)
        self._rounds = [
            [
                partial(sweep_table, table, part.start, self._outputs[part], gradient, index > 0)
                for table, part, gradient in zip(tables, parts, self._gradients, strict=False)
            ]
            for index, parts in enumerate(rounds)
        ]

    def _calls(self, w: FloatArray, loss: int, labels: FloatArray) -> Script:
        if not self._is_filled:
            self._fill(w)
            self._is_filled = True
        return [[partial(task, w, loss, labels) for task in tasks] for tasks in self._rounds]

    def _with_users_loss(self, w: FloatArray) -> tuple[float, FloatArray]:
        for calls in self._calls(w, GIVEN, np.zeros_like(self._outputs)):  # for the outputs alone
            together(*calls)
        summed, cotangents = self._loss.apply(self._outputs, self._labels)
        for calls in self._calls(w, GIVEN, np.ascontiguousarray(cotangents)):
            together(*calls)
        return summed / len(self._labels), self._gradients

    def gradient(self) -> TableGradient:
        code, labels = self._loss.code, self._labels
        if code == GIVEN:
            return self._with_users_loss
        return Scripted(lambda w: joined(self._calls(w, code, labels)), self._gradients, len(labels))


def stored_gradient(
    network: Network,
    outer: Sequence[str],
    x: FloatArray,
    labels: FloatArray,
    loss: Loss,
    seconds_per_sample: float = math.inf,
) -> TableGradient | None:
    """The quickest gradient that computes the features once, unless computing them is as quick."""
    if Gram.suits(network, outer, x, loss):
        return Gram(network, outer, x, labels)
    row_bytes = LINE_BYTES * len(outer) * network.packing.layouts[-1].panels
    size = round_up(len(x), TILE_UNIT) * row_bytes
    is_slow = size > _CACHED_BYTES and 6 * _SECONDS_PER_BYTE * row_bytes > seconds_per_sample
    if size > LARGEST_BYTES or is_slow:
        return None
    return FeatureTable(network, outer, x, labels, loss).gradient()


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

    def gradient_on(self, x: FloatArray, labels: FloatArray, loss: Loss) -> TableGradient:
        stored = stored_gradient(self, ["a"], x, labels, loss, self._tiling.seconds_per_sample)
        return stored or super().gradient_on(x, labels, loss)

    def write_features(
        self, w: FloatArray, x: FloatArray, names: Sequence[str], out: FloatArray
    ) -> None:
        def take(tile: slice, values: FloatArray) -> None:
            np.multiply(values, self.scale, out=out[tile, 0])

        each_tile(self, w, x, take)
