"""Figure 4's flow keeps a bounded norm, and its test error falls with n from 5 to 50."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most, log_slope
from ..paper import log_times, wide_flow

SIZES, SEEDS = [5, 10, 20, 50, 100], 31
TARGET_NORM = np.sqrt(1 + (0.2**2 + 0.8**2) / 2)  # of 2π times (151)


def run(ax: Axes) -> Iterator[Check]:
    times = log_times(0, 4, 4)
    training, test, norms = np.zeros((3, len(SIZES), SEEDS))
    for i, seed in np.ndindex(len(SIZES), SEEDS):
        inputs = np.random.default_rng([i, seed]).uniform(0, 2 * np.pi, SIZES[i])
        solution = sf.solve(wide_flow(inputs=inputs), sf.Spectral(), times[-1], save_at=times)
        training[i, seed], test[i, seed] = solution[-1].risk, solution[-1].test_risk
        norms[i, seed] = solution.rkhs_norm.max()
    typical = np.median(test, axis=1)
    yield at_most("greatest norm at any time, over the target's", norms / TARGET_NORM, 2)
    yield at_most("n = 100: the same", norms[-1] / TARGET_NORM, 1.05)
    yield at_most(
        "ratio of each median test risk to the last, to n = 50", typical[1:4] / typical[:3], 1
    )
    yield at_most(
        "slope in n of the test risk, from 5 to 50", log_slope(SIZES[:4], typical[:4]), -0.5
    )
    ax.fill_between(SIZES, *np.quantile(test, [0.25, 0.75], axis=1), alpha=0.2)
    ax.loglog(SIZES, typical, "o-", label="test: median and quartiles")
    ax.loglog(SIZES, np.median(training, axis=1), "s--", label="training: median")
    ax.set(xlabel="inputs $n$", ylabel="risk at $t = 10^4$")
    ax.set_xticks(SIZES, [str(n) for n in SIZES])
    ax.set_xticks([], minor=True)
    ax.legend()
