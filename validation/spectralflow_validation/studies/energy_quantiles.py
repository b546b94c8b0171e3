"""Under K = −|x| with the target U[0, 1], the quantiles are s + (Q₀(s) − s)·exp(−2t)."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near


def run(ax: Axes) -> Iterator[Check]:
    levels, counts, errors = (np.arange(40) + 0.5) / 40, [250, 1000, 4000], []
    start, times = 0.6 + 0.3 * levels**2, np.linspace(0, 2, 21)
    exact = levels + np.outer(np.exp(-2 * times), start - levels)
    for n in counts:
        target = sf.Samples((np.arange(n) + 0.5) / n)
        flow = sf.KernelFlow(sf.EnergyKernel(), target, sf.Samples(start), domain=sf.Euclidean(1))
        paths = sf.solve(flow, sf.Particles(), 2, dt=0.005, save_at=times).particles
        errors.append(np.abs(paths - exact).max())
    yield at_most(
        "error of the quantiles, in spacings of the target", np.multiply(errors, counts), 0.5
    )
    yield near("its slope in the number of target points", log_slope(counts, errors), -1, 0.25)
    ax.plot(times, exact[:, ::4], color="C0", linewidth=1)[0].set_label("exact")
    ax.plot(times, paths[:, ::4], ".", color="C1")[0].set_label("particles")
    ax.set(xlabel="$t$", ylabel="quantile")
    ax.legend(ncols=2, loc="lower left")
