"""Euler's steps on a ground state against finite differences of its energy by quadrature."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most
from .ground_state_sampling import energy_by_quadrature, tilted_wells

M, DT, STEPS = 6, 1e-7, 20
SMALL = {"batch": 150_000, "limit": 0.03}


def run(ax: Axes, *, batch: int = 2_000_000, limit: float = 0.007) -> Iterator[Check]:
    start = dict(zip(("a", "b", "bias"), np.random.default_rng(0).normal(size=(3, M)), strict=True))
    objective = sf.GroundState(tilted_wells, 1, c=0.5, evaluation_size=1000)
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), objective, initial=start)
    t_end = STEPS * DT
    end = sf.solve(flow, sf.Particles(), t_end, dt=DT, batch=batch, save_at=[t_end])[0].parameters
    for (name, values), marker in zip(start.items(), "os^", strict=True):
        above, below = (
            np.array([energy_by_quadrature(flow.state(start | {name: v}), 0.5) for v in moved])
            for moved in (values + 1e-4 * np.eye(M), values - 1e-4 * np.eye(M))
        )
        exact, measured = -M * (above - below) / 2e-4, (end[name].ravel() - values) / t_end
        gap = np.linalg.norm(measured - exact) / np.linalg.norm(exact)
        yield at_most(f"velocity of {name}: relative gap", gap, limit)
        ax.plot(exact, measured, marker, label=name)
    ax.axline((0, 0), slope=1, color="gray", linewidth=0.8, zorder=0)
    ax.set(xlabel=r"$-m\,\nabla E$ by quadrature and differences", ylabel="velocity by sampling")
    ax.legend()
