"""The spectral flow on a torus, as a careful JAX user would write it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def wavenumbers(size: int, dim: int) -> np.ndarray:
    axes = [np.fft.fftfreq(size, 1 / size)] * (dim - 1) + [np.arange(size // 2 + 1.0)]
    return np.array(np.meshgrid(*axes, indexing="ij"))


def rk4_solver(size: int, last: int, dim: int, multiplier, target, dt: float, steps: int):
    """The state lives on the padded grid's spectrum, and a mask keeps it to |k| ≤ last."""
    k = wavenumbers(size, dim)
    mask = (np.abs(k) <= last).all(axis=0)
    grid = np.stack(np.meshgrid(*[2 * np.pi * np.arange(size) / size] * dim, indexing="ij"), -1)
    goal = np.fft.rfftn(target(grid.reshape(-1, dim)).reshape(grid.shape[:-1]))
    gain = mask * multiplier(np.moveaxis(k, 0, -1))
    to_grid = partial(jnp.fft.irfftn, s=(size,) * dim, axes=range(-dim, 0))

    @jax.jit
    def run(rho, k, mask, gain, goal):
        def rate(rho):
            flux = to_grid(rho) * to_grid(1j * k * (gain * (rho - goal)))
            return mask * (1j * k * jnp.fft.rfftn(flux, axes=range(-dim, 0))).sum(axis=0)

        def step(_, y):
            a = rate(y)
            b = rate(y + dt / 2 * a)
            c = rate(y + dt / 2 * b)
            return y + dt / 6 * (a + 2 * b + 2 * c + rate(y + dt * c))

        return jax.lax.fori_loop(0, steps, step, rho)

    start = np.fft.rfftn(np.full((size,) * dim, (2 * np.pi) ** -dim))
    arguments = [jnp.asarray(part) for part in (start, k, mask, gain, goal)]
    return lambda: np.asarray(run(*arguments)) / size**dim


def _velocity(sigma: float, block: int, by_products: bool):
    """The velocity of the Gaussian flow, a block of particles at a time."""

    @jax.jit
    def velocity(x, y):
        sources = jnp.concatenate([x, y])
        weights = jnp.concatenate([jnp.full(len(x), 1 / len(x)), jnp.full(len(y), -1 / len(y))])
        halves = (sources**2).sum(1) / 2

        def part(own):
            if by_products:
                exponents = own @ sources.T - (own**2).sum(1)[:, None] / 2 - halves
            else:
                exponents = -((own[:, None] - sources) ** 2).sum(2) / 2
            pulls = jnp.exp(exponents / sigma**2) * weights
            return (own * pulls.sum(1, keepdims=True) - pulls @ sources) / sigma**2

        return jax.lax.map(part, x.reshape(-1, block, x.shape[1])).reshape(x.shape)

    return velocity


def blocked_velocity(y, sigma: float, block: int, by_products: bool):
    velocity, y = _velocity(sigma, block, by_products), jnp.asarray(y)
    return lambda points: np.asarray(velocity(points, y))


def cloud_solver(x, y, sigma: float, by_products: bool, steps: int):
    """Euler steps of length 1, with all the particles in one block."""
    velocity = _velocity(sigma, len(x), by_products)
    run = jax.jit(lambda x, y: jax.lax.fori_loop(0, steps, lambda _, x: x + velocity(x, y), x))
    return lambda: np.asarray(run(x, y))
