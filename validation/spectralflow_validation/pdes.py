"""Training Deep BSDE in stages, which the studies of PDEs share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import spectralflow as sf

Stages = Sequence[tuple[float, int, int]]  # the learning rate, the iterations and the batch


def dot(x: Any, y: Any) -> Any:
    return np.einsum("ij,ij->i", x, y)


def train(
    model: sf.DeepBSDE,
    pde: sf.ParabolicPDE,
    m: int,
    stages: Stages,
    *,
    initial: Any = None,
    rates: dict[str, float] | None = None,
    seed: int = 0,
) -> tuple[Any, list[Any]]:
    """The iterations done, and the state, at the start and five times in each stage."""
    done: list[float] = [0]
    states: list[Any] = []
    for index, (dt, iterations, batch) in enumerate(stages):
        flow = sf.NetworkFlow(model, pde, initial=states[-1] if states else initial, rates=rates)
        marks = np.linspace(0, iterations, 6).round()
        run = sf.solve(
            flow, sf.Particles(m, seed=10 * seed + index), dt * iterations, dt=dt, stepper="adam",
            batch=batch, dtype=np.float32, save_at=dt * marks,
        )  # fmt: skip
        states += run[1:] if states else run
        done += list(done[-1] + marks[1:])
    return np.array(done), states
