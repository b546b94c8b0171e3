"""The mean-field layer F(x) = Σₖ aₖ·σ(bₖ·x̃), with its pullback to a, b and x.

Weights lie in panels of one cache line of neurons: [panel, row, neuron]. A panel's rows are b,
the bias if there is one, a, and then any that the layer ignores. A gradient has the same layout.
Samples go through in tiles, and only one tile's activations exist at a time: [panel, sample,
neuron]. So memory never grows like samples × neurons.
"""

from typing import Any, NamedTuple

from .jit import FloatArray, inline, kernel, subroutine
from .losses import apply_loss
from .product import ROWS, multiply_block
from .simd import Vector, full_like, item, line_lanes, load_lines, store, total

TILE_UNIT = 12  # tiles are multiples of this, which is a multiple of ROWS on any processor
COLUMNS = 240  # of the inputs at a time, so that their weights stay in the first cache

# What a sweep computes. Each level includes those before it.
OUTPUTS, OUTER_GRADIENT, INPUT_GRADIENT, GRADIENT = range(4)


class Plan(NamedTuple):
    inputs: int
    inner: int  # the rows of b, with the bias
    outputs: int
    rows: int
    tile: int
    columns: int  # at a time; a multiple of ROWS, or for `relu_layer` of a line
    level: int
    bare: bool  # leave aₖ out of bₖ's gradient; for one output only
    variance: float  # of the particles' smoothing
    output_factor: float  # with 0, the outputs are left as they are
    cotangent_factor: float


class Scratch(NamedTuple):
    """One thread's flat work arrays."""

    inputs: FloatArray
    constants: FloatArray
    values: FloatArray
    slopes: FloatArray  # `relu_layer` keeps its sums q here instead
    cotangents: FloatArray  # one row for each sample
    deltas: FloatArray
    sums: FloatArray
    input_sums: FloatArray
    outer: FloatArray  # a and b, with one padded row for each neuron
    inner: FloatArray
    tables: FloatArray  # these two are for `relu_layer`
    codes: FloatArray


@inline
def _round_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@subroutine
def load_inputs(plan: Plan, x: FloatArray, first: int, tile: FloatArray) -> int:
    """Copy the columns of x̃ from `first` on, and return how many they are."""
    width = plan.inner - first if plan.inner - first < plan.columns else plan.columns
    given = width if first + width <= plan.inputs else width - 1
    for i in range(x.shape[0]):
        row = tile[i * plan.columns :]
        for j in range(given):
            row[j] = item(x, i * plan.inputs + first + j)
        if given < width:
            row[given] = 1.0
    return width


@kernel
def transpose_weights(plan: Plan, scratch: Scratch, w: FloatArray, to_inputs: bool) -> None:
    """Copy the weights that the sums over neurons will read, for the outputs and for x."""
    lanes = line_lanes(w)
    for is_outer in range(2):
        first, size = (plan.inner, plan.outputs) if is_outer else (0, plan.inputs)
        out, width = scratch.outer if is_outer else scratch.inner, _round_up(size, lanes)
        if (size > 1 and plan.output_factor != 0) if is_outer else to_inputs:
            for panel in range(w.size // (plan.rows * lanes)):
                for lane in range(lanes):
                    row = out[(panel * lanes + lane) * width :]
                    for j in range(size):
                        row[j] = item(w, (panel * plan.rows + first + j) * lanes + lane)


@subroutine
def _collect(
    count: int,
    values: FloatArray,
    start: int,
    transposed: FloatArray,
    width: int,
    panel: int,
    sums: FloatArray,
) -> None:
    """Add one panel's values times a matrix with a row of this width for each neuron."""
    lanes = line_lanes(values)
    for i in range(0, count, ROWS):
        for c in range(0, width, lanes):
            scalars, lines = (
                (values, start + i * lanes, lanes, 1),
                (transposed, panel * lanes * width + c, width),
            )
            multiply_block(lanes, scalars, lines, (sums, i * width + c, width), ROWS, panel > 0)


@inline
def _collect_outputs(
    plan: Plan, count: int, w: FloatArray, panel: int, start: int, scratch: Scratch
) -> None:
    lanes, values, sums = line_lanes(w), scratch.values, scratch.sums
    if plan.outputs > 1:
        _collect(count, values, start, scratch.outer, _round_up(plan.outputs, lanes), panel, sums)
        return
    a = load_lines(w, (panel * plan.rows + plan.inner) * lanes, 1)
    for i in range(0, count * lanes, lanes):
        before = load_lines(sums, i, 1) if panel > 0 else full_like(a, 0.0)
        store(sums, i, before + a * load_lines(values, start + i, 1))


@inline
def _panel_stride(plan: Plan, lanes: int) -> int:
    """Activations that nothing reads again can all share one panel's room."""
    return 0 if plan.level == OUTPUTS and plan.inner <= plan.columns else plan.tile * lanes


@kernel
def forward_tile(
    activation: Any, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray
) -> None:
    """Leave the tile's activations, and the sums for its outputs, in `scratch`."""
    lanes, count = line_lanes(w), x.shape[0]
    constants, values, second_row = scratch.constants, scratch.values, plan.tile * lanes
    stride = _panel_stride(plan, lanes)
    keep_slopes = plan.level >= INPUT_GRADIENT
    for i in range(count):
        square = 0.0 + plan.inner - plan.inputs
        for j in range(plan.inputs if plan.variance > 0 else 0):
            square += x[i, j] * x[i, j]
        variance = full_like(load_lines(w, 0, 1), activation.variance + plan.variance * square)
        first, second = activation.prepare(variance)
        store(constants, i * lanes, first)
        store(constants, second_row + i * lanes, second)

    for column in range(0, plan.inner, plan.columns):
        depth = load_inputs(plan, x, column, scratch.inputs)
        for panel in range(w.size // (plan.rows * lanes)):
            start, lines = panel * stride, (w, (panel * plan.rows + column) * lanes, lanes)
            for i in range(0, count, ROWS):
                scalars = (scratch.inputs, i * plan.columns, plan.columns, 1)
                multiply_block(
                    depth, scalars, lines, (values, start + i * lanes, lanes), ROWS, column > 0
                )
            if column + depth < plan.inner:
                continue
            for i in range(0, count * lanes, 2 * lanes):
                first_pair = load_lines(constants, i, 2)
                second_pair = load_lines(constants, second_row + i, 2)
                z = load_lines(values, start + i, 2)
                value, slope = activation.evaluate(z, first_pair, second_pair)
                store(values, start + i, value)
                if keep_slopes:
                    store(scratch.slopes, start + i, slope)
            if plan.output_factor != 0:
                _collect_outputs(plan, count, w, panel, start, scratch)


@kernel
def collect_tile(plan: Plan, scratch: Scratch, w: FloatArray, count: int) -> None:
    """Sum the outputs again, after Python has replaced the activations."""
    lanes = line_lanes(w)
    for panel in range(w.size // (plan.rows * lanes)):
        _collect_outputs(plan, count, w, panel, panel * plan.tile * lanes, scratch)


@inline
def _pull_back_scalar(plan: Plan, scratch: Scratch, count: int, start: int, a: Vector) -> Vector:
    """Fill the deltas of one panel, and return the gradient of its outer weights."""
    lanes = line_lanes(scratch.values)
    even = odd = full_like(a, 0.0)  # two sums, so that neither waits for the other
    for i in range(count):
        cotangent = item(scratch.cotangents, i)
        value = load_lines(scratch.values, start + i * lanes, 1)
        even, odd = odd, even + cotangent * value
        if plan.level >= INPUT_GRADIENT:
            delta = cotangent * a * load_lines(scratch.slopes, start + i * lanes, 1)
            store(scratch.deltas, i * lanes, delta)
    return even + odd


@inline
def _vector_deltas(
    plan: Plan, scratch: Scratch, count: int, start: int, w: FloatArray, a: int
) -> None:
    lanes, outputs, deltas = line_lanes(w), plan.outputs, scratch.deltas
    for i in range(0, count, ROWS):
        scalars = (scratch.cotangents, i * outputs, outputs, 1)
        multiply_block(outputs, scalars, (w, a, lanes), (deltas, i * lanes, lanes), ROWS, False)
    for i in range(0, count * lanes, lanes):
        store(deltas, i, load_lines(deltas, i, 1) * load_lines(scratch.slopes, start + i, 1))


@kernel
def backward_tile(
    plan: Plan,
    scratch: Scratch,
    w: FloatArray,
    x: FloatArray,
    loss: int,
    labels: FloatArray,
    outputs: FloatArray,
    gradient: FloatArray,
    input_gradient: FloatArray,
    add: bool,
) -> float:
    """Write the tile's outputs, add or write its gradients, and return its summed loss."""
    lanes, count, cotangents = line_lanes(w), x.shape[0], scratch.cotangents
    width, input_width = _round_up(plan.outputs, lanes), _round_up(plan.inputs, lanes)
    for i in range(count if plan.output_factor != 0 else 0):
        if plan.outputs == 1:
            outputs[i, 0] = plan.output_factor * total(load_lines(scratch.sums, i * lanes, 1))
        else:
            for c in range(plan.outputs):
                outputs[i, c] = plan.output_factor * item(scratch.sums, i * width + c)
    if plan.level == OUTPUTS:
        return 0.0
    summed = apply_loss(loss, outputs, labels, plan.cotangent_factor, cotangents)

    for column in range(0, plan.inner if plan.level == GRADIENT else 1, plan.columns):
        depth = plan.inner
        if depth > plan.columns:
            depth = load_inputs(plan, x, column, scratch.inputs)
        for panel in range(w.size // (plan.rows * lanes)):
            start, b = panel * plan.tile * lanes, panel * plan.rows * lanes
            a = b + plan.inner * lanes
            if plan.outputs == 1:
                outer = load_lines(w, a, 1)
                outer = full_like(outer, 1.0) if plan.bare else outer
                pulled = _pull_back_scalar(plan, scratch, count, start, outer)
                if column == 0:
                    store(gradient, a, pulled + load_lines(gradient, a, 1) if add else pulled)
            else:
                for c in range(0, plan.outputs if column == 0 else 0, ROWS):
                    scalars, lines = (
                        (cotangents, c, 1, plan.outputs),
                        (scratch.values, start, lanes),
                    )
                    out = (gradient, a + c * lanes, lanes)
                    multiply_block(count, scalars, lines, out, plan.outputs - c, add)
                if plan.level >= INPUT_GRADIENT:
                    _vector_deltas(plan, scratch, count, start, w, a)
            for j in range(0, depth if plan.level == GRADIENT else 0, ROWS):
                columns, deltas = (scratch.inputs, j, 1, plan.columns), (scratch.deltas, 0, lanes)
                rows = (gradient, b + (column + j) * lanes, lanes)
                multiply_block(count, columns, deltas, rows, depth - j, add)
            if column == 0 and input_gradient.size:
                _collect(
                    count, scratch.deltas, 0, scratch.inner, input_width, panel, scratch.input_sums
                )

    for i in range(input_gradient.shape[0]):
        for j in range(plan.inputs):
            input_gradient[i, j] = item(scratch.input_sums, i * input_width + j)
    return summed


@kernel
def sweep(
    activation: Any,
    plan: Plan,
    scratch: Scratch,
    w: FloatArray,
    x: FloatArray,
    loss: int,
    labels: FloatArray,
    outputs: FloatArray,
    gradient: FloatArray,
    input_gradient: FloatArray,
    add: bool,
) -> float:
    """Both passes over all tiles, returning the summed loss. `input_gradient` may have no rows."""
    transpose_weights(plan, scratch, w, input_gradient.size > 0)
    summed = 0.0
    for start in range(0, x.shape[0], plan.tile):
        stop = start + plan.tile
        forward_tile(activation, plan, scratch, w, x[start:stop])
        summed += backward_tile(
            plan, scratch, w, x[start:stop], loss, labels[start:stop], outputs[start:stop],
            gradient, input_gradient[start:stop], add or start > 0,
        )  # fmt: skip
    return summed
