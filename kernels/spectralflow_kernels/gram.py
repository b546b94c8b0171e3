"""The squared risk of f = Φa and its gradient, from half of the symmetric matrix ΦᵀΦ.

Φ's last cache lines hold minus the labels, as features whose weight is 1 in their own output. The
half is a run of strips, each with `STRIP` rows up to the diagonal, as [line, row, lane]. Entries
above the diagonal are 0 and those on it are halved, so the half and its transpose add up to ΦᵀΦ.
"""

from .indirect import call_at
from .jit import Array, inline, kernel
from .simd import full_like, item, load, store, total

LANES, STRIP = 8, 4
TILE, BAND = 512, 4 * LANES  # samples, enough to repay a pass over the half; and features


@inline
def strip_start(row: int) -> int:
    """Where the strip that starts at this row lies."""
    line, rest = row // LANES, row % LANES
    return LANES * (line + 1) * (line * LANES // 2 + rest)


@kernel
def add_samples(
    multiply: int, features: Array, blocks: Array, half: Array, first: int, stop: int
) -> None:
    """Add the products of some rows of Φ, to the strips of the rows from `first` to `stop`.

    `blocks` is room for a tile of them, as [band, sample, feature].
    """
    size = features.shape[1]
    for start in range(0, len(features), TILE):
        count = min(TILE, len(features) - start)
        for i in range(count):
            for k in range(0, stop, LANES):
                place = k // BAND * BAND * TILE + i * BAND + k % BAND
                store(blocks, place, load(features, (start + i) * size + k, LANES))
        for band in range(first // BAND * BAND, stop, BAND):
            for column in range(0, band + 1, BAND):
                for row in range(max(first, band), min(stop, band + BAND), STRIP):
                    scalars = (blocks, band * TILE + row - band, 1, BAND)
                    lines = (blocks, column * TILE, BAND, LANES)
                    out = (half, strip_start(row) + column * STRIP, LANES, STRIP * LANES)
                    width = min(BAND, row + LANES - column) // LANES
                    call_at(multiply, (count, scalars, lines, out, STRIP, width, True))


@kernel
def trim(half: Array, size: int) -> None:
    """Once all samples are in: clear what lies above the diagonal, and halve that."""
    for row in range(size):
        first, lane = row - row % STRIP, row % LANES
        line = strip_start(first) + (row // LANES * STRIP + row - first) * LANES
        half[line + lane] *= 0.5
        for above in range(lane + 1, LANES):
            half[line + above] = 0.0


@inline
def _sweep_strip(half: Array, row: int, work: Array) -> None:
    """One output's product with a strip and with its transpose."""
    place, weights, pulled = strip_start(row), work[0], work[1]
    a0, a1 = item(weights, row), item(weights, row + 1)
    a2, a3 = item(weights, row + 2), item(weights, row + 3)
    s0 = s1 = s2 = s3 = full_like(load(weights, 0, LANES), 0.0)
    for k in range(0, row + 1, LANES):
        g0, g1 = load(half, place, LANES), load(half, place + LANES, LANES)
        g2, g3 = load(half, place + 2 * LANES, LANES), load(half, place + 3 * LANES, LANES)
        a, place = load(weights, k, LANES), place + STRIP * LANES
        s0, s1, s2, s3 = s0 + a * g0, s1 + a * g1, s2 + a * g2, s3 + a * g3
        store(pulled, k, load(pulled, k, LANES) + a0 * g0 + a1 * g1 + a2 * g2 + a3 * g3)
    work[2, row], work[2, row + 1] = total(s0), total(s1)
    work[2, row + 2], work[2, row + 3] = total(s2), total(s3)


@kernel
def sweep_gram(
    half: Array, factors: tuple[float, float], work: Array, first: int, stop: int, gradient: Array,
    w: Array,
) -> float:  # fmt: skip
    """These rows' share of the summed loss and of its gradient, with `factors` for w and for that.

    Both lie as [line of features, output, feature]. `work` has three rows like Φ's for each
    output, which start at 0.
    """
    outputs, _, size = work.shape
    features = (size - outputs) // LANES * LANES
    zero = twice = full_like(load(w, 0, LANES), 0.0)
    for c in range(outputs):
        for k in range(0, features, LANES):
            store(work[c, 0], k, factors[0] * load(w, k * outputs + c * LANES, LANES))
        work[c, 0, features + c] = 1.0
        for k in range(0, size, LANES):
            store(work[c, 1], k, zero)
    for row in range(first, stop, STRIP):
        for c in range(outputs):
            _sweep_strip(half, row, work[c])
    for c in range(outputs):
        for k in range(0, size, LANES):
            product = load(work[c, 1], k, LANES) + load(work[c, 2], k, LANES)
            twice += product * load(work[c, 0], k, LANES)
            if k < features:
                store(gradient, k * outputs + c * LANES, factors[1] * product)
    return float(0.5 * total(twice))
