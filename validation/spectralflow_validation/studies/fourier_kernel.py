"""The kernel of random Fourier features tends to the Gaussian kernel, like 1/√m.

It is the mean of m draws of cos ω·(x − x′), whose mean is k and whose variance is (1 − k²)²/2.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near

SMALL = {"counts": (16, 128, 1024), "seeds": 48}
BANDWIDTH = 2.0


def run(
    ax: Axes, *, counts: tuple[int, ...] = (16, 64, 256, 1024, 4096), seeds: int = 64
) -> Iterator[Check]:
    for d, marker in (2, "o"), (50, "s"):
        x = 3 * np.random.default_rng(d).standard_normal((16, d)) / np.sqrt(d)
        gaussian = np.exp(-((x[:, None] - x) ** 2).sum(axis=2) / (2 * BANDWIDTH**2))
        flow = sf.NetworkFlow(sf.FourierFeatures(BANDWIDTH), sf.Data(x, x[:, 0]))
        gaps = []
        for m in counts:
            starts = [sf.solve(flow, sf.Particles(m, seed=m + i), 0)[0] for i in range(seeds)]
            gaps.append(np.sqrt(np.mean([(s.tangent_kernel(x) - gaussian) ** 2 for s in starts])))
        exact = np.sqrt(np.mean((1 - gaussian**2) ** 2) / 2 / np.array(counts))
        yield near(f"d = {d}: slope in m of the gap", log_slope(counts, gaps), -0.5, 0.05)
        yield at_most(f"d = {d}: relative distance from the exact gap", abs(gaps / exact - 1), 0.2)
        (dots,) = ax.loglog(counts, gaps, marker, label=f"$d$ = {d}, measured")
        ax.loglog(counts, exact, color=dots.get_color(), label=f"$d$ = {d}, exact")
    ax.set(xlabel="features $m$", ylabel="root-mean-square gap from the Gaussian kernel")
    ax.legend()
