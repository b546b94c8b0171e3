"""Driving the layers of Deep BSDE over threads, which share them out whole."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any, NoReturn

import numpy as np

from spectralflow_kernels import controls as kernels
from spectralflow_kernels.activations import Identity
from spectralflow_kernels.claims import Share
from spectralflow_kernels.controls import Batch, Layers, Tile
from spectralflow_kernels.product import multiply_address

from ..activations import Activation
from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..network.network import Network
from ..network.packing import Packing
from ..threads import schedule, spread, together

_TILE = 96  # paths, for which the rows of a product stay in the first cache


class Controls(Network):
    """One layer for Z at each step, and then one for u(0, ·). Only a `Rollout` can drive them."""

    def __init__(
        self, activation: Activation, packing: Packing, outputs: int, frozen: Collection[str]
    ) -> None:
        self.packing, self.outputs, self.steps = packing, outputs, len(packing.layouts) - 1
        self._activation, self._kernel = activation, activation.kernel(False)
        self._trains_inner = not {"b", "bias", "b0", "bias0"} <= set(frozen)
        layout = packing.layouts[0]
        # Rows of an odd number of lines spread over all the sets of a cache.
        self._width = (round_up(layout.panels, 2) + 1) * layout.lanes
        self._kept = 1 if hasattr(self._kernel, "slope_from") else 2
        self.kept_bytes = self._kept * self._width * packing.dtype.itemsize  # of one path and step
        row = round_up(outputs, layout.lanes) | layout.lanes
        tile = min(_TILE, max(6, 2**20 // self._width))
        shapes = (tile, row), (tile, self._width), (self._width, row)
        self._tiles: dict[int, Tile] = defaultdict(
            partial(_tile, shapes, packing.dtype)
        )  # by thread
        self._gradient = aligned_zeros(packing.size, dtype=packing.dtype)
        per_panel = 1.5e-10 * layout.rows + 8 * activation.seconds(False)
        self._seconds = self.steps * (layout.panels * per_panel + 5e-10 * layout.rows)  # for a path

    def layers(self, units: Array) -> Layers:
        packing = self.packing
        multiply = multiply_address(packing.dtype)
        return Layers(packing.neurons, packing.layouts[0].size, units, multiply)

    def activations(self, paths: int) -> tuple[FloatArray, FloatArray]:
        """Room for a batch's values and slopes."""
        kept = aligned_zeros(
            self._kept, self.steps + 1, paths, self._width, dtype=self.packing.dtype
        )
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
                partial(kernel, *arguments, self._tiles[n], own) for n, own in enumerate(shares)
            ]
            together(*tasks)

    def advance(self, layers: Layers, batch: Batch, w: FloatArray, nudge: float) -> None:
        """Fill in the batch from its inputs, normals and directions."""
        paths = batch.inputs.shape[1]
        self._share(kernels.forward, paths, self._kernel, False, layers, batch, w, nudge)
        if isinstance(self._kernel, Identity):  # which left the arguments of the user's activation
            spread(partial(self._activate, batch), self.steps + 1, paths * self._seconds, 1)
            self._share(kernels.forward, paths, self._kernel, True, layers, batch, w, nudge)

    def _activate(self, batch: Batch, part: slice) -> None:
        used = part, slice(None), slice(self.packing.neurons)
        for values, slopes in zip(batch.values[used], batch.slopes[used], strict=True):
            values[:], slopes[:] = self._activation.apply(values, None)

    def retreat(
        self, layers: Layers, batch: Batch, w: FloatArray, pulls: Array, weight: float, add: bool
    ) -> FloatArray:
        """The gradient as one row. With `add` it includes the batches before."""
        arguments = layers, batch, w, pulls, weight, self._trains_inner, self._gradient, add
        self._share(kernels.backward, batch.inputs.shape[1], self._kernel, *arguments)
        return self._gradient[None]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("DeepBSDE needs the objective sf.ParabolicPDE")

    forward = pullback = responses = _refuse


def _tile(shapes: tuple[tuple[int, int], ...], dtype: np.dtype[Any]) -> Tile:
    return Tile(*(aligned_zeros(*shape, dtype=dtype) for shape in shapes))
