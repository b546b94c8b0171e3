"""Evenly spaced, weighted particles converge spectrally to the spectral solution."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.special import i0

import spectralflow as sf

from ..check import Check, at_least, at_most
from ..paper import wide_flow

COUNTS = [16, 32, 64, 128, 256]


def _worst_gaps(flow: sf.KernelFlow, t_end: float) -> list[float]:
    times = np.append(0, np.geomspace(t_end / 1e4, t_end, 17))

    def solve(method: sf.Spectral | sf.Particles) -> sf.Solution:
        return sf.solve(flow, method, t_end, save_at=times, rtol=1e-12, atol=1e-14)

    grid = solve(sf.Spectral())
    return [sf.compare(grid, solve(sf.Particles(m))).function.max() for m in COUNTS]


def run(ax: Axes) -> Iterator[Check]:
    uniform = _worst_gaps(wide_flow(), 1e4)
    yield at_most("uniform start: gap in f of 128 particles up to t = 10000", uniform[3], 1e-10)
    flow = wide_flow(initial=lambda w: np.exp(2 * np.cos(w - 1)) / (2 * np.pi * i0(2)))
    peaked = _worst_gaps(flow, 100)
    yield at_most("peaked start: gap in f of 256 particles up to t = 100", peaked[4], 1e-10)
    for name, gaps in ("uniform", uniform), ("peaked", peaked):
        # At a fixed order, each doubling of m would gain the same factor.
        orders = -np.diff(np.log2(gaps[:4]))
        yield at_least(f"{name} start: rise in order at each doubling of m", np.diff(orders), 1)
        ax.semilogy(COUNTS, gaps, "o-" if name == "uniform" else "s-", label=f"{name} start")
    ax.set(xlabel="particles $m$", ylabel="worst gap in $f$", xticks=COUNTS)
    ax.legend()
