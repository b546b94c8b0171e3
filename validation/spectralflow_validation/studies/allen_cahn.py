"""Deep BSDE gives u(0, 0) for uₜ + Δu + u − u³ = 0 in 100 dimensions, from few time steps."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most
from ..pdes import dot, train

SMALL = {"counts": (3, 8), "iterations": 150, "limit": 5e-3}
REFERENCE = 0.052781


def run(
    ax: Axes,
    *,
    counts: tuple[int, ...] = (3, 5, 10, 20),
    iterations: int = 500,
    limit: float = 2e-3,
    seed: int = 0,
) -> Iterator[Check]:
    """The source ignores z, so Z only lowers the variance, and a narrow layer is enough."""
    pde = sf.ParabolicPDE(
        lambda x: 1 / (2 + 0.4 * dot(x, x)),
        lambda t, x, u, z: u - u * u * u,
        start=np.zeros(100),
        horizon=0.3,
        sigma=2**0.5,
    )
    stages = [(0.03, iterations, 192), (0.003, iterations, 384), (0.0005, iterations, 768)]
    runs = [train(sf.DeepBSDE(steps, "tanh"), pde, 16, stages, seed=seed)[1] for steps in counts]
    errors = np.abs([states[-1].value / REFERENCE - 1 for states in runs])
    yield at_most(f"{counts[-1]} steps: relative error of u(0, 0) = {REFERENCE}", errors[-1], limit)
    ax.loglog(counts, 100 * errors, "o-", label="Deep BSDE")
    ax.axhline(100 * limit, color="0.4", linestyle="--", label="required")
    ax.set_xticks(counts, [str(steps) for steps in counts])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="time steps", ylabel="error of $u(0, 0)$ (%)")
    ax.legend()
