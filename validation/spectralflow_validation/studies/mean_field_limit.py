"""The gap between networks of widths m and 4m falls like 1/√m."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near

WIDTHS, SEEDS = [32, 128, 512, 2048], 8


def run(ax: Axes) -> Iterator[Check]:
    for d, marker in (10, "o-"), (100, "s-"):
        rng = np.random.default_rng(d)
        x, test = rng.standard_normal((2, 192, d))
        flow = sf.NetworkFlow(sf.TwoLayer("relu"), sf.Data(x, np.sin(x[:, 0]) + abs(x[:, 1])))
        functions = [
            [
                sf.solve(flow, sf.Particles(m, seed=m + seed), 4, dt=0.1, save_at=[4])[0].function(
                    test
                )
                for seed in range(SEEDS)
            ]
            for m in (*WIDTHS, 4 * WIDTHS[-1])
        ]
        gaps = np.sqrt(np.mean(np.diff(functions, axis=0) ** 2, axis=(1, 2)))
        slope = log_slope(WIDTHS, gaps)
        yield near(f"d = {d}: slope in m of the gap in f at t = 4", slope, -0.5, 0.1)
        ax.loglog(WIDTHS, gaps, marker, label=f"$d$ = {d}, slope {slope:.2f}")
    ax.set(xlabel="width $m$", ylabel="gap in $f$ between widths $m$ and $4m$")
    ax.legend()
