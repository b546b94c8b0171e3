"""Representations f(x) = E φ(x, w), with no width, data or precision."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spectralflow_kernels.descent import transport_coefficients

from ..activations import Activation, as_activation
from ..arrays import FloatArray
from ..checks import (
    UserFunction,
    drop_column_axis,
    flag,
    number,
    real_array,
    whole_number,
)
from ..programs import Calls
from ..storable import Storable
from .feature_table import FrozenLayer
from .layer import Layer
from .layout import Parameters, Shapes
from .network import Network
from .neurons import NeuronNetwork
from .packing import Packing
from .parameters import checked_parameters, input_rows, require_all
from .structure import Part, Structure


class Model(Storable, ABC):
    """Subclasses name their parameters, give their default law, and build a `Network`."""

    scale: float
    outer: tuple[str, ...] = ("a",)  # the parameters in which f is linear
    frozen: tuple[str, ...] = ()
    is_gradient_flow = True
    has_kink: bool | None = None  # None if it is not known
    state_type: ClassVar[Any] = None  # a subclass of `NetworkState` with members of its own

    @abstractmethod
    def structure(self, inputs: int, outputs: int) -> Structure: ...

    @abstractmethod
    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        """The numbers of inputs and outputs that these parameters are meant for."""

    @abstractmethod
    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> Network:
        """The `frozen` parameters need no gradient."""

    def draw(
        self, rng: np.random.Generator, structure: Structure, m: int, given: Parameters
    ) -> Parameters:
        """The parameters that are not `given`, from the default law."""
        return {
            name: self.spread(name, structure.share(name))
            * rng.standard_normal(structure.shape(name, m))
            for name in structure.names
            if name not in given
        }

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        """A parameter's standard deviation under that law, from the shape of a neuron's share."""
        return 1.0

    def completion(self, packing: Packing, w: FloatArray, parts: FloatArray) -> Calls:
        """Kernel calls that turn what the network pulled back into minus the velocity, in place."""
        return []

    def function(
        self, parameters: Mapping[str, ArrayLike], x: ArrayLike, *, dtype: DTypeLike = np.float64
    ) -> Any:
        """f(x) at the given parameters, with no solve."""
        if not isinstance(parameters, Mapping):
            raise TypeError(f"parameters must be a dict of arrays, not {type(parameters).__name__}")
        points = real_array("x", x)
        inputs, outputs = self.sizes_of(parameters, points)
        structure = self.structure(inputs, outputs)
        checked, m = checked_parameters("parameters", parameters, structure)
        require_all("parameters", checked, [name for name in structure.names if name != "u"])
        packing = Packing(structure, m or 1, np.dtype(dtype))
        return evaluate(self.network(packing, outputs, 0.0), packing.pack(checked), points, inputs)


def layer_shapes(inputs: int, outputs: int, bias: bool) -> Shapes:
    """One neuron's share of a mean-field layer."""
    middle: Shapes = {"bias": ()} if bias else {}
    return {"b": (inputs,), **middle, "a": (outputs,) if outputs > 1 else ()}


def columns(parameters: Mapping[str, Any], name: str) -> int:
    """How many numbers each neuron has in a user's array for one layer."""
    return int((*np.shape(parameters.get(name, 0))[1:], 1)[0])


def evaluate(network: Network, w: FloatArray, x: ArrayLike, inputs: int, name: str = "x") -> Any:
    """f at one point or many, with no axis for the outputs if there is only one."""
    points, is_single = input_rows(name, x, inputs, w.dtype, may_borrow=True)
    outputs = drop_column_axis(network.forward(w, points))
    return outputs[0] if is_single else outputs


class TwoLayer(Model):
    """f(x) = scale·meanₖ aₖ·σ(bₖ·x + biasₖ), the paper's (81).

    The parameters are `a`, (m,) or (m, outputs); `b`, (m, d); and `bias`, (m,). By default they are
    normal, with variance 1/d for `b` and 1 for the others. A large `scale` gives lazy training.
    """

    def __init__(
        self, activation: str | Activation, *, bias: bool = True, scale: float = 1.0
    ) -> None:
        self.activation, self.bias = as_activation(activation), flag("bias", bias)
        self.scale = number("scale", scale, above=0)
        self.has_kink = self.activation.has_kink

    def structure(self, inputs: int, outputs: int) -> Structure:
        return Structure(Part(layer_shapes(inputs, outputs, self.bias)))

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        return columns(parameters, "b"), columns(parameters, "a")

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return float(share[0] ** -0.5) if name == "b" else 1.0

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> Layer:
        (layout,), bare = packing.layouts, not self.is_gradient_flow
        outer_only = not bare and set(layout.shapes) <= {"a", *frozen}
        return (FrozenLayer if outer_only else Layer)(
            self.activation,
            layout,
            scale=self.scale,
            smoothing=smoothing,
            frozen=outer_only,
            bare=bare,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.activation!r}, bias={self.bias}, scale={self.scale:g})"


class RandomFeatures(TwoLayer):
    """`TwoLayer` with only `a` trained, from 0 by default: the paper's model A."""

    frozen = ("b", "bias")

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 0.0 if name == "a" else super().spread(name, share)


class IntegralTransform(TwoLayer):
    """The algorithm of section 5.3, (95) to (97), whose particles also carry u = ∇a.

    With g = E[ℓ′·σ(b·x)] and q = ∇g: ḃ = −(u·g + a·q), ȧ = −g and u̇ = −q. This is not a gradient
    flow, and its risk can rise. There is one output. `u` is (m, d), or (m, d + 1) with a bias. By
    default `a` and `u` start at 0, and the rest are standard normal.
    """

    is_gradient_flow = False

    def structure(self, inputs: int, outputs: int) -> Structure:
        if outputs != 1:
            raise ValueError(f"IntegralTransform has one output, not {outputs}; use TwoLayer")
        return Structure(Part(layer_shapes(inputs, 1, self.bias) | {"u": (inputs + self.bias,)}))

    def spread(self, name: str, share: tuple[int, ...]) -> float:
        return 0.0 if name in ("a", "u") else 1.0

    def completion(self, packing: Packing, w: FloatArray, parts: FloatArray) -> Calls:
        (layout,) = packing.layouts
        return [partial(transport_coefficients, w, layout.panels, layout.places["a"].start, parts)]


class Neuron(Model):
    """f(x) = scale·meanₖ φ(x, wₖ) for your own neuron with `size` parameters: (9) and (73).

    Both functions take n inputs and m parameter rows, (m, size). `value` returns φ with shape
    (n, m), and `gradient` its derivative in w, (n, m, size). With c outputs the shapes are
    (n, m, c) and (n, m, c, size). The one parameter is `w`, by default standard normal.
    `function` reads d from x, so give it one point as shape (1, d).
    """

    outer = ()

    def __init__(
        self,
        value: Callable[..., Any],
        gradient: Callable[..., Any],
        size: int,
        *,
        scale: float = 1.0,
    ) -> None:
        self._value = UserFunction("the neuron", value)
        self._gradient = UserFunction("the neuron's gradient", gradient)
        self.size, self.scale = (
            whole_number("size", size, at_least=1),
            number("scale", scale, above=0),
        )

    def structure(self, inputs: int, outputs: int) -> Structure:
        return Structure(Part({"w": (self.size,)}))

    def sizes_of(self, parameters: Mapping[str, Any], x: FloatArray) -> tuple[int, int]:
        inputs = x.shape[1] if x.ndim == 2 else 1
        probe = self._value.raw(drop_column_axis(np.atleast_1d(x)[:2]), np.ones((3, self.size)))
        return inputs, (*np.shape(probe)[2:], 1)[0]

    def network(
        self, packing: Packing, outputs: int, smoothing: float, frozen: Collection[str] = ()
    ) -> NeuronNetwork:
        if smoothing:
            raise ValueError(
                "a general Neuron cannot be smoothed; use Particles, or TwoLayer with an Activation"
            )
        return NeuronNetwork(self._value, self._gradient, packing.layouts[0], outputs, self.scale)

    def __repr__(self) -> str:
        return f"Neuron({self._value!r}, {self._gradient!r}, size={self.size})"
