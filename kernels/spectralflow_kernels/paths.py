"""Paths of a diffusion, and the recursion of Deep BSDE along them.

Arrays are [step, path, entry], and may have room for more paths than are in use. A kernel with
`first` and `last` works on that range of the paths.
"""

from .jit import Array, FloatArray, kernel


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
