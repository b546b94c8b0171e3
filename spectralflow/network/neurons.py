"""A network of the user's own neurons, summed in blocks of NumPy calls."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ..arrays import FloatArray
from ..checks import UserFunction, check_derivative, drop_column_axis
from ..threads import spread
from .layout import Layout
from .network import Network
from .packing import Packing

_BLOCK_FLOATS = 2**17  # in one call's result, to stay in cache


class NeuronNetwork(Network):
    def __init__(
        self,
        value: UserFunction,
        gradient: UserFunction,
        layout: Layout,
        outputs: int,
        scale: float,
    ) -> None:
        self._value, self._gradient, self._scale = value, gradient, scale
        self.layout, self.packing, self.outputs = layout, Packing.of(layout), outputs

    def _blocks(self, n: int, depth: int) -> Iterator[tuple[slice, slice]]:
        """Slices of samples and of neurons, for results with `depth` numbers for each pair."""
        pairs = max(1, _BLOCK_FLOATS // (depth * self.outputs))
        neurons = min(self.layout.neurons, max(int(pairs**0.5), pairs // max(n, 1)))
        samples = max(1, pairs // neurons)
        for i in range(0, n, samples):
            for k in range(0, self.layout.neurons, neurons):
                yield slice(i, i + samples), slice(k, k + neurons)

    def _seconds(self, n: int, depth: int) -> float:
        """Far below the truth, since a second thread repays the GIL only on long calls."""
        return 3e-10 * n * self.layout.neurons * depth * self.outputs

    def _call(self, function: UserFunction, x: FloatArray, w: FloatArray, *last: int) -> FloatArray:
        shape = (len(x), len(w), *[self.outputs] * (self.outputs > 1), *last)
        result = function.shaped(shape, drop_column_axis(x), w)
        return result.reshape(len(x), len(w), self.outputs, *last)

    def values(self, x: FloatArray, w: FloatArray) -> FloatArray:
        return self._call(self._value, x, w)

    def gradients(self, x: FloatArray, w: FloatArray) -> FloatArray:
        return self._call(self._gradient, x, w, w.shape[1])

    def verify(self, w: FloatArray, x: FloatArray) -> None:
        neurons, x = self.layout.matrix(w, "w")[:16].astype(float), x[:16].astype(float)
        direction = np.random.default_rng(0).normal(size=neurons.shape)
        neurons += 1e-2 * direction * np.abs(neurons).mean()  # off any kink that they start on
        claimed = np.einsum("ikcp,kp->ikc", self.gradients(x, neurons), direction)
        self.values(x, neurons)  # which tells its precision
        check_derivative(
            self._gradient.name,
            lambda step: self.values(x, neurons + step * direction),
            claimed,
            self._value.rounding,
        )

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        neurons, outputs = self.layout.matrix(w, "w"), np.zeros((len(x), self.outputs))

        def add(part: slice) -> None:
            for i, k in self._blocks(len(x[part]), 1):
                outputs[part][i] += self.values(x[part][i], neurons[k]).sum(axis=1)

        spread(add, len(x), self._seconds(len(x), 1), unit=1)
        return (outputs * (self._scale / len(neurons))).astype(w.dtype)

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        neurons = self.layout.matrix(w, "w")

        def pull(part: slice) -> FloatArray:
            own = np.zeros(neurons.shape)
            for i, k in self._blocks(len(x[part]), self.layout.rows):
                gradients = self.gradients(x[part][i], neurons[k])
                own[k] += np.einsum("ic,ikcp->kp", cotangents[part][i], gradients)
            return own

        pulled = sum(spread(pull, len(x), self._seconds(len(x), self.layout.rows), unit=1))
        return self.layout.pack({"w": pulled * (self._scale / len(x))})[None]

    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: Self, at: FloatArray
    ) -> FloatArray:
        neurons, responses = probes.layout.matrix(at, "w"), np.zeros(probes.layout.neurons)
        for i, k in probes._blocks(len(x), 1):
            responses[k] += np.einsum("ic,ikc->k", cotangents[i], self.values(x[i], neurons[k]))
        return responses * (self._scale / len(x))

    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        neurons = self.layout.matrix(w, "w")
        kernel = np.zeros((len(x), self.outputs, len(other), self.outputs))
        step = max(1, 256 // (self.layout.rows * self.outputs))
        for k in range(0, len(neurons), step):
            part = neurons[k : k + step]
            left, right = self.gradients(x, part), self.gradients(other, part)
            if sphere:
                left = left - np.einsum("ikcp,kp->ikc", left, part)[..., None] * part[:, None]
            kernel += np.tensordot(left, right, ([1, 3], [1, 3]))
        return kernel.swapaxes(1, 2) * (rates["w"] * self._scale**2 / len(neurons))
