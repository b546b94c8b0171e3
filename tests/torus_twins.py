"""Flows on tori of each dimension, and a slow Galerkin solver in the user's own units."""

import itertools

import numpy as np
from scipy.integrate import solve_ivp

import spectralflow as sf

DOMAINS = {1: sf.Torus(1, 5.0), 2: sf.Torus(2, (5.0, 7.0)), 3: sf.Torus(3, (4.0, 6.0, 5.0))}
ALL_TERMS = [
    {},
    {"reaction": 0.7},
    {"birth_death": 0.9},
    {"diffusion": 0.05},
    {"diffusion": 0.05, "birth_death": 0.9},
    {"diffusion": 0.05, "birth_death": 0.5, "reaction": 0.7},
]


def wave(domain, periods, phase=0.0):
    k = 2 * np.pi * np.array(periods[-domain.dim :]) / domain.lengths
    return lambda x: np.cos(x.reshape(len(x), -1) @ k + phase)


def bumpy(domain, size=0.3, phase=0.0):
    first, second = wave(domain, (1, -1, 1), phase), wave(domain, (0, 1, 2), 1 + phase)
    return lambda x: (1 + size * first(x) + size / 2 * second(x)) / domain.volume


def full_flow(dim, kernel=None, **terms):
    domain = DOMAINS[dim]
    hill = wave(domain, (1, 0, 1), 0.3)
    return sf.KernelFlow(
        kernel or domain.volume / 10 * sf.GaussianKernel(1.2),
        bumpy(domain, 0.5, 2.0),
        bumpy(domain),
        domain=domain,
        potential=lambda x: 0.1 * hill(x) + 0.2,
        **terms,
    )


def probes(domain, n=23):
    points = np.random.default_rng(0).uniform(-3, 9, (n, domain.dim))
    return points[:, 0] if domain.dim == 1 else points


def dense_solution(dim, lasts, multiplier, t, diffusion=0, reaction=0, birth_death=0):
    """`full_flow` by dense Fourier matrices on a fine grid. Returns the density as a function."""
    domain = DOMAINS[dim]
    k = np.array(list(itertools.product(*(range(-last, last + 1) for last in lasts))))
    k = 2 * np.pi * k / domain.lengths
    x = domain.grid([4 * last + 3 for last in lasts])
    up = np.exp(1j * x.reshape(len(x), -1) @ k.T)
    down = up.conj().T / len(x)
    target = down @ bumpy(domain, 0.5, 2.0)(x)
    potential = down @ (0.1 * wave(domain, (1, 0, 1), 0.3)(x) + 0.2)

    def rate(t, modes):
        v, rho = multiplier(k) * (modes - target) + potential, (up @ modes).real
        result = sum(1j * each * (down @ (rho * (up @ (1j * each * v)).real)) for each in k.T)
        mu = (up @ v).real + diffusion * np.log(rho)
        mean = np.sum(mu * rho) / np.sum(rho)
        growth = down @ ((reaction * mu + birth_death * (mu - mean)) * rho)
        return result - growth - diffusion * np.sum(k**2, axis=1) * modes

    end = solve_ivp(rate, (0, t), down @ bumpy(domain)(x), "DOP853", rtol=1e-12, atol=1e-15).y[
        :, -1
    ]
    return lambda points: (np.exp(1j * points.reshape(len(points), -1) @ k.T) @ end).real
