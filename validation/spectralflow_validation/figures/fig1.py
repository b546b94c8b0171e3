"""Figure 1: ReLU and the smoothed ReLU."""

import numpy as np
from matplotlib.figure import Figure

import spectralflow as sf


def draw(figure: Figure) -> None:
    ax, t = figure.subplots(), np.linspace(-2, 2, 401)
    ax.plot(t, np.maximum(t, 0), color="black", label="ReLU")
    for h, style in (0.2, "-"), (0.5, "--"), (1.0, "-."):
        ax.plot(t, sf.SmoothedReLU(h)(t), style, label=f"smoothed, $h$ = {h:g}")
    ax.set(xlabel="$t$", ylabel=r"$\sigma_h(t)$")
    ax.legend()
