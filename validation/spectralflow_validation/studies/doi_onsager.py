"""Doi-Onsager: under K = c·|sin x|, mode 2 turns unstable at c/D = 3π/2."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most

RODS = sf.Kernel.from_displacement(lambda d: np.abs(np.sin(d)))
THRESHOLD = 3 * np.pi / 2


def run(ax: Axes) -> Iterator[Check]:
    strengths, measured, predicted, ends = np.array([4, 4.5, 5, 5.5]), [], [], []
    for c in strengths:
        flow = sf.KernelFlow(c * RODS, diffusion=1)
        first, last = sf.solve(flow.perturbed(1e-7), sf.Spectral(), 1, dt=1e-3, save_at=[0, 1])
        measured.append(np.log(last.order_parameter(2) / first.order_parameter(2)))
        predicted.append(flow.growth_rates(2))
        end = sf.solve(flow.perturbed(), sf.Spectral(), 1e4, until_steady=True)[-1]
        ends.append(end.order_parameter(2))
    for name, rates in ("measured", measured), ("predicted", predicted):
        error = abs(np.interp(0, rates, strengths) - THRESHOLD)
        yield at_most(f"distance of the {name} threshold from 3π/2", error, 1e-6)
    yield at_most("steady order below it", ends[:2], 1e-6)
    yield at_least("steady order above it", ends[2:], 0.3)
    ax.plot(strengths, predicted, label="growth_rates(2)")
    ax.plot(strengths, measured, "o", label="measured")
    ax.axvline(THRESHOLD, color="black", linestyle="--", linewidth=1, label=r"$3\pi/2$")
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set(xlabel="$c/D$", ylabel="growth rate of mode 2")
    ax.legend()
