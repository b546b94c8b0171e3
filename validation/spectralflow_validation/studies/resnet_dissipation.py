"""The risk of a flow-based model falls as (53) and (62) say, by its states and co-states."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.integrate import cumulative_simpson

import spectralflow as sf

from ..check import Check, at_most


def dissipation(state: Any, trains_inner: bool) -> float:
    """The mean over layers and neurons of ‖Eₓ ∇φᵀp‖², with φ = a·tanh(b·z)."""
    z, p, a, b = state.states()[:-1], state.costates()[1:], *map(state.parameters.get, "ab")
    hidden = np.tanh(b @ z.swapaxes(1, 2))
    squares = (hidden @ p) ** 2
    if trains_inner:
        squares += ((a @ p.swapaxes(1, 2) * (1 - hidden**2)) @ z) ** 2
    return float(squares.sum(axis=2).mean() / z.shape[1] ** 2)


def run(ax: Axes) -> Iterator[Check]:
    x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    data, times = sf.Data(x, np.sin(3 * x[:, 0]) * x[:, 1]), np.linspace(0, 1, 201) ** 2
    for label, model in (
        ("(53), random features", sf.ResidualFeatures(8, "tanh")),
        ("(62), ResNet", sf.ResNet(8, "tanh")),
    ):
        solution = sf.solve(sf.NetworkFlow(model, data), sf.Particles(16), 1, save_at=times)
        rates = [dissipation(state, not model.frozen) for state in solution]
        fall, integral = (
            solution[0].risk - solution.risk,
            cumulative_simpson(rates, x=times, initial=0),
        )
        yield at_most(f"relative gap in {label}", np.abs(fall - integral) / fall[-1], 1e-6)
        (line,) = ax.plot(times, fall, label=label)
        ax.plot(times[::20], integral[::20], "o", color=line.get_color())
    ax.plot([], [], "ko", label="integral of the dissipation")
    ax.set(xlabel="$t$", ylabel="fall of the risk")
    ax.legend()
