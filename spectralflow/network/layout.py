"""How the parameters of one layer's neurons lie in a flat state."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from spectralflow_kernels.simd import LINE_BYTES

from ..arrays import FloatArray, aligned_zeros, padded_size

Parameters = dict[str, FloatArray]
Shapes = dict[str, tuple[int, ...]]  # of one neuron's share of each parameter: () or (size,)


@dataclass
class Layout:
    """Panels of one cache line of neurons, [panel, row, neuron], with zeros as padding."""

    shapes: Shapes
    neurons: int
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        ends = [0, *accumulate(sum(shape) or 1 for shape in self.shapes.values())]
        self.places = dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=True))  # the rows
        self.lanes = LINE_BYTES // self.dtype.itemsize
        self.panels, self.rows = -(-self.neurons // self.lanes), ends[-1]
        self.used = self.panels * self.rows * self.lanes
        self.size = padded_size(self.used)
        self.sphere = self.panels, self.rows, ends[1]  # the last is for the first parameter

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
            panels = self._panels(flat, name)
            panels[:, :-1] = panels[:, -1, : (self.neurons - 1) % self.lanes + 1] = values
        else:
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
