"""A gradient from recorded passes, which pause for a loss that is written in Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import FloatArray, aligned_zeros
from ..losses import Loss
from ..programs import Program


class Passes(NamedTuple):
    """For some of the samples. The activations are kept from the first program to the second."""

    samples: slice
    forward: Program
    backward: Program


class Paused:
    """`record(w, outputs, cotangents)` gives the passes on those, and the gradient's rows."""

    def __init__(
        self,
        record: Callable[[FloatArray, FloatArray, FloatArray], tuple[list[Passes], FloatArray]],
        size: int,
        outputs: int,
        labels: FloatArray,
        loss: Loss,
    ) -> None:
        self._labels, self._loss = labels, loss
        self._w = aligned_zeros(size, dtype=labels.dtype)
        self._outputs, self._cotangents = np.zeros((2, len(labels), outputs), labels.dtype)
        self._passes, self._parts = record(self._w, self._outputs, self._cotangents)

    def __call__(self, w: FloatArray) -> tuple[float, FloatArray]:
        self._w[:], risk = w, 0.0
        for own, forward, backward in self._passes:
            forward.run()
            summed, self._cotangents[own] = self._loss.apply(self._outputs[own], self._labels[own])
            backward.run()
            risk += summed / len(self._labels)
        return risk, self._parts
