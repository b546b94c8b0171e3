"""What all plots share."""

from typing import TYPE_CHECKING

from spectralflow_kernels.collector import no_collection

from ..arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    with no_collection():
        import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6, 4), layout="constrained")[1]


def log_time(ax: "Axes", t: Array) -> None:
    """A logarithmic time axis, with a linear stretch that keeps t = 0 in view if few are saved."""
    positive = t[t > 0]
    if len(positive) < len(t) < 20:
        ax.set_xscale("symlog", linthresh=positive.min(initial=t[-1] or 1), linscale=0.5)
        ax.set_xlim(left=0)
    else:
        ax.set_xscale("log", nonpositive="mask")
    ax.set_xlabel("$t$")
