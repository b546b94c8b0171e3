"""A step of Adam on Deep BSDE, with its paths, against automatic differentiation in jitted JAX."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from networks import best_row
from spectralflow.parabolic import objective
from spectralflow.randomness import new_key
from spectralflow_kernels.normals import normals
from timing import Row, race

RATE, SIGMA = 1 / 64, 2**0.5
# g and h for either module of arrays, and T.
PROBLEMS = {
    "Hamilton-Jacobi-Bellman": (
        lambda xp, x: xp.log((1 + xp.einsum("ij,ij->i", x, x)) / 2),
        lambda xp, t, x, u, z: -0.5 * xp.einsum("ij,ij->i", z, z),
        1.0,
    ),
    "Allen-Cahn": (
        lambda xp, x: 1 / (2 + 0.4 * xp.einsum("ij,ij->i", x, x)),
        lambda xp, t, x, u, z: u - u * u * u,
        0.3,
    ),
}


def _loss(name, pde, steps, dtype, all_at_once):
    """The terminal loss as a function of the parameters and the Brownian increments."""
    terminal, source, horizon = PROBLEMS[name]
    units, dt = pde._units, horizon / steps
    centres, factors = (table.astype(dtype) for table in units.frames(steps))
    sizes = units.sizes(steps).astype(dtype)

    def control(a, b, bias, size, x, centre, factor):
        hidden = jnp.tanh((x - centre) * factor @ b.T + bias)
        return hidden @ a * (size / horizon**0.5 / len(a))

    def loss(p, dw):
        def advance(y, earlier, z, kick, first):
            h = source(jnp, None, None, y, z)
            return y - dt * jnp.where(first, h, 1.5 * h - 0.5 * earlier) + (z * kick).sum(axis=1), h

        y = units.level + sizes[0] * jnp.mean(p["a0"] * jnp.tanh(p["bias0"]))
        y, first = jnp.full(dw.shape[1], y), jnp.arange(steps) == 0
        layers = p["a"], p["b"], p["bias"], sizes[1:]
        if all_at_once:
            end, x = jax.lax.scan(lambda x, kick: (x + SIGMA * kick, x), 0 * dw[0], dw)
            z = jax.vmap(control)(*layers, x, centres, factors)
            (y, _), _ = jax.lax.scan(lambda c, s: (advance(*c, *s), None), (y, y), (z, dw, first))
        else:

            def step(carry, own):
                (x, *rest), (layer, frame, kick, first) = carry, own
                z = control(*layer, x, *frame)
                return (x + SIGMA * kick, *advance(*rest, z, kick, first)), None

            each = layers, (centres, factors), dw, first
            (end, y, _), _ = jax.lax.scan(step, (0 * dw[0], y, y), each)
        return jnp.mean((y - terminal(jnp, end)) ** 2)

    return loss


def _training(loss, shape, spread, dtype, count):
    def step(i, carry):
        # Single precision has as many random bits as spectralflow's normals, and is quicker.
        kicks = jax.random.normal(jax.random.fold_in(jax.random.key(0), i), shape, np.float32)
        p, first, second = carry
        gradient = jax.grad(loss)(p, spread * kicks.astype(dtype))
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
        one, two = ((1 - beta ** (i + 1.0)).astype(dtype) for beta in (0.9, 0.999))
        moved = jax.tree.map(
            lambda p, m, v: p - RATE / one * m / (jnp.sqrt(v / two) + 1e-14), p, first, second
        )
        return moved, first, second

    def run(p):
        zeros = jax.tree.map(jnp.zeros_like, p)
        return jax.lax.fori_loop(0, count, step, (p, zeros, zeros))[0]

    return jax.jit(run)


def _row(name: str, d: int, steps: int, m: int, n: int, count: int, dtype) -> Row:
    *functions, horizon = PROBLEMS[name]
    pde = sf.ParabolicPDE(
        *(partial(function, np) for function in functions),
        start=np.zeros(d), horizon=horizon, sigma=SIGMA, evaluation_size=n,
    )  # fmt: skip
    model = sf.DeepBSDE(steps, "tanh")
    options = {"dt": RATE, "stepper": "adam", "batch": n, "dtype": dtype, "progress": False}
    warm = sf.solve(sf.NetworkFlow(model, pde), sf.Particles(m), 3 * RATE, **options)[-1]
    flow, start = sf.NetworkFlow(model, pde, initial=warm), warm.parameters

    # Each side trains on its own random numbers, so they are compared on the evaluation paths.
    dw, spread = np.empty((steps, n, d)), (horizon / steps) ** 0.5
    normals(new_key(np.random.default_rng(objective._EVALUATION_SEED)), 0, dw, 0, n)
    expected, t_end = warm.gradient["a"], count * RATE
    jobs = {"ours": lambda: sf.solve(flow, sf.Particles(), t_end, save_at=[t_end], **options)}
    for variant, all_at_once in ("JAX, scan", False), ("JAX, vmap", True):
        loss = _loss(name, pde, steps, dtype, all_at_once)
        found = jax.jit(jax.grad(loss))(start, (spread * dw).astype(dtype))["a"]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * abs(expected).max())
        run = _training(loss, dw.shape, spread, dtype, count)
        jobs[variant] = lambda run=run: jax.block_until_ready(run(start))
    work = f"Deep BSDE, {name}, (d, steps, m, n) = {d, steps, m, n}, {np.dtype(dtype)}"
    return best_row(work, race(jobs, rounds=3), count, 2)


def deep_bsde() -> Iterator[Row]:
    for size in (10, 20, 32, 64, 2000), (100, 20, 112, 64, 400), (100, 20, 128, 512, 80):
        for name in PROBLEMS:
            yield _row(name, *size, np.float64)
    yield _row("Hamilton-Jacobi-Bellman", 100, 20, 128, 512, 80, np.float32)


BENCHMARKS = [deep_bsde]
