"""Networks against the spectral solution, in the plane and rotated into 784 dimensions.

With no bias and inputs on a circle, a network is a kernel flow with φ = σ(cos(w − x)): as it is if
a = 1 and b stays on the circle, and with a reaction of 2 if ReLU's a and b are free.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope
from ..paper import target_151

DIMENSIONS = [2, 10, 100, 784]
T_END = 10


def _angles(count: int) -> Any:
    return 2 * np.pi * np.arange(count) / count


def _gap(
    grid: sf.Solution, activation: str, method: sf.Particles, n: int, d: int, **options: Any
) -> float:
    plane = np.linalg.qr(np.random.default_rng(d).standard_normal((d, 2)))[0].T

    def embed(angles: Any) -> Any:
        return np.column_stack([np.cos(angles), np.sin(angles)]) @ plane

    assert isinstance(grid.flow, sf.KernelFlow)
    flow = sf.NetworkFlow(
        sf.TwoLayer(activation, bias=False),
        sf.Data(embed(_angles(n)), grid.flow.target_function(_angles(n))),
        initial={"a": 1, "b": embed(_angles(method.m or 0))},
        **options,
    )
    x = _angles(1009)
    network = sf.solve(flow, method, T_END, dt=0.1, save_at=[T_END])[0]
    return float(np.sqrt(np.mean((network.function(embed(x)) - grid[-1].function(x)) ** 2)))


def _spectral(activation: str | sf.Activation, reaction: float = 0) -> sf.Solution:
    flow = sf.KernelFlow(sf.RidgeFeature(activation), target_151, reaction=reaction)
    return sf.solve(flow, sf.Spectral(), T_END, rtol=1e-11)


def run(ax: Axes) -> Iterator[Check]:
    on_circle = {"rates": {"a": 0}, "sphere": True}
    tanh, smoothed, relu = _spectral("tanh"), _spectral(sf.SmoothedReLU(0.3)), _spectral("relu", 2)
    blurred = sf.SmoothedParticles(64, smoothing=0.3)
    for d in DIMENSIONS:
        gap = _gap(tanh, "tanh", sf.Particles(64), 101, d, **on_circle)
        yield at_most(f"d = {d}: gap in f of 64 tanh neurons", gap, 1e-9)
        gap = _gap(smoothed, "relu", blurred, 101, d, **on_circle)
        yield at_most(f"d = {d}: gap in f of 64 smoothed ReLU neurons", gap, 1e-9)
        widths = [64, 128, 256, 512]
        gaps = [_gap(relu, "relu", sf.Particles(m), m + 1, d) for m in widths]
        yield at_most(f"d = {d}: gap in f of 512 free ReLU neurons", gaps[-1], 2e-5)
        yield at_most(f"d = {d}: slope of that gap in m", log_slope(widths, gaps), -1)
        size = 14 - 3 * DIMENSIONS.index(d)
        ax.loglog(widths, gaps, "o-", markersize=size, fillstyle="none", label=f"$d$ = {d}")
    ax.set(xlabel="free ReLU neurons $m$", ylabel="gap in $f$ to the spectral solution at $t$ = 10")
    ax.set_xticks(widths, [str(m) for m in widths])
    ax.set_xticks([], minor=True)
    ax.legend()
