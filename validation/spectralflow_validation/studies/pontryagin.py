"""Successive approximations reach a control that meets Pontryagin's principle (34)."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near


def run(ax: Axes) -> Iterator[Check]:
    x = np.linspace(-1, 1, 20)
    data, method = sf.Data(x, np.sin(2 * x)), sf.Particles(8)
    for model in sf.ResidualFeatures(8, "tanh"), sf.ResNet(8, "tanh"):
        flow, name = sf.NetworkFlow(model, data, weight_decay=0.1), type(model).__name__
        times = np.linspace(0, 140, 29)
        solution = sf.solve(flow, method, 140, dt=0.2, stepper="proximal", save_at=times)
        residuals = solution.pontryagin_residual().max(axis=1)
        yield at_most(f"{name}: last residual over the first", residuals[-1] / residuals[0], 1e-6)
        ax.semilogy(times, residuals, "o-", markersize=3, label=name)

    steps, exact = [0.02, 0.01, 0.005], sf.solve(flow, method, 1, save_at=[1])
    runs = [sf.solve(flow, method, 1, dt=dt, stepper="proximal", save_at=[1]) for dt in steps]
    gaps = [sf.compare(exact, approximate).function[0] for approximate in runs]
    yield near("order in ε at which (72) nears the gradient flow", log_slope(steps, gaps), 1, 0.05)
    ax.set(xlabel="$t$", ylabel="greatest residual of (34) over the layers")
    ax.legend()
