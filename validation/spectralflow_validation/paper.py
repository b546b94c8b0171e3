"""The problems and settings of the paper's section 7."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import spectralflow as sf

DECADES = [0, 10, 100, 1000, 10_000]


def target_151(w: Any) -> Any:
    return (1 + 0.2 * np.sin(w) + 0.8 * np.sin(3 * w)) / (2 * np.pi)


def target_160(w: Any) -> Any:
    return (1 + 0.5 * np.sin(w) + 0.5 * np.sin(5 * w)) / (2 * np.pi)


def wide_flow(**options: Any) -> sf.KernelFlow:
    """Figures 3 to 5: h = 1 and the target (151)."""
    return sf.KernelFlow(sf.GaussianFeature(h=1.0), target_151, **options)


def narrow_flow() -> sf.KernelFlow:
    """Figure 6: h = 0.2 and the target (160)."""
    return sf.KernelFlow(sf.GaussianFeature(h=0.2), target_160)


def solve_as_published(flow: sf.KernelFlow, times: ArrayLike) -> sf.Solution:
    """101 modes and RK4 with dt = 0.01."""
    return sf.solve(flow, sf.Spectral(modes=101), np.max(times), dt=0.01, save_at=times)


def log_times(first_power: int, last_power: int, per_decade: int) -> Any:
    count = per_decade * (last_power - first_power) + 1
    return np.append(0, np.logspace(first_power, last_power, count))


def draw_frequency_figure(figure: Figure, flow: sf.KernelFlow, title: str) -> None:
    """The paper's four snapshots of f, and beside them the error of each frequency."""
    solution = solve_as_published(flow, log_times(0, 3, 10))
    figure.set_size_inches(11, 4.8)
    figure.suptitle(title)
    axes = figure.subplot_mosaic("abe;cde", width_ratios=[1, 1, 1.5])
    for name, t in zip("abcd", DECADES, strict=False):
        sf.plot.function(solution, t=t, ax=axes[name])
    sf.plot.frequency_principle(solution, ax=axes["e"])
