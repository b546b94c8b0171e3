"""Particles against the spectral solution in two and three dimensions, with each term."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near
from ..tori import uneven_flow


def _gaps(dim: int, terms: dict[str, float], methods: list[sf.Particles]) -> list[float]:
    """In the function at t = 1, as a share of what leaving out the last term would change."""

    def end(flow: sf.KernelFlow, method: sf.Spectral | sf.Particles) -> sf.Solution:
        return sf.solve(flow, method, 1, dt=0.04, save_at=[1])

    flow, lesser = uneven_flow(dim, **terms), uneven_flow(dim, **dict(list(terms.items())[:-1]))
    grid = end(flow, sf.Spectral(25))
    effect = sf.compare(grid, end(lesser, sf.Spectral(25))).function[0]
    return [sf.compare(grid, end(flow, method)).function[0] / effect for method in methods]


def run(ax: Axes) -> Iterator[Check]:
    for dim, sides, style in (2, [6, 8, 12, 16], "o-"), (3, [6, 9, 12, 16], "s--"):
        counts = [side**dim for side in sides]
        gaps = _gaps(dim, {"birth_death": 1}, [sf.Particles(m) for m in counts])
        yield at_most(f"d = {dim}, birth-death: gap of {counts[-1]} even particles", gaps[-1], 1e-6)
        ax.loglog(counts, gaps, style, color="C0", label=f"$d$ = {dim}, birth-death")

        counts = [250, 2500, 25_000]
        methods = [sf.Particles(m, seed=seed) for m in counts for seed in range(6)]
        spread = np.reshape(_gaps(dim, {"diffusion": 1}, methods), (3, -1)).mean(axis=1)
        yield near(f"d = {dim}, diffusion: slope in m", log_slope(counts, spread), -0.5, 0.1)
        yield at_most(f"d = {dim}, diffusion: gap of 25,000 random particles", spread[-1], 0.15)
        ax.loglog(counts, spread, style, color="C1", label=f"$d$ = {dim}, diffusion")

        smoothed = sf.SmoothedParticles(8000, smoothing=0.25)
        gaps = _gaps(dim, {"diffusion": 0.2, "birth_death": 3}, [smoothed])
        yield at_most(f"d = {dim}, both: gap of 8,000 smoothed particles", gaps, 0.15)
    ax.set(xlabel="particles $m$", ylabel="gap in $f$, over the term's effect")
    ax.legend()
