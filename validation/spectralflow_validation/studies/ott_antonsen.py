"""The exact solution of Ott and Antonsen, up to r = 0.98, with default settings."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most


def _poisson_kernel(r: float | np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.asarray((1 - r**2) / (2 * np.pi * (1 - 2 * r * np.cos(w) + r**2)))


def run(ax: Axes) -> Iterator[Check]:
    r = np.linspace(0.2, 0.98, 40)
    times = np.log((r[0] ** -2 - 1) / (r**-2 - 1))
    kernel = sf.Kernel.from_displacement(lambda d: -np.cos(d))
    flow = sf.KernelFlow(kernel, initial=lambda w: _poisson_kernel(r[0], w))
    solution = sf.solve(flow, sf.Spectral(), times[-1], save_at=times)
    w = np.linspace(-np.pi, np.pi, 4001)
    exact = _poisson_kernel(r[:, None], w)
    errors = abs(solution.density(w) - exact).max(axis=1) / exact.max(axis=1)
    yield at_most("error in the density, as a share of its peak", errors, 1e-7)
    ax.semilogy(r, errors, "o-", markersize=3)
    ax.set(xlabel="order parameter $r$", ylabel="greatest error in ρ, over its peak")
