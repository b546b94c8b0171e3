"""Running a tape of arithmetic on tiles of samples and neurons, in float64.

An instruction is a row of integers: its operation, where it writes, and four registers that it may
read. Registers are places in one array. One below `Tape.wide` is a vector over the tile's neurons
or over its samples, and any other has a vector over the neurons for each sample.
Every operation treats NaN and infinity as NumPy does.
"""

import math
from typing import NamedTuple

from . import approximations as fits
from .elementary import centred_normal, cos_sin, power_of_two, tanh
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
    square_root,
    store,
    total,
    where_less,
)

LANES = 32  # of a vector, and each side of a tile
GROUP = 4  # samples or totals that are taken together

# The first operand of these is the index of a constant, or a row of the samples or of the weights.
CONSTANT, SAMPLE, WEIGHT = range(3)
# With s a vector over the samples and w one over the neurons:
SPREAD = 3  # s for every neuron
DOT, DISTANCE = 4, 5  # Σ s·w or Σ (s + w)², over a range of `Tape.terms`
GATHER = 6  # add to totals the sums over the samples of one factor times each s, in such a range
GATHER_GAPS = 7  # add to a the sum over the samples of b·(s + w)
SUM_OVER_NEURONS, EMIT = 8, 9  # add a·b to a row of the result, for each sample or each neuron
MULTIPLY_ADD, DIVIDE, WHERE_LESS, MAXIMUM, ABSOLUTE, ROOT, EXP, LOG, TANH, ERF, SIN, COS = range(
    10, 22
)

_LARGEST_ANGLE = 1e8
_ATANH = tuple(2 / (2 * n + 1) for n in range(11))


class Tape(NamedTuple):
    """For some neurons, the instructions from `first` to `last` are repeated for each tile."""

    instructions: FloatArray
    terms: FloatArray  # registers, for the instructions that read many
    constants: Array
    first: int
    last: int
    wide: int
    size: int  # of all the registers
    entries: int  # the rows of the result
    cost: float  # of a tile, in instructions on wide registers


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


@inline
def _contract(
    is_distance: bool, registers: Array, terms: FloatArray, target: int, rows: int
) -> None:
    for i in range(0, rows, GROUP):
        first = second = third = fourth = full_like(load(registers, 0, LANES), 0.0)
        for t in range(0, terms.size, 2):
            s, w = item(terms, t) + i, load(registers, item(terms, t + 1), LANES)
            if is_distance:
                a, b = w + item(registers, s), w + item(registers, s + 1)
                first, second = first + a * a, second + b * b
                a, b = w + item(registers, s + 2), w + item(registers, s + 3)
                third, fourth = third + a * a, fourth + b * b
            else:
                first, second = first + w * item(registers, s), second + w * item(registers, s + 1)
                third += w * item(registers, s + 2)
                fourth += w * item(registers, s + 3)
        for j, summed in enumerate((first, second, third, fourth)):
            store(registers, target + (i + j) * LANES, summed)


@inline
def _gather(registers: Array, terms: FloatArray, rows: int) -> None:
    """`terms` is a factor's register, and then whole groups of pairs of a total and its s."""
    factor = terms[0]
    for t in range(1, terms.size, 2 * GROUP):
        a, b, c, d = terms[t], terms[t + 2], terms[t + 4], terms[t + 6]
        s_a, s_b, s_c, s_d = terms[t + 1], terms[t + 3], terms[t + 5], terms[t + 7]
        first, second = load(registers, a, LANES), load(registers, b, LANES)
        third, fourth = load(registers, c, LANES), load(registers, d, LANES)
        for i in range(rows):
            common = load(registers, factor + i * LANES, LANES)
            first += common * item(registers, s_a + i)
            second += common * item(registers, s_b + i)
            third += common * item(registers, s_c + i)
            fourth += common * item(registers, s_d + i)
        store(registers, a, first)
        store(registers, b, second)
        store(registers, c, third)
        store(registers, d, fourth)


@inline
def _gather_gaps(registers: Array, kept: int, factor: int, s: int, w: int, rows: int) -> None:
    gap = load(registers, w, LANES)
    even, odd = load(registers, kept, LANES), full_like(gap, 0.0)
    for i in range(rows):  # two sums in turn, to hide their latency
        term = load(registers, factor + i * LANES, LANES) * (gap + item(registers, s + i))
        even, odd = odd, even + term
    store(registers, kept, even + odd)


@kernel
def run_tape(
    tape: Tape, registers: Array, samples: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    """Add to `out` for this range of samples. The two tables are [tile, row, lane]."""
    code, wide, zero = tape.instructions, tape.wide, full_like(load(registers, 0, LANES), 0.0)
    for k in range(0, len(weights) * LANES, LANES):
        for i in range(start, stop, LANES):
            rows = (min(LANES, stop - i) + GROUP - 1) // GROUP * GROUP
            begin, end = (
                0 if i == start else tape.first,
                tape.last if i + LANES < stop else len(code),
            )
            for at in range(6 * begin, 6 * end, 6):
                operation, target = item(code, at), item(code, at + 1)
                a, b, c, d = (
                    item(code, at + 2),
                    item(code, at + 3),
                    item(code, at + 4),
                    item(code, at + 5),
                )
                on_a, on_b, on_c = -int(a >= wide), -int(b >= wide), -int(c >= wide)
                count = LANES * (rows if target >= wide else 1)
                if operation == MULTIPLY_ADD:
                    for j in range(0, count, LANES):
                        left = load(registers, a + (j & on_a), LANES)
                        product = left * load(registers, b + (j & on_b), LANES)
                        store(
                            registers, target + j, product + load(registers, c + (j & on_c), LANES)
                        )
                elif operation == SAMPLE:
                    store(registers, target, load(samples, i * samples.shape[1] + a * LANES, LANES))
                elif operation == GATHER:
                    _gather(registers, tape.terms[a:b], rows)
                elif operation == GATHER_GAPS:
                    _gather_gaps(registers, a, b, c, d, rows)
                elif operation == DOT:
                    _contract(False, registers, tape.terms[a:b], target, rows)
                elif operation == DISTANCE:
                    _contract(True, registers, tape.terms[a:b], target, rows)
                elif operation == SPREAD:
                    for j in range(rows):
                        store(
                            registers, target + j * LANES, full_like(zero, item(registers, a + j))
                        )
                elif operation == CONSTANT:
                    store(registers, target, full_like(zero, tape.constants[a]))
                elif operation == WEIGHT:
                    store(registers, target, load(weights, k * weights.shape[1] + a * LANES, LANES))
                elif operation == SUM_OVER_NEURONS:
                    for j in range(rows):
                        terms = load(registers, a + (j * LANES & on_a), LANES)
                        out[target, i + j] += total(terms * load(registers, b, LANES))
                elif operation == EMIT:
                    place = target * out.shape[1] + k
                    product = load(registers, a, LANES) * load(registers, b, LANES)
                    store(out, place, load(out, place, LANES) + product)
                elif operation >= SIN:
                    for j in range(0, count, LANES):
                        _wave(operation, registers, a + j, target + j)
                else:
                    for j in range(0, count, LANES):
                        result = _apply(
                            operation,
                            load(registers, a + (j & on_a), LANES),
                            load(registers, b + (j & on_b), LANES),
                            load(registers, c + (j & on_c), LANES),
                            load(registers, d + j * (d >= wide), LANES),
                        )
                        store(registers, target + j, result)
