"""Compositions of mean-field layers: the paper's (10) to (13), and section 3.2."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..activations import Activation, as_activation
from ..arrays import FloatArray
from ..checks import flag, number, whole_number
from .chain import Chain
from .layout import Parameters
from .models import Model, columns, evaluate, layer_shapes
from .packing import Packing
from .state import NetworkState
from .structure import Part, Structure


class Deep(Model):
    """Layers z ↦ meanₖ aₖ·σ(bₖ·z + biasₖ) in a row, each with m neurons: (12) and (13).

    `sizes` are the dimensions of z between the layers, so `Deep([8], "tanh")` has two layers. The
    parameters are `a1`, `b1`, `bias1`, `a2` and so on from the input, shaped as in `TwoLayer`.
    `scale` multiplies the last layer.

    By default they start as in `TwoLayer`, except that a = b·W in all layers but the last, for
    one normal matrix W that keeps the size of z. With independent a and b, z would vanish as m
    grows.
    """

    def __init__(
        self,
        sizes: int | Sequence[int],
        activation: str | Activation,
        *,
        bias: bool = True,
        scale: float = 1.0,
    ) -> None:
        given: Any = [sizes] if np.ndim(sizes) == 0 else sizes
        self.sizes = [whole_number("each of sizes", size, at_least=1) for size in given]
        if not self.sizes:
            raise ValueError("sizes is empty, which leaves one layer; use TwoLayer")
        self.activation, self.bias = as_activation(activation), flag("bias", bias)
        self.scale = number("scale", scale, above=0)
        self.has_kink, self.outer = self.activation.has_kink, (f"a{len(self.sizes) + 1}",)

    def structure(self, inputs: int, outputs: int) -> Structure:
        ends = zip([inputs, *self.sizes], [*self.sizes, outputs], strict=True)
        shapes = [layer_shapes(*pair, self.bias) for pair in ends]
        return Structure(*(Part(own, suffix=str(i)) for i, own in enumerate(shapes, 1)))

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        return columns(parameters, "b1"), columns(parameters, *self.outer)

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return float(share[0] ** -0.5) if name[0] == "b" and share else 1.0

    def draw(
        self, rng: np.random.Generator, structure: Structure, m: int, given: Parameters
    ) -> Parameters:
        inputs = [structure.share(name)[0] for name in structure.inner]
        mixes = [rng.standard_normal(shape) for shape in zip(inputs, self.sizes, strict=False)]
        drawn = super().draw(rng, structure, m, given)
        nodes, weights = np.polynomial.hermite_e.hermegauss(16)  # b·z + bias has a variance near 2
        slope = np.average(self.activation.derivative(2**0.5 * nodes) ** 2, weights=weights) ** 0.5
        for i, mix in enumerate(mixes, 1):
            if (name := f"a{i}") in drawn:
                gain = np.sqrt(len(mix)) / (slope or 1.0)  # the output varies like the input
                drawn[name] = ((drawn | given)[f"b{i}"] @ (gain * mix)).reshape(drawn[name].shape)
        return drawn

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> Chain:
        refuse_smoothing(self, smoothing)
        return Chain(self.activation, packing, [1.0] * len(self.sizes) + [self.scale], frozen)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.sizes}, {self.activation!r}, bias={self.bias})"


def refuse_smoothing(model: Model, smoothing: float) -> None:
    if smoothing:
        raise ValueError(
            f"{type(model).__name__} has layers in a row, which SmoothedParticles cannot serve; "
            "use Particles, with a smooth activation such as sf.SmoothedReLU(h)"
        )


class DeepFeatures(Deep):
    """`Deep` with only each layer's `a` trained: (10) and (11). The last starts at 0."""

    @property
    def frozen(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"{name}{i + 1}" for i in range(len(self.sizes) + 1) for name in ("b", "bias"))

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 0.0 if name in self.outer else super().spread(name, share)


class AutoencoderState(NetworkState):
    """An `Autoencoder` at one time. `function(x)` is `decode(encode(x))`."""

    def _through(self, index: int, name: str, points: ArrayLike) -> Any:
        chain: Any = self._network()
        layer, w = chain.layer(index), self._w[self._packing.spans[index]]
        return evaluate(layer, w, points, layer.layout.places["b"].stop, name)

    def encode(self, x: ArrayLike) -> Any:
        """The codes, with shape (n, code), or (n,) for a code of one number."""
        return self._through(0, "x", x)

    def decode(self, z: ArrayLike) -> Any:
        """The points that the codes z stand for."""
        return self._through(1, "z", z)


class Autoencoder(Deep):
    """An encoder into `code` dimensions and a decoder, each one layer: section 3.2.

    Train it on `Data(X, X)`. It is `Deep([code], activation)`, whose states also have `encode`
    and `decode`.
    """

    state_type = AutoencoderState

    def __init__(
        self, code: int, activation: str | Activation, *, bias: bool = True, scale: float = 1.0
    ) -> None:
        self.code = whole_number("code", code, at_least=1)
        super().__init__([self.code], activation, bias=bias, scale=scale)

    def __repr__(self) -> str:
        return f"Autoencoder({self.code}, {self.activation!r}, bias={self.bias})"
