"""A user's own neurons, written in NumPy, against automatic differentiation in jitted JAX."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from network_variants import _race, _squared
from networks import problem
from timing import Row


def _wave(xp, x, w):
    return xp.sin(x @ w.T)


def _wave_gradient(x, w):
    return np.cos(x @ w.T)[..., None] * x[:, None]


def _bump(xp, x, w):
    """JAX is quickest with the square multiplied out, which loses digits far from the origin."""
    if xp is np:
        return np.exp(-((x[:, None] - w) ** 2).sum(axis=2))
    return xp.exp(2 * x @ w.T - (x * x).sum(axis=1)[:, None] - (w * w).sum(axis=1))


def _bump_gradient(x, w):
    return 2 * (x[:, None] - w) * _bump(np, x, w)[..., None]


def _kink(xp, x, w):
    return w[:, 0] * xp.maximum(x @ w[:, 1:].T, 0)


def _kink_gradient(x, w):
    z = (x @ w[:, 1:].T)[..., None]
    return np.concatenate([np.maximum(z, 0), (z > 0) * w[:, :1] * x[:, None]], axis=2)


NEURONS = {
    "sine": (_wave, _wave_gradient, 0),
    "Gaussian bump": (_bump, _bump_gradient, 0),
    "ReLU": (_kink, _kink_gradient, 1),
}


def _row(name: str, d: int, m: int, n: int, steps: int) -> Row:
    value, gradient, extra = NEURONS[name]
    start, x, y = problem(d, m, n, np.float64)
    rows = {"w": np.column_stack([start["a"]] * extra + [start["b"]])}
    neuron = sf.Neuron(lambda x, w: value(np, x, w), gradient, d + extra)
    flow = sf.NetworkFlow(neuron, sf.Data(x, y), initial=rows)
    risk = _squared(lambda p: value(jnp, x, p["w"]).mean(axis=1), y)
    return _race(f"your own `Neuron`, {name}, ({d}, {m}, {n})", flow, rows, risk, steps)


def neurons() -> Iterator[Row]:
    for name in NEURONS:
        yield _row(name, 10, 1000, 1000, 10)
    yield _row("sine", 2, 200, 200, 100)
    yield _row("sine", 100, 1000, 1000, 10)


BENCHMARKS = [neurons]
