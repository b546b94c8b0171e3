"""Features of co-dimension 2: the paper's (8)."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from spectralflow_kernels.activations import Identity
from spectralflow_kernels.paired import Product

from ..activations import Activation, as_activation
from ..arrays import FloatArray
from ..checks import flag, number
from .models import Model, columns, layer_shapes
from .packing import Packing
from .paired import PairedLayer
from .structure import Part, Structure


class _Product(Activation):
    """Two activations of neighbouring entries, as the kernels' `Product` takes them."""

    def __init__(self, first: Activation, second: Activation) -> None:
        self._factors = first, second

    def kernel(self, smoothed: bool) -> Any:
        left, right = (factor.kernel(smoothed) for factor in self._factors)
        in_python = isinstance(left, Identity) or isinstance(right, Identity)
        return Identity() if in_python else Product(left, right)

    def seconds(self, smoothed: bool) -> float:
        return sum(factor.seconds(smoothed) for factor in self._factors) / 2

    def apply(self, z: FloatArray, variance: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        (left, left_slope), (right, right_slope) = (
            factor.apply(z[..., lane::2], variance) for lane, factor in enumerate(self._factors)
        )
        values, slopes = np.empty((2, *z.shape), z.dtype)
        values[..., ::2] = values[..., 1::2] = 0.5 * left * right
        slopes[..., ::2], slopes[..., 1::2] = left_slope * right, left * right_slope
        return values, slopes


class ProductFeatures(Model):
    """f(x) = scale·meanₖ aₖ·σ₁(b1ₖ·x + bias1ₖ)·σ₂(b2ₖ·x + bias2ₖ), with σ₁ `first` and σ₂ `second`.

    The parameters have the shapes and the default law of `TwoLayer`'s. Only `a` is trained, from
    0, unless `train_inner`.
    """

    def __init__(
        self,
        first: str | Activation,
        second: str | Activation,
        *,
        train_inner: bool = False,
        bias: bool = True,
        scale: float = 1.0,
    ) -> None:
        self.first, self.second = as_activation(first), as_activation(second)
        self.train_inner, self.bias = flag("train_inner", train_inner), flag("bias", bias)
        self.scale = number("scale", scale, above=0)
        self.has_kink = self.first.has_kink or self.second.has_kink
        self.frozen = () if self.train_inner else ("b1", "bias1", "b2", "bias2")

    def structure(self, inputs: int, outputs: int) -> Structure:
        """A part for each factor, so that each has a sphere of its own."""
        inner = layer_shapes(inputs, outputs, self.bias)
        outer = {"a": inner.pop("a")}
        first, second = ({name + i: share for name, share in inner.items()} for i in "12")
        return Structure(Part(first), Part(second | outer))

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        return max(columns(parameters, "b1"), columns(parameters, "b2")), columns(parameters, "a")

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        if name == "a":
            return float(self.train_inner)
        return float(share[0] ** -0.5) if share else 1.0

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> PairedLayer:
        biases = {"bias": ("bias1", "bias2")} if self.bias else {}
        halves = {"b": ("b1", "b2"), **biases, "a": ("a", "a")}
        activation = _Product(self.first, self.second)
        return PairedLayer(
            activation, halves, packing, scale=self.scale, smoothing=smoothing, frozen=frozen
        )

    def __repr__(self) -> str:
        return (
            f"ProductFeatures({self.first!r}, {self.second!r}, train_inner={self.train_inner}, "
            f"bias={self.bias}, scale={self.scale:g})"
        )
