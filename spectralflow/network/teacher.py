"""The exact population risk against a teacher network, on standard normal inputs.

For ReLU and erf, E σ(u·x)σ(v·x) = s(u)·s(v)·κ(ũ·ṽ), where ũ is u shrunk into the unit ball. So the
risk is itself a mean-field layer, with the activation κ and all the neurons as its samples.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectralflow_kernels.activations import ErfOverlap, ReluOverlap

from ..activations import CompiledActivation
from ..arrays import Array, FloatArray
from ..checks import real_array
from ..losses import LOSSES
from ..randomness import Draws
from ..storable import Storable
from .layer import Layer
from .layout import Layout
from .models import TwoLayer, layer_shapes
from .network import Network
from .objectives import Gradient, Objective
from .parameters import checked_parameters

_OVERLAPS = {
    "relu": CompiledActivation("arc-cosine", ReluOverlap()),
    "erf": CompiledActivation("arc-sine", ErfOverlap()),
}
_DOUBLE = np.dtype(np.float64)  # always, since the risk is a difference of large terms


class Teacher(Objective, Storable):
    """R = ½·E‖f(x) − f*(x)‖² for standard normal x, with f*(x) = meanⱼ aⱼ·σ(bⱼ·x).

    `activation` is "relu" or "erf". The student must share it, and have no bias and no smoothing;
    any other can learn from `Stream(teacher.sample)`.
    """

    keeps_kinks = False

    def __init__(self, activation: str, a: ArrayLike, b: ArrayLike) -> None:
        if not isinstance(activation, str) or activation not in _OVERLAPS:
            raise ValueError(
                f"a Teacher is one of {list(_OVERLAPS)}, not {activation!r}; for others use Stream"
            )
        self._name, self._model = activation, TwoLayer(activation, bias=False)
        given = {"a": real_array("a", a), "b": np.atleast_1d(real_array("b", b))}
        self.inputs, self.outputs = self._model.sizes_of(given, given["b"])
        structure = self._model.structure(self.inputs, self.outputs)
        self.parameters, _ = checked_parameters("the teacher", given, structure)
        b = self.parameters["b"]
        outer = np.broadcast_to(self.parameters["a"], structure.shape("a", len(b))).reshape(
            len(b), -1
        )
        self._points, sizes, _ = self._shrunk(b)
        self._weights = -outer * sizes / len(b)
        self.loss = LOSSES["squared"]
        self.scale = float(np.abs(self._weights).sum() ** 2)

    def _settings(self) -> dict[str, Any]:
        return {"activation": self._name, **self.parameters}

    def function(self, x: ArrayLike) -> Any:
        """f*(x), at one point or n."""
        return self._model.function(self.parameters, x)

    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        """A sampler for `Stream`."""
        x = rng.standard_normal((n, self.inputs))
        return x, self.function(x)

    @cached_property
    def x(self) -> FloatArray:  # type: ignore[override]
        return np.random.default_rng(0).standard_normal((4096, self.inputs))

    @cached_property
    def labels(self) -> FloatArray:  # type: ignore[override]
        return np.reshape(self.function(self.x), (len(self.x), -1))

    def _shrunk(self, b: Array) -> tuple[Array, Array, Array]:
        """ũ, s(u) and u/ũ."""
        squares = np.einsum("kj,kj->k", b, b)[:, None]
        if self._name == "erf":
            return b / np.sqrt(1 + squares), np.ones_like(squares), np.sqrt(1 + squares)
        norms = np.sqrt(squares)
        return b / np.maximum(norms, 1e-300), norms, norms

    def _overlap_layer(self, neurons: int, bare: bool = False) -> Layer:
        layout = Layout(layer_shapes(self.inputs, self.outputs, False), neurons, _DOUBLE)
        return Layer(_OVERLAPS[self._name], layout, bare=bare)

    def _student(self, network: Network, w: FloatArray) -> tuple[Array, Array, Array, Array]:
        """scale·a, and what `_shrunk` gives."""
        if not (
            isinstance(network, Layer)
            and repr(network.activation) == repr(self._name)
            and "bias" not in network.layout.shapes
            and not network.smoothing
        ):
            raise ValueError(
                f"this Teacher's exact risk needs a student like TwoLayer({self._name!r}, "
                "bias=False), with Particles; any other can learn from Stream(teacher.sample)"
            )
        a, b = (network.layout.matrix(w, name).astype(float, copy=False) for name in "ab")
        return network.scale * a, *self._shrunk(b)

    def _residual(self, a: Array, points: Array, sizes: Array) -> tuple[Array, Array]:
        """f − f* as points with signed weights."""
        weights = np.concatenate([a * sizes / len(a), self._weights])
        return np.concatenate([points, self._points]), weights

    @cached_property
    def _own_energy(self) -> float:
        layer = self._overlap_layer(len(self._points))
        packed = layer.layout.pack({"b": self._points, "a": self._weights})
        return (
            float(np.sum(layer.forward(packed, self._points) * self._weights))
            * len(self._points)
            / 2
        )

    def _evaluate(self, layer: Layer, network: Network, w: FloatArray) -> tuple[float, FloatArray]:
        a, points, sizes, stretch = self._student(network, w)
        everyone, weights = self._residual(a, points, sizes)
        packed = layer.layout.pack({"b": points, "a": a * sizes})
        overlaps, parts = layer.outputs_and_pullback(packed, everyone, weights * len(weights))
        products = overlaps * weights
        risk = float(products[: len(a)].sum() / 2 + products[len(a) :].sum()) + self._own_energy

        summed = parts.sum(axis=0)
        outer, inner = layer.layout.matrix(summed, "a"), layer.layout.matrix(summed, "b")
        assert isinstance(network, Layer)
        if network.bare:
            a, inner = np.full_like(a, network.scale), inner * network.scale * sizes
        inner -= np.einsum("kj,kj->k", inner, points)[:, None] * points
        inner /= np.maximum(stretch, 1e-300)
        if self._name == "relu":
            inner += np.einsum("kc,kc->k", a, outer)[:, None] * points
        gradient = network.layout.pack({"b": inner, "a": network.scale * sizes * outer})
        return max(risk, 0.0), gradient[None]

    def risk(self, network: Network, w: FloatArray) -> float:
        return self._evaluate(self._overlap_layer(network.packing.neurons), network, w)[0]

    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> FloatArray:
        everyone, weights = self._residual(*self._student(network, w)[:3])
        a, points, sizes, _ = self._student(probes, at)
        layer = self._overlap_layer(len(a))
        packed = layer.layout.pack({"b": points, "a": a * sizes})
        return layer.responses(packed, everyone, weights * len(weights), layer, packed)

    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Gradient:
        if batch is not None:
            raise ValueError("a Teacher's exact risk has no batches; use Stream(teacher.sample)")
        layer = self._overlap_layer(
            network.packing.neurons, isinstance(network, Layer) and network.bare
        )
        return lambda w, step: self._evaluate(layer, network, w)

    def __repr__(self) -> str:
        return f"Teacher({self._name!r}, {len(self._points)} neurons)"
