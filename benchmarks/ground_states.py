"""A step of variational Monte Carlo with Adam, against the same step in jitted JAX."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from networks import best_row, problem
from timing import Row, race

DT, WIDTH = 0.02, 0.6


def _potential(x):
    squares = x * x
    return squares * squares if x.ndim == 1 else (squares * squares) @ np.ones(x.shape[1])


def _in_jax(start, n: int, steps: int):
    """With the derivatives in x by hand, which is quicker than differentiating twice."""
    m, d = start["b"].shape

    def f(p, z):
        return jnp.tanh(z @ p["b"].T + p["bias"]) @ p["a"] / m

    def move(p, z, key):
        keys = jax.random.split(key, 3)
        fresh = jnp.minimum(1.5 * jax.random.uniform(keys[0], (n, 1)), 1)
        proposed = jnp.sqrt(1 - fresh**2) * z + fresh * jax.random.normal(keys[1], (n, d))
        moves = 2 * (f(p, z) - f(p, proposed)) < jax.random.exponential(keys[2], (n,))
        return jnp.where(moves[:, None], proposed, z)

    def gradient(p, z):
        value = jnp.tanh(z @ p["b"].T + p["bias"])
        slope = 1 - value**2
        whole = slope @ (p["a"][:, None] * p["b"]) / m - z / 2
        laplacian = (value * slope) @ (-2 * p["a"] * (p["b"] ** 2).sum(axis=1)) / m - d / 2
        local = _potential(WIDTH * z) - (laplacian + (whole**2).sum(axis=1)) / WIDTH**2
        return jax.vjp(lambda p: f(p, z), p)[1](2 * m * (local - local.mean()) / (n - 1))[0]

    def step(i, carry):
        p, first, second, z = carry
        g = gradient(p, z)
        first = jax.tree.map(lambda old, g: 0.9 * old + 0.1 * g, first, g)
        second = jax.tree.map(lambda old, g: 0.999 * old + 0.001 * g * g, second, g)
        rate = DT * jnp.sqrt(1 - 0.999 ** (i + 1)) / (1 - 0.9 ** (i + 1))
        p = jax.tree.map(lambda p, u, v: p - rate * u / (jnp.sqrt(v) + 1e-8), p, first, second)
        return p, first, second, move(p, z, jax.random.fold_in(jax.random.key(0), i))

    zeros, z = jax.tree.map(np.zeros_like, start), jax.random.normal(jax.random.key(1), (n, d))
    run = jax.jit(lambda p: jax.lax.fori_loop(0, steps, step, (p, zeros, zeros, z))[0])
    return lambda: jax.tree.map(np.asarray, run(start))


def _row(d: int, m: int, n: int, steps: int) -> Row:
    start = problem(d, m, 1, np.float64)[0]
    objective = sf.GroundState(_potential, d, width=WIDTH)
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), objective, initial=start)

    def ours():
        options = {"dt": DT, "stepper": "adam", "batch": n, "progress": False}
        return sf.solve(flow, sf.Particles(), steps * DT, save_at=[steps * DT], **options)[0]

    jobs = {"ours": lambda: ours().parameters, "JAX": _in_jax(start, n, steps)}
    # The draws differ, so the two can agree only on the energy that they reach.
    energies = [flow.state(job()).risk for job in jobs.values()]
    np.testing.assert_allclose(*energies, rtol=0.005)
    return best_row(f"`GroundState`, tanh, ({d}, {m}, {n})", race(jobs, rounds=3), steps, 2)


def ground_states() -> Iterator[Row]:
    yield _row(1, 32, 512, 2000)
    yield _row(10, 64, 512, 1000)
    yield _row(10, 256, 1024, 300)
    yield _row(10, 512, 4096, 100)


BENCHMARKS = [ground_states]
