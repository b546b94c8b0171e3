"""The test error of random features peaks at m ≈ n, unless the flow is stopped early."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most, near
from ..random_features import solve_exactly

SHARES = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1, 1.1, 1.25, 1.6, 2.5, 5, 10])
POWERS = [2, 4, 6, 12]
SMALL = {"seeds": 11}


def _flow(n: int, seed: int) -> sf.NetworkFlow:
    """Noiseless labels of one ReLU neuron, in ten dimensions."""
    x = np.random.default_rng([n, seed]).standard_normal((n + 1000, 10))
    y = np.maximum(x[:, 0], 0)
    return sf.NetworkFlow(
        sf.RandomFeatures("relu"), sf.Data(x[:n], y[:n]), test=sf.Data(x[n:], y[n:])
    )


def run(ax: Axes, n: int = 300, seeds: int = 21) -> Iterator[Check]:
    widths, times = np.rint(n * SHARES), 10.0 ** np.array(POWERS)
    errors, norms = np.zeros((2, seeds, len(widths), len(times)))
    for seed in range(seeds):
        flow = _flow(n, seed)
        for i, m in enumerate(widths):
            solution = solve_exactly(flow, sf.Particles(m, seed=seed), times)
            errors[seed, i], norms[seed, i] = solution.test_risk, solution.rkhs_norm
    error, norm = np.median(errors, axis=0).T, np.median(norms, axis=0).T
    early, late = error[POWERS.index(4)], error[-1]
    yield near("t = 1e12: m/n at the peak of the test risk", SHARES[late.argmax()], 1, 0.05)
    yield near("t = 1e12: m/n at the peak of the norm", SHARES[norm[-1].argmax()], 1, 0.05)
    yield at_least("t = 1e12: that peak over the risk at both ends", late.max() / late[[0, -1]], 10)
    rise = early / np.minimum.accumulate(early)
    yield at_most("t = 1e4: greatest rise of the test risk with m", rise, 1.1)
    yield at_least("m = n: test risk at t = 1e12 over that at 1e4", (late / early)[SHARES == 1], 30)
    for power, curve, marker in zip(POWERS, error, "osv^", strict=True):
        ax.loglog(SHARES, curve, marker + "-", markersize=4, label=f"$t = 10^{{{power}}}$")
    ax.set(xlabel=f"features per sample $m/n$, with $n$ = {n}", ylabel="median test risk")
    ax.legend()
