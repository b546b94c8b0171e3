"""The measured order of RK4 and of Euler on Figure 3's flow."""

from collections.abc import Iterator

from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, log_slope, near
from ..paper import wide_flow


def run(ax: Axes) -> Iterator[Check]:
    flow, steps = wide_flow(), [0.125, 0.25, 0.5, 1.0]

    def solve(dt: float, stepper: str) -> sf.Solution:
        return sf.solve(flow, sf.Spectral(101), 40, dt=dt, stepper=stepper, save_at=[40])

    exact = solve(1 / 32, "tsit5")
    for stepper, order, marker in ("rk4", 4, "o-"), ("euler", 1, "s-"):
        errors = [sf.compare(solve(dt, stepper), exact).function[0] for dt in steps]
        slope = log_slope(steps, errors)
        yield near(f"order of {stepper}", slope, order, 0.1)
        ax.loglog(steps, errors, marker, label=f"{stepper}, slope {slope:.2f}")
    ax.set(xlabel="step $dt$", ylabel="error in $f$ at $t$ = 40")
    ax.set_xticks(steps, [f"{dt:g}" for dt in steps])
    ax.set_xticks([], minor=True)
    ax.legend()
