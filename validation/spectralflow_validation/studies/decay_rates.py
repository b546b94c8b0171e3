"""Small errors decay at the rate h²k²·exp(−h²k²/2)/4π."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most


def _measured_rate(h: float, k: int, t_end: float) -> float:
    flow = sf.KernelFlow(sf.GaussianFeature(h), lambda w: (1 + 1e-4 * np.sin(k * w)) / (2 * np.pi))
    solution = sf.solve(flow, sf.Spectral(), t_end, save_at=[0, t_end], atol=1e-16)
    first, last = solution.frequency_error(k)
    return float(np.log(first / last) / t_end)


def run(ax: Axes) -> Iterator[Check]:
    for h, k, marker in (1.0, np.arange(1, 5), "o"), (0.2, np.arange(1, 21), "s"):
        predicted = h**2 * k**2 * np.exp(-(h**2) * k**2 / 2) / (4 * np.pi)
        measured = [_measured_rate(h, int(mode), 1 / predicted[mode - 1]) for mode in k]
        yield at_most(
            f"h = {h:g}: relative error of the rates", abs(measured / predicted - 1), 1e-5
        )
        (line,) = ax.semilogy(k, predicted, label=f"$h$ = {h:g}, predicted")
        ax.plot(k, measured, marker, color=line.get_color(), label=f"$h$ = {h:g}, measured")
    ax.set(xlabel="frequency $k$", ylabel=r"decay rate $\lambda_k$", xticks=range(0, 21, 2))
    ax.legend()
