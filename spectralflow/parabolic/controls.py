"""Driving the layers of Deep BSDE over threads, which share them out whole."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any, NoReturn

import numpy as np

from spectralflow_kernels import controls as kernels
from spectralflow_kernels.activations import derives_slope
from spectralflow_kernels.claims import Share
from spectralflow_kernels.controls import Batch, Layers, Room
from spectralflow_kernels.layer import BAND, GRADIENT, OUTER_GRADIENT, TILE_UNIT

from ..activations import Activation
from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..network.network import Network
from ..network.packing import Packing
from ..network.python_sweep import around
from ..network.tiling import Tiling
from ..threads import schedule, together

_TILE = 96  # paths, for which the rows of a product stay in the first cache


class Controls(Network):
    """One layer for Z at each step, and then one for u(0, ·). Only a `Rollout` can drive them."""

    def __init__(
        self, activation: Activation, packing: Packing, outputs: int, frozen: Collection[str]
    ) -> None:
        self.packing, self.outputs, self.steps = packing, outputs, len(packing.layouts) - 1
        layout, seconds = packing.layouts[0], activation.seconds(False)
        self._width = round_up(layout.panels, BAND) * layout.lanes
        self._tile = min(_TILE, round_up(2**20 // self._width + 1, TILE_UNIT))
        self._level = OUTER_GRADIENT if {"b", "bias", "b0", "bias0"} <= set(frozen) else GRADIENT
        self._kept = 1 if derives_slope(type(activation.kernel(False))) else 2
        self.kept_bytes = self._kept * self._width * packing.dtype.itemsize  # of one path and step
        self._tiling = Tiling(layout, seconds, in_python=False, whole=True, samples=self._tile)
        self._rooms: dict[int, Room] = defaultdict(partial(_room, self._tiling))  # by thread
        like = activation, self._tiling.plan(GRADIENT, 1.0), self._rooms[0].scratch
        self._forward, self._backward = (
            around(kernels.forward, *like),
            around(kernels.backward, *like),
        )
        self._gradient = aligned_zeros(packing.size, dtype=packing.dtype)
        per_panel = 1.5e-10 * layout.rows + 8 * seconds
        self._seconds = self.steps * (layout.panels * per_panel + 5e-10 * layout.rows)  # for a path

    def layers(self, units: Array) -> Layers:
        layout = self.packing.layouts[0]
        sizes = layout.neurons, layout.panels * layout.lanes, layout.size
        return Layers(*sizes, units, self._tile, self._tiling.columns, self._level)

    def activations(self, paths: int) -> tuple[FloatArray, FloatArray]:
        """Room for a batch's values and slopes."""
        shape = self._kept, self.steps + 1, -(-paths // self._tile), self._tile * self._width
        kept = aligned_zeros(*shape, dtype=self.packing.dtype)
        return kept[0], kept[-1]

    def _share(self, kernel: Any, paths: int, *arguments: Any) -> None:
        count = self.steps + 1
        for parts in schedule(count, paths * self._seconds, 1):
            first = parts[0].start
            taken = np.zeros(min(parts[-1].stop, count) - first, np.int64)
            shares = (
                Share(taken, first, p.start - first, min(p.stop, count) - first) for p in parts
            )
            tasks = [
                partial(kernel, *arguments, self._rooms[n], own) for n, own in enumerate(shares)
            ]
            together(*tasks)

    def advance(self, layers: Layers, batch: Batch, w: FloatArray, nudge: float) -> None:
        """Fill in the batch from its inputs, normals and directions."""
        self._share(self._forward, batch.inputs.shape[1], layers, batch, w, nudge)

    def retreat(
        self, layers: Layers, batch: Batch, w: FloatArray, pulls: Array, weight: float, add: bool
    ) -> FloatArray:
        """The gradient as one row. With `add` it includes the batches before."""
        arguments = layers, batch, w, pulls, weight, self._gradient, add
        self._share(self._backward, batch.inputs.shape[1], *arguments)
        return self._gradient[None]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("DeepBSDE needs the objective sf.ParabolicPDE")

    forward = pullback = responses = _refuse


def _room(tiling: Tiling) -> Room:
    scratch = tiling.scratch()
    return Room(scratch, np.zeros_like(scratch.cotangents))
