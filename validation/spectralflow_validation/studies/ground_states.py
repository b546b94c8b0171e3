"""The quartic oscillator's ground state, and the harmonic one's in ten dimensions."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least, at_most

QUARTIC = 1.0603620904841829
SMALL = {"t_end": 50, "saves": 3, "limits": (0.003, 0.01), "evaluation_size": 2**18}


def run(
    ax: Axes,
    *,
    t_end: float = 150,
    saves: int = 16,
    limits: tuple[float, float] = (0.001, 0.005),
    evaluation_size: int = 2**19,
) -> Iterator[Check]:
    # A fitted envelope would be the harmonic answer, and near the quartic one.
    quartic = sf.GroundState(lambda x: x**4, 1, width=0.8, evaluation_size=evaluation_size)
    harmonic = sf.GroundState(
        lambda x: np.sum(x * x, axis=1) / 2, 10, c=0.5, width=1, evaluation_size=evaluation_size
    )
    cases = ("quartic, d = 1", quartic, QUARTIC, "o-"), ("harmonic, d = 10", harmonic, 5.0, "s-")
    times = np.append(0, np.geomspace(0.3, t_end, saves - 1))
    for (name, objective, exact, style), limit in zip(cases, limits, strict=True):
        flow = sf.NetworkFlow(sf.TwoLayer("tanh"), objective)
        solution = sf.solve(flow, sf.Particles(64), t_end, dt=0.01, stepper="adam", save_at=times)
        flow = sf.NetworkFlow(sf.TwoLayer("tanh"), objective, initial=solution[-1])
        rest = t_end / 20  # at a small step, which removes most of Adam's noise
        last = sf.solve(flow, sf.Particles(seed=1), rest, dt=0.001, stepper="adam", save_at=[rest])
        gaps = np.abs(np.append(solution.risk, last.risk) / exact - 1)
        errors = np.append(solution.risk_error, last.risk_error) / exact
        yield at_least(f"{name}: relative miss at the start", gaps[0], 0.2)
        yield at_most(f"{name}: at the end, plus two error bars", gaps[-1] + 2 * errors[-1], limit)
        drawn = ax.errorbar(
            [*times, t_end + rest], gaps, errors, fmt=style, markersize=4, label=name
        )
        ax.axhline(limit, color=drawn.lines[0].get_color(), linestyle=":")
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    ax.set(xlabel="time $t$", ylabel="$|E/E_0 - 1|$ (dotted: required)", yscale="log")
    ax.set(xlim=(-0.1, 1.3 * t_end), ylim=(1e-5, 1))
    ax.legend()
