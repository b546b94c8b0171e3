"""From gradients to the velocity of a network's parameters."""

from .jit import FloatArray, inline, kernel
from .normals import fill_normals, subkey
from .simd import (
    BLOCK,
    Vector,
    full_like,
    line_lanes,
    load,
    load_lines,
    square_root,
    store,
    total,
    where_less,
)


@inline
def _summed(parts: FloatArray, i: int) -> Vector:
    summed = load(parts, i, BLOCK)
    for part in range(1, parts.shape[0]):
        summed += load(parts, part * parts.shape[1] + i, BLOCK)
    return summed


@kernel
def descend(
    y: FloatArray, parts: FloatArray, rates: FloatArray, decay: float, out: FloatArray,
    start: int, stop: int,
) -> float:  # fmt: skip
    """Write −rate·(gradient + decay·y), where the gradient is the sum of the rows of `parts`.

    Returns Σy² over the entries from `start` to `stop` whose rate is not 0.
    """
    squares = 0.0
    for i in range(start, stop, BLOCK):
        gradient, rate = _summed(parts, i), load(rates, i, BLOCK)
        if decay > 0:
            own = where_less(0.0 - rate, 0.0, load(y, i, BLOCK), 0.0)
            gradient += decay * own
            squares += total(own * own)
        store(out, i, 0.0 - rate * gradient)
    return squares


@kernel
def transport_coefficients(y: FloatArray, panels: int, inner: int, parts: FloatArray) -> None:
    """Section 5.3: sum the parts (q, g, ·) into (u·g + a·q, g, q), and leave 0 in all but one."""
    lanes, size = line_lanes(y), parts.shape[1]
    for b in range(0, panels * (2 * inner + 1) * lanes, (2 * inner + 1) * lanes):
        a, u = b + inner * lanes, b + (inner + 1) * lanes
        for i in range(b, u, lanes):
            for part in range(1, parts.shape[0]):
                store(parts, i, load_lines(parts, i, 1) + load_lines(parts, part * size + i, 1))
                store(parts, part * size + i, full_like(load_lines(parts, i, 1), 0.0))
        g = load_lines(parts, a, 1)
        for j in range(0, inner * lanes, lanes):
            q = load_lines(parts, b + j, 1)
            store(parts, b + j, load_lines(y, u + j, 1) * g + load_lines(y, a, 1) * q)
            store(parts, u + j, q)


@kernel
def remove_radial(y: FloatArray, velocity: FloatArray, panels: int, rows: int, dim: int) -> None:
    """Make the velocity of each neuron's first `dim` weights tangent to their sphere."""
    lanes = line_lanes(y)
    for start in range(0, panels * rows * lanes, rows * lanes):
        along = square = full_like(load_lines(y, start, 1), 0.0)
        for i in range(start, start + dim * lanes, lanes):
            along += load_lines(y, i, 1) * load_lines(velocity, i, 1)
            square += load_lines(y, i, 1) * load_lines(y, i, 1)
        along = where_less(square, 1e-30, 0.0, along / square)
        for i in range(start, start + dim * lanes, lanes):
            store(velocity, i, load_lines(velocity, i, 1) - along * load_lines(y, i, 1))


@kernel
def normalise(y: FloatArray, panels: int, rows: int, dim: int) -> None:
    """Put those weights back on the unit sphere."""
    lanes = line_lanes(y)
    for start in range(0, panels * rows * lanes, rows * lanes):
        square = full_like(load_lines(y, start, 1), 0.0)
        for i in range(start, start + dim * lanes, lanes):
            square += load_lines(y, i, 1) * load_lines(y, i, 1)
        inverse = where_less(square, 1e-30, 0.0, 1.0 / square_root(square))
        for i in range(start, start + dim * lanes, lanes):
            store(y, i, inverse * load_lines(y, i, 1))


@kernel
def draw_kicks(key: int, counter: FloatArray, spreads: FloatArray, out: FloatArray) -> None:
    """Count a step, and draw its normal numbers with these standard deviations."""
    counter[0] += 1
    fill_normals(subkey(key, counter[0]), 0, out, 0, out.size)
    for i in range(0, out.size, BLOCK):
        store(out, i, load(spreads, i, BLOCK) * load(out, i, BLOCK))


@kernel
def kick(y: FloatArray, factor: float, kicks: FloatArray) -> None:
    for i in range(0, kicks.size, BLOCK):
        store(y, i, load(y, i, BLOCK) + factor * load(kicks, i, BLOCK))


@kernel
def adam(
    y: FloatArray, parts: FloatArray, factor: float, rates: FloatArray, counter: FloatArray,
    dt: float, out: FloatArray, start: int, stop: int,
) -> None:  # fmt: skip
    """From the velocity factor·Σ parts, write slopes whose Euler step is a step of Adam.

    `y` and `out` hold the parameters, then the first moments, then the second. With an empty
    `out`, `y` takes that step instead. Only the parameters from `start` to `stop` are treated.
    The one entry of `counter` is the number of steps before this one.
    """
    size, step = rates.size, counter[0]
    first_share, second_share = 1 - 0.9 ** (step + 1.0), 1 - 0.999 ** (step + 1.0)
    for i in range(start, stop, BLOCK):
        rate = load(rates, i, BLOCK)
        velocity = where_less(0.0 - rate, 0.0, factor * _summed(parts, i), 0.0)
        first, second = load(y, size + i, BLOCK), load(y, 2 * size + i, BLOCK)
        # The moments of an idle weight would otherwise sink into slow subnormal numbers.
        first_change = where_less(
            first * first + velocity * velocity, 1e-36, 0.0 - first, 0.1 * (velocity - first)
        )
        second_change = 0.001 * (velocity * velocity - second)
        spread = square_root((second + second_change) * (1 / second_share)) + 1e-8
        _move(y, i, rate * (first + first_change) / (first_share * spread), dt, out)
        _move(y, size + i, first_change * (1 / dt), dt, out)
        _move(y, 2 * size + i, second_change * (1 / dt), dt, out)


@kernel
def count_step(counter: FloatArray) -> None:
    counter[0] += 1


@inline
def _move(y: FloatArray, i: int, slope: Vector, dt: float, out: FloatArray) -> None:
    if out.size:
        store(out, i, slope)
    else:
        store(y, i, load(y, i, BLOCK) + dt * slope)
