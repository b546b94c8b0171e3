"""Exponential Runge-Kutta stages for y′ = linear·y + N(y), with a diagonal linear part ≤ 0.

`phis` has a column for each component. Its rows are eᶻ, φ₁(z), φ₂(z) and φ₃(z) for half a step, the
same for a whole one, the factor of the error estimate, and the step that all these are for.
"""

import math

from .elementary import decay
from .jit import Array, kernel
from .simd import BLOCK, full_like, item, load, polynomial, store, where_less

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
def combine_exponential(work: Array, tableau: Array, stage: int, dt: float, phis: Array) -> None:
    """A row of the tableau is the stage's share of the step, then φ₁, φ₂, φ₃ of each slope."""
    rows, size = work.shape
    row = stage * tableau.shape[1] + 1
    origin = 0 if tableau[stage, 0] < 1 else 4 * size
    for i in range(0, size, _LANES):
        y = load(work, i, _LANES)
        first = second = third = full_like(y, 0.0)
        for j in range(stage + 1):
            slope = load(work, (j + 1) * size + i, _LANES)
            first += item(tableau, row + 3 * j) * slope
            second += item(tableau, row + 3 * j + 1) * slope
            third += item(tableau, row + 3 * j + 2) * slope
        mixed = first * load(phis, origin + size + i, _LANES)
        mixed += second * load(phis, origin + 2 * size + i, _LANES)
        mixed += third * load(phis, origin + 3 * size + i, _LANES)
        store(work, (rows - 1) * size + i, load(phis, origin + i, _LANES) * y + dt * mixed)


@kernel
def add_linear(linear: Array, y: Array, out: Array) -> None:
    for i in range(0, y.size, BLOCK):
        store(out, i, load(out, i, BLOCK) + load(linear, i, BLOCK) * load(y, i, BLOCK))
