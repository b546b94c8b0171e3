"""A cloud in the plane follows the spectral solution on a torus too wide to matter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most

TORUS, KERNEL = sf.Torus(2, 24), sf.GaussianKernel(1.5)


def _start(x: Any) -> Any:
    return np.exp(-np.sum((x - 12) ** 2, axis=1) / 2) / (2 * np.pi)


def run(ax: Axes) -> Iterator[Check]:
    rng = np.random.default_rng(0)
    target, x = (
        sf.Samples(rng.normal([13.5, 12.5], [0.5, 1.5], (60, 2))),
        rng.normal(12, 2, (300, 2)),
    )
    nodes = sf.Torus(2, 14).grid(40) + 5
    weights = _start(nodes)
    cloud = sf.Samples(nodes, weights / weights.sum())
    on_torus = sf.KernelFlow(KERNEL, target, _start, domain=TORUS, birth_death=0.5)
    in_space = sf.KernelFlow(KERNEL, target, cloud, domain=sf.Euclidean(2), birth_death=0.5)
    grid = sf.solve(on_torus, sf.Spectral(), 2, dt=0.05, save_at=[0, 2])
    points = sf.solve(in_space, sf.Particles(), 2, dt=0.05, save_at=[0, 2])
    yield at_least("change of K∗ρ over the run", np.ptp(grid.function(x), axis=0).max(), 0.1)
    yield at_most("gap in K∗ρ", np.abs(grid.function(x) - points.function(x)), 1e-8)
    yield at_most("gap in the risk", np.abs(grid.risk - points.risk), 1e-8)
    line = np.column_stack([np.linspace(6, 18, 121), np.full(121, 12)])
    for index, t in enumerate(grid.t):
        ax.plot(
            line[:, 0], grid[index].function(line), color=f"C{index}", label=f"torus, $t$ = {t:g}"
        )
        ax.plot(line[::5, 0], points[index].function(line[::5]), "o", color=f"C{index}")
    ax.plot([], [], "ko", label="cloud")
    ax.set(xlabel="$x_1$, along $x_2$ = 12", ylabel=r"$K * \rho$")
    ax.legend()
