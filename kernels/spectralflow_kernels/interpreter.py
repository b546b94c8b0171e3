"""Running a tape of arithmetic for each sample, on a block of neurons at a time, in float64.

An instruction is a row of integers: its operation, the register that it writes, and four that it may
read. Registers are places in one array. Those below `Tape.wide` do not depend on the neuron, and
hold one vector where the others hold a block. Every operation treats NaN and infinity as NumPy does.
"""

import math
from typing import NamedTuple

from . import approximations as fits
from .elementary import centred_normal, cos_sin, tanh
from .jit import Array, FloatArray, inline, kernel
from .simd import (
    Vector,
    absolute,
    full_like,
    item,
    largest,
    load,
    nearest_integer,
    octave_cells,
    polynomial,
    power_of_two,
    square_root,
    store,
    total,
    where_less,
)

LANES = 32  # of a vector
NEURONS = 128  # in a block

# The first operand of these is not a register, but a number's index, a column or a row.
CONSTANT, SAMPLE, WEIGHT = range(3)
# And these write to a column or a row of the result.
SUM_OVER_NEURONS, EMIT = range(3, 5)
MULTIPLY_ADD, DIVIDE, WHERE_LESS, MAXIMUM, ABSOLUTE, ROOT, EXP, LOG, TANH, ERF, SIN, COS = range(5, 17)

_LARGEST_ANGLE = 1e8
_ATANH = tuple(2 / (2 * n + 1) for n in range(11))


class Tape(NamedTuple):
    """For each block, the instructions from `first` to `last` are repeated for each sample."""

    instructions: FloatArray
    constants: Array
    first: int
    last: int
    wide: int
    size: int  # of all the registers


@inline
def _exp(x: Vector) -> Vector:
    x = where_less(x, -746.0, -746.0, where_less(full_like(x, 710.0), x, 710.0, x))
    n = nearest_integer(x * (1 / math.log(2)))
    half = nearest_integer(0.5 * n)  # 2ⁿ itself may be out of range
    series = polynomial(x - n * fits.LOG_TWO[0] - n * fits.LOG_TWO[1], fits.EXP_64)
    return series * power_of_two(half) * power_of_two(n - half)


@inline
def _log(x: Vector) -> Vector:
    shift = where_less(x, 1.0, 100.0, -100.0)  # away from both ends of the range
    scaled = x * power_of_two(shift)
    n = nearest_integer(octave_cells(scaled)[0] * (1 / 256) - 1022.915)  # which cuts near √2
    rest = scaled * power_of_two(0.0 - n)
    ratio, n = (rest - 1.0) / (rest + 1.0), n - shift
    usual = n * fits.LOG_TWO[0] + (n * fits.LOG_TWO[1] + ratio * polynomial(ratio * ratio, _ATANH))
    unusual = where_less(x, 0.0, math.nan, where_less(x, 1.0, -math.inf, x))
    return where_less(full_like(x, 0.0), x, where_less(x, math.inf, usual, x), unusual)


@inline
def _apply(operation: int, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    if operation == DIVIDE:
        return a / b
    if operation == WHERE_LESS:
        return where_less(a, b, c, d)
    if operation == MAXIMUM:  # b is NaN if it is neither below infinity nor above 0
        b_if_nan = where_less(b, math.inf, a, where_less(full_like(a, 0.0), b, a, b))
        return where_less(a, b, b, b_if_nan)
    if operation == ABSOLUTE:
        return absolute(a)
    if operation == ROOT:
        return square_root(a)
    if operation == EXP:
        return _exp(a)
    if operation == LOG:
        return _log(a)
    return tanh(a) if operation == TANH else centred_normal(math.sqrt(2) * a)[0]


@inline
def _wave(operation: int, registers: Array, source: int, target: int) -> None:
    angles = load(registers, source, LANES)
    if largest(where_less(absolute(angles), _LARGEST_ANGLE, 0.0, 1.0)):
        for j in range(LANES):
            angle = registers[source + j]
            registers[target + j] = math.sin(angle) if operation == SIN else math.cos(angle)
    elif operation == SIN:
        store(registers, target, cos_sin(angles)[1])
    else:
        store(registers, target, cos_sin(angles)[0])


@kernel
def run_tape(
    tape: Tape, registers: Array, samples: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    """Add to `out` for this range of samples. `weights` has a column for each neuron."""
    code, wide, neurons = tape.instructions, tape.wide, weights.shape[1]
    for block in range(0, neurons, NEURONS):
        width = min(NEURONS, neurons - block)
        for i in range(start, stop):
            begin, end = 0 if i == start else tape.first, len(code) if i == stop - 1 else tape.last
            for at in range(6 * begin, 6 * end, 6):
                operation, target = item(code, at), item(code, at + 1)
                a, b, c = item(code, at + 2), item(code, at + 3), item(code, at + 4)
                on_a, on_b, on_c = -int(a >= wide), -int(b >= wide), -int(c >= wide)
                count = width if target >= wide else LANES
                if operation == MULTIPLY_ADD:
                    for j in range(0, count, LANES):
                        left = load(registers, a + (j & on_a), LANES)
                        product = left * load(registers, b + (j & on_b), LANES)
                        store(registers, target + j, product + load(registers, c + (j & on_c), LANES))
                elif operation <= SAMPLE:
                    value = samples[i, a] if operation == SAMPLE else tape.constants[a]
                    for j in range(0, count, LANES):
                        store(registers, target + j, full_like(load(registers, 0, LANES), value))
                elif operation == WEIGHT:
                    for j in range(0, width, LANES):
                        store(registers, target + j, load(weights, a * neurons + block + j, LANES))
                elif operation == SUM_OVER_NEURONS:
                    summed = full_like(load(registers, 0, LANES), 0.0)
                    for j in range(0, width, LANES):
                        left = load(registers, a + (j & on_a), LANES)
                        summed += left * load(registers, b + (j & on_b), LANES)
                    out[i, target] += total(summed)
                elif operation == EMIT:
                    for j in range(0, width, LANES):
                        place = target * neurons + block + j
                        store(out, place, load(out, place, LANES) + load(registers, a + j, LANES))
                elif operation >= SIN:
                    for j in range(0, count, LANES):
                        _wave(operation, registers, a + (j & on_a), target + j)
                else:
                    d = item(code, at + 5)
                    for j in range(0, count, LANES):
                        result = _apply(
                            operation,
                            load(registers, a + (j & on_a), LANES),
                            load(registers, b + (j & on_b), LANES),
                            load(registers, c + (j & on_c), LANES),
                            load(registers, d + j * (d >= wide), LANES),
                        )
                        store(registers, target + j, result)
