"""Running a tape of arithmetic on tiles of samples and neurons, in float64.

An instruction is a row of integers: its operation, where it writes, and four registers that it may
read. A register is a place in one array, plus two flags. A WIDE one has a vector over the tile's
neurons for each sample, and any other is one vector, over either. A FRAMED one exists once for each
tile of neurons. The array starts with rows that stage the numbers coming in and going out.
Every operation treats NaN and infinity as NumPy does.
"""

import math
from typing import NamedTuple

from . import approximations as fits
from .elementary import centred_normal, cos_sin, power_of_two, tanh
from .jit import Array, FloatArray, inline, kernel, subroutine
from .losses import apply_loss
from .runs import RUN, load_run, neuron_start, store_run
from .simd import (
    Vector,
    absolute,
    fold,
    full_like,
    item,
    largest,
    line_lanes,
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
WIDE, FRAMED = 1, 2

CONSTANT, COPY = 0, 1  # the first has the index of its number as an operand
# With s a vector over the samples and w one over the neurons:
SPREAD = 2  # s·b + c
DOT, DISTANCE = 3, 4  # Σ s·w or Σ (s + w)², over a range of `Tape.terms`
# Add to totals the sums over the samples of c·s or of c·(s + w), for each s in such a range.
GATHER, GATHER_GAPS = 5, 6
SUM_OVER_NEURONS = 7  # add a·b to an output's `RUN` staged sums for each sample
MULTIPLY_ADD, DIVIDE, WHERE_LESS, MAXIMUM, ABSOLUTE, ROOT, EXP, LOG, TANH, ERF, SIN, COS = range(
    8, 20
)  # EXP is that of a·b

# The sections of a tape. The first and last run once for each tile of neurons. The others run for
# each tile of samples, and FORWARD and BACKWARD meet every tile of neurons there.
NEURONS, SAMPLES, FORWARD, COTANGENTS, BACKWARD, RESULTS = range(6)

_LARGEST_ANGLE = 1e8
_ATANH = tuple(2 / (2 * n + 1) for n in range(11))


class Tape(NamedTuple):
    instructions: FloatArray
    sections: FloatArray  # where each starts, and where the last ends
    terms: FloatArray  # registers, for the instructions that read many
    constants: Array
    shared: int  # the size of the registers before the first frame
    frame: int
    weights: int  # of a neuron
    entries: int  # of its gradient, which is laid out like them
    cost: float  # of a tile, in instructions on wide registers


@inline
def _all_below(x: Vector, limit: float) -> bool:
    """In size, and with no NaN."""
    return bool(largest(where_less(absolute(x), limit, absolute(x), limit)) < limit)


@inline
def _reduced_exp(x: Vector) -> tuple[Vector, Vector]:
    """eˣ/2ⁿ, and the n that brings it nearest to 1."""
    n = nearest_integer(x * (1 / math.log(2)))
    return polynomial(x - n * fits.LOG_TWO[0] - n * fits.LOG_TWO[1], fits.EXP_64), n


@inline
def _exp(x: Vector) -> Vector:
    if _all_below(x, 700.0):
        series, n = _reduced_exp(x)
        return series * power_of_two(n)
    x = where_less(x, -746.0, -746.0, where_less(full_like(x, 710.0), x, 710.0, x))
    series, n = _reduced_exp(x)
    half = nearest_integer(0.5 * n)  # 2ⁿ itself may be out of range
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
def _apply(operation: int, a: Vector, b: Vector) -> Vector:
    if operation == DIVIDE:
        return a / b
    if operation == MAXIMUM:  # b is NaN if it is neither below infinity nor above 0
        b_if_nan = where_less(b, math.inf, a, where_less(full_like(a, 0.0), b, a, b))
        return where_less(a, b, b, b_if_nan)
    if operation == ABSOLUTE:
        return absolute(a)
    if operation == ROOT:
        return square_root(a)
    if operation == LOG:
        return _log(a)
    return tanh(a) if operation == TANH else centred_normal(math.sqrt(2) * a)[0]


@inline
def _wave(operation: int, registers: Array, source: int, target: int) -> None:
    angles = load(registers, source, LANES)
    if not _all_below(angles, _LARGEST_ANGLE):
        for j in range(LANES):
            angle = registers[source + j]
            registers[target + j] = math.sin(angle) if operation == SIN else math.cos(angle)
    elif operation == SIN:
        store(registers, target, cos_sin(angles)[1])
    else:
        store(registers, target, cos_sin(angles)[0])


@inline
def _place(register: int, frame: int) -> int:
    return (register & -LANES) + (frame if register & FRAMED else 0)


@inline
def _contract(
    is_distance: bool, registers: Array, terms: FloatArray, frame: int, target: int, rows: int
) -> None:
    for i in range(0, rows, 4):
        first = second = third = fourth = full_like(load(registers, 0, LANES), 0.0)
        for t in range(0, terms.size, 2):
            s, w = item(terms, t) + i, load(registers, item(terms, t + 1) - FRAMED + frame, LANES)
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
def _gather(
    count: int, registers: Array, terms: FloatArray, frame: int, factor: int, rows: int
) -> None:
    """For the first 1, 2 or 4 pairs of a total and its s. The compiler drops the others' work."""
    last = 2 * count - 1
    a, b = _place(item(terms, 0), frame), _place(item(terms, 2 & last), frame)
    c, d = _place(item(terms, 4 & last), frame), _place(item(terms, 6 & last), frame)
    s_a, s_b = item(terms, 1), item(terms, 3 & last)
    s_c, s_d = item(terms, 5 & last), item(terms, 7 & last)
    first, second = load(registers, a, LANES), load(registers, b, LANES)
    third, fourth = load(registers, c, LANES), load(registers, d, LANES)
    for i in range(rows):
        common = load(registers, factor + i * LANES, LANES)
        first += common * item(registers, s_a + i)
        second += common * item(registers, s_b + i)
        third += common * item(registers, s_c + i)
        fourth += common * item(registers, s_d + i)
    for place, summed in (a, first), (b, second), (c, third), (d, fourth):
        store(registers, place, summed)


@inline
def _gather_gaps(
    count: int, registers: Array, terms: FloatArray, frame: int, factor: int, rows: int
) -> None:
    """Likewise for the first 1 or 2 triples of a total, its s and its w."""
    last = 3 * count - 3
    a, b = _place(item(terms, 0), frame), _place(item(terms, last), frame)
    s_a, w_a = item(terms, 1), load(registers, _place(item(terms, 2), frame), LANES)
    s_b, w_b = item(terms, last + 1), load(registers, _place(item(terms, last + 2), frame), LANES)
    first, second = load(registers, a, LANES), load(registers, b, LANES)
    for i in range(rows):
        common = load(registers, factor + i * LANES, LANES)
        first += common * (w_a + item(registers, s_a + i))
        second += common * (w_b + item(registers, s_b + i))
    store(registers, a, first)
    store(registers, b, second)


@subroutine
def _run_section(tape: Tape, registers: Array, section: int, k: int, rows: int) -> None:
    """On the tile of neurons that starts at k, and this many samples."""
    code, frame = tape.instructions, tape.shared + k // LANES * tape.frame
    for at in range(6 * item(tape.sections, section), 6 * item(tape.sections, section + 1), 6):
        operation, target = item(code, at), item(code, at + 1)
        a, b, c, d = item(code, at + 2), item(code, at + 3), item(code, at + 4), item(code, at + 5)
        on_a, on_b, on_c, on_d = -(a & WIDE), -(b & WIDE), -(c & WIDE), -(d & WIDE)
        count = LANES * (rows if target & WIDE else 1)
        target, c, d = _place(target, frame), _place(c, frame), _place(d, frame)
        if operation == CONSTANT:
            store(registers, target, full_like(load(registers, 0, LANES), tape.constants[a]))
        elif operation == DOT:
            _contract(False, registers, tape.terms[a:b], frame, target, rows)
        elif operation == DISTANCE:
            _contract(True, registers, tape.terms[a:b], frame, target, rows)
        elif operation == GATHER:
            for t in range(a, b - 7, 8):
                _gather(4, registers, tape.terms[t:], frame, c, rows)
            if (b - a) & 4:
                _gather(2, registers, tape.terms[b - (b - a) % 8 :], frame, c, rows)
            if (b - a) & 2:
                _gather(1, registers, tape.terms[b - 2 :], frame, c, rows)
        elif operation == GATHER_GAPS:
            for t in range(a, b - 5, 6):
                _gather_gaps(2, registers, tape.terms[t:], frame, c, rows)
            if (b - a) & 1:
                _gather_gaps(1, registers, tape.terms[b - 3 :], frame, c, rows)
        else:
            a, b = _place(a, frame), _place(b, frame)
            if operation == COPY:
                store(registers, target, load(registers, a, LANES))
            elif operation == MULTIPLY_ADD:
                for j in range(0, count, LANES):
                    left = load(registers, a + (j & on_a), LANES)
                    product = left * load(registers, b + (j & on_b), LANES)
                    store(registers, target + j, product + load(registers, c + (j & on_c), LANES))
            elif operation == SPREAD:
                for i in range(rows):
                    j = i * LANES
                    product = item(registers, a + i) * load(registers, b + (j & on_b), LANES)
                    store(registers, target + j, product + load(registers, c + (j & on_c), LANES))
            elif operation == SUM_OVER_NEURONS:
                factor = load(registers, b, LANES)
                for i in range(rows):
                    terms = fold(load(registers, a + i * LANES, LANES) * factor, RUN)
                    store(
                        registers, target + i * RUN, load(registers, target + i * RUN, RUN) + terms
                    )
            elif operation >= SIN:
                for j in range(0, count, LANES):
                    _wave(operation, registers, a + j, target + j)
            elif operation == EXP:
                for j in range(0, count, LANES):
                    left = load(registers, a + (j & on_a), LANES)
                    store(
                        registers, target + j, _exp(left * load(registers, b + (j & on_b), LANES))
                    )
            elif operation == WHERE_LESS:
                for j in range(0, count, LANES):
                    chosen = where_less(
                        load(registers, a + (j & on_a), LANES),
                        load(registers, b + (j & on_b), LANES),
                        load(registers, c + (j & on_c), LANES),
                        load(registers, d + (j & on_d), LANES),
                    )
                    store(registers, target + j, chosen)
            else:
                for j in range(0, count, LANES):
                    left = load(registers, a + (j & on_a), LANES)
                    right = load(registers, b + (j & on_b), LANES)
                    store(registers, target + j, _apply(operation, left, right))


@inline
def _stage_columns(registers: Array, table: FloatArray, first: int, rows: int, width: int) -> None:
    """Those of some rows of the table. The last row fills any lanes that are left."""
    for i in range(LANES):
        for j in range(width):
            registers[j * LANES + i] = item(table, (first + min(i, rows - 1)) * width + j)


@inline
def _stage_weights(registers: Array, w: FloatArray, k: int, neurons: int, size: int) -> Vector:
    """The last neuron fills any lanes left, which a further row marks with 0. Returns Σ 0·w."""
    check = full_like(load(registers, 0, RUN), 0.0)
    for lane in range(0, LANES, RUN):
        left, start = neurons - k - lane, neuron_start(w, size, k + lane)
        if left >= RUN:
            for j in range(size):
                weights = load_run(w, start + j * line_lanes(w), RUN)
                store(registers, j * LANES + lane, weights)
                check += 0.0 * weights
            store(registers, size * LANES + lane, full_like(check, 1.0))
            continue
        for i in range(lane, lane + RUN):
            start = neuron_start(w, size, min(k + i, neurons - 1))
            for j in range(size):
                registers[j * LANES + i] = item(w, start + j * line_lanes(w))
                check += 0.0 * registers[j * LANES + i]
            registers[size * LANES + i] = k + i < neurons
    return check


@kernel
def run_tape(
    tape: Tape, registers: Array, slopes: FloatArray, w: FloatArray, neurons: int, x: FloatArray,
    loss: int, labels: FloatArray, output_factor: float, outputs: FloatArray,
    gradient_factor: float, gradient: FloatArray, add: bool,
) -> float:  # fmt: skip
    """Fill `outputs`, fill or `add` to the gradient of their loss, and return that loss.

    The weights and the gradient lie in panels. If any of these is not finite, the result is NaN,
    and so is the gradient's first entry, which spoils every step that follows from it.
    """
    summed, width, zero = 0.0, outputs.shape[1], full_like(load(registers, 0, RUN), 0.0)
    check = zero
    for k in range(0, neurons, LANES):
        check += _stage_weights(registers, w, k, neurons, tape.weights)
        _run_section(tape, registers, NEURONS, k, 0)
    for i in range(0, len(x), LANES):
        rows = min(LANES, len(x) - i)
        _stage_columns(registers, x, i, rows, x.shape[1])
        _run_section(tape, registers, SAMPLES, 0, rows)
        for j in range(0, width * LANES * RUN, RUN):
            store(registers, j, zero)
        for k in range(0, neurons, LANES):
            _run_section(tape, registers, FORWARD, k, rows)
        for j in range(rows):
            for c in range(width):
                sums = load(registers, (c * LANES + j) * RUN, RUN)
                outputs[i + j, c] = output_factor * total(sums)
                check += 0.0 * sums
        if tape.entries:
            summed += apply_loss(loss, outputs[i : i + rows], labels[i : i + rows], 1.0, slopes)
            _stage_columns(registers, slopes, 0, rows, width)
            _run_section(tape, registers, COTANGENTS, 0, rows)
            for k in range(0, neurons, LANES):
                _run_section(tape, registers, BACKWARD, k, rows)
    for k in range(0, neurons, RUN):
        if k % LANES == 0:
            _run_section(tape, registers, RESULTS, k, 0)
        for j in range(tape.entries):
            place = neuron_start(gradient, tape.weights, k) + j * line_lanes(gradient)
            entries = gradient_factor * load(registers, j * LANES + k % LANES, RUN)
            if add:
                entries += load_run(gradient, place, neurons - k)
            store_run(gradient, place, neurons - k, entries)
            check += 0.0 * entries
    if total(check) != 0:
        gradient[0] = summed = math.nan
    return summed
