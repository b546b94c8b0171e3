"""The discretisation error (115): m random features against infinitely many, on the circle.

The function strays from its limit like 1/√m, and so does the test risk.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near
from ..random_features import circle_flow, solve_exactly

WIDTHS, TIMES = [256, 1024, 4096, 16384], [10, 1000]
SMALL = {"seeds": 50}


def run(ax: Axes, seeds: int = 200) -> Iterator[Check]:
    flow = circle_flow(20)
    limit = solve_exactly(flow, sf.Spectral(), TIMES)
    functions, risks = np.zeros((2, len(TIMES), len(WIDTHS), seeds))
    for i, seed in np.ndindex(len(WIDTHS), seeds):
        finite = solve_exactly(flow, sf.Particles(WIDTHS[i], seed=i * seeds + seed), TIMES)
        functions[:, i, seed] = sf.compare(finite, limit).function
        risks[:, i, seed] = finite.test_risk - limit.test_risk
    for name, gaps, marker in ("$f$", functions, "o"), ("test risk", risks, "s"):
        for t, typical, line in zip(
            TIMES, np.sqrt(np.mean(gaps**2, axis=2)), ("-", "--"), strict=True
        ):
            slope = log_slope(WIDTHS, typical)
            yield near(f"t = {t}: slope in m of the gap in {name.strip('$')}", slope, -0.5, 0.1)
            ax.loglog(WIDTHS, typical, marker + line, label=f"{name}, $t$ = {t}: slope {slope:.2f}")
    ax.set(xlabel="random features $m$", ylabel=r"root-mean-square gap to $m = \infty$")
    ax.set_ylim(top=0.5)  # room for the legend
    ax.legend(ncols=2, fontsize="small")
