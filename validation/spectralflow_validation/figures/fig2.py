"""Figure 2: the algorithm of section 5.3, on targets inside and outside the RKHS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import spectralflow as sf

from ..paper import log_times

DIM = 10
Target = Callable[[Any], Any]


def kernel_target() -> Target:
    """(98), with the kernel in closed form."""
    rng = np.random.default_rng(1)
    centres, weights = rng.standard_normal((10, DIM)), rng.standard_normal(10)

    def target(x: Any) -> Any:
        norms = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(centres, axis=1))
        angle = np.arccos(np.clip(x @ centres.T / norms, -1, 1))
        return (
            norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) @ weights / (2 * np.pi * DIM)
        )

    return target


def teacher_weights() -> Any:
    weights = np.random.default_rng(2).standard_normal((10, DIM))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def ridge_target() -> Target:
    weights = teacher_weights()
    return lambda x: np.maximum(x @ weights.T, 0).sum(axis=1)


def flow(target: Target) -> sf.NetworkFlow:
    """The paper leaves the law of the data open; here it is standard normal."""

    def sampler(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
        x = rng.standard_normal((n, DIM))
        return x, target(x)

    return sf.NetworkFlow(sf.IntegralTransform("relu", bias=False), sf.Stream(sampler))


def draw(figure: Figure) -> None:
    figure.set_size_inches(9, 3.6)
    t = 2 * log_times(-1, 3, 10)[1:]
    cases = {"$f_1^*$, in the RKHS": kernel_target(), "$f_2^*$, outside it": ridge_target()}
    for ax, (title, target) in zip(figure.subplots(1, 2), cases.items(), strict=True):
        run = sf.solve(flow(target), sf.Particles(1000), t[-1], dt=0.1, batch=100, save_at=t)
        errors = 2 * run.risk
        ax.loglog(t, errors, label="test error")
        ax.loglog(t, np.exp(np.mean(np.log(errors * t))) / t, "k--", linewidth=1, label="$1/t$")
        ax.set(xlabel="$t$", ylabel="mean of $(f_t - f^*)^2$", title=f"Target {title}")
        ax.legend()
