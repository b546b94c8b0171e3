"""A trained ResNet nears its limit like 1/L in depth, and like 1/√(Lm) with independent layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near

SMALL = {"seeds": 12, "limit_width": 128}

X = np.linspace(-1, 1, 16)
DATA = sf.Data(X, np.sin(3 * X))


def trained(depth: int, method: sf.Particles, initial: Any = None) -> Any:
    flow = sf.NetworkFlow(sf.ResNet(depth, "tanh"), DATA, initial=initial)
    return sf.solve(flow, method, 2, dt=0.25, save_at=[2], progress=False)[0].states()[-1]


def distance(first: Any, second: Any) -> float:
    return float(np.sqrt(np.mean((first - second) ** 2)))


def run(ax: Axes, seeds: int = 60, limit_width: int = 1024) -> Iterator[Check]:
    rng, depths = np.random.default_rng(0), np.array([4, 8, 16, 32, 64])
    shared = {"a": rng.standard_normal((8, 2)), "b": rng.standard_normal((8, 2)) / np.sqrt(2)}
    limit = trained(2048, sf.Particles(), shared)
    gaps = [distance(trained(depth, sf.Particles(), shared), limit) for depth in depths]
    yield near(
        "slope in depth L, with the same neurons in each layer", log_slope(depths, gaps), -1, 0.05
    )
    ax.loglog(depths, gaps, "o-", label="the same 8 neurons in each layer, against $L$")

    limit, sizes, means = trained(512, sf.Particles(limit_width)), [], []
    for m, marker in (1, "s"), (4, "^"):
        for depth in 16, 64, 256:
            runs = [trained(depth, sf.Particles(m, seed=seed + 1)) for seed in range(seeds)]
            sizes.append(depth * m)
            means.append(distance(np.array(runs), limit))
        ax.loglog(sizes[-3:], means[-3:], f"{marker}-", label=f"independent, $m={m}$, against $Lm$")
    yield near("slope in Lm, with independent layers", log_slope(sizes, means), -0.5, 0.07)
    ends = np.array([4.0, 1024])
    ax.loglog(depths, gaps[0] * 2 / depths, "k--", label="slope $-1$")
    ax.loglog(ends, means[0] * 7 / np.sqrt(ends), "k:", label="slope $-1/2$")
    ax.set(xlabel="depth $L$, or $Lm$", ylabel="distance of $z(1)$ from its limit, at $t=2$")
    ax.legend(fontsize="small", loc="center right", bbox_to_anchor=(1, 0.36))
