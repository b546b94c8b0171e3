"""Deep BSDE learns u(0, ·) and Z = ∇u of a Burgers front that crosses 100 dimensions obliquely."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most
from ..pdes import train

SMALL = {"dim": 5, "iterations": 400, "batch": 192}
STEPS, SLOPE, START = 20, 2.0, 0.5  # START is the spread of the start points


def _gradient_error(flow: Any, parameters: Any, rng: np.random.Generator) -> float:
    """The worst relative miss of central differences, along a random change of each parameter."""
    misses = []
    for name, gradient in flow.state(parameters).gradient.items():
        change = 1e-4 * rng.standard_normal(gradient.shape)
        above, below = (
            flow.state(parameters | {name: parameters[name] + sign * change}).risk
            for sign in (1, -1)
        )
        misses.append(abs((above - below) / 2 / np.sum(gradient * change) - 1))
    return float(max(misses))


def run(
    ax: Axes, *, dim: int = 100, iterations: int = 2000, batch: int = 384, seed: int = 0
) -> Iterator[Check]:
    """u is the logistic function of t − 1/2 + SLOPE·e·x for a random direction e."""
    rng = np.random.default_rng(0)
    e = rng.standard_normal(dim)
    e /= np.linalg.norm(e)

    def exact(t: float, x: Any) -> tuple[Any, Any]:
        u = 1 / (1 + np.exp(0.5 - t - SLOPE * (x @ e)))
        return u, SLOPE * np.outer(u * (1 - u), e)

    def points(t: float) -> Any:
        return np.sqrt(START**2 + t) * rng.standard_normal((1000, dim))

    pde = sf.ParabolicPDE(
        lambda x: exact(1, x)[0],
        lambda t, x, u, z: (SLOPE * (u - 0.5) - 1 / SLOPE) * np.einsum("ij,j->i", z, e),
        start=lambda rng, n: START * rng.standard_normal((n, dim)),
        horizon=1,
        evaluation_size=2048,
    )
    model, rates = sf.DeepBSDE(STEPS, "tanh"), {"a": 0.3, "b": 3.0, "b0": 3.0}
    stages = [
        (0.03, iterations, batch),
        (0.01, iterations // 2, batch),
        (0.002, iterations // 2, batch),
    ]
    states = train(model, pde, 16, stages, rates=rates, seed=seed)[1]
    state, without = states[-1], train(model, pde, 16, [(0.03, 300, 96)], rates={"a": 0})[1][-1]

    squares = np.zeros(3)
    for t in np.arange(STEPS) / STEPS:
        z = exact(t, x := points(t))[1]
        squares += [np.sum(part**2) for part in (state.z(t, x) - z, z - z.mean(axis=0), z)]
    error, variation = np.sqrt(squares[:2] / squares[2])
    u = exact(0, x := points(0))[0]
    yield at_most("relative error of Z over the paths", error, 0.1)
    yield at_least("the same for the best Z that ignores x", variation, 0.3)
    yield at_least("terminal loss with Z = 0, over that reached", without.risk / state.risk, 10)
    miss = float(np.linalg.norm(state.function(x) - u) / np.linalg.norm(u))
    yield at_most("relative error of u(0, x) over the start points", miss, 0.05)
    miss = _gradient_error(sf.NetworkFlow(model, pde), states[1].parameters, rng)
    yield at_most("relative error of the gradient, by finite differences", miss, 1e-4)

    for t, marker in (0.1, "o"), (0.9, "s"):
        x = points(t)[:150]
        line = np.linspace(-3, 3, 200)
        (curve,) = ax.plot(line, exact(t, np.outer(line, e))[1] @ e, label=f"$t$ = {t}, exact")
        style: dict[str, Any] = {"color": curve.get_color(), "markersize": 3, "fillstyle": "none"}
        ax.plot(x @ e, state.z(t, x) @ e, marker, label=f"$t$ = {t}, learnt", **style)
    ax.set(xlabel=r"$e \cdot x$", ylabel=r"$e \cdot Z(t, x)$", xlim=(-3, 3))
    ax.legend()
