"""Deep BSDE gives u(0, 0) for uₜ + Δu − λ‖∇u‖² = 0 in 100 dimensions, at λ = 1 and λ = 10."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import chi2

import spectralflow as sf

from ..check import Check, at_most
from ..pdes import dot, train

SMALL = {"dim": 20, "m": 24, "iterations": 400, "strengths": (1,), "limit": 5e-3}


def _problem(dim: int, strength: float) -> sf.ParabolicPDE:
    """The equation with μ·∇u added to the drift and taken from the source, for μ = −κx.

    The control −2λ∇g is about that where ‖x‖² = 2d, so the paths go where u(0, 0) is decided.
    """
    pull = 2 * strength / dim
    return sf.ParabolicPDE(
        lambda x: np.log((1 + dot(x, x)) / 2),
        lambda t, x, u, z: pull / 2**0.5 * dot(x, z) - strength / 2 * dot(z, z),
        start=np.zeros(dim),
        horizon=1,
        sigma=2**0.5,
        drift=lambda t, x: -pull * x,
    )


def _exact(dim: int, strength: float) -> float:
    """By the Cole-Hopf transform, u(0, 0) = −log E exp(−λg(√2·W₁))/λ."""
    mean = chi2(dim).expect(lambda s: ((0.5 + s) / dim) ** -strength, lb=dim / 100, ub=10 * dim)
    return float(np.log(dim) - np.log(mean) / strength)


def run(
    ax: Axes,
    *,
    dim: int = 100,
    m: int = 112,
    iterations: int = 3000,
    strengths: tuple[float, ...] = (1, 10),
    limit: float = 2e-3,
    seed: int = 0,
) -> Iterator[Check]:
    """Z is nearly linear in x and of full rank, so m exceeds d and the inner weights stay fixed."""
    for strength, marker in zip(strengths, "os", strict=False):
        count = iterations if strength > 1 else iterations // 2
        stages = [
            (0.03, count // 5, 384),
            (0.01, 2 * count // 5, 384),
            (0.003, 2 * count // 5, 384),
        ]
        done, states = train(
            sf.DeepBSDE(10, "tanh"), _problem(dim, strength), m, stages,
            initial={"bias": 0}, rates={"a": 4, "b": 0, "bias": 0}, seed=seed,
        )  # fmt: skip
        exact = _exact(dim, strength)
        errors = np.array([state.value for state in states]) / exact - 1
        label = f"λ = {strength}"
        yield at_most(f"{label}: relative error of u(0, 0) = {exact:.6f}", abs(errors[-1]), limit)
        share = states[-1].risk / states[0].risk
        yield at_most(f"{label}: terminal loss, over that at the start", share, 0.25)
        ax.plot(done, 100 * errors, marker=marker, label=rf"$\lambda$ = {strength}")
    ax.axhspan(-100 * limit, 100 * limit, color="0.9", zorder=0, label="required")
    ax.set(xlabel="iteration", ylabel="error of $u(0, 0)$ (%)")
    ax.legend()
