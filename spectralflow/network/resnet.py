"""Flow-based models: the mean-field ResNet (59), and its random feature form (37)."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..activations import Activation, as_activation
from ..arrays import Array, FloatArray
from ..checks import flag, number, real_array, require_memory, whole_number
from .chain import Chain
from .deep import refuse_smoothing
from .models import Model, layer_shapes
from .packing import Packing
from .pontryagin import ResNetState
from .structure import Part, Structure


class ResNet(Model):
    """f(x) = readout·z(1), where dz/dτ = scale·meanₖ aₖ·σ(bₖ·z) and z(0) = lifting·(x, 1).

    The flow takes `depth` Euler steps, each with its own m neurons. The parameters `a` and `b`
    are (depth, m, D), by default normal with the variances 1 and 1/D. An `initial` array with
    no depth axis puts the same neurons in every layer.

    Args:
        lifting: The paper's V, a D × (d + 1) matrix of rank d + 1; or D, to pad (x, 1) with
            zeros. By default D is d + 1, or the number of outputs if that is more.
        readout: (D,) or (outputs, D). By default one output is the sum of z, and output j of c
            is the sum of z[j::c].
        bias: Give each neuron a `bias` too, beside the constant that the lifting puts in z.
    """

    outer = ()
    state_type = ResNetState

    def __init__(
        self,
        depth: int,
        activation: str | Activation,
        *,
        lifting: ArrayLike | int | None = None,
        readout: ArrayLike | None = None,
        bias: bool = False,
        scale: float = 1.0,
    ) -> None:
        self.depth = whole_number("depth", depth, at_least=1)
        require_memory(f"depth={self.depth:,}", 1000 * self.depth, "Use fewer layers.")
        self.activation, self.bias = as_activation(activation), flag("bias", bias)
        self.lifting = None if lifting is None else _checked_lifting(lifting)
        self.readout = None if readout is None else np.atleast_2d(real_array("readout", readout))
        self.scale, self.has_kink = number("scale", scale, above=0), self.activation.has_kink

    def _dimension(self, inputs: int, outputs: int) -> int:
        if isinstance(self.lifting, np.ndarray):
            if self.lifting.shape[1] != inputs + 1:
                raise ValueError(
                    f"lifting must have d + 1 = {inputs + 1} columns, for x and a constant 1, but "
                    f"has shape {self.lifting.shape}"
                )
            return len(self.lifting)
        usual = max(inputs + 1, outputs) if self.readout is None else self.readout.shape[-1]
        if (dimension := self.lifting or usual) <= inputs:
            raise ValueError(
                f"the lifting must have rank d + 1 = {inputs + 1}, which needs as many "
                f"dimensions, but {'lifting' if self.lifting else 'readout'} gives it {dimension}"
            )
        return dimension

    def structure(self, inputs: int, outputs: int) -> Structure:
        dimension = self._dimension(inputs, outputs)
        if self.readout is None and outputs > dimension:
            raise ValueError(f"lifting has {dimension} dimensions, too few for {outputs} outputs")
        if self.readout is not None and self.readout.shape != (outputs, dimension):
            raise ValueError(
                f"readout must have shape (outputs, D) = {outputs, dimension}, "
                f"not {self.readout.shape}"
            )
        shapes = layer_shapes(dimension, dimension, self.bias)
        return Structure(Part(shapes, self.depth), inputs=inputs)

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        if self.readout is None or not isinstance(self.lifting, np.ndarray):
            raise ValueError(
                "a ResNet's parameters do not tell its numbers of inputs and outputs; use "
                "flow.state(parameters).function(x), or give matrices as lifting and readout"
            )
        return self.lifting.shape[1] - 1, len(self.readout)

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return float(share[0] ** -0.5) if name == "b" else 1.0

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> Chain:
        refuse_smoothing(self, smoothing)
        (dimension,), lifting = packing.structure.share("b"), self.lifting
        if not isinstance(lifting, np.ndarray):
            lifting = np.eye(dimension, packing.structure.inputs + 1)
        sums = np.equal.outer(np.arange(outputs), np.arange(dimension) % outputs)
        ends = lifting, sums if self.readout is None else self.readout
        return Chain(self.activation, packing, [self.scale] * self.depth, frozen, ends)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.depth}, {self.activation!r})"


class ResidualFeatures(ResNet):
    """The flow-based random feature model (37): `ResNet` with only `a` trained, from 0."""

    frozen = ("b", "bias")

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 0.0 if name == "a" else super().spread(name, share)


def _checked_lifting(given: ArrayLike | int) -> Array | int:
    if np.ndim(given) == 0:
        return whole_number("lifting", given, at_least=2)
    lifting = real_array("lifting", given)
    if lifting.ndim != 2 or lifting.shape[1] < 2 or not lifting.size:
        raise ValueError(f"lifting must be a matrix of shape (D, d + 1), not {lifting.shape}")
    scaled = lifting / np.maximum(np.abs(lifting).max(axis=0), 1e-300)  # units change no rank
    if (rank := np.linalg.matrix_rank(scaled)) < lifting.shape[1]:
        raise ValueError(
            f"lifting is rank-deficient: it has rank {rank}, and needs d + 1 = {lifting.shape[1]} "
            "to keep different inputs apart"
        )
    return lifting
