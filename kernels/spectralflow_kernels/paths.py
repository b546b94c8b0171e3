"""Paths of a diffusion, and the recursion of Deep BSDE along them.

Arrays are [step, path, entry]. A kernel with `first` and `last` works on that range of the paths.
"""

import math
from typing import NamedTuple

from .jit import Array, FloatArray, kernel, subroutine
from .normals import fill_normals, subkey
from .runs import RUN, load_run, store_run


class Framing(NamedTuple):
    """Where to write x̂ = (x − centre)·factor, at the steps that these have."""

    centres: Array
    factors: Array
    out: FloatArray  # with one more entry, which is left as it is


@subroutine
def _standardise_step(framing: Framing, step: int, x: Array, first: int, last: int) -> None:
    centres, factors, out, dim = (
        framing.centres[step],
        framing.factors[step],
        framing.out[step],
        x.shape[1],
    )
    for i in range(first, last):
        for j in range(0, dim, RUN):
            offset = load_run(x, i * dim + j, dim - j) - load_run(centres, j, dim - j)
            store_run(out, i * (dim + 1) + j, dim - j, offset * load_run(factors, j, dim - j))


@kernel
def standardise(framing: Framing, x: Array, first: int, last: int) -> None:
    for step in range(len(framing.out)):
        _standardise_step(framing, step, x[step], first, last)


@kernel
def diffuse(
    key: int, before: int, shift: Array, scale: Array, normals: FloatArray, x: Array,
    framing: Framing, first: int, last: int,
) -> None:  # fmt: skip
    """Draw as the kernel `normals` does, set xₙ₊₁ = xₙ + shift + scale·normalsₙ, and `standardise`.

    If `x` has too few rows they are used in a cycle, which ends with the last.
    """
    steps, _, dim = normals.shape
    for step in range(steps):
        old, new, own = x[(step - steps - 1) % len(x)], x[(step - steps) % len(x)], normals[step]
        fill_normals(subkey(key, step), (before + first) * dim // 2, own, first * dim, last * dim)
        if step < len(framing.out):
            _standardise_step(framing, step, old, first, last)
        for point in range(first * dim, last * dim, dim):
            for j in range(0, dim, RUN):
                left = dim - j
                moved = load_run(old, point + j, left) + load_run(shift, j, left)
                moved += load_run(scale, j, left) * load_run(own, point + j, left)
                store_run(new, point + j, left, moved)


@kernel
def advance_value(y: Array, h: Array, gains: Array, dt: float, step: int, values: Array) -> None:
    """Keep these values as hₙ, for Yₙ₊₁ = Yₙ − (3hₙ − hₙ₋₁)·dt/2 + √dt·gainsₙ, with h₋₁ = h₀.

    That is Adams and Bashforth's rule. There may be values for several steps in a row.
    """
    paths, root = y.shape[1], math.sqrt(dt)
    for n in range(step, step + len(values) // paths):
        own, now, earlier = values[(n - step) * paths :], h[n], h[n - 1 if n else 0]
        for i in range(paths):
            now[i] = own[i]
        for i in range(paths):
            y[n + 1, i] = y[n, i] - dt * (1.5 * now[i] - 0.5 * earlier[i]) + root * gains[n, i]


@kernel
def nudge_values(y: Array, units: Array, rounding: float, out: Array) -> None:
    """By a step that suits a finite difference."""
    for step in range(len(out)):
        for i in range(y.shape[1]):
            out[step, i] = y[step, i] + math.sqrt(
                rounding * units[step] * (abs(y[step, i]) + units[step])
            )


@kernel
def retreat_values(misses: Array, slopes: Array, dt: float, pulls: Array) -> None:
    """The derivatives of Σ misses² in each gainₙ and then in Y₀, and below them in each hₙ.

    `slopes` are ∂h/∂u.
    """
    steps, root, p = len(slopes), math.sqrt(dt), pulls[0, -1]
    for i in range(len(p)):
        p[i] = 2 * misses[i]
    for step in range(steps - 1, -1, -1):
        by_gain, q, later, slope = pulls[0, step], pulls[1, step], pulls[0, step + 1], slopes[step]
        own_share, later_share = 1.5 * dt if step else dt, 0.5 * root if step + 1 < steps else 0.0
        for i in range(len(p)):
            by_gain[i], q[i] = root * p[i], later_share * later[i] - own_share * p[i]
        for i in range(len(p)):
            p[i] += q[i] * slope[i]
