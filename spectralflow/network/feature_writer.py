"""Writing a layer's activations into a matrix of features."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from spectralflow_kernels.activations import Identity
from spectralflow_kernels.feature_writer import Features, copy_tile, write_tiles
from spectralflow_kernels.layer import OUTER_GRADIENT, TILE_UNIT, Plan, Scratch

from ..activations import Activation
from ..arrays import FloatArray
from ..threads import schedule, together
from .layer import Layer
from .python_sweep import activate_tile
from .tiling import Tiling

_TILE_BYTES = 2**18  # of activations, which stay in the cache until they are copied
_WAKING = 1e-4  # seconds of work that repay waking a thread
_DEEP = 64  # weights in a neuron, beyond which a tile must rather repay reading them


class FeatureWriter:
    def __init__(self, layer: Layer) -> None:
        layout, smoothed = layer.layout, layer.smoothing > 0
        self._layout = layout
        units = _TILE_BYTES // (TILE_UNIT * layout.neurons * layout.dtype.itemsize)
        samples = None if layout.rows > _DEEP else TILE_UNIT * min(max(units, 1), 8)
        seconds = layer.activation.seconds(smoothed)
        self._tiling = Tiling(layout, seconds, in_python=False, whole=True, samples=samples)
        plan = self._tiling.plan(OUTER_GRADIENT, 0.0)._replace(variance=layer.smoothing**2)
        kernel = layer.activation.kernel(smoothed)
        if isinstance(kernel, Identity):
            self._write = partial(_write_in_python, layer.activation, plan)
        else:
            self._write = partial(write_tiles, kernel, plan)
        self._scratches: list[Scratch] = []

    def __call__(
        self, w: FloatArray, x: FloatArray, out: FloatArray, lanes: Sequence[int], factor: float
    ) -> None:
        """`out` is [sample, name, neuron]. If neurons have halves, `lanes` picks each name's."""
        strides = tuple(stride // out.itemsize for stride in out.strides)
        extent = 1 + sum((size - 1) * step for size, step in zip(out.shape, strides, strict=True))
        flat, neurons = as_strided(out, [extent], [out.itemsize]), out.shape[2]
        features = Features(
            flat, strides, neurons, self._layout.neurons // neurons, np.array(lanes), float(factor)
        )
        w, x = w[: self._layout.used], np.ascontiguousarray(x)
        rounds = schedule(len(x), len(x) * self._tiling.seconds_per_sample, TILE_UNIT, _WAKING)
        while len(self._scratches) < len(rounds[0]):
            self._scratches.append(self._tiling.scratch())
        for parts in rounds:
            shares = zip(
                self._scratches, (part.indices(len(x))[:2] for part in parts), strict=False
            )
            together(*[partial(self._write, room, w, x, features, *own) for room, own in shares])


def _write_in_python(
    activation: Activation, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray,
    out: Features, start: int, stop: int,
) -> None:  # fmt: skip
    for first in range(start, stop, plan.tile):
        own = x[first : min(first + plan.tile, stop)]
        activate_tile(activation, plan, scratch, w, own)
        copy_tile(scratch.values, plan.tile, first, len(own), out)
