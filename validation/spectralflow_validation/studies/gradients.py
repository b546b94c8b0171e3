"""Each model's velocity is the gradient of its risk, as central differences measure it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most

STEPS = np.logspace(-1, -9, 17)
M = 20


def errors(model: Any, data: sf.Data) -> list[float]:
    """The relative error of the slope along a random direction, for each of `STEPS`."""
    flow, rng = sf.NetworkFlow(model, data), np.random.default_rng(1)
    run = sf.solve(flow, sf.Particles(M), 0.25, dt=0.125, stepper="euler", save_at=[0.125, 0.25])
    start, particles = run[0].parameters, M * getattr(model, "depth", 1)
    velocity = {name: (p[1] - p[0]) / 0.125 for name, p in run.parameters.items()}
    direction = {name: rng.normal(size=v.shape) * v.any() for name, v in velocity.items()}
    claimed = -sum(np.sum(velocity[name] * direction[name]) for name in start) / particles

    def risk(step: float) -> float:
        return flow.state({name: p + step * direction[name] for name, p in start.items()}).risk

    return [abs((risk(step) - risk(-step)) / (2 * step * claimed) - 1) for step in STEPS]


def run(ax: Axes) -> Iterator[Check]:
    x = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    data = sf.Data(x, np.sin(2 * x))
    models = [
        sf.TwoLayer("tanh"),
        sf.FourierFeatures(train_inner=True),
        sf.ProductFeatures("tanh", "cos", train_inner=True),
        sf.Deep([4, 2], "tanh"),
        sf.DeepFeatures([4], "tanh"),
        sf.Autoencoder(2, "tanh"),
        sf.ResNet(6, "tanh", lifting=5),
        sf.ResidualFeatures(6, "tanh"),
    ]
    for model, marker in zip(models, "os^vDP<>", strict=True):
        name, measured = type(model).__name__, errors(model, data)
        yield at_most(f"{name}: relative error at a step of 1e-5", measured[8], 1e-7)
        ax.loglog(STEPS, measured, f"{marker}-", markersize=4, label=name)
    ax.set(xlabel="step of the central difference", ylabel="relative error of the gradient")
    ax.legend(fontsize="small", ncols=2, loc="upper left")
    ax.set_ylim(top=1e2)
