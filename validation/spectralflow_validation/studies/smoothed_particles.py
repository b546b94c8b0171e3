"""Smoothed particles approach the unsmoothed flow like h²."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near
from ..paper import wide_flow


def run(ax: Axes) -> Iterator[Check]:
    flow, times, widths = wide_flow(), [10, 100], [0.025, 0.03, 0.04, 0.05]
    grid = sf.solve(flow, sf.Spectral(), 100, save_at=times)
    clouds = [
        sf.solve(flow, sf.SmoothedParticles(256, smoothing=h), 100, save_at=times) for h in widths
    ]
    gaps = np.array([sf.compare(grid, cloud).function for cloud in clouds])
    for t, column, marker in zip(times, gaps.T, ("o-", "s-"), strict=True):
        slope = log_slope(widths, column)
        yield near(f"slope in the smoothing of the gap in f at t = {t}", slope, 2, 0.1)
        ax.loglog(widths, column, marker, label=f"$t$ = {t}, slope {slope:.2f}")
    ax.set(xlabel="smoothing $h$", ylabel="gap in $f$")
    ax.set_xticks(widths, [f"{h:g}" for h in widths])
    ax.set_xticks([], minor=True)
    ax.legend()
