"""How the parameters of one layer's neurons lie in a flat state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spectralflow_kernels.simd import LINE_BYTES

from ..arrays import FloatArray, aligned_zeros, padded_size

Parameters = dict[str, FloatArray]
Shapes = dict[str, tuple[int, ...]]  # of one neuron's share of each parameter: () or (size,)


@dataclass(frozen=True)
class Layout:
    """Panels of one cache line of neurons, [panel, row, neuron], with zeros as padding."""

    shapes: Shapes
    neurons: int
    dtype: np.dtype[Any]

    @cached_property
    def lanes(self) -> int:
        return LINE_BYTES // self.dtype.itemsize

    @cached_property
    def panels(self) -> int:
        return -(-self.neurons // self.lanes)

    @cached_property
    def places(self) -> dict[str, slice]:
        """The rows of each parameter."""
        ends = np.cumsum([0, *(sum(shape) or 1 for shape in self.shapes.values())]).tolist()
        return dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=True))

    @cached_property
    def rows(self) -> int:
        return max(int(place.stop) for place in self.places.values())

    @cached_property
    def used(self) -> int:
        return self.panels * self.rows * self.lanes

    @cached_property
    def size(self) -> int:
        return padded_size(self.used)

    @cached_property
    def sphere(self) -> tuple[int, int, int]:
        """The panels, their rows, and the rows of the first parameter."""
        return self.panels, self.rows, next(iter(self.places.values())).stop

    def _panels(self, flat: FloatArray, name: str) -> FloatArray:
        """One parameter as [layer, panel, neuron, entry]; `flat` has a row for each layer."""
        panels = flat[..., : self.used].reshape(-1, self.panels, self.rows, self.lanes)
        return panels[:, :, self.places[name]].swapaxes(2, 3)

    def _pieces(
        self, flat: FloatArray, name: str, array: FloatArray
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Matching views of both: the whole panels, and the last one."""
        panels, whole = self._panels(flat, name), (self.panels - 1) * self.lanes
        rows = array.reshape(len(panels), self.neurons, -1)
        yield panels[:, :-1], rows[:, :whole].reshape(panels[:, :-1].shape)
        yield panels[:, -1, : self.neurons - whole], rows[:, whole:]

    def write(self, flat: FloatArray, name: str, values: Any) -> None:
        """`values` has a row for each neuron of each layer, or is one number for all."""
        if np.ndim(values) == 0:
            layers, _, _, entries = self._panels(flat, name).shape
            values = np.broadcast_to(values, (layers, self.neurons, entries))
        for packed, given in self._pieces(flat, name, values):
            packed[:] = given

    def read(self, flat: FloatArray, name: str, out: FloatArray) -> None:
        for packed, wanted in self._pieces(flat, name, out):
            wanted[:] = packed

    def pack(self, parameters: dict[str, Any]) -> FloatArray:
        """A missing parameter is 0."""
        flat = aligned_zeros(self.size, dtype=self.dtype)
        for name, values in parameters.items():
            self.write(flat, name, values)
        return flat

    def matrix(self, flat: FloatArray, name: str) -> FloatArray:
        """One parameter of one layer, with a row for each neuron."""
        panels = self._panels(flat, name).copy()
        return panels.reshape(self.panels * self.lanes, -1)[: self.neurons]
