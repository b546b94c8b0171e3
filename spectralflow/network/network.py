"""A model at a given width and precision, which objectives drive without knowing its form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import FloatArray
from ..losses import Loss
from .packing import Packing
from .recipe import Recipe
from .stored import StoredFeatures

_JACOBIAN_FLOATS = 2**24  # held at a time, for a tangent kernel

# The gradient at other parameters, with each layer's inputs and cotangents held.
HeldPullback = Callable[[FloatArray], FloatArray]


class Network(ABC):
    """A function f(x) of a packed state w. One thread at a time may use it.

    A gradient is the derivative in w times the number of particles, m or depth·m, which is the
    scale of the continuous clock. It comes as rows to be added up, good until the next call.
    """

    packing: Packing
    outputs: int
    linear_in: Sequence[str] = ()  # the outer parameters, if it is one layer of fixed features
    traces = False  # whether its recipe holds a user's functions as they were at the time

    @abstractmethod
    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        """f(x), with shape (n, outputs)."""

    def forward_each(self, states: Sequence[FloatArray], x: FloatArray) -> FloatArray:
        """`forward` for each of these states, stacked."""
        return np.array([self.forward(w, x).copy() for w in states])

    @abstractmethod
    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        """The gradient of the mean over samples of cotangent·f(x)."""

    def held_gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray, HeldPullback]:
        """`gradient`, and the pullback that holds what it found."""
        summed, cotangents = loss.apply(self.forward(w, x), labels)
        pull = self._held_pullback(w, x, np.ascontiguousarray(cotangents))
        return summed / len(x), pull(w), pull

    def _held_pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> HeldPullback:
        return lambda other: self.pullback(other, x, cotangents)

    @abstractmethod
    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: Any, at: FloatArray
    ) -> FloatArray:
        """The mean of cotangent·δf(x)/δρ at each neuron of `probes`, whose parameters are `at`.

        `probes` is the same model at any width.
        """

    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        """Θ with shape (n, n′, outputs, outputs), such that df(x)/dt = −E Θ(x, x′)·ℓ′(x′)."""
        packing, outputs = self.packing, self.outputs
        packed_rates = packing.pack(rates) / packing.particles
        step = max(1, _JACOBIAN_FLOATS // (outputs * packing.size))

        def gradients(points: FloatArray) -> FloatArray:
            rows = np.empty((len(points), outputs, packing.size), w.dtype)
            units = np.eye(outputs, dtype=w.dtype)
            for i, c in np.ndindex(len(points), outputs):
                self.pullback(w, points[i : i + 1], units[c : c + 1]).sum(axis=0, out=rows[i, c])
            return rows

        kernel = np.empty((len(x), outputs, len(other), outputs), w.dtype)
        for j in range(0, len(other), step):
            right = gradients(other[j : j + step])
            right *= packed_rates
            for row in right.reshape(-1, packing.size) if sphere else ():
                packing.remove_radial(w, row)
            for i in range(0, len(x), step):
                block = np.tensordot(gradients(x[i : i + step]), right, (2, 2))
                kernel[i : i + step, :, j : j + step] = block
        return kernel.swapaxes(1, 2)

    def verify(self, w: FloatArray, x: FloatArray) -> None:  # noqa: B027
        """Check any of the user's functions, near these parameters and inputs."""

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        """The mean loss and its gradient."""
        summed, cotangents = loss.apply(self.forward(w, x), labels)
        return summed / len(x), self.pullback(w, x, np.ascontiguousarray(cotangents))

    def gradient_on(
        self, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> Callable[[FloatArray], tuple[float, FloatArray]]:
        """`gradient` on whatever these arrays hold at the time, for many calls."""
        return partial(self.gradient, x=x, labels=labels, loss=loss)

    def recipe(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        """The same, if kernels alone can give it."""
        return None

    def is_stale(self) -> bool:
        """Whether a user's function has changed since the recipe traced it."""
        return False

    def stored(self, x: FloatArray, labels: FloatArray, loss: Loss) -> StoredFeatures | None:
        """A quicker `gradient` for a run whose samples never change, if only features meet them."""
        return None

    def write_features(
        self, w: FloatArray, x: FloatArray, names: Sequence[str], out: FloatArray
    ) -> None:
        """Φ as [sample, name, neuron], for parameters in which f = Φ·weights/m + the rest.

        All outputs have the same features.
        """
        first_output = np.eye(1, self.outputs, dtype=w.dtype)
        share = np.empty((self.packing.neurons, self.outputs), w.dtype)
        for i, row in enumerate(out):
            gradient = self.pullback(w, x[i : i + 1], first_output).sum(axis=0)
            for own, name in zip(row, names, strict=True):
                own[:] = self.packing.read(gradient, name, share)[:, 0]
