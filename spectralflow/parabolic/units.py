"""The units in which a PDE's networks work, so that one start and one step suit any scale."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..checks import UserFunction, drop_column_axis, require_memory
from ..storable import Storable
from .diffusion import Diffusion, new_key
from .source import Arguments, Source

_PATHS, _INTERVALS = 500, 8
_SUBSTEPS = 2, 4, 16, 64, 128, 256
_SEED = 2**64 + 2


@dataclass(frozen=True, eq=False)
class PathUnits(Storable):
    """u(0, x) = level + spread·F(x̂) and Z = spread/√T·Fₙ(x̂), where x̂ has mean 0 and norm 1."""

    level: float
    spread: float
    means: Array  # of X, at even times from 0 to T
    variances: Array
    starts: Array  # typical ones

    def frames(self, steps: int) -> tuple[Array, Array]:
        """For each step, x̂ = (x − centre)·factor. A coordinate that does not vary gives 0."""
        index, rest = np.divmod(np.arange(steps) * (len(self.means) - 1), steps)
        centres, variances = (
            table[index] + (rest / steps)[:, None] * (table[index + 1] - table[index])
            for table in (self.means, self.variances)
        )
        varies = variances > (1e-12 * centres) ** 2
        squares = np.where(varies, variances * varies.sum(axis=1, keepdims=True), 1.0)
        return centres, varies / np.sqrt(squares)


def measure_units(
    diffusion: Diffusion, terminal: UserFunction, source: Source | None, horizon: float
) -> PathUnits:
    """From a few paths with Z = 0, whose step is cut until it no longer blows them up."""
    rng = np.random.default_rng(_SEED)
    d, k = diffusion.dim, diffusion.noises
    require_memory(f"start, of dimension {d:,},", 30 * _PATHS * (d + k), "Use fewer dimensions.")
    x = np.empty((_INTERVALS + 1, _PATHS, d))
    x[0], times = diffusion.starts(rng, _PATHS), np.linspace(0, horizon, _INTERVALS + 1)
    z, before, fault = np.zeros((_PATHS, k)), np.full(2, np.nan), None
    for substeps in _SUBSTEPS:
        try:
            _walk(diffusion, rng, times, substeps, x)
            y = np.tile(terminal(drop_column_axis(x[-1])), (_INTERVALS + 1, 1))
            if source:
                _retreat(source, times, substeps, x, y, z)
        except ValueError as error:
            fault, before = error, np.full(2, np.nan)
            continue
        sizes = np.array([np.abs(x - x[0]).mean(), np.abs(y).mean()])
        if np.all((sizes <= 2 * before) & (before <= 2 * sizes)):
            break
        fault, before = None, sizes
    if fault:
        raise fault
    level = float(y[0].mean())
    spread = max(float(y.std(axis=1).max()), 1e-9 * abs(level)) or 1.0
    if source:
        z = rng.standard_normal((2, 5, k)) * spread / math.sqrt(horizon * k)
        source.learn_uses(Arguments(times[[0, -2]], x[[0, -2], :5], y[[0, -2], :5], z))
    is_point = isinstance(diffusion.start, np.ndarray)
    moves = x - x[0, 0]  # exactly 0 where X does not vary
    means = x[0, 0] + moves.mean(axis=1)
    return PathUnits(
        level, spread, means, moves.var(axis=1), x[0, : 1 if is_point else None].copy()
    )


def _walk(
    diffusion: Diffusion, rng: np.random.Generator, times: Array, substeps: int, x: Array
) -> None:
    """Fill `x[1:]` at these times, two substeps at a go to keep memory small."""
    pair, dw = np.empty((3, *x.shape[1:])), np.empty((2, _PATHS, diffusion.noises))
    pair[2], dt = x[0], times[1] / substeps
    for i, t in enumerate(times[:-1]):
        for substep in range(0, substeps, 2):
            pair[0] = pair[2]
            diffusion.walk(new_key(rng), 0, t + substep * dt, dt, pair, dw)
        x[i + 1] = pair[2]


def _retreat(source: Source, times: Array, substeps: int, x: Array, y: Array, z: Array) -> None:
    """Fill `y[:-1]` from dY/dt = −h on each path."""
    dt = times[1] / substeps
    for i in reversed(range(_INTERVALS)):
        y[i] = y[i + 1]
        for t in times[i] + dt * np.arange(substeps)[::-1]:
            y[i] += dt * source.checked(t, x[i], y[i], z)
