"""Euler steps of a tanh network on the sphere, with noise, in batches, and of section 5.3.

JAX differentiates automatically under `jit`, in float64. With random numbers the two sides cannot
agree closely, so only their risks are compared.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from networks import best_row, problem
from timing import Row, race

DT, DIFFUSION, BATCH = 1 / 64, 1e-5, 32


def _risk(p, x, y):
    return jnp.mean((jnp.tanh(x @ p["b"].T + p["bias"]) @ p["a"] / len(p["a"]) - y) ** 2) / 2


def _descend(p, gradient):
    return jax.tree.map(lambda p, g: p - len(p) * DT * g, p, gradient)


def _on_sphere(key, p, x, y):
    g = jax.grad(_risk)(p, x, y)
    p = _descend(p, g | {"b": g["b"] - (g["b"] * p["b"]).sum(axis=1, keepdims=True) * p["b"]})
    return p | {"b": p["b"] / jnp.linalg.norm(p["b"], axis=1, keepdims=True)}


def _with_noise(key, p, x, y):
    (m, d), p = p["b"].shape, _descend(p, jax.grad(_risk)(p, x, y))
    kicks = (2 * DIFFUSION * DT) ** 0.5 * jax.random.normal(key, (m, d + 2), np.float32)
    return {"a": p["a"] + kicks[:, 0], "bias": p["bias"] + kicks[:, 1], "b": p["b"] + kicks[:, 2:]}


def _in_batches(key, p, x, y):
    """Drawn with replacement, which is quicker for JAX than shuffling."""
    chosen = jax.random.randint(key, (BATCH,), 0, len(x))
    return _descend(p, jax.grad(_risk)(p, x[chosen], y[chosen]))


def _transform(key, p, x, y):
    values = jnp.tanh(x @ p["b"].T + p["bias"])
    pulls = (values @ p["a"] / len(p["a"]) - y) / len(x)
    g, q = pulls @ values, (1 - values**2).T @ (pulls[:, None] * jnp.c_[x, jnp.ones(len(x))])
    move = p["u"] * g[:, None] + p["a"][:, None] * q
    slopes = {"a": g, "u": q, "b": move[:, :-1], "bias": move[:, -1]}
    return jax.tree.map(lambda p, slope: p - DT * slope, p, slopes)


# JAX's step, the options of our flow and of our solve, and how closely the risks must agree
OPTIONS = {
    "on the sphere": (_on_sphere, {"sphere": True}, {}, 1e-10),
    "with noise": (_with_noise, {"diffusion": DIFFUSION}, {}, 3e-3),
    f"in batches of {BATCH}": (_in_batches, {}, {"batch": BATCH}, 3e-3),
    "`IntegralTransform`": (_transform, {}, {}, 1e-10),
}


def _row(name: str, d: int, m: int, n: int, steps: int) -> Row:
    step, of_flow, of_solve, agreement = OPTIONS[name]
    start, x, y = problem(d, m, n, np.float64)
    start["b"] /= np.linalg.norm(start["b"], axis=1, keepdims=True)
    model = sf.IntegralTransform("tanh") if step is _transform else sf.TwoLayer("tanh")
    start |= {"u": np.zeros((m, d + 1))} if step is _transform else {}
    flow = sf.NetworkFlow(model, sf.Data(x, y), initial=start, **of_flow)
    options = {"dt": DT, "stepper": "euler", "save_at": [steps * DT], "progress": False, **of_solve}

    @jax.jit
    def theirs(p, x, y):
        def advance(i, p):
            return step(jax.random.fold_in(jax.random.key(0), i), p, x, y)

        return _risk(jax.lax.fori_loop(0, steps, advance, p), x, y)

    jobs = {
        "ours": lambda: sf.solve(flow, sf.Particles(), steps * DT, **options)[0].risk,
        "JAX": lambda: float(theirs(start, x, y)),
    }
    work = f"tanh, ({d}, {m}, {n}), {name}"
    return best_row(work, race(jobs, rounds=3, agree_to=agreement), steps, 2)


def options() -> Iterator[Row]:
    for size in (2, 50, 50, 10_000), (10, 1000, 300, 1000):
        for name in OPTIONS:
            yield _row(name, *size)


BENCHMARKS = [options]
