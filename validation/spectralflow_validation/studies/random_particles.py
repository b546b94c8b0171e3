"""Random particles converge like 1/√m."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near
from ..paper import wide_flow

SEEDS = 48


def run(ax: Axes) -> Iterator[Check]:
    flow, counts, x = wide_flow(), [64, 256, 1024, 4096, 16384], np.arange(64) * np.pi / 32

    def function(method: sf.Spectral | sf.Particles) -> np.ndarray:
        return np.asarray(sf.solve(flow, method, 10, save_at=[10])[0].function(x))

    exact = function(sf.Spectral())
    gaps = []
    for m in counts:
        draws = np.array([function(sf.Particles(m, seed=m + seed)) for seed in range(SEEDS)])
        gaps.append(np.sqrt(np.mean((draws - exact) ** 2)))
    slope = log_slope(counts, gaps)
    yield near(f"slope in m of the gap in f at t = 10, over {SEEDS} seeds", slope, -0.5, 0.1)
    ax.loglog(counts, gaps, "o-", label=f"slope {slope:.2f}")
    ax.set(xlabel="particles $m$", ylabel="root-mean-square gap in $f$ at $t$ = 10")
    ax.legend()
