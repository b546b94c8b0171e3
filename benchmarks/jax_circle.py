"""Section 7's flow in JAX, in each form that an expert might try. A state is ρ̂(0), …, ρ̂(K)."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

BAND = 8  # of the Gaussian kernel at h = 1, as in spectralflow


def gaussian_multiplier(k):
    return np.exp(-(k**2) / 2) / 2


def relu_multiplier(k):
    even = np.where(k % 2 == 0, 2 / np.pi / (k**2 - 1.0 + (k == 1)) ** 2, 0)
    return np.where(k == 1, np.pi / 8, even)


def uniform_and_target(last):
    uniform = np.zeros(last + 1, complex)
    uniform[0] = 1 / (2 * np.pi)
    target = uniform.copy()
    target[[1, 3]] = np.array([0.2, 0.8]) / (4j * np.pi)
    return uniform, target


def fft_rate(multiplier, last, size, *, packed):
    """With `packed`, both factors go through one complex transform."""
    k = np.arange(last + 1)
    gradient, target = 1j * k * multiplier(k), uniform_and_target(last)[1]

    def rate(rho):
        slope = gradient * (rho - target)
        if packed:
            mirror = (rho.conj() + 1j * slope.conj())[:0:-1]
            both = jnp.concatenate([rho + 1j * slope, jnp.zeros(size - 2 * last - 1), mirror])
            both = jnp.fft.ifft(both)
            flux = both.real * both.imag
        else:
            factors = jnp.fft.irfft(jnp.stack([rho, slope]), size)
            flux = factors[0] * factors[1]
        return 1j * size * k * jnp.fft.rfft(flux)[: last + 1]

    return rate


def banded_rate(last, *, form):
    k = np.arange(last + 1)
    gradient = (1j * k * gaussian_multiplier(k))[: BAND + 1]
    target = uniform_and_target(last)[1][: BAND + 1]

    def rate(rho):
        slope = gradient * (rho[: BAND + 1] - target)
        slope = jnp.concatenate([slope[:0:-1].conj(), slope])
        wide = jnp.concatenate([rho[BAND:0:-1].conj(), rho, jnp.zeros(BAND)])
        if form == "convolve":
            flux = jnp.convolve(wide, slope, "valid")
        elif form == "shifts":
            flux = sum(slope[2 * BAND - j] * wide[j : j + last + 1] for j in range(2 * BAND + 1))
        else:
            flux = (wide[k[:, None] + np.arange(2 * BAND, -1, -1)] * slope).sum(axis=1)
        return 1j * k * flux

    return rate


def particle_rate(m):
    k = np.arange(1, BAND + 1)
    gradient, target = 2j * k * gaussian_multiplier(k), uniform_and_target(BAND)[1][1:]

    def rate(w):
        waves = jnp.cumprod(jnp.broadcast_to(jnp.exp(1j * w), (BAND, m)), axis=0)
        return -((gradient * (waves.conj().mean(axis=1) / (2 * np.pi) - target)) @ waves).real

    return rate


def pair_rate(kernel_slope, pull):
    """Particles of equal weight under K′, with `pull` the slope of K∗ρ*."""

    def rate(w):
        gap = w[:, None] - w
        gap -= 2 * np.pi * jnp.round(gap / (2 * np.pi))
        return pull(w) - kernel_slope(gap).mean(axis=1)

    return rate


def rk4(rate, dt):
    """A compiled function of (state, number of steps)."""

    def step(_, y):
        a = rate(y)
        b = rate(y + dt / 2 * a)
        c = rate(y + dt / 2 * b)
        d = rate(y + dt * c)
        return y + dt / 6 * (a + 2 * (b + c) + d)

    return jax.jit(lambda y, steps: jax.lax.fori_loop(0, steps, step, y))
