"""Which of two neighbouring frequencies is learned first, over the plane of h and k."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

import spectralflow as sf

WIDTHS = np.linspace(0.1, 0.5, 21)
FREQUENCIES = np.arange(2, 10)


def boundary(k: Any) -> Any:
    """The h at which λₖ = λₖ₊₁, for λₖ ∝ k²·exp(−h²k²/2). It is close to √2/(k + ½)."""
    return np.sqrt(4 * np.log1p(1 / k) / (2 * k + 1))


def _delay(h: float, k: int) -> float:
    def target(w: Any) -> Any:
        return (1 + 0.1 * np.sin(k * w) + 0.1 * np.sin((k + 1) * w)) / (2 * np.pi)

    flow = sf.KernelFlow(sf.GaussianFeature(h), target)
    t_end = 4 / flow.decay_rates([k, k + 1]).min()
    solution = sf.solve(flow, sf.Spectral(), t_end, rtol=1e-6)
    low, high = sf.frequency.spectrum(solution, [k, k + 1], predict=False).time_to_converge
    return float(high / low)


def draw_plane(ax: Axes) -> Any:
    """Returns the time that k + 1 takes over that of k, with a row for each k."""
    delays = np.array([[_delay(h, k) for h in WIDTHS] for k in FREQUENCIES.tolist()])
    mesh = ax.pcolormesh(WIDTHS, FREQUENCIES, delays, norm=LogNorm(0.5, 2), cmap="RdBu")
    bar = ax.figure.colorbar(mesh, ax=ax, extend="both", label="time for $k + 1$ over time for $k$")
    bar.set_ticks([0.5, 0.7, 1, 1.4, 2], labels=["0.5", "0.7", "1", "1.4", "2"])
    bar.minorticks_off()
    rows, columns = np.nonzero(delays > 1)
    ax.plot(
        WIDTHS[columns], FREQUENCIES[rows], "o", color="white", markeredgecolor="black",
        markersize=3.5, markeredgewidth=0.6, label="measured: $k$ came first",
    )  # fmt: skip
    k = np.linspace(1.5, 9.5, 100)
    ax.plot(boundary(k), k, "k-", label=r"predicted: $\lambda_k = \lambda_{k+1}$")
    ax.plot(2 / k, k, "k:", label="the paper's $k = 2/h$")
    ax.set(xlabel="feature width $h$", ylabel="frequency $k$", xlim=(0.09, 0.51), ylim=(1.5, 9.5))
    ax.legend(fontsize="small", loc="lower left", framealpha=0.9)
    return delays
