"""The representation of Deep BSDE: one mean-field layer for Z at each time, and one for u(0, ·)."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..activations import Activation, as_activation
from ..arrays import FloatArray
from ..checks import require_memory, whole_number
from ..network.layer import Layer
from ..network.layout import Parameters
from ..network.models import Model, layer_shapes
from ..network.packing import Packing
from ..network.structure import Part, Structure
from .controls import Controls

_INNER_SPREAD = 0.5


class DeepBSDE(Model):
    """For a `ParabolicPDE`: Z at each of `steps` even times, and u(0, ·), each one layer.

    Z's parameters are `a`, (steps, m, k); `b`, (steps, m, d); and `bias`, (steps, m). Those of
    u(0, ·) are `a0`, `b0` and `bias0`. By default `a` and `a0` are 0, and the rest N(0, 1/4), with
    each step's `b` then made orthogonal. They are in units in which x, u and Z have size 1.
    """

    scale = 1.0
    outer = ("a", "a0")

    def __init__(self, steps: int, activation: str | Activation) -> None:
        self.steps = whole_number("steps", steps, at_least=1)
        require_memory(f"steps={self.steps:,}", 1000 * self.steps, "Use fewer.")
        self.activation = as_activation(activation)
        self.has_kink = self.activation.has_kink

    def structure(self, inputs: int, outputs: int) -> Structure:
        controls = Part(layer_shapes(inputs, outputs, True), self.steps)
        return Structure(controls, Part(layer_shapes(inputs, 1, True), suffix="0"), inputs=inputs)

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        raise ValueError(
            "DeepBSDE's parameters are in the units of a PDE; use flow.state(parameters).function"
        )

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 0.0 if name in self.outer else _INNER_SPREAD

    def draw(
        self, rng: np.random.Generator, structure: Structure, m: int, given: Parameters
    ) -> Parameters:
        drawn = super().draw(rng, structure, m, given)
        if "b" in drawn and structure.inputs > 1:
            # Independent rows would nearly miss some directions of x, which then train slowly.
            left, sizes, right = np.linalg.svd(drawn["b"], full_matrices=False)
            drawn["b"] = left @ right * np.sqrt(np.mean(sizes**2))
        return drawn

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> Controls:
        if smoothing:
            raise ValueError(
                "SmoothedParticles cannot serve DeepBSDE; use Particles, with a smooth activation "
                "such as sf.SmoothedReLU(h)"
            )
        return Controls(self.activation, packing, outputs, frozen)

    def layer(self, packing: Packing, index: int) -> Layer:
        """One layer alone, for `w[packing.spans[index]]`. The last is u(0, ·)."""
        return Layer(self.activation, packing.layouts[index], frozen=True)

    def __repr__(self) -> str:
        return f"DeepBSDE({self.steps}, {self.activation!r})"
