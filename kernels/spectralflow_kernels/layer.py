"""The mean-field layer F(x) = Σₖ aₖ·σ(bₖ·x̃), with its pullback to a, b and x.

Weights lie in panels of one cache line of neurons: [panel, row, neuron]. A panel's rows are b,
the bias if there is one, a, and then any that the layer ignores. A gradient has the same layout.
Samples go through in tiles, and only one tile's activations exist at a time: [band, sample,
neuron], where a band is a few panels. So memory never grows like samples × neurons.
"""

from typing import Any, NamedTuple

from .indirect import call_at
from .jit import FloatArray, inline, kernel, subroutine
from .losses import apply_loss
from .product import HAS_WIDE_REGISTERS
from .simd import full_like, item, line_lanes, load, load_column, load_lines, store, total

TILE_UNIT = 12  # tiles are multiples of this, which whole blocks of a product fill
BAND = 4  # panels
CHAINS = 4 if HAS_WIDE_REGISTERS else 2  # lines that are activated together, to hide the latency
COLUMNS = 240  # of the inputs at a time, so that their weights stay in the first cache

# What a sweep computes. Each level includes those before it.
OUTPUTS, OUTER_GRADIENT, INPUT_GRADIENT, GRADIENT = range(4)


class Plan(NamedTuple):
    inputs: int
    inner: int  # the rows of b, with the bias
    outputs: int
    rows: int
    tile: int
    columns: int  # at a time; for `relu_layer` a multiple of a line
    level: int
    bare: bool  # leave aₖ out of bₖ's gradient; for one output only
    variance: float  # of the particles' smoothing
    output_factor: float  # with 0, the outputs are left as they are
    cotangent_factor: float  # with 0, there is no pullback
    has_activations: bool = False  # the scratch holds them already, for the one tile
    has_transposes: bool = False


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
    multiply: int  # the address of `product.multiply`


@inline
def _round_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@inline
def copy_run(
    count: int, factor: float, source: FloatArray, start: int, out: FloatArray, place: int
) -> None:
    """Copy times a factor, between flat indices. LLVM's own vector loop suits only long runs."""
    lanes = line_lanes(out)
    if count >= lanes:
        for j in range(0, count, lanes):
            j = j if j + lanes <= count else count - lanes
            store(out, place + j, factor * load_lines(source, start + j, 1))
    else:
        for j in range(lanes):
            if j < count:
                store(out, place + j, factor * load(source, start + j, 1))


@subroutine
def load_inputs(plan: Plan, x: FloatArray, first: int, tile: FloatArray) -> int:
    """Copy the columns of x̃ from `first` on, and return how many they are."""
    width = plan.inner - first if plan.inner - first < plan.columns else plan.columns
    given = width if first + width <= plan.inputs else width - 1
    for i in range(x.shape[0]):
        copy_run(given, 1.0, x, i * plan.inputs + first, tile, i * plan.columns)
        if given < width:
            tile[i * plan.columns + given] = 1.0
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
                line, row = (panel * plan.rows + first) * lanes, panel * lanes * width
                for j in range(0, size, lanes if size >= lanes else 1):
                    if size >= lanes:
                        j = j if j + lanes <= size else size - lanes
                        for lane in range(lanes):
                            column = load_column(w, line + j * lanes + lane)
                            store(out, row + lane * width + j, column)
                    else:
                        for lane in range(lanes):
                            store(out, row + lane * width + j, load(w, line + j * lanes + lane, 1))


class _Band(NamedTuple):
    first: int  # its first panel
    panels: int
    weights: int  # where its weights start
    values: int  # and its activations


@inline
def _band(plan: Plan, w: FloatArray, first: int) -> _Band:
    lanes = line_lanes(w)
    left = w.size // (plan.rows * lanes) - first
    # Activations that nothing reads again can all share one band's room.
    is_kept = plan.level != OUTPUTS or plan.inner > plan.columns
    values = first * plan.tile * lanes if is_kept else 0
    return _Band(first, left if left < BAND else BAND, first * plan.rows * lanes, values)


@inline
def _collect(
    scratch: Scratch,
    count: int,
    values: FloatArray,
    band: _Band,
    matrix: FloatArray,
    size: int,
    sums: FloatArray,
) -> None:
    """Add a band's values times a matrix with a padded row of this size for each neuron."""
    lanes = line_lanes(values)
    width = _round_up(size, lanes)
    scalars = (values, band.values, BAND * lanes, 1)
    lines, out = (matrix, band.first * lanes * width, width, lanes), (sums, 0, width, lanes)
    call_at(
        scratch.multiply,
        (band.panels * lanes, scalars, lines, out, count, width // lanes, band.first > 0),
    )


@inline
def _collect_outputs(plan: Plan, count: int, w: FloatArray, band: _Band, scratch: Scratch) -> None:
    lanes, values, sums = line_lanes(w), scratch.values, scratch.sums
    if plan.outputs > 1:
        _collect(scratch, count, values, band, scratch.outer, plan.outputs, sums)
        return
    for k in range(band.panels):
        a = load_lines(w, band.weights + (k * plan.rows + plan.inner) * lanes, 1)
        for i in range(count):
            before = load_lines(sums, i * lanes, 1) if band.first + k > 0 else full_like(a, 0.0)
            value = load_lines(values, band.values + (i * BAND + k) * lanes, 1)
            store(sums, i * lanes, before + a * value)


@kernel
def forward_tile(
    activation: Any, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray
) -> None:
    """Leave the tile's activations, and the sums for its outputs, in `scratch`."""
    lanes, count = line_lanes(w), x.shape[0]
    constants, values = scratch.constants, scratch.values
    keep_slopes, constant_step = (
        plan.level >= INPUT_GRADIENT,
        2 * BAND * lanes if plan.variance > 0 else 0,
    )
    for i in range(count if plan.variance > 0 else 1):
        square = 0.0 + plan.inner - plan.inputs
        for j in range(plan.inputs if plan.variance > 0 else 0):
            square += x[i, j] * x[i, j]
        variance = full_like(
            load_lines(constants, 0, CHAINS), activation.variance + plan.variance * square
        )
        first, second = activation.prepare(variance)
        store(constants, i * constant_step, first)
        store(constants, i * constant_step + BAND * lanes, second)

    for column in range(0, plan.inner, plan.columns):
        depth = load_inputs(plan, x, column, scratch.inputs)
        for panel in range(0, w.size // (plan.rows * lanes), BAND):
            band = _band(plan, w, panel)
            scalars = (scratch.inputs, 0, plan.columns, 1)
            lines = (w, band.weights + column * lanes, lanes, plan.rows * lanes)
            out = (values, band.values, BAND * lanes, lanes)
            call_at(scratch.multiply, (depth, scalars, lines, out, count, band.panels, column > 0))
            if column + depth < plan.inner:
                continue
            for k in range(0, band.panels, CHAINS):
                for i in range(count):
                    place = band.values + (i * BAND + k) * lanes
                    z = load_lines(values, place, CHAINS)
                    first_pair = load_lines(constants, i * constant_step, CHAINS)
                    second_pair = load_lines(constants, i * constant_step + BAND * lanes, CHAINS)
                    value, slope = activation.evaluate(z, first_pair, second_pair)
                    store(values, place, value)
                    if keep_slopes:
                        activation.keep_slope(scratch.slopes, place, slope)
            if plan.output_factor != 0:
                _collect_outputs(plan, count, w, band, scratch)


@kernel
def collect_tile(plan: Plan, scratch: Scratch, w: FloatArray, count: int) -> None:
    """Sum the outputs, after Python has replaced the activations."""
    for panel in range(0, w.size // (plan.rows * line_lanes(w)), BAND):
        _collect_outputs(plan, count, w, _band(plan, w, panel), scratch)


@inline
def _pull_back_scalar(
    activation: Any, plan: Plan, scratch: Scratch, count: int, band: _Band, w: FloatArray
) -> None:
    """Fill the deltas of one band, for one output."""
    lanes = line_lanes(w)
    for k in range(band.panels):
        a = load_lines(w, band.weights + (k * plan.rows + plan.inner) * lanes, 1)
        a = full_like(a, 1.0) if plan.bare else a
        for i in range(count):
            place = (i * BAND + k) * lanes
            value, kept = (
                load_lines(scratch.values, band.values + place, 1),
                load_lines(scratch.slopes, band.values + place, 1),
            )
            slope = activation.kept_slope(value, kept)
            store(scratch.deltas, place, item(scratch.cotangents, i) * a * slope)


@inline
def _pull_back_vector(
    activation: Any, plan: Plan, scratch: Scratch, count: int, band: _Band, w: FloatArray
) -> None:
    lanes, deltas = line_lanes(w), scratch.deltas
    scalars = (scratch.cotangents, 0, plan.outputs, 1)
    a = (w, band.weights + plan.inner * lanes, lanes, plan.rows * lanes)
    call_at(
        scratch.multiply,
        (plan.outputs, scalars, a, (deltas, 0, BAND * lanes, lanes), count, band.panels, False),
    )
    for i in range(0, count * BAND * lanes, BAND * lanes):
        values = load_lines(scratch.values, band.values + i, BAND)
        slopes = activation.kept_slope(values, load_lines(scratch.slopes, band.values + i, BAND))
        store(deltas, i, load_lines(deltas, i, BAND) * slopes)


@kernel
def backward_tile(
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
    """Write the tile's outputs, add or write its gradients, and return its summed loss."""
    lanes, count, cotangents = line_lanes(w), x.shape[0], scratch.cotangents
    width, input_width = _round_up(plan.outputs, lanes), _round_up(plan.inputs, lanes)
    for i in range(count if plan.output_factor != 0 else 0):
        if plan.outputs == 1:
            outputs[i, 0] = plan.output_factor * total(load_lines(scratch.sums, i * lanes, 1))
        else:
            copy_run(
                plan.outputs, plan.output_factor, scratch.sums, i * width, outputs, i * plan.outputs
            )
    if plan.level == OUTPUTS or plan.cotangent_factor == 0:
        return 0.0
    summed = apply_loss(loss, outputs, labels, plan.cotangent_factor, cotangents)

    for column in range(0, plan.inner if plan.level == GRADIENT else 1, plan.columns):
        depth = plan.inner
        if depth > plan.columns or plan.has_activations:
            depth = load_inputs(plan, x, column, scratch.inputs)
        for panel in range(0, w.size // (plan.rows * lanes), BAND):
            band = _band(plan, w, panel)
            if column == 0:
                scalars = (cotangents, 0, 1, plan.outputs)
                lines = (scratch.values, band.values, BAND * lanes, lanes)
                out = (gradient, band.weights + plan.inner * lanes, lanes, plan.rows * lanes)
                call_at(
                    scratch.multiply, (count, scalars, lines, out, plan.outputs, band.panels, add)
                )
            if plan.level >= INPUT_GRADIENT and plan.outputs == 1:
                _pull_back_scalar(activation, plan, scratch, count, band, w)
            elif plan.level >= INPUT_GRADIENT:
                _pull_back_vector(activation, plan, scratch, count, band, w)
            if plan.level == GRADIENT:
                scalars = (scratch.inputs, 0, 1, plan.columns)
                lines = (scratch.deltas, 0, BAND * lanes, lanes)
                out = (gradient, band.weights + column * lanes, lanes, plan.rows * lanes)
                call_at(scratch.multiply, (count, scalars, lines, out, depth, band.panels, add))
            if column == 0 and input_gradient.size:
                own = _Band(band.first, band.panels, band.weights, 0)
                _collect(
                    scratch,
                    count,
                    scratch.deltas,
                    own,
                    scratch.inner,
                    plan.inputs,
                    scratch.input_sums,
                )

    for i in range(input_gradient.shape[0]):
        copy_run(
            plan.inputs, 1.0, scratch.input_sums, i * input_width, input_gradient, i * plan.inputs
        )
    return summed


@kernel
def add_up(parts: FloatArray, out: FloatArray) -> None:
    """Sum the outputs of several sets of neurons, over the first axis."""
    for i in range(out.size):
        summed = load(parts, i, 1)
        for part in range(1, len(parts)):
            summed += load(parts, part * out.size + i, 1)
        store(out, i, summed)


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
    if not plan.has_transposes:
        transpose_weights(plan, scratch, w, input_gradient.size > 0)
    summed = 0.0
    for start in range(0, x.shape[0], plan.tile):
        stop = start + plan.tile
        if not plan.has_activations:
            forward_tile(activation, plan, scratch, w, x[start:stop])
        summed += backward_tile(
            activation, plan, scratch, w, x[start:stop], loss, labels[start:stop],
            outputs[start:stop], gradient, input_gradient[start:stop], add or start > 0,
        )  # fmt: skip
    return summed
