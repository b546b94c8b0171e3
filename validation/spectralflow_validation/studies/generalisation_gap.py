"""The generalisation gap (116) of infinitely many features falls like 1/√n, or faster.

At a fixed time the rate is that of (124). Trained to the end, noiseless labels do far better.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope, near
from ..random_features import TARGET_NORM, circle_flow, solve_exactly

SMALL = {"sizes": (16, 48, 144), "early_seeds": 100, "late_seeds": 3}


def _gaps_and_norms(sizes: tuple[int, ...], seeds: int, method: sf.Spectral, t: float) -> Any:
    results = np.zeros((2, len(sizes), seeds))
    for i, seed in np.ndindex(len(sizes), seeds):
        (state,) = solve_exactly(circle_flow(sizes[i], seed), method, [t])
        results[:, i, seed] = abs(state.test_risk - state.risk), state.rkhs_norm
    return results


def run(
    ax: Axes,
    sizes: tuple[int, ...] = (16, 32, 64, 128, 256),
    early_seeds: int = 300,
    late_seeds: int = 7,
) -> Iterator[Check]:
    bound = TARGET_NORM**2 / np.sqrt(sizes)
    # So short a time sees only long waves, which few modes hold.
    early, _ = _gaps_and_norms(sizes, early_seeds, sf.Spectral(256), 1)
    late, norms = _gaps_and_norms(sizes, late_seeds, sf.Spectral(), 1e12)
    yield at_most("greatest gap over ‖f*‖²/√n", np.hstack([early, late]) / bound[:, None], 1)
    yield at_most("t = 1e12: greatest ‖a‖ over ‖a*‖", norms / TARGET_NORM, 1)
    early, late = np.sqrt(np.mean(early**2, axis=1)), np.median(late, axis=1)
    yield near("t = 1: slope in n of the gap", log_slope(sizes, early), -0.5, 0.1)
    yield at_most("t = 1e12: slope in n of the gap", log_slope(sizes, late), -2)
    ax.loglog(sizes, bound, "k", linewidth=1, label=r"$\|f^*\|^2/\sqrt{n}$")
    ax.loglog(sizes, early, "o-", label="$t$ = 1, root mean square")
    ax.loglog(sizes, late, "s-", label="$t = 10^{12}$, median")
    ax.set(xlabel="samples $n$", ylabel="|test risk − training risk|")
    ax.set_xticks(sizes, [str(n) for n in sizes])
    ax.set_xticks([], minor=True)
    ax.legend()
