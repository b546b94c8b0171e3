"""The layer's kernel around an activation that is written in Python."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from spectralflow_kernels import layer as kernels
from spectralflow_kernels.activations import Identity
from spectralflow_kernels.layer import BAND, OUTER_GRADIENT, Plan, Scratch
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.stack import Compiled

from ..activations import Activation
from ..arrays import FloatArray

_WORTH_A_TABLE = 20_000  # activations in one call


def activate_tile(
    activation: Activation, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray
) -> FloatArray:
    """A tile's activations as [band, sample, neuron], which are also left in `scratch`.

    So are the slopes, for an activation that is written in Python.
    """
    lanes, count = LINE_BYTES // w.itemsize, len(x)
    panels = w.size // (plan.rows * lanes)
    shape = -(-panels // BAND), plan.tile, BAND * lanes
    values, slopes = (
        part[: math.prod(shape)].reshape(shape)[:, :count, : panels * lanes]
        for part in (scratch.values, scratch.slopes)
    )
    kernel = activation.kernel(plan.variance > 0)
    values_only = plan._replace(level=OUTER_GRADIENT, output_factor=0.0)
    kernels.forward_tile(kernel, values_only, scratch, w, x)
    if isinstance(kernel, Identity):
        values[-1, :, (panels - 1) % BAND * lanes + lanes :] = 0  # which no neuron fills
        variances = scratch.constants[:: 2 * BAND * lanes][:count, None]
        values[:], slopes[:] = activation.apply(values, variances if plan.variance else None)
    return values


class PythonSweep:
    def __init__(self, activation: Activation) -> None:
        self._activation = activation

    def sweep(self, arguments: tuple[Any, ...]) -> float:
        return self(*arguments)

    def __call__(
        self, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray, loss: int,
        labels: FloatArray, outputs: FloatArray, gradient: FloatArray, input_gradient: FloatArray,
        add: bool,
    ) -> float:  # fmt: skip
        """`kernels.sweep`, pausing on each tile to apply the activation."""
        summed = 0.0
        kernels.transpose_weights(plan, scratch, w, input_gradient.size > 0)
        for start in range(0, len(x), plan.tile):
            tile, count = slice(start, start + plan.tile), min(plan.tile, len(x) - start)
            if not plan.has_activations:
                activate_tile(self._activation, plan, scratch, w, x[tile])
            if plan.output_factor:
                kernels.collect_tile(plan._replace(level=OUTER_GRADIENT), scratch, w, count)
            summed += kernels.backward_tile(
                Identity(), plan, scratch, w, x[tile], loss, labels[tile], outputs[tile], gradient,
                input_gradient[tile], add or start > 0,
            )  # fmt: skip
        return summed


class InterpolatedSweep(PythonSweep):
    """Large sweeps read the activation from a table, and go back to Python if they leave it."""

    @cached_property
    def table(self) -> Any:
        return self._activation.interpolated()

    def is_stale(self) -> bool:
        return "table" in vars(self) and self.table is not self._activation.interpolated()

    def __call__(
        self, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray, loss: int,
        labels: FloatArray, outputs: FloatArray, gradient: FloatArray, input_gradient: FloatArray,
        add: bool,
    ) -> float:  # fmt: skip
        arguments = plan, scratch, w, x, loss, labels, outputs, gradient, input_gradient, add
        if len(x) * w.size >= _WORTH_A_TABLE * plan.rows and self.table is not None:
            before = gradient.copy() if add else None
            summed = kernels.sweep(self.table, *arguments)
            if np.isfinite(outputs).all():
                return summed
            if add:
                gradient[:] = before
        return super().__call__(*arguments)


def around(kernel: Any, activation: Activation, plan: Plan, scratch: Scratch) -> Any:
    """A kernel that sweeps layers, given its activation; as Python if that is written in Python."""
    compiled = activation.kernel(False)
    if isinstance(compiled, Identity):
        return partial(kernel.py_func, PythonSweep(activation))
    return partial(kernel, Compiled.of(compiled, plan, scratch))
