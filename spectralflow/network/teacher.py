"""The exact population risk against a teacher network, on standard normal inputs.

For ReLU and erf, E σ(u·x)σ(v·x) = s(u)·s(v)·κ(ũ·ṽ), where ũ is u shrunk into the unit ball. So the
risk is itself a mean-field layer, with the activation κ and all the neurons as its samples.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectralflow_kernels.activations import ErfOverlap, ReluOverlap
from spectralflow_kernels.overlaps import Student, shrink, unshrink

from ..activations import CompiledActivation
from ..arrays import Array, FloatArray, aligned_zeros
from ..checks import real_array
from ..losses import LOSSES
from ..programs import Script, alone
from ..randomness import Draws
from ..storable import Storable
from .layer import Layer
from .layout import Layout
from .models import TwoLayer, layer_shapes
from .network import Network
from .objectives import Gradient, Objective, Recorded
from .parameters import checked_parameters
from .recipe import Recipe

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
        layout, self._points, weights = (
            self._layout(len(b)),
            np.empty(b.shape),
            np.empty(outer.shape),
        )
        own = Student(activation == "relu", len(b), layout.rows, -1.0, False)
        self._packed = layout.pack({})
        shrink(own, layout.pack({"a": outer, "b": b}), self._packed, self._points, weights)
        self._weights = weights / len(b)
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

    def _layout(self, neurons: int) -> Layout:
        return Layout(layer_shapes(self.inputs, self.outputs, False), neurons, _DOUBLE)

    def _student(self, network: Network) -> Student:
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
        layout, is_relu = network.layout, self._name == "relu"
        return Student(is_relu, layout.neurons, layout.rows, float(network.scale), network.bare)

    def _residual(self, student: Student) -> tuple[Array, Array, Array]:
        """For `shrink` to fill in: the student's layer, and f − f* as weighted points."""
        before = (student.neurons, 0), (0, 0)
        points, weights = np.pad(self._points, before), np.pad(self._weights, before)
        return self._layout(student.neurons).pack({}), points, len(weights) * weights

    def _overlap_layer(self, neurons: int, bare: bool = False) -> Layer:
        return Layer(_OVERLAPS[self._name], self._layout(neurons), bare=bare, whole=True)

    @cached_property
    def _own_energy(self) -> float:
        overlaps = self._overlap_layer(len(self._points)).forward(self._packed, self._points)
        return float(np.sum(overlaps * self._weights)) / 2

    def _evaluation(self, network: Network) -> Gradient:
        student = self._student(network)
        layer = self._overlap_layer(student.neurons, student.bare)
        packed, points, weights = self._residual(student)
        gradient = aligned_zeros(1, network.packing.size, dtype=network.packing.dtype)

        overlaps, ends = np.empty_like(weights), (gradient[0], self._own_energy)
        pulling, parts = layer.pullback_script(packed, points, weights, overlaps)

        def script(w: FloatArray) -> Script:
            first = partial(shrink, student, w, packed, points, weights)
            last = partial(unshrink, student, w, points, weights, overlaps, parts, *ends)
            return [*alone([first]), *pulling, *alone([last])]

        return Recorded(Recipe(script, gradient, 1))

    def risk(self, network: Network, w: FloatArray) -> float:
        return self._evaluation(network)(w, 0)[0]

    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> FloatArray:
        student, probing = self._student(network), self._student(probes)
        residual, probed = self._residual(student), self._residual(probing)
        shrink(student, w, *residual)
        shrink(probing, at, *probed)
        layer = self._overlap_layer(probing.neurons)
        return layer.responses(probed[0], *residual[1:], layer, probed[0])

    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Gradient:
        if batch is not None:
            raise ValueError("a Teacher's exact risk has no batches; use Stream(teacher.sample)")
        return self._evaluation(network)

    def __repr__(self) -> str:
        return f"Teacher({self._name!r}, {len(self._points)} neurons)"
