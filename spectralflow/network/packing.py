"""How all the layers of a network lie in one flat state."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels import descent

from ..arrays import FloatArray, aligned_zeros
from ..programs import Calls, make
from .layout import Layout, Parameters
from .structure import Part, Structure


class Packing:
    """The layers one after another: `layouts[i]` describes `state[spans[i]]`."""

    def __init__(self, structure: Structure, neurons: int, dtype: np.dtype[Any]) -> None:
        self.structure, self.neurons, self.dtype = structure, neurons, dtype
        self.particles = neurons * (structure.parts[0].depth or 1)
        self.layouts: list[Layout] = []
        self.spans: list[slice] = []
        self.size = 0
        self._homes: dict[str, tuple[str, range]] = {}  # the name in a layout, and the layers
        for shapes, depth, suffix in structure.parts:
            layout = Layout(shapes, neurons, dtype)
            layers = range(len(self.spans), len(self.spans) + (depth or 1))
            self._homes |= {name + suffix: (name, layers) for name in shapes}
            for _ in layers:
                self.layouts.append(layout)
                self.spans.append(slice(self.size, self.size + layout.size))
                self.size += layout.size

    @classmethod
    def of(cls, layout: Layout) -> "Packing":
        return cls(Structure(Part(layout.shapes)), layout.neurons, layout.dtype)

    def pack(self, parameters: Mapping[str, Any]) -> FloatArray:
        """Each parameter may also be one number for all neurons; a missing one is 0."""
        flat = aligned_zeros(self.size, dtype=self.dtype)
        for name, values in parameters.items():
            own_name, layers = self._homes[name]
            self.layouts[layers[0]].write(self._block(flat, layers), own_name, values)
        return flat

    def read(self, flat: FloatArray, name: str, out: FloatArray) -> FloatArray:
        """Copy one parameter into a contiguous array of its shape."""
        own_name, layers = self._homes[name]
        self.layouts[layers[0]].read(self._block(flat, layers), own_name, out)
        return out

    def unpack(self, flat: FloatArray) -> Parameters:
        return {
            name: self.read(
                flat, name, np.empty(self.structure.shape(name, self.neurons), flat.dtype)
            )
            for name in self._homes
        }

    def _block(self, flat: FloatArray, layers: range) -> FloatArray:
        start, stop = self.spans[layers[0]].start, self.spans[layers[-1]].stop
        return flat[start:stop].reshape(len(layers), -1)

    def on_sphere(self, kernel: Callable[..., None], *flats: FloatArray) -> Calls:
        """For each layer, a call with its part of these arrays and where its inner weights lie."""
        return [
            partial(kernel, *[flat[span] for flat in flats], *layout.sphere)
            for layout, span in zip(self.layouts, self.spans, strict=True)
        ]

    def remove_radial(self, w: FloatArray, velocity: FloatArray) -> None:
        """Make the velocity of each neuron's inner weights tangent to their sphere."""
        make(self.on_sphere(descent.remove_radial, w, velocity))
