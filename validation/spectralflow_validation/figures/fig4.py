"""Figure 4: the empirical risk and the density's norm, with 100 random inputs."""

import numpy as np
from matplotlib.figure import Figure

import spectralflow as sf

from ..paper import log_times, solve_as_published, wide_flow


def draw(figure: Figure) -> None:
    inputs = np.random.default_rng(0).uniform(0, 2 * np.pi, 100)
    solution = solve_as_published(wide_flow(inputs=inputs), log_times(-1, 4, 20))
    figure.set_size_inches(9, 3.6)
    left, right = figure.subplots(1, 2)
    sf.plot.risk(solution, ax=left, label="empirical")
    left.set_title("Risk, with $n$ = 100 inputs")
    right.semilogx(solution.t[1:], solution.l2_norm[1:])
    right.set(xlabel="$t$", ylabel=r"$\|\rho_t\|_{L^2}$", title="Norm of the density")
