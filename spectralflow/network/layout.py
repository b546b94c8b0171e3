"""How the neurons' parameters lie in a flat state."""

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

    def view(self, flat: FloatArray) -> FloatArray:
        return flat[: self.used].reshape(self.panels, self.rows, self.lanes)

    def pack(self, parameters: dict[str, Any]) -> FloatArray:
        """Each parameter may also be one number for all neurons; a missing one is 0."""
        matrix = np.zeros((self.panels * self.lanes, self.rows), self.dtype)
        for name, values in parameters.items():
            column = values if np.ndim(values) == 0 else values.reshape(self.neurons, -1)
            matrix[: self.neurons, self.places[name]] = column
        flat = aligned_zeros(self.size, dtype=self.dtype)
        self.view(flat)[:] = matrix.reshape(self.panels, self.lanes, self.rows).swapaxes(1, 2)
        return flat

    def matrix(self, flat: FloatArray, name: str, out: FloatArray | None = None) -> FloatArray:
        """One parameter with a row for each neuron, as a new array or in a contiguous `out`."""
        panels = self.view(flat)[:, self.places[name]].swapaxes(1, 2)
        if out is None:
            return panels.copy().reshape(self.panels * self.lanes, -1)[: self.neurons]
        rows, whole = out.reshape(self.neurons, -1), (self.panels - 1) * self.lanes
        rows[:whole].reshape(panels[:-1].shape)[:] = panels[:-1]
        rows[whole:] = panels[-1, : self.neurons - whole]
        return rows

    def unpack(self, flat: FloatArray) -> Parameters:
        return {
            name: self.matrix(flat, name).reshape(self.neurons, *shape)
            for name, shape in self.shapes.items()
        }
