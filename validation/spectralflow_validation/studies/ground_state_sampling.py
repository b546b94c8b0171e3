"""How often a ground state's error bar covers the energy of its wave function, by quadrature."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import erf

import spectralflow as sf

from ..check import Check, near

SMALL = {"seeds": 50}


def tilted_wells(x: Any) -> Any:
    return (x * x - 2) ** 2 + 0.1 * x


def energy_by_quadrature(state: Any, c: float) -> float:
    """(23) after integration by parts, so it shares no derivative with the local energy."""
    x = np.linspace(-6, 6, 2001)
    wave, slope = state.function(x), (state.function(x + 1e-4) - state.function(x - 1e-4)) / 2e-4
    return float(np.sum(c * slope**2 + tilted_wells(x) * wave**2) / np.sum(wave**2))


def run(ax: Axes, *, seeds: int = 500) -> Iterator[Check]:
    objective = sf.GroundState(tilted_wells, 1, c=0.5, evaluation_size=2**13)
    # Large outer weights put |φ|² far from the envelope, where the chains start.
    flow = sf.NetworkFlow(
        sf.TwoLayer("tanh"), objective, initial=lambda rng, m: {"a": 4 * rng.standard_normal(m)}
    )
    states = (sf.solve(flow, sf.Particles(8, seed=seed), 0, dt=0.1)[0] for seed in range(seeds))
    scores = np.array([(s.risk - energy_by_quadrature(s, 0.5)) / s.risk_error for s in states])
    for bars in 1, 2:
        share = round(float(erf(bars / np.sqrt(2))), 3)
        margin = round(3 * np.sqrt(share * (1 - share) / seeds), 3)
        covered = float(np.mean(abs(scores) < bars))
        yield near(f"share within {bars} × the error bar", covered, share, margin)
    yield near("mean gap, in error bars", scores.mean(), 0, round(3 / np.sqrt(seeds), 2))
    reach = np.linspace(0, 3.5, 200)
    ax.ecdf(np.abs(scores), label=f"{seeds} seeds")
    ax.plot(reach, erf(reach / np.sqrt(2)), "k--", label="normal law")
    ax.set(xlabel="number of error bars", ylabel="share of energies covered", xlim=(0, 3.5))
    ax.legend()
