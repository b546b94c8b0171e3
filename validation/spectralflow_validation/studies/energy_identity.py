"""The free energy falls by the integral of the dissipation, with each term, on a plane."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.integrate import cumulative_simpson

import spectralflow as sf

from ..check import Check, at_most
from ..tori import uneven_flow


def run(ax: Axes) -> Iterator[Check]:
    times = np.linspace(0, 1, 101)
    for names in ["diffusion"], ["diffusion", "birth_death"], ["diffusion", "reaction"]:
        flow = uneven_flow(2, **dict.fromkeys(names, 0.2))
        solution = sf.solve(flow, sf.Spectral(), 1, save_at=times)
        fall = solution[0].energy - solution.energy
        integral = cumulative_simpson(solution.dissipation, x=times, initial=0)
        label = " and ".join(names)
        yield at_most(f"relative gap with {label}", np.abs(fall - integral) / fall[-1], 1e-7)
        (line,) = ax.plot(times, fall, label=label)
        ax.plot(times[::10], integral[::10], "o", color=line.get_color())
    ax.plot([], [], "ko", label="integral of the dissipation")
    ax.set(xlabel="$t$", ylabel="fall of the free energy")
    ax.legend()
