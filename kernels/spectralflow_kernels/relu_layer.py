"""The layer for ReLU with one output, whose pullback needs almost no arithmetic.

σ′ is 0 or 1, so qₖ = Σᵢ cotangentᵢ·σ′ᵢₖ·x̃ᵢ is a sum over a subset of the samples. The forward pass
keeps one bit for each pair. For each group of six samples, all 64 subset sums go into a table,
and each neuron looks one up (the method of the Four Russians). Since σ(z) = z·σ′(z), the gradient
of aₖ is then bₖ·qₖ.
"""

from typing import Any

from .indirect import call_at
from .jit import FloatArray, inline, kernel
from .layer import OUTPUTS, Plan, Scratch, load_inputs
from .losses import apply_loss
from .product import HAS_WIDE_REGISTERS, block_sums
from .simd import (
    full_like,
    item,
    line_lanes,
    load_column,
    load_lines,
    store,
    store_bytes,
    total,
    where_less,
)

GROUP = 6  # samples, whose bits make one code
GROUPS = 8  # whose tables fit in the first cache together; a tile is a multiple of both
SUBSETS = 2**GROUP
_WIDTH = 4 if HAS_WIDE_REGISTERS else 1  # of a block, in panels
_NOTHING = -0.0 if HAS_WIDE_REGISTERS else 0.0  # whichever makes a conditional sum cheaper


@inline
def _finish_block(
    plan: Plan, scratch: Scratch, w: FloatArray, panels: int, first: int, group: int, z: Any
) -> None:
    """Add a group of samples to the outputs' sums and write its codes, for panels from `first`."""
    lanes, width, zero = line_lanes(w), len(z) // GROUP, full_like(z[0], 0.0)
    for bit in range(GROUP):
        place = (group * GROUP + bit) * lanes
        summed = load_lines(scratch.sums, place, 1)
        for k in range(width):
            a = load_lines(w, ((first + k) * plan.rows + plan.inner) * lanes, 1)
            summed += a * where_less(z[bit * width + k], 0.0, 0.0, z[bit * width + k])
        store(scratch.sums, place, summed)
    if plan.level != OUTPUTS:
        for k in range(width):
            code = zero
            for bit in range(GROUP):
                code += where_less(zero, z[bit * width + k], 1 << bit, _NOTHING)
            place = ((group // GROUPS) * panels + first + k) * GROUPS + group % GROUPS
            store_bytes(scratch.codes, place * lanes, code)


@inline
def _forward(plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray) -> None:
    """Leave the sums for the outputs, and the codes as [set of groups, panel, group, neuron]."""
    lanes, count, stride = line_lanes(w), x.shape[0], plan.rows * line_lanes(w)
    panels, groups = w.size // stride, (count + GROUP - 1) // GROUP
    for i in range(groups * GROUP):
        store(scratch.sums, i * lanes, full_like(load_lines(w, 0, 1), 0.0))
    last = (plan.inner - 1) // plan.columns * plan.columns
    for column in range(0, last + 1, plan.columns):
        depth = load_inputs(plan, x, column, scratch.inputs)
        if column < last:
            scalars, lines = (
                (scratch.inputs, 0, plan.columns, 1),
                (w, column * lanes, lanes, stride),
            )
            out = (scratch.values, 0, lanes, plan.tile * lanes)
            call_at(scratch.multiply, (depth, scalars, lines, out, count, panels, column > 0))

    # The last columns' sums start from the earlier ones', the biases, or the empty subset's 0.
    if last > 0:
        held, start, row, line, depth = (
            scratch.values,
            0,
            lanes,
            plan.tile * lanes,
            plan.inner - last,
        )
    elif plan.inner > plan.inputs:
        held, start, row, line, depth = w, plan.inputs * lanes, 0, stride, plan.inputs
    else:
        held, start, row, line, depth = scratch.tables, 0, 0, 0, plan.inputs
    first = 0
    while first < panels:
        lines, is_wide = (w, first * stride + last * lanes, lanes, stride), first + _WIDTH <= panels
        for group in range(groups):
            scalars = (scratch.inputs, group * GROUP * plan.columns, plan.columns, 1)
            out = (held, start + group * GROUP * row + first * line, row, line)
            if is_wide:
                wide = block_sums(depth, scalars, lines, out, _WIDTH)
                _finish_block(plan, scratch, w, panels, first, group, wide)
            else:
                narrow = block_sums(depth, scalars, lines, out, 1)
                _finish_block(plan, scratch, w, panels, first, group, narrow)
        first += _WIDTH if is_wide else 1


@inline
def _fill_tables(plan: Plan, scratch: Scratch, first: int, count: int, column: int) -> None:
    """The subset sums of cotangent·x̃, for one line of columns and the samples from `first` on."""
    tables, lanes = scratch.tables, line_lanes(scratch.tables)
    for group in range(min(GROUPS, (count - first + GROUP - 1) // GROUP)):
        start = group * SUBSETS * lanes
        for bit in range(GROUP):
            i = first + group * GROUP + bit
            cotangent = item(scratch.cotangents, i) if i < count else 0.0
            term = cotangent * load_lines(scratch.inputs, i * plan.columns + column, 1)
            for known in range(start, start + (lanes << bit), lanes):
                store(tables, known + (lanes << bit), load_lines(tables, known, 1) + term)


@inline
def _look_up(
    scratch: Scratch, first_code: int, start: int, panels: int, add: bool, groups: int
) -> None:
    """Sum each neuron's subsets over a set of groups, into one line of q."""
    tables, codes, q = scratch.tables, scratch.codes, scratch.slopes
    lanes = line_lanes(q)
    for panel in range(panels):
        for lane in range(lanes):
            place, code = (
                start + (panel * lanes + lane) * lanes,
                first_code + panel * GROUPS * lanes + lane,
            )
            summed = load_lines(tables, item(codes, code) * lanes, 1)
            for group in range(1, groups):
                subset = group * SUBSETS + item(codes, code + group * lanes)
                summed += load_lines(tables, subset * lanes, 1)
            store(q, place, summed + load_lines(q, place, 1) if add else summed)


@inline
def _write_gradient(
    plan: Plan, w: FloatArray, q: FloatArray, gradient: FloatArray, add: bool
) -> None:
    """From q as [line of columns, neuron, column] to the gradient, in panels."""
    lanes = line_lanes(w)
    panels = w.size // (plan.rows * lanes)
    for panel in range(panels):
        b = panel * plan.rows * lanes
        a = b + plan.inner * lanes
        outer = load_lines(w, a, 1)
        pulled = load_lines(gradient, a, 1) if add else full_like(outer, 0.0)
        outer = full_like(outer, 1.0) if plan.bare else outer
        for j in range(plan.inner):
            own = load_column(q, ((j // lanes) * panels + panel) * lanes * lanes + j % lanes)
            pulled += own * load_lines(w, b + j * lanes, 1)
            own *= outer
            store(
                gradient,
                b + j * lanes,
                own + load_lines(gradient, b + j * lanes, 1) if add else own,
            )
        store(gradient, a, pulled)


@kernel
def relu_sweep(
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
    """`layer.sweep`, without the gradient in the inputs."""
    lanes, summed, q = line_lanes(w), 0.0, scratch.slopes
    panels = w.size // (plan.rows * lanes)
    pulls_back = plan.level != OUTPUTS and plan.cotangent_factor != 0
    for start in range(0, x.shape[0], plan.tile):
        tile, stop = x[start : start + plan.tile], start + plan.tile
        count = tile.shape[0]
        if not plan.has_activations:
            _forward(plan, scratch, w, tile)
        for i in range(count if plan.output_factor != 0 else 0):
            outputs[start + i, 0] = plan.output_factor * total(
                load_lines(scratch.sums, i * lanes, 1)
            )
        if not pulls_back:
            continue
        summed += apply_loss(
            loss, outputs[start:stop], labels[start:stop], plan.cotangent_factor, scratch.cotangents
        )
        for column in range(0, plan.inner, plan.columns):
            depth = plan.inner
            if depth > plan.columns:
                depth = load_inputs(plan, tile, column, scratch.inputs)
            for j in range(0, depth, lanes):
                for first in range(0, count, GROUP * GROUPS):
                    _fill_tables(plan, scratch, first, count, j)
                    codes, place = first // GROUP * panels * lanes, (column + j) * panels * lanes
                    added, groups = start + first > 0, (count - first + GROUP - 1) // GROUP
                    if groups >= GROUPS:  # with a constant count, the sum unrolls
                        _look_up(scratch, codes, place, panels, added, GROUPS)
                    else:
                        _look_up(scratch, codes, place, panels, added, groups)
    if pulls_back:
        _write_gradient(plan, w, q, gradient, add)
    return summed
