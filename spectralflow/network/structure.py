"""The names and shapes of a model's parameters, at any width."""

import math
from typing import NamedTuple

from .layout import Shapes


class Part(NamedTuple):
    """One layer, or `depth` layers alike. Users know its parameters by their name + `suffix`."""

    shapes: Shapes
    depth: int | None = None
    suffix: str = ""


class Structure:
    """A parameter has the axes (depth, neuron, entry), less any that it does not need.

    `inputs` is for a model whose shapes do not tell how many it has.
    """

    def __init__(self, *parts: Part, inputs: int = 0) -> None:
        self.parts, self.inputs = parts, inputs
        self._owners = {name + part.suffix: (part, name) for part in parts for name in part.shapes}
        self.names = list(self._owners)

    def share(self, name: str) -> tuple[int, ...]:
        part, own_name = self._owners[name]
        return part.shapes[own_name]

    def layers(self, name: str) -> tuple[int, ...]:
        depth = self._owners[name][0].depth
        return () if depth is None else (depth,)

    def shape(self, name: str, m: int) -> tuple[int, ...]:
        return *self.layers(name), m, *self.share(name)

    @property
    def inner(self) -> list[str]:
        """The parameters that can be kept on the sphere, which are the first of each part."""
        return [next(iter(part.shapes)) + part.suffix for part in self.parts]

    @property
    def floats_per_neuron(self) -> int:
        return sum(math.prod(self.shape(name, 1)) for name in self.names)
