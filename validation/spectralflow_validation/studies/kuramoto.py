"""Noisy Kuramoto: the branch r = I₁(κr/D)/I₀(κr/D) by continuation, and its threshold κ = 2D."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.optimize import brentq
from scipy.special import i0, i1

import spectralflow as sf

from ..check import Check, at_most, near

ATTRACTION = sf.Kernel.from_displacement(lambda d: -np.cos(d))


def exact(coupling: float) -> float:
    if coupling <= 2:
        return 0.0
    return float(brentq(lambda r: i1(coupling * r) / i0(coupling * r) - r, 1e-4, 1, xtol=1e-15))


def run(ax: Axes) -> Iterator[Check]:
    couplings = np.array([4, 3.5, 3, 2.6, 2.3, 2.1, 2.04, 2.02, 2.01, 1.9, 1.5, 1])
    state, order = None, []
    for coupling in couplings:
        flow = sf.KernelFlow(coupling * ATTRACTION, initial=state, diffusion=1)
        state = sf.solve(flow.perturbed(), sf.Spectral(), 1e5, until_steady=1e-12)[-1]
        order.append(state.order_parameter())
    yield at_most("r at coupling 4 against 0.831462024754", abs(order[0] - 0.831462024754), 1e-9)
    gaps = np.abs(np.subtract(order, [exact(coupling) for coupling in couplings]))
    yield at_most("error of r along the branch", gaps, 1e-8)
    onset = np.polyfit(np.square(order[6:9]), couplings[6:9], 2)[-1]
    yield near("threshold, extrapolated from the branch", onset, 2, 1e-5)
    dense = np.union1d(np.linspace(1, 4, 200), 2 + np.geomspace(1e-5, 0.1, 20))
    ax.plot(dense, [exact(coupling) for coupling in dense], label="exact")
    ax.plot(couplings, order, "o", label="steady states")
    ax.set(xlabel=r"coupling $\kappa/D$", ylabel="order parameter $r$")
    ax.legend()
