"""A model at a given width and precision, which objectives drive without knowing its form."""

from abc import ABC, abstractmethod

import numpy as np

from ..arrays import FloatArray
from ..losses import Loss
from .layout import Layout


class Network(ABC):
    """f(x) = scale·meanₖ φ(x, wₖ), for a packed state w. One thread at a time may use it.

    A gradient is m times the derivative in w, the scale of the continuous clock. It comes as
    rows to be added up, which are good until the next call.
    """

    layout: Layout
    outputs: int

    @abstractmethod
    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        """f(x), with shape (n, outputs)."""

    @abstractmethod
    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        """The gradient of the mean over samples of cotangent·f(x)."""

    @abstractmethod
    def responses(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        """For each neuron, the mean over samples of cotangent·scale·φ(x, wₖ)."""

    @abstractmethod
    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        """Θ with shape (n, n′, outputs, outputs), such that df(x)/dt = −E Θ(x, x′)·ℓ′(x′)."""

    def verify(self, w: FloatArray, x: FloatArray) -> None:  # noqa: B027
        """Check any of the user's functions, near these parameters and inputs."""

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        """The mean loss and its gradient."""
        summed, cotangents = loss.apply(self.forward(w, x), labels)
        return summed / len(x), self.pullback(w, x, np.ascontiguousarray(cotangents))
