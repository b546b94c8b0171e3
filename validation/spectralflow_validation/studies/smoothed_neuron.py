"""A smoothed neuron against Monte Carlo over its parameters, for inputs of any norm."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most

DRAWS, SMOOTHING = 400_000, 0.3
NEURON = {"a": np.array([1.5]), "b": np.array([[0.3, -0.2, 0.1]]), "bias": np.array([0.2])}


def run(ax: Axes) -> Iterator[Check]:
    rng = np.random.default_rng(0)
    norms = np.append(0, np.geomspace(0.1, 30, 11))
    x = np.outer(norms, [2 / 3, -1 / 3, 2 / 3])
    for name, marker in zip(
        ("relu", "tanh", "sigmoid", "erf", "gelu", "cos"), "os^vDP", strict=True
    ):
        cloud = {
            key: centre + SMOOTHING * rng.standard_normal((DRAWS, *centre.shape[1:]))
            for key, centre in NEURON.items()
        }
        model = sf.TwoLayer(name)
        state = sf.NetworkFlow(model, sf.Data(x, norms)).state(NEURON, smoothing=SMOOTHING)
        draws = cloud["a"] * model.activation(x @ cloud["b"].T + cloud["bias"])
        scores = (state.function(x) - draws.mean(axis=1)) / draws.std(axis=1) * np.sqrt(DRAWS)
        yield at_most(f"{name}: gap in standard errors", abs(scores), 4)
        ax.semilogx(norms[1:], scores[1:], marker, label=name)
    ax.set(
        xlabel=r"$\|x\|$", ylabel="closed form minus Monte Carlo,\nin standard errors", ylim=(-4, 4)
    )
    ax.legend(ncols=3, loc="upper center")
