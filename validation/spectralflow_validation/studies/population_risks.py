"""The arc-cosine and Saad-Solla population risks against Monte Carlo."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most

DRAWS = 400_000


def run(ax: Axes) -> Iterator[Check]:
    rng, dimensions = np.random.default_rng(0), [1, 2, 5, 10, 20, 50]
    for name, marker in ("relu", "o"), ("erf", "s"):
        scores = []
        for d in dimensions:
            teacher = sf.Teacher(name, rng.standard_normal(3), rng.standard_normal((3, d)) / d**0.5)
            student = {"a": rng.standard_normal(7), "b": 2 * rng.standard_normal((7, d)) / d**0.5}
            state = sf.NetworkFlow(sf.TwoLayer(name, bias=False), teacher).state(student)
            x, y = teacher.sample(rng, DRAWS)
            losses = (state.function(x) - y) ** 2 / 2
            scores.append((state.risk - losses.mean()) / losses.std() * np.sqrt(DRAWS))
        yield at_most(f"{name}: gap in standard errors", np.abs(scores), 4)
        ax.semilogx(dimensions, scores, marker, label=name)
    ax.set(
        xlabel="dimension $d$",
        ylabel="exact risk minus Monte Carlo,\nin standard errors",
        ylim=(-4, 4),
    )
    ax.legend()
