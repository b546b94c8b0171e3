"""The units in which a PDE's networks work, so that one start and one step suit any scale."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..checks import UserFunction, drop_column_axis, require_memory
from ..randomness import new_key
from ..storable import Storable
from .diffusion import Diffusion
from .source import Arguments, Source

_PATHS, _INTERVALS = 500, 8
_SUBSTEPS = 2, 4, 16, 64, 128, 256
_SEED = 2**64 + 2
_MOST_DAMPING = 25


@dataclass(frozen=True, eq=False)
class PathUnits(Storable):
    """u(0, x) = level + s(0)·F(x̂) and Z = s(t)/√T·Fₙ(x̂), where x̂ has mean 0 and norm 1.

    s(t) is the change in u at t that changes Y_T by `spread`.
    """

    level: float
    spread: float
    means: Array  # of X, at even times from 0 to T
    variances: Array
    starts: Array  # typical ones
    growths: Array  # ∫∂h/∂u from those times to T
    least_steps: int

    def sizes(self, steps: int) -> Array:
        """s at the ends of the steps, from 0 to T."""
        times = np.linspace(0, len(self.growths) - 1, steps + 1)
        return np.asarray(
            self.spread * np.exp(np.interp(times, range(len(self.growths)), self.growths))
        )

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
    rates = _source_rates(source, times, x, y, z) if source else np.zeros(len(times))
    growths = np.append(np.cumsum((rates[1:] + rates[:-1])[::-1])[::-1] * times[1] / 2, 0.0)
    if -growths.min() > _MOST_DAMPING:
        raise ValueError(
            f"source damps u by a factor of exp({-growths.min():.3g}), which Deep BSDE must undo "
            "on its way to T, and rounding would spoil that. Use a shorter horizon."
        )
    sizes = np.maximum(y.std(axis=1), 1e-12 * np.abs(y).mean(axis=1)) * np.exp(-growths)
    spread = max(float(sizes.max()), 1e-9 * float(np.abs(y[-1]).mean())) or 1.0
    least_steps = _least_steps(horizon * rates, horizon * _drift_rate(diffusion, times, x, rng))
    if source:
        z = rng.standard_normal((2, 5, k)) * spread / math.sqrt(horizon * k)
        source.learn_uses(Arguments(times[[0, -2]], x[[0, -2], :5], y[[0, -2], :5], z))
    is_point = isinstance(diffusion.start, np.ndarray)
    moves = x - x[0, 0]  # exactly 0 where X does not vary
    means = x[0, 0] + moves.mean(axis=1)
    starts = x[0, : 1 if is_point else None].copy()
    return PathUnits(level, spread, means, moves.var(axis=1), starts, growths, least_steps)


def _source_rates(source: Source, times: Array, x: Array, y: Array, z: Array) -> Array:
    """The mean ∂h/∂u at each time. h may be singular at T, which no step uses."""
    rates = []
    for t, points, u in zip(times[:-1], x, y, strict=False):
        step = 1e-3 * (u.std() + 1e-3 * np.abs(u).mean()) or 1e-6
        change = source.checked(t, points, u + step, z) - source.checked(t, points, u, z)
        rates.append(change.mean() / step)
    return np.array([*rates, rates[-1]])


def _drift_rate(diffusion: Diffusion, times: Array, x: Array, rng: np.random.Generator) -> float:
    """The greatest mean rate at which μ pulls paths together or apart, by power iteration."""
    greatest = 0.0
    for t, points in zip(times[1:], x[1:], strict=True):
        length = 0.1 * np.linalg.norm(points.std(axis=0))
        here, change = diffusion.at("drift", t, points), rng.standard_normal(points.shape)
        for _ in range(4 if length else 0):
            change = change * length / (np.linalg.norm(change, axis=1, keepdims=True) + 1e-300)
            try:
                change = (diffusion.at("drift", t, points + change) - here) * np.ones(points.shape)
            except ValueError:  # it is not defined beside the paths
                break
            greatest = max(greatest, float(np.linalg.norm(change, axis=1).mean() / length))
    return greatest


def _least_steps(source_rates: Array, drift_rate: float) -> int:
    """For errors of about 5 % from the time steps. The rates are in units of 1/T."""
    growth = max(source_rates.max(), 0.0)
    compounded = math.sqrt((5 * growth**3 / 12 + growth**2 / 2) / 0.05)  # of Adams-Bashforth
    return math.ceil(max(compounded, -2 * source_rates.min(), 2 * drift_rate, 1))


def _walk(
    diffusion: Diffusion, rng: np.random.Generator, times: Array, substeps: int, x: Array
) -> None:
    """Fill `x[1:]` at these times, two substeps at a go to keep memory small."""
    pair, draws = np.empty((3, *x.shape[1:])), np.empty((2, _PATHS, diffusion.noises), np.float32)
    pair[2], dt = x[0], times[1] / substeps
    for i, t in enumerate(times[:-1]):
        for substep in range(0, substeps, 2):
            diffusion.walk(new_key(rng), 0, t + substep * dt, dt, pair[2], pair, draws)
        x[i + 1] = pair[2]


def _retreat(source: Source, times: Array, substeps: int, x: Array, y: Array, z: Array) -> None:
    """Fill `y[:-1]` from dY/dt = −h on each path."""
    dt = times[1] / substeps
    for i in reversed(range(_INTERVALS)):
        y[i] = y[i + 1]
        for t in times[i] + dt * np.arange(substeps)[::-1]:
            y[i] += dt * source.checked(t, x[i], y[i], z)
