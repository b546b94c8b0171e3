"""Theorem 10: each mode stays below C/(k²(t + t₀)), for a kernel with multiplier 1/|k|."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, near
from ..paper import log_times

# With C₀ = C₁ = C = 1 and C* = 0.002, this meets the corrected (135):
# C₀t₀/2π − 32C₁(C*t₀ + C) = 6.06 > 1.
T0 = 400


def run(ax: Axes) -> Iterator[Check]:
    flow = sf.KernelFlow(
        sf.Kernel.from_multiplier(lambda k: 1 / k), lambda w: 1 / (2 * np.pi) + 0.004 * np.cos(w)
    )
    solution = sf.solve(flow, sf.Spectral(), 1e3, save_at=log_times(-2, 3, 20))
    k, t = np.arange(1, 17), solution.t[:, None]
    shares = abs(solution.coefficients(k) - 0.002 * (k == 1)) * k**2 * (t + T0)
    yield near("greatest share of the bound (137)", float(shares.max()), 0.8, 0.005)
    for mode, style in zip((1, 2, 3), ("-", "--", "-."), strict=True):
        ax.loglog(t[1:], shares[1:, mode - 1], style, label=f"$k$ = {mode}")
    ax.axhline(1, color="black", linewidth=1, label="bound")
    ax.set(xlabel="$t$", ylabel=r"$k^2 (t + t_0)\,|\hat\rho_t(k) - \hat\rho^*(k)|$", ylim=(1e-7, 3))
    ax.legend()
