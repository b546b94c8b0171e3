"""The layer's kernel around an activation that is written in Python."""

import math
from typing import Any

from spectralflow_kernels import layer as kernels
from spectralflow_kernels.activations import Identity
from spectralflow_kernels.layer import BAND, OUTER_GRADIENT, Plan, Scratch
from spectralflow_kernels.simd import LINE_BYTES

from ..activations import Activation
from ..arrays import FloatArray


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
        lanes, summed = LINE_BYTES // w.itemsize, 0.0
        panels = w.size // (plan.rows * lanes)
        shape = -(-panels // BAND), plan.tile, BAND * lanes
        values, slopes = (
            part[: math.prod(shape)].reshape(shape)[..., : panels * lanes] for part in scratch[2:4]
        )
        variances = scratch.constants[: plan.tile * lanes : lanes, None]
        keeping = plan._replace(level=OUTER_GRADIENT)
        arguments_only = keeping._replace(output_factor=0.0)
        kernels.transpose_weights(plan, scratch, w, input_gradient.size > 0)
        for start in range(0, len(x), plan.tile):
            tile, count = slice(start, start + plan.tile), min(plan.tile, len(x) - start)
            kernels.forward_tile(Identity(), arguments_only, scratch, w, x[tile])
            values[-1, :, (panels - 1) % BAND * lanes + lanes :] = 0  # which no neuron fills
            values[:, :count], slopes[:, :count] = self._activation.apply(
                values[:, :count], variances[:count] if plan.variance else None
            )
            if plan.output_factor:
                kernels.collect_tile(keeping, scratch, w, count)
            summed += kernels.backward_tile(
                plan, scratch, w, x[tile], loss, labels[tile], outputs[tile], gradient,
                input_gradient[tile], add or start > 0,
            )  # fmt: skip
        return summed
