"""Section 7's errors against an independent solver; mass and risk along the way."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most
from ..paper import DECADES, log_times, narrow_flow, solve_as_published, wide_flow

# Mean of (f − f*)² at t = 10, 100, 1000 and 10⁴: a dealiased Galerkin method under SciPy's
# DOP853 at rtol 1e-12.
WIDE = [6.09755477e-4, 6.05883448e-5, 1.33904854e-7, 3.18085351e-10]
NARROW_101_MODES = [4.58868419e-4, 2.21400750e-4, 2.63338996e-6, 6.24625881e-11]
NARROW_CONVERGED = [4.58868419e-4, 2.21400750e-4, 2.63338979e-6, 6.26240847e-11]


def run(ax: Axes) -> Iterator[Check]:
    times = log_times(-1, 4, 20)
    fine = sf.solve(narrow_flow(), sf.Spectral(), 1e4, save_at=times, rtol=1e-11, atol=1e-14)
    for name, solution, expected in (
        ("h = 1, 101 modes", solve_as_published(wide_flow(), times), WIDE),
        ("h = 0.2, 101 modes", solve_as_published(narrow_flow(), times), NARROW_101_MODES),
        ("h = 0.2, automatic modes", fine, NARROW_CONVERGED),
    ):
        errors = np.array([2 * solution.at(t).risk for t in DECADES[1:]])
        yield at_most(f"{name}: relative gap to the reference", abs(errors / expected - 1), 1e-7)
        angles = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
        masses = 2 * np.pi * solution.density(angles).mean(axis=1)
        yield at_most(f"{name}: change in mass", abs(masses - 1), 1e-14)
        yield at_most(f"{name}: greatest rise in risk", np.diff(solution.risk), 0)
        ax.loglog(times[1:], 2 * solution.risk[1:], ":" if solution is fine else "-", label=name)
    ax.plot(DECADES[1:] * 2, WIDE + NARROW_CONVERGED, "ko", fillstyle="none", label="reference")
    ax.set(xlabel="$t$", ylabel="mean of $(f_t - f^*)^2$")
    ax.legend()
