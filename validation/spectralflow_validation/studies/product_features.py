"""Two trained product neurons learn a product of ridges, which many more ridges only approach.

The target is tanh(2x₁)·tanh(2x₂) in five dimensions. Sizes count parameters, so that a product
neuron costs nearly two ridges. Surplus product neurons fade slowly, so at a given time the wider
networks are less exact than the narrowest.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most

SMALL = {"widths": (2, 4), "seeds": 3}
STEPS: dict[str, Any] = {"dt": 0.2, "stepper": "euler", "progress": False}


def run(
    ax: Axes, *, widths: tuple[int, ...] = (2, 4, 8, 16), t_end: float = 2000, seeds: int = 5
) -> Iterator[Check]:
    data, test = (
        sf.Data(x, np.tanh(2 * x[:, 0]) * np.tanh(2 * x[:, 1]))
        for x in np.random.default_rng(0).standard_normal((2, 500, 5))
    )
    models = {
        "products": (sf.ProductFeatures("tanh", "tanh", train_inner=True), 1, "o"),
        "ridges": (sf.TwoLayer("tanh"), 2, "s"),
    }
    medians = {}
    for name, (model, factor, marker) in models.items():
        flow, sizes, errors = sf.NetworkFlow(model, data, test=test), [], []
        for m in widths:
            ends = [
                sf.solve(flow, sf.Particles(factor * m, seed=seed), t_end, **STEPS)[-1]
                for seed in range(seeds)
            ]
            sizes.append(sum(values.size for values in ends[0].parameters.values()))
            errors.append([np.sqrt(2 * end.test_risk / np.mean(test.y**2)) for end in ends])
        medians[name] = np.median(errors, axis=1)
        (line,) = ax.loglog(
            sizes, medians[name], f"{marker}-", label=f"{name}, median of {seeds} seeds"
        )
        ax.loglog(sizes, errors, ".", color=line.get_color(), alpha=0.4)
    ratios = medians["ridges"] / medians["products"]
    yield at_most("median relative test error of two products", medians["products"][0], 1e-8)
    yield at_least("ridges' error over products', at every size", ratios, 5)
    ax.set(xlabel="parameters", ylabel=r"relative test error on $\tanh 2x_1 \cdot \tanh 2x_2$")
    ax.set_xticks(sizes, map(str, sizes))
    ax.set_xticks([], minor=True)
    ax.legend()
