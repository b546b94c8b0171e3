"""Random features up to t = 10¹²: J(t) never rises, and (105), (120) and (121) hold.

On the continuous clock each ‖a‖² of section 6.1 is a mean over the neurons.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most
from ..paper import log_times
from ..random_features import TARGET_NORM, circle_flow, coefficient, solve_exactly

TIMES = log_times(-1, 12, 5)


def _greatest_rise(run: sf.Solution, reference: Any) -> float:
    """Of J(t) in (104), as a share of J(0) or of its own size if that is greater."""
    distances = np.mean((run.parameters["a"] - reference.parameters["a"]) ** 2, axis=1)
    lyapunov = run.t * (run.risk - reference.risk) + distances / 2
    return float(np.max(np.diff(lyapunov) / np.maximum(lyapunov[0], np.abs(lyapunov[1:]))))


def run(ax: Axes) -> Iterator[Check]:
    flow, t = circle_flow(40), TIMES[1:]
    for m, style in (10, ":"), (40, "-."), (400, "--"):
        finite = solve_exactly(flow, sf.Particles(m, seed=m), TIMES)
        b = finite[0].parameters["b"]
        sampled = flow.state({"a": coefficient(b), "b": b})  # the ā of Proposition 7
        yield at_most(f"m = {m}: greatest rise of J", _greatest_rise(finite, sampled), 1e-12)
        bound = sampled.risk + sampled.rkhs_norm**2 / (2 * t)
        yield at_most(f"m = {m}: risk over its bound (105)", finite.risk[1:] / bound, 1)
        bound = 2 * sampled.rkhs_norm**2 + 2 * t * sampled.risk
        ratio = finite.rkhs_norm[1:] ** 2 / bound
        yield at_most(f"m = {m}: squared norm over its bound (105)", ratio, 1)
        ax.loglog(t, finite.risk[1:], style, label=f"$m$ = {m}")

    limit = solve_exactly(flow, sf.Spectral(), TIMES)
    b = limit[0].parameters["b"]
    target = flow.state({"a": coefficient(b), "b": b})
    yield at_most("m = ∞: risk of a*", target.risk, 1e-18)
    yield at_most("m = ∞: greatest rise of J", _greatest_rise(limit, target), 1e-8)
    sharp = TARGET_NORM**2 / (4 * math.e * t)
    ratio = limit.risk[1:] / sharp
    yield at_most("m = ∞: risk over ‖a*‖²/4et, the sharp (120)", ratio, 1)
    yield at_least("m = ∞: its nearest approach to that bound", ratio.max(), 0.3)
    norms = limit.rkhs_norm / TARGET_NORM
    yield at_most("m = ∞: ‖a‖ over ‖a*‖, the sharp (121)", norms, 1)
    yield at_least("m = ∞: the same at t = 1e12", norms[-1], 0.99)
    ax.loglog(t, limit.risk[1:], label=r"$m = \infty$")
    ax.loglog(t, sharp, "k", linewidth=1, label=r"$\|a^*\|^2/4et$")
    ax.set(xlabel="$t$", ylabel="training risk, with $n$ = 40", ylim=(1e-16, 10))
    ax.legend(loc="lower left")
