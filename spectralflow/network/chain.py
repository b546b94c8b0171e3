"""A network of layers in a row, whose gradient comes from the co-state equation."""

from collections.abc import Collection, Iterator
from typing import Self

import numpy as np

from spectralflow_kernels.losses import GIVEN
from spectralflow_kernels.stack import Ends, apply_matrix

from ..activations import Activation
from ..arrays import FloatArray
from ..losses import Loss
from .layer import Layer
from .network import HeldPullback, Network
from .packing import Packing
from .recipe import Recipe
from .stack import Stack


class Chain(Network):
    """zₗ₊₁ = Fₗ(zₗ), where each Fₗ has its factor in `scales`.

    With `ends` (lifting, readout), zₗ₊₁ = zₗ + Fₗ(zₗ)/depth, z₀ = lifting·(x, 1) and f = readout·z.
    """

    def __init__(
        self,
        activation: Activation,
        packing: Packing,
        scales: list[float],
        frozen: Collection[str],
        ends: tuple[FloatArray, FloatArray] | None = None,
    ) -> None:
        self.packing, self.depth = packing, len(packing.layouts)
        self._activation, self._scales = activation, scales
        steps = [scale / self.depth for scale in scales] if ends else scales
        self.stack = Stack(activation, packing, steps, frozen, residual=ends is not None)
        self.outputs = len(ends[1]) if ends else self.stack.widths[-1]
        lifting, readout = ends or np.zeros((2, 0, 0))
        matrices = lifting.T, readout.T, readout
        self._ends = Ends(*(np.array(matrix, packing.dtype, order="C") for matrix in matrices))

    def _advance(self, w: FloatArray, x: FloatArray) -> FloatArray:
        """Fill the tape with the states of one batch, and return f(x)."""
        stack, outputs = self.stack, np.empty((len(x), self.outputs), w.dtype)
        apply_matrix(self._ends.lifting, x, stack.values(len(x), 0))
        stack.forward(w, len(x))
        apply_matrix(self._ends.readout, stack.values(len(x), self.depth), outputs)
        return outputs

    def _retreat(
        self, w: FloatArray, cotangents: FloatArray, part: slice, total: int, reaching: int = 1
    ) -> FloatArray:
        """Fill it with the co-states too, and return the gradient so far."""
        n = len(cotangents)
        apply_matrix(self._ends.adjoint, cotangents, self.stack.cotangents(n, self.depth))
        return self.stack.backward(w, n, total, add=part.start > 0, reaching=reaching)

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        outputs = np.empty((len(x), self.outputs), w.dtype)
        for part in self.stack.batches(len(x)):
            outputs[part] = self._advance(w, x[part])
        return outputs

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        for part in self.stack.batches(len(x)):
            self._advance(w, x[part])
            parts = self._retreat(w, cotangents[part], part, len(x))
        return parts

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        risk = 0.0
        for part in self.stack.batches(len(x)):
            summed, cotangents = loss.apply(self._advance(w, x[part]), labels[part])
            parts = self._retreat(w, np.ascontiguousarray(cotangents), part, len(x))
            risk += summed / len(x)
        return risk, parts

    def recipe(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        return None if loss.code == GIVEN else self.stack.recipe(self._ends, x, loss.code, labels)

    def paths(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray | None = None
    ) -> Iterator[tuple[slice, list[FloatArray], list[FloatArray]]]:
        """For each batch, views of the states z₀…z_depth, and with `cotangents` the co-states."""
        for part in self.stack.batches(len(x)):
            n = len(self._advance(w, x[part]))
            if cotangents is not None:
                self._retreat(w, cotangents[part], part, len(x), reaching=0)
            slots, stack = range(self.depth + 1), self.stack
            states = [stack.values(n, slot) for slot in slots]
            yield part, states, [stack.cotangents(n, slot) for slot in slots]

    def held_gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray, HeldPullback]:
        if len(self.stack.batches(n := len(x))) > 1:
            return super().held_gradient(w, x, labels, loss)
        return *self.gradient(w, x, labels, loss), lambda other: self.stack.backward(other, n, n)

    def _held_pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> HeldPullback:
        stack = self.stack

        def in_batches(other: FloatArray) -> FloatArray:
            summed = np.zeros((1, self.packing.size), w.dtype)
            for _, states, _ in self.paths(w, x, cotangents):
                summed += stack.backward(other, len(states[0]), len(x)).sum(axis=0)
            return summed

        return in_batches

    def layer(self, index: int) -> Layer:
        """Fₗ alone, for `w[packing.spans[index]]`. Only its outer weights get a gradient."""
        layout = self.packing.layouts[index]
        return Layer(self._activation, layout, scale=self._scales[index], frozen=True)

    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: Self, at: FloatArray
    ) -> FloatArray:
        responses = np.zeros((self.depth, probes.packing.neurons))
        for _, states, costates in self.paths(w, x, cotangents):
            for index, span in enumerate(probes.packing.spans):
                layer, own = probes.layer(index), at[span]
                found = layer.responses(own, states[index], costates[index + 1], layer, own)
                responses[index] += found * (len(states[0]) / len(x))
        return responses
