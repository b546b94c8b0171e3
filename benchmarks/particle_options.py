"""Euler steps of particles with noise, with birth-death, on a plane and in a user's potential.

The Gaussian kernel's few modes serve both sides, and JAX's loop is compiled whole, in float64.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jax_circle
import spectralflow as sf
from jax_circle import BAND
from networks import best_row
from timing import Row, race

DT, DIFFUSION = 1 / 16, 1e-4


def _target(w):
    return (1 + 0.2 * np.sin(w) + 0.8 * np.sin(3 * w)) / (2 * np.pi)


def _race(work, flow, member, step, start, steps, agreement=1e-10) -> Row:
    """`step(i, state)` is JAX's, and the first of its state is compared with our `member`."""
    run = jax.jit(lambda state: jax.lax.fori_loop(0, steps, step, state)[0])
    options = {"dt": DT, "stepper": "euler", "save_at": [steps * DT], "progress": False}

    def ours():
        return getattr(sf.solve(flow, sf.Particles(), steps * DT, **options)[0], member)

    # Angles may be wrapped, and random particles agree only on average.
    def summary(values):
        return np.sin(3 * values).mean() if flow._settings()["diffusion"] else np.sin(values)

    jobs = {"ours": lambda: summary(ours()), "JAX": lambda: summary(np.asarray(run(start)))}
    return best_row(work, race(jobs, rounds=3, agree_to=agreement), steps, 2)


def _on_circle(m: int, **terms) -> tuple[sf.KernelFlow, np.ndarray]:
    w = 2 * np.pi * np.arange(m) / m
    flow = sf.KernelFlow(sf.GaussianFeature(1), _target, sf.Samples(w), domain=sf.Torus(1), **terms)
    return flow, w


def _with_noise(m: int, steps: int) -> Row:
    (flow, w), rate = _on_circle(m, diffusion=DIFFUSION), jax_circle.particle_rate(m)

    def step(i, state):
        kicks = jax.random.normal(jax.random.fold_in(jax.random.key(0), i), (m,), np.float32)
        return (state[0] + DT * rate(state[0]) + (2 * DIFFUSION * DT) ** 0.5 * kicks,)

    return _race(f"{m:,} particles with noise", flow, "particles", step, (w,), steps, 2 / m**0.5)


def _with_birth_death(m: int, steps: int) -> Row:
    (flow, w), k = _on_circle(m, birth_death=1), np.arange(1, BAND + 1)
    gain, target = 2 * jax_circle.gaussian_multiplier(k), jax_circle.uniform_and_target(BAND)[1][1:]

    def step(_, state):
        weights, w = state
        waves = jnp.cumprod(jnp.broadcast_to(jnp.exp(1j * w), (BAND, m)), axis=0)
        field = gain * (waves.conj() @ weights / (2 * np.pi) - target)
        chemical, slope = (jnp.stack([field, 1j * k * field]) @ waves).real
        return weights * (1 - DT * (chemical - weights @ chemical)), w - DT * slope

    start = np.full(m, 1 / m), w
    return _race(f"{m:,} particles with birth-death", flow, "weights", step, start, steps)


def _on_plane(m: int, steps: int) -> Row:
    x = np.random.default_rng(0).uniform(0, 2 * np.pi, (m, 2))
    flow = sf.KernelFlow(sf.GaussianFeature(1), None, sf.Samples(x), domain=sf.Torus(2))
    rows, columns = np.arange(-BAND, BAND + 1)[:, None], np.arange(BAND + 1)
    gain = np.exp(-(rows**2 + columns**2) / 2) * (1 + (columns > 0)) / (16 * np.pi**2 * m)

    def step(_, state):
        turns = jnp.broadcast_to(jnp.exp(1j * state[0].T)[:, None], (2, BAND, m))
        down, across = jnp.concatenate([jnp.ones((2, 1, m)), jnp.cumprod(turns, axis=1)], axis=1)
        down = jnp.concatenate([down[:0:-1].conj(), down])
        field = gain * (down @ across.T).conj()
        slopes = (jnp.stack([rows * field, columns * field]) @ across * down).sum(axis=1)
        return (state[0] + DT * slopes.imag.T,)

    return _race(f"{m:,} particles on a 2-D torus", flow, "particles", step, (x,), steps)


def _in_potential(m: int, steps: int) -> Row:
    x = np.random.default_rng(0).normal(size=(m, 2))
    well = (lambda x: np.einsum("ij,ij->i", x, x) / 20, lambda x: x / 10)
    kernel, domain = sf.GaussianKernel(1), sf.Euclidean(2)
    flow = sf.KernelFlow(kernel, None, sf.Samples(x), domain=domain, potential=well)

    def step(_, state):
        (x,), halves = state, (state[0] ** 2).sum(axis=1) / 2
        pulls = jnp.exp(x @ x.T - halves[:, None] - halves) / m
        return (x + DT * (x * pulls.sum(axis=1, keepdims=True) - pulls @ x - x / 10),)

    return _race(f"{m:,} particles in your potential", flow, "particles", step, (x,), steps)


def particle_options() -> Iterator[Row]:
    for row in _with_noise, _with_birth_death, _on_plane:
        yield row(64, 5000)
        yield row(5000, 200)
    yield _in_potential(32, 2000)
    yield _in_potential(1000, 100)


BENCHMARKS = [particle_options]
