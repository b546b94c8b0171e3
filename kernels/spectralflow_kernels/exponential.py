"""Exponential Runge-Kutta stages for y′ = linear·y + N(y), with a diagonal linear part ≤ 0.

`phis` has a column for each component. Its rows are eᶻ, φ₁(z), φ₂(z) and φ₃(z) for half a step, the
same for a whole one, the factor of the error estimate, and the step that all these are for.
"""

import math

from .elementary import decay
from .jit import Array, kernel
from .simd import BLOCK, load, polynomial, store, where_less

ERROR_ROW, STEP_ROW, PHI_ROWS = 8, 9, 10

_PHI3_SERIES = tuple(1 / math.factorial(n + 3) for n in range(17))
_LANES = BLOCK // 2


@kernel
def prepare_phis(linear: Array, dt: float, phis: Array) -> None:
    """Near 0 the recurrence φₖ = 1/k! + z·φₖ₊₁ runs downwards, where it does not cancel."""
    size = linear.size
    if phis[STEP_ROW, 0] == dt:
        return
    phis[STEP_ROW, 0] = dt
    for half in range(2):
        for i in range(0, size, _LANES):
            z = (0.5 * (half + 1) * dt) * load(linear, i, _LANES)
            inverse, far = 1.0 / z, decay(z)
            third = polynomial(z, _PHI3_SERIES)
            second = 0.5 + z * third
            first = where_less(z, -1.0, (far - 1.0) * inverse, 1.0 + z * second)
            second = where_less(z, -1.0, (first - 1.0) * inverse, second)
            third = where_less(z, -1.0, (second - 0.5) * inverse, third)
            row = 4 * half * size + i
            store(phis, row, where_less(z, -1.0, far, 1.0 + z * first))
            store(phis, row + size, first)
            store(phis, row + 2 * size, second)
            store(phis, row + 3 * size, third)
            store(phis, ERROR_ROW * size + i, 4.0 * third - second)


@kernel
def combine_exponential(work: Array, stage: int, dt: float, phis: Array) -> None:
    """A stage of S. Krogstad's (2005) form of Cox and Matthews's scheme, which errs less.

    The first two stages go half a step. Read from a table, these sums take twice as long.
    """
    rows, size = work.shape
    origin = 0 if stage < 2 else 4 * size
    for i in range(0, size, _LANES):
        slope, place = load(work, size + i, _LANES), origin + i
        mixed = load(phis, place + size, _LANES) * slope
        if stage == 0:
            mixed *= 0.5
        elif stage < 3:
            change = load(work, (stage + 1) * size + i, _LANES) - slope
            mixed = (0.5 * stage) * (mixed + 2.0 * change * load(phis, place + 2 * size, _LANES))
        else:
            middle = load(work, 2 * size + i, _LANES) + load(work, 3 * size + i, _LANES)
            bend = slope + load(work, 4 * size + i, _LANES) - middle
            mixed += (middle - 2.0 * slope - bend) * load(phis, place + 2 * size, _LANES)
            mixed += 4.0 * bend * load(phis, place + 3 * size, _LANES)
        decayed = load(phis, place, _LANES) * load(work, i, _LANES)
        store(work, (rows - 1) * size + i, decayed + dt * mixed)


@kernel
def add_linear(linear: Array, y: Array, out: Array) -> None:
    for i in range(0, y.size, BLOCK):
        store(out, i, load(out, i, BLOCK) + load(linear, i, BLOCK) * load(y, i, BLOCK))
