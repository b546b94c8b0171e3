"""The filtering method at n = 20,000, against the same sums in blocks."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from timing import Row, race

jax.config.update("jax_enable_x64", True)

N, BLOCK = 20_000, 100


def _low_pass(xp, block, x, values):
    weights = xp.exp(block @ x.T - (block**2).sum(1)[:, None] / 2 - (x**2).sum(1) / 2)
    return weights @ values / weights.sum(1, keepdims=True)


@jax.jit
def _in_jax(x, values):
    blocks = x.reshape(-1, BLOCK, x.shape[1])
    return jax.lax.map(lambda block: _low_pass(jnp, block, x, values), blocks).reshape(N, -1)


def _in_numpy(x, values):
    return np.vstack([_low_pass(np, block, x, values) for block in np.split(x, N // BLOCK)])


def _row(d: int) -> Row:
    x = np.random.default_rng(0).normal(size=(N, d))
    y, width = np.sin(3 * x[:, 0]) + x[:, 1], 0.25 * d**0.5
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x, y))
    run = sf.solve(flow, sf.Particles(64), 10, dt=0.5, stepper="euler")

    def script(low_pass):  # it is given the network's outputs for nothing
        low = np.asarray(low_pass(x / width, whole))
        norms = np.linalg.norm([low, whole - low], axis=1).T
        return norms[1:] / norms[0]

    whole = np.column_stack([y, *(run.function(x) - y)])
    whole -= whole.mean(axis=0)
    times = race(
        {
            "ours": lambda: sf.frequency.filtering(run, width, predict=False).error,
            "blocked JAX": lambda: script(_in_jax),
            "blocked NumPy": lambda: script(_in_numpy),
        },
        rounds=2,
        agree_to=1e-9,
    )
    ours = times.pop("ours")
    rival = min(times, key=times.get)
    return Row(f"filtering 42 times, n = 20,000, d = {d}", rival, ours, times[rival], 2)


def filtering() -> Iterator[Row]:
    yield from map(_row, (3, 64))


BENCHMARKS = [filtering]
