"""Paths of a diffusion, and the recursion of Deep BSDE along them.

Arrays are [step, path, entry], and may have room for more paths than are in use. A kernel with
`first` and `last` works on that range of the paths.
"""

import math

import numpy as np

from .jit import Array, FloatArray, inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_PAIRS_PER_STEP = 2**40


@inline
def _logarithm(x: float) -> float:
    """To 1e-9, in arithmetic that the compiler can vectorise."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9))))
    return float(exponent * math.log(2) + s * series)


@inline
def _normal_pair(key: int, index: int) -> tuple[float, float]:
    """Box and Muller's transform of the two halves of SplitMix64's number at this index."""
    bits = np.uint64(key) + np.uint64(index) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
    bits ^= bits >> np.uint64(31)
    radius = math.sqrt(-2 * _logarithm((np.int32(bits >> np.uint64(32)) + 0.5) * 2.0**-32 + 0.5))
    quarter = (np.int32(bits) + 0.5) * (math.pi * 2.0**-33)  # of the angle
    q = quarter * quarter
    sine = quarter * (1 + q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * (1 / 362880)))))
    cosine = 1 + q * (-1 / 2 + q * (1 / 24 + q * (-1 / 720 + q * (1 / 40320 - q * (1 / 3628800)))))
    cosine, sine = cosine * cosine - sine * sine, 2 * sine * cosine
    return radius * (cosine * cosine - sine * sine), 2 * radius * sine * cosine


@kernel
def normals(key: int, before: int, spread: float, out: Array, first: int, last: int) -> None:
    """Numbers that depend on the key and their place alone, after `before` paths elsewhere.

    `before` and `first` must be even. NumPy's generator would cost more than a narrow layer.
    """
    width = out.shape[2]
    for step in range(out.shape[0]):
        row = out[step].reshape(-1)[first * width : last * width]
        index, pairs = step * _PAIRS_PER_STEP + (before + first) * width // 2, row.size // 2
        for i in range(pairs):
            one, other = _normal_pair(key, index + i)
            row[2 * i], row[2 * i + 1] = spread * one, spread * other
        if row.size % 2:
            row[-1] = spread * _normal_pair(key, index + pairs)[0]


@kernel
def accumulate(shift: Array, scale: Array, kicks: Array, x: Array, first: int, last: int) -> None:
    """xₙ₊₁ = xₙ + shift + scale·kicksₙ."""
    for step in range(kicks.shape[0]):
        for i in range(first, last):
            old, new, kick = x[step, i], x[step + 1, i], kicks[step, i]
            for j in range(old.size):
                new[j] = old[j] + shift[j] + scale[j] * kick[j]


@kernel
def standardise(
    x: Array, centres: Array, factors: Array, out: FloatArray, first: int, last: int
) -> None:
    for step in range(out.shape[0]):
        centre, factor = centres[step], factors[step]
        for i in range(first, last):
            point, row = x[step, i], out[step, i]
            for j in range(point.size):
                row[j] = (point[j] - centre[j]) * factor[j]


@kernel
def read_controls(
    outputs: FloatArray, units: Array, dw: Array, z: Array, gains: Array, first: int, last: int
) -> None:
    """Zₙ = unitsₙ·outputsₙ, and gains = Z·ΔW."""
    width = dw.shape[2]
    for step in range(dw.shape[0]):
        for i in range(first, last):
            output, kick, row, unit = outputs[step, i], dw[step, i], z[step, i], units[step]
            for j in range(width):
                row[j] = unit * output[j]
            a = b = c = d = 0.0  # four sums, so that none waits for another
            for j in range(width // 4):
                a, b = a + row[4 * j] * kick[4 * j], b + row[4 * j + 1] * kick[4 * j + 1]
                c, d = c + row[4 * j + 2] * kick[4 * j + 2], d + row[4 * j + 3] * kick[4 * j + 3]
            for j in range(width - width % 4, width):
                a += row[j] * kick[j]
            gains[step, i] = (a + b) + (c + d)


@kernel
def advance_values(y: Array, h: Array, gains: Array, dt: float, start: int, stop: int) -> None:
    """These steps of Yₙ₊₁ = Yₙ − (3hₙ − hₙ₋₁)·dt/2 + gainsₙ, with h₋₁ = h₀ (Adams-Bashforth)."""
    for step in range(start, stop):
        earlier = h[step - 1 if step else 0]
        for i in range(y.shape[1]):
            y[step + 1, i] = (
                y[step, i] - dt * (1.5 * h[step, i] - 0.5 * earlier[i]) + gains[step, i]
            )


@kernel
def retreat_values(p: Array, q: Array, slopes: Array, dt: float) -> None:
    """From the last row of p, a loss's derivatives p in each Yₙ and q in each hₙ.

    `slopes` are ∂h/∂u.
    """
    steps = q.shape[0]
    for step in range(steps - 1, -1, -1):
        for i in range(p.shape[1]):
            later = p[step + 2, i] if step + 1 < steps else 0.0
            q[step, i] = dt * (0.5 * later - (1.5 if step else 1.0) * p[step + 1, i])
            p[step, i] = p[step + 1, i] + q[step, i] * slopes[step, i]


@kernel
def write_cotangents(
    p: Array, dw: Array, q: Array, directions: Array, out: FloatArray, first: int, last: int
) -> None:
    """pₙ₊₁·ΔWₙ + qₙ·directionsₙ, where one step's directions may stand for all."""
    for step in range(dw.shape[0]):
        own = directions[step if directions.shape[0] > 1 else 0]
        for i in range(first, last):
            row, kick, direction = out[step, i], dw[step, i], own[i]
            by_kick, by_direction = p[step + 1, i], q[step, i]
            for j in range(row.size):
                row[j] = by_kick * kick[j] + by_direction * direction[j]


@kernel
def nudge(z: Array, sizes: Array, directions: Array, out: Array, first: int, last: int) -> None:
    """zₙ + sizesₙ·directions[0] at each step."""
    start, stop = first * z.shape[2], last * z.shape[2]
    direction = directions.reshape(-1)[start:stop]
    for step in range(z.shape[0]):
        old, new = z[step].reshape(-1)[start:stop], out[step].reshape(-1)[start:stop]
        size = sizes[step]
        for j in range(old.size):
            new[j] = old[j] + size * direction[j]
