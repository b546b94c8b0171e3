"""Particles against the spectral solution in two and three dimensions, with each term."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near
from ..tori import uneven_flow


def _gaps(flow: sf.KernelFlow, methods: list[sf.Particles]) -> list[float]:
    """In the function, as a share of how far that moves."""
    grid = sf.solve(flow, sf.Spectral(25), 0.5, dt=0.025, save_at=[0, 0.5])
    ends = (sf.solve(flow, method, 0.5, dt=0.025, save_at=[0.5]) for method in methods)
    return [sf.compare(grid, end).function[0] / sf.compare(*grid).function[0] for end in ends]


def run(ax: Axes) -> Iterator[Check]:
    for dim, sides, style in (2, [8, 12, 16, 24], "o-"), (3, [6, 9, 12, 16], "s--"):
        counts = [side**dim for side in sides]
        gaps = _gaps(uneven_flow(dim, birth_death=1), [sf.Particles(m) for m in counts])
        yield at_most(f"d = {dim}, birth-death: gap of {counts[-1]} even particles", gaps[-1], 1e-6)
        ax.loglog(counts, gaps, style, color="C0", label=f"$d$ = {dim}, birth-death")

        counts = [100, 400, 1600]
        methods = [sf.Particles(m, seed=seed) for m in counts for seed in range(20)]
        spread = np.reshape(_gaps(uneven_flow(dim, diffusion=0.3), methods), (3, -1)).mean(axis=1)
        yield near(f"d = {dim}, diffusion: slope in m", log_slope(counts, spread), -0.5, 0.1)
        ax.loglog(counts, spread, style, color="C1", label=f"$d$ = {dim}, diffusion")

        both = uneven_flow(dim, diffusion=0.3, birth_death=3)
        exact, without, cloud = (
            sf.solve(flow, method, 0.5, dt=0.025, save_at=[0.5])
            for flow, method in [
                (both, sf.Spectral(25)),
                (uneven_flow(dim, diffusion=0.3), sf.Spectral(25)),
                (both, sf.SmoothedParticles(8000, smoothing=0.2)),
            ]
        )
        share = sf.compare(exact, cloud).function / sf.compare(exact, without).function
        yield at_most(
            f"d = {dim}, both: smoothed particles' gap over birth-death's effect", share, 0.3
        )
    ax.set(xlabel="particles $m$", ylabel="gap in $f$, as a share of its change")
    ax.legend()
