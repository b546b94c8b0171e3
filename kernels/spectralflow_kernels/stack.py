"""Many mean-field layers in one call, forwards or backwards.

A tape holds matrices with one row for each sample, end to end: the layers' inputs and outputs in
`values`, and the derivatives in them at the same places in `cotangents`. Activations are not
kept, but computed again on the way back, so memory does not grow with the width.

`run_layers` is compiled around a compiled activation. Around any other object that has a `sweep`
method, the same source runs as Python.
"""

from typing import Any, NamedTuple

from .jit import FloatArray, kernel, tuple_method
from .layer import OUTPUTS, Plan, Scratch, sweep
from .losses import GIVEN


class Layers(NamedTuple):
    """Each array has a row for each layer."""

    plans: FloatArray  # the whole numbers of a `Plan`, up to its level
    factors: FloatArray  # of the outputs, and of the gradient of a sum over samples
    places: (
        FloatArray  # the weights' start and stop, and the tape's columns before source and target
    )
    residual: bool  # a layer's input is added to its output


class Tape(NamedTuple):
    values: FloatArray
    cotangents: FloatArray
    rows: int


def _sweep(
    self: Any, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray, loss: int,
    labels: FloatArray, outputs: FloatArray, gradient: FloatArray, dx: FloatArray, add: bool,
) -> float:  # fmt: skip
    return sweep(self, plan, scratch, w, x, loss, labels, outputs, gradient, dx, add)


tuple_method("sweep")(
    lambda self, plan, scratch, w, x, loss, labels, outputs, gradient, dx, add: _sweep
)


@kernel
def scale_and_add(result: FloatArray, factor: float, other: FloatArray, add: bool) -> None:
    for i in range(result.size):
        result[i] = factor * result[i] + other[i] if add else factor * result[i]


@kernel
def run_layers(
    activation: Any,
    layers: Layers,
    scratch: Scratch,
    w: FloatArray,
    tape: Tape,
    order: tuple[int, int, int],
    samples: tuple[int, int],
    weight: float,
    reaching: int,
    gradient: FloatArray,
    add: bool,
) -> None:
    """Take a range of the tape's rows through the layers in `range(*order)`.

    With `weight` 0 this writes each layer's outputs. Otherwise it writes or adds the gradient,
    times `weight`, and the layers from `reaching` on write the cotangents of their inputs.
    """
    first, count = samples[0], samples[1] - samples[0]
    for index in range(order[0], order[1], order[2]):
        inputs, inner, outputs, rows, tile, columns, level = layers.plans[index]
        output_factor, gradient_factor = layers.factors[index]
        start, stop, source, target = layers.places[index]
        source, target = source * tape.rows + first * inputs, target * tape.rows + first * outputs
        x, dx = tape.values[source:][: count * inputs], tape.cotangents[source:][: count * inputs]
        y, dy = tape.values[target:][: count * outputs], tape.cotangents[target:][: count * outputs]
        reaches = weight != 0 and index >= reaching
        plan = Plan(
            inputs, inner, outputs, rows, tile, columns, level if weight else OUTPUTS, False, 0.0,
            0.0 if weight else output_factor, weight * gradient_factor,
        )  # fmt: skip
        activation.sweep(
            plan, scratch, w[start:stop], x.reshape(count, inputs), GIVEN,
            dy.reshape(count, outputs), y.reshape(count, outputs), gradient[start:stop],
            dx.reshape(count, inputs)[: count if reaches else 0], add,
        )  # fmt: skip
        if reaches:
            scale_and_add(dx, output_factor / plan.cotangent_factor, dy, layers.residual)
        elif layers.residual and not weight:
            scale_and_add(y, 1.0, x, True)


@kernel
def multiply_rows(x: FloatArray, matrix: FloatArray, out: FloatArray) -> None:
    """x·matrix, plus the matrix's last row if it has one more. BLAS would wake its threads."""
    for i in range(x.shape[0]):
        row = out[i]
        for c in range(row.size):
            row[c] = matrix[x.shape[1], c] if matrix.shape[0] > x.shape[1] else 0.0
        for j in range(x.shape[1]):
            entry, line = x[i, j], matrix[j]
            for c in range(row.size):
                row[c] += entry * line[c]
