"""With no kernel, the density settles on exp(−U/D)/Z in one, two and three dimensions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most

DIFFUSION = 0.8


def _potential(domain: sf.Torus, x: Any) -> Any:
    angles = 2 * np.pi * x.reshape(len(x), -1) / domain.lengths
    return 0.3 * np.cos(angles).sum(axis=1) + 0.4 * np.sin(angles.sum(axis=1))


def run(ax: Axes) -> Iterator[Check]:
    for domain in sf.Torus(1, 5), sf.Torus(2, (5, 3)), sf.Torus(3, (5, 3, 4)):
        potential = partial(_potential, domain)
        flow = sf.KernelFlow(None, domain=domain, potential=potential, diffusion=DIFFUSION)
        solution = sf.solve(flow, sf.Spectral(), 30, dt=0.1, save_at=np.arange(0, 31, 2))
        x = domain.grid(16)
        exact = np.exp(-potential(x) / DIFFUSION)
        exact /= exact.mean() * domain.volume
        errors = np.abs(solution.density(x) / exact - 1).max(axis=1)
        yield at_most(f"relative error on {domain!r}", errors[-1], 1e-8)
        ax.semilogy(solution.t, errors, marker="os^"[domain.dim - 1], label=f"$d$ = {domain.dim}")
    ax.set(xlabel="$t$", ylabel="greatest relative gap to the Gibbs density")
    ax.legend()
