"""ETDRK4 is of fourth order, with the same error on 65 modes as on 4,097."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near
from .kuramoto import ATTRACTION


def run(ax: Axes) -> Iterator[Check]:
    flow = sf.KernelFlow(
        ATTRACTION, None, lambda w: (1 + 0.5 * np.cos(w)) / (2 * np.pi), diffusion=0.25
    )
    w, steps, errors = sf.Torus(1).grid(64), 0.5 ** np.arange(3, 7), []
    exact = sf.solve(flow, sf.Spectral(65), 4, stepper="tsit5", rtol=1e-14, atol=1e-16)[-1].density(
        w
    )
    for modes, marker in (65, "o-"), (4097, "x--"):
        ends = [sf.solve(flow, sf.Spectral(modes), 4, dt=dt, stepper="etdrk4")[-1] for dt in steps]
        errors.append([np.abs(end.density(w) - exact).max() for end in ends])
        yield near(f"order on {modes} modes", log_slope(steps, errors[-1]), 4, 0.15)
        ax.loglog(steps, errors[-1], marker, label=f"{modes:,} modes")
    yield at_most(
        "relative change of the error between the grids",
        abs(np.divide(errors[0], errors[1]) - 1),
        0.01,
    )
    ax.loglog(steps, 3 * errors[0][0] * (steps / steps[0]) ** 4, "k:", label="slope 4")
    ax.set_xticks(steps, [f"1/{1 / dt:g}" for dt in steps], minor=False)
    ax.set_xticks([], minor=True)
    ax.set(xlabel="step", ylabel="greatest error of the density")
    ax.legend()
