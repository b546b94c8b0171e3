"""A wide student reaches a teacher and its first variation vanishes; a narrow one stalls."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most
from ..paper import log_times

DIM, TEACHERS, WIDE, T_END = 8, 4, 128, 10_000


def run(ax: Axes) -> Iterator[Check]:
    """The narrow student has the teacher's width, so it could represent it exactly.

    Neurons start balanced, |a| = ‖b‖, with random signs, which the flow never changes.
    """
    rng = np.random.default_rng(0)
    signs = np.array([1, -1] * (TEACHERS // 2))
    teacher = sf.Teacher("relu", TEACHERS * signs, np.eye(TEACHERS, DIM))
    directions = rng.standard_normal((2000, DIM))
    probes = {"a": 1, "b": directions / np.linalg.norm(directions, axis=1, keepdims=True)}

    def balanced(rng: np.random.Generator, m: int) -> dict[str, Any]:
        b = rng.standard_normal((m, DIM)) / np.sqrt(DIM)
        return {"a": rng.choice([-1, 1], m) * np.linalg.norm(b, axis=1), "b": b}

    flow = sf.NetworkFlow(sf.TwoLayer("relu", bias=False), teacher, initial=balanced)
    times = log_times(-1, 4, 6)

    def solve(m: int, seed: int) -> sf.Solution:
        return sf.solve(
            flow, sf.Particles(m, seed=seed), T_END, save_at=times, rtol=1e-6, atol=1e-8
        )

    wide = [solve(WIDE, seed) for seed in range(3)]
    narrow = max((solve(TEACHERS, seed) for seed in range(5)), key=lambda run: run[-1].risk)
    variation = [abs(run[-1].first_variation(probes)).max() for run in wide]
    yield at_most(f"m = {WIDE}: final risk, worst of 3 seeds", [run[-1].risk for run in wide], 1e-6)
    yield at_most(f"m = {WIDE}: greatest first variation on the sphere", variation, 1e-4)
    yield at_least(f"m = {TEACHERS}: final risk, worst of 5 seeds", narrow[-1].risk, 1e-2)
    yield at_most(
        f"m = {TEACHERS}: its share lost in the last 30 % of the time",
        1 - narrow[-1].risk / narrow[-2].risk,
        1e-3,
    )
    yield at_least(
        f"m = {TEACHERS}: its greatest first variation",
        abs(narrow[-1].first_variation(probes)).max(),
        1e-2,
    )
    for run, m in (wide[0], WIDE), (narrow, TEACHERS):
        (line,) = ax.loglog(times[1:], run.risk[1:], label=f"$m$ = {m}, risk")
        sizes = abs(run.first_variation(probes)).max(axis=1)
        label = rf"$m$ = {m}, $\max|\delta R/\delta\rho|$"
        ax.loglog(times[1:], sizes[1:], "--", color=line.get_color(), label=label)
    ax.set(xlabel="$t$", ylabel="risk and first variation")
    ax.legend()
