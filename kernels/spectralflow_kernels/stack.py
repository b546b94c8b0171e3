"""Many mean-field layers in one call, forwards or backwards.

A tape holds matrices with one row for each sample, end to end: the layers' inputs and outputs in
`values`, and the derivatives in them at the same places in `cotangents`. Activations are
computed again on the way back, so memory does not grow with depth × width. Only `descend_chain`
keeps them, for one tile of samples at a time.

`run_layers` is compiled around a `Compiled` activation. Around any other object that has a `sweep`
method, the same source runs as Python.
"""

from typing import Any, NamedTuple

from .indirect import address_of, call_at
from .jit import FloatArray, inline, kernel, tuple_method
from .layer import INPUT_GRADIENT, OUTER_GRADIENT, OUTPUTS, Plan, Scratch, copy_run, sweep
from .losses import GIVEN, apply_loss
from .simd import item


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


class Compiled(NamedTuple):
    """An activation's numbers and the address of `sweep` for it, so that all share one type."""

    numbers: tuple[float, ...]
    address: int

    @classmethod
    def of(cls, activation: Any, plan: Plan, scratch: Scratch) -> "Compiled":
        flat = scratch.values
        if (key := (type(activation), flat.dtype)) not in _ADDRESSES:
            rows = flat[None]
            examples = plan, scratch, flat, rows, GIVEN, rows, rows, flat, rows, False
            _ADDRESSES[key] = address_of(sweep, activation, *examples)
        return cls(tuple(activation), _ADDRESSES[key])

    def sweep(self, arguments: Any) -> Any:
        return call_at(self.address, (self.numbers, *arguments))


_ADDRESSES: dict[tuple[Any, ...], int] = {}
tuple_method("sweep")(lambda self, arguments: self.instance_class.sweep)


@inline
def keeping(
    scratch: Scratch, values: FloatArray, slopes: FloatArray, index: int, count: int
) -> Scratch:
    """With these arrays for the activations, and one of `count` shares of the transposes' room."""
    inputs, constants, _, _, cotangents, deltas, sums, input_sums = scratch[:8]
    outer, inner, tables, codes, multiply = scratch[8:]
    outer, inner = outer[outer.size // count * index :], inner[inner.size // count * index :]
    return Scratch(
        inputs, constants, values, slopes, cotangents, deltas, sums, input_sums, outer, inner,
        tables, codes, multiply,
    )  # fmt: skip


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
    visit: int,
) -> None:
    """Take a range of the tape's rows through the layers in `range(*order)`.

    With `weight` 0 this writes each layer's outputs. Otherwise it writes or adds the gradient,
    times `weight`, and the layers from `reaching` on write the cotangents of their inputs.
    If `visit` counts tiles from 1, each layer has a share of `scratch`, and keeps its work there.
    """
    shares = len(layers.plans)
    first, count = samples[0], samples[1] - samples[0]
    for index in range(order[0], order[1], order[2]):
        inputs, inner, outputs, rows, tile, columns, level = layers.plans[index]
        output_factor, gradient_factor = layers.factors[index]
        start, stop, source, target = layers.places[index]
        source, target = source * tape.rows + first * inputs, target * tape.rows + first * outputs
        x, dx = tape.values[source:][: count * inputs], tape.cotangents[source:][: count * inputs]
        y, dy = tape.values[target:][: count * outputs], tape.cotangents[target:][: count * outputs]
        reaches = weight != 0 and index >= reaching
        if level == INPUT_GRADIENT and index < reaching:
            level = OUTER_GRADIENT
        plan = Plan(
            inputs, inner, outputs, rows, tile, columns, level if weight or visit else OUTPUTS,
            False, 0.0, 0.0 if weight else output_factor, weight * gradient_factor,
            visit > 0 and weight != 0, visit > 1,
        )  # fmt: skip
        share = index if visit else 0
        kept = scratch.values.size // shares * share
        own = keeping(scratch, scratch.values[kept:], scratch.slopes[kept:], share, shares)
        activation.sweep((
            plan, own, w[start:stop], x.reshape(count, inputs), GIVEN, dy.reshape(count, outputs),
            y.reshape(count, outputs), gradient[start:stop],
            dx.reshape(count, inputs)[: count if reaches else 0], add,
        ))  # fmt: skip
        if reaches:
            scale_and_add(dx, output_factor / plan.cotangent_factor, dy, layers.residual)
        elif layers.residual and not weight:
            scale_and_add(y, 1.0, x, True)


@kernel
def apply_matrix(matrix: FloatArray, x: FloatArray, out: FloatArray) -> None:
    """x·matrix, plus the matrix's last row if it has one more. An empty matrix copies x.

    BLAS would wake its own threads.
    """
    size, width = x.shape[1], out.shape[1]
    if not matrix.size:
        copy_run(x.size, 1.0, x, 0, out, 0)
        return
    for i in range(x.shape[0]):
        for c in range(width):
            summed = item(matrix, size * width + c) if matrix.shape[0] > size else 0.0
            for j in range(size):
                summed += item(x, i * size + j) * item(matrix, j * width + c)
            out[i, c] = summed


class Ends(NamedTuple):
    """For `apply_matrix`: from x to the first layer, from the last to f, and back from there."""

    lifting: FloatArray
    readout: FloatArray
    adjoint: FloatArray


@kernel
def descend_chain(
    activation: Any,
    layers: Layers,
    scratch: Scratch,
    w: FloatArray,
    tape: Tape,
    ends: Ends,
    outputs: FloatArray,
    x: FloatArray,
    loss: int,
    labels: FloatArray,
    weight: float,
    gradient: FloatArray,
    add: bool,
) -> float:
    """The summed loss of layers in a row, and `weight` times its gradient, a tile at a time.

    The tape has one tile's rows. So has each of the two matrices in `outputs`.
    """
    depth, summed, width = len(layers.plans), 0.0, layers.plans[-1, 2]
    last = layers.places[-1, 3] * tape.rows
    for start in range(0, len(x), tape.rows):
        tile, visit = x[start : start + tape.rows], 1 + start // tape.rows
        count, size = len(tile), layers.plans[0, 0]
        f, slopes = outputs[0, :count], outputs[1, :count]
        apply_matrix(ends.lifting, tile, tape.values[: count * size].reshape(count, size))
        for backwards in range(2):
            order = (depth - 1, -1, -1) if backwards else (0, depth, 1)
            run_layers(
                activation, layers, scratch, w, tape, order, (0, count), backwards * weight, 1,
                gradient, add or start > 0, visit,
            )  # fmt: skip
            if not backwards:
                z, p = tape.values[last:][: count * width], tape.cotangents[last:][: count * width]
                apply_matrix(ends.readout, z.reshape(count, width), f)
                summed += apply_loss(loss, f, labels[start:], 1.0, slopes.reshape(slopes.size))
                apply_matrix(ends.adjoint, slopes, p.reshape(count, width))
    return summed
