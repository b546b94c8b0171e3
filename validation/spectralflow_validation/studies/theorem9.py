"""Theorem 9: convergence to a uniform target, its entropy identity, and ReLU's exception."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.special import i0

import spectralflow as sf

from ..check import Check, at_most
from ..paper import log_times


def run(ax: Axes) -> Iterator[Check]:
    h, uniform = 0.3, [1 / (2 * np.pi)]
    flow = sf.KernelFlow(
        sf.GaussianFeature(h), uniform, lambda w: np.exp(np.cos(w)) / (2 * np.pi * i0(1))
    )
    solution = sf.solve(flow, sf.Spectral(), 1e4, save_at=log_times(0, 4, 10))
    at_rest = sf.solve(sf.KernelFlow(flow.kernel), sf.Spectral(), 0)[0]
    distance, entropy = sf.compare(solution, at_rest).wasserstein, solution.relative_entropy
    yield at_most(
        "W2 to the target at t = 10000, over that at t = 0", distance[-1] / distance[0], 1e-4
    )
    yield at_most("greatest rise in the relative entropy", np.diff(entropy), 0)

    # (130) with its missing factor: dH/dt = −4π² Σ k² K̂(k) |ρ̂(k)|², summed over ±k.
    k, gaps = np.arange(1, 64), []
    for t in 1.0, 10.0, 100.0:
        around = sf.solve(flow, sf.Spectral(), t + 0.01, dt=0.01, save_at=[t - 0.01, t, t + 0.01])
        before, _, after = around.relative_entropy
        kernel = h**2 * np.exp(-(h**2) * k**2 / 2) / (4 * np.pi)
        predicted = -8 * np.pi**2 * np.sum(k**2 * kernel * abs(around[1].coefficients(k)) ** 2)
        gaps.append(abs((after - before) / 0.02 / predicted - 1))
    yield at_most("relative error of the entropy identity (130)", gaps, 1e-6)

    relu = sf.KernelFlow(
        sf.RidgeFeature("relu"), uniform, lambda w: (1 + 0.5 * np.cos(3 * w)) / (2 * np.pi)
    )
    stuck = sf.solve(relu, sf.Spectral(), 1e4)
    modes = stuck.coefficients(np.arange(16))
    yield at_most(
        "ReLU: movement of (1 + cos(3w)/2)/(2 pi) up to t = 10000", abs(modes - modes[0]), 1e-14
    )

    ax.loglog(solution.t[1:], distance[1:], label=r"$W_2(\rho_t, \rho^*)$")
    ax.loglog(solution.t[1:], entropy[1:], "--", label=r"$H(\rho_t \mid \rho^*)$")
    ax.set(xlabel="$t$", ylabel="distance to the uniform target")
    ax.legend()
