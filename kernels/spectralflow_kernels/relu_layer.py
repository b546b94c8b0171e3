"""The layer for ReLU with one output, whose pullback needs almost no arithmetic.

σ′ is 0 or 1, so qₖ = Σᵢ cotangentᵢ·σ′ᵢₖ·x̃ᵢ is a sum over a subset of the samples. The forward pass
keeps one bit for each pair. For each group of six samples, all 64 subset sums go into a table,
and each neuron looks one up (the method of the Four Russians). Since σ(z) = z·σ′(z), the gradient
of aₖ is then bₖ·qₖ.
"""

from typing import Any

from .jit import FloatArray, inline, kernel
from .layer import OUTPUTS, Plan, Scratch, load_inputs
from .losses import apply_loss
from .product import ROWS, block_sums, multiply_block
from .simd import (
    Vector,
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
_CACHED_LINES = 2048  # of weights, which stay in the second cache while the samples pass


@inline
def _finish_block(
    plan: Plan,
    scratch: Scratch,
    products: Any,
    a: Vector,
    panels: int,
    panel: int,
    block: int,
    add: bool,
) -> None:
    """Add a block of samples to the outputs' sums, and write their codes."""
    lanes, sums, zero = line_lanes(scratch.sums), scratch.sums, full_like(a, 0.0)
    for half in range(ROWS // GROUP):
        code, group = zero, block * (ROWS // GROUP) + half
        for bit in range(GROUP):
            z, place = products[half * GROUP + bit], (group * GROUP + bit) * lanes
            if add:
                z += load_lines(scratch.values, panel * plan.tile * lanes + place, 1)
            store(sums, place, load_lines(sums, place, 1) + a * where_less(z, 0.0, 0.0, z))
            if plan.level != OUTPUTS:
                code += where_less(zero, z, 1 << bit, 0.0)
        if plan.level != OUTPUTS:
            place = ((group // GROUPS) * panels + panel) * GROUPS + group % GROUPS
            store_bytes(scratch.codes, place * lanes, code)


@inline
def _forward(plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray) -> None:
    """Leave the sums for the outputs, and the codes as [set of groups, panel, group, neuron]."""
    lanes, blocks = line_lanes(w), (x.shape[0] + ROWS - 1) // ROWS
    panels, at_once = w.size // (plan.rows * lanes), _CACHED_LINES // plan.columns
    for i in range(blocks * ROWS):
        store(scratch.sums, i * lanes, full_like(load_lines(w, 0, 1), 0.0))
    for column in range(0, plan.inner, plan.columns):
        depth = load_inputs(plan, x, column, scratch.inputs)
        for first in range(0, panels, at_once):
            for block in range(blocks):
                scalars = (scratch.inputs, block * ROWS * plan.columns, plan.columns, 1)
                for panel in range(first, first + at_once if first + at_once < panels else panels):
                    lines = (w, (panel * plan.rows + column) * lanes, lanes)
                    if column + depth < plan.inner:
                        out = (scratch.values, (panel * plan.tile + block * ROWS) * lanes, lanes)
                        multiply_block(depth, scalars, lines, out, ROWS, column > 0)
                    else:
                        a = load_lines(w, (panel * plan.rows + plan.inner) * lanes, 1)
                        products = block_sums(depth, scalars, lines)
                        _finish_block(plan, scratch, products, a, panels, panel, block, column > 0)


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
