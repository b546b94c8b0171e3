"""Functions, densities and particles on the circle."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..checks import real_vector
from ..circle.functions import TWO_PI, PeriodicFunction
from ..circle.state import CircleState
from ..solution import Solution, require_states
from .style import COLOURS, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_TARGET_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}
_MOST_CURVES = 5


def _require_circle(solution: Solution) -> None:
    if not isinstance(
        solution[0] if isinstance(solution, Solution) and solution else solution,
        CircleState | Solution,
    ):
        raise TypeError("this plot is for the solution of a KernelFlow; a network has sf.plot.risk")
    require_states(solution)


def _states(shown: Solution | CircleState, t: ArrayLike | None) -> list[CircleState]:
    if isinstance(shown, CircleState):
        return [shown]
    _require_circle(shown)
    if t is not None:
        return [shown.at(time) for time in real_vector("t", t)]
    picks = np.linspace(len(shown) > _MOST_CURVES, len(shown) - 1, _MOST_CURVES).astype(int)
    picks[0] = 0  # with the default times, the rest are then whole decades
    return [shown[i] for i in np.unique(picks)]


def _angles(*drawn: object) -> Array:
    band = max((part.band for part in drawn if isinstance(part, PeriodicFunction)), default=0)
    return np.linspace(0, TWO_PI, int(np.clip(4 * band, 1024, 16384)) + 1)


def _label_circle(ax: "Axes", variable: str, quantity: str) -> None:
    ax.set(xlabel=variable, ylabel=quantity, xlim=(0, TWO_PI))
    ax.set_xticks(np.linspace(0, TWO_PI, 5), ["0", "π/2", "π", "3π/2", "2π"])
    low, high = ax.get_ylim()
    entries = len(ax.get_legend_handles_labels()[0])
    ax.set_ylim(low, high + (high - low) * (0.25 if entries > 3 else 0.2))  # room for the legend
    ax.legend(fontsize="small", loc="upper center", ncols=3)


def _curves(ax: "Axes", x: Array, states: list[CircleState], member: str) -> "list[Line2D]":
    from matplotlib import colormaps

    shades = colormaps["viridis"](np.linspace(0.85, 0, len(states)))
    colours = COLOURS[:1] if len(states) == 1 else shades
    return [
        ax.plot(x, getattr(state, member)(x), color=colour, label=f"$t$ = {state.t:.5g}")[0]
        for state, colour in zip(states, colours, strict=True)
    ]


def function(
    solution: Solution | CircleState, *, t: ArrayLike | None = None, ax: "Axes | None" = None
) -> "list[Line2D]":
    """f at the saved times `t` (by default up to five), then the target function or the data."""
    states, ax = _states(solution, t), axes(ax)
    problem = states[0]._problem
    x = _angles(problem.feature or problem.kernel)
    lines = _curves(ax, x, states, "function")
    if problem.target is not None:
        lines += ax.plot(x, problem.target_function(x), label="target", **_TARGET_STYLE)
    elif (data := problem.data) is not None:
        lines += ax.plot(data.x, data.y, "k.", markersize=4, label="data")
    _label_circle(ax, "$x$", "$f(x)$")
    return lines


def density(
    solution: Solution | CircleState, *, t: ArrayLike | None = None, ax: "Axes | None" = None
) -> "list[Line2D]":
    """ρ at the saved times `t` (by default up to five), then the target if it is a density."""
    states, ax = _states(solution, t), axes(ax)
    target = states[0]._problem.target
    w = _angles(states[-1]._measure, target)
    lines = _curves(ax, w, states, "density")
    if isinstance(target, PeriodicFunction):
        lines += ax.plot(w, target(w), label="target", **_TARGET_STYLE)
    _label_circle(ax, "$w$", r"$\rho(w)$")
    return lines


def particles(
    cloud: Solution | CircleState,
    over: Solution | CircleState | None = None,
    *,
    t: float | None = None,
    ax: "Axes | None" = None,
) -> list[Any]:
    """Particles at the saved time `t` (by default the last), over the density of `over`.

    Up to 512 particles from a grid are drawn singly, each at the height of its weight per
    length of its cell. Others are drawn as a histogram.
    """
    state = _states(cloud, t)[-1]
    points, weights = state.particles, state.weights
    ax, order = axes(ax), np.argsort(points)
    gaps = np.diff(points[order], append=points[order[0]] + TWO_PI)
    cells = (gaps + np.roll(gaps, 1)) / 2
    label = f"{len(points):,} particles"
    drawn: list[Any]
    if len(points) <= 512 and gaps.min() > 0 and np.median(np.abs(np.log(gaps / cells))) < 0.15:
        heights = weights[order] / cells
        drawn = ax.plot(points[order], heights, "o", color=COLOURS[1], markersize=3.5, label=label)
    else:
        bins = int(np.clip(2 * np.sqrt(len(points)), 48, 192))
        heights, edges = np.histogram(points, bins, (0, TWO_PI), weights=weights, density=True)
        drawn = [ax.stairs(heights, edges, fill=True, color=COLOURS[1], alpha=0.5, label=label)]
    if over is not None:
        reference = _states(over, state.t)
        drawn += _curves(ax, _angles(reference[0]._measure), reference, "density")
        drawn[-1].set(label=f"density at $t$ = {reference[0].t:.5g}", zorder=1.5)
    ax.set_ylim(bottom=0)
    _label_circle(ax, "$w$", r"$\rho(w)$")
    return drawn
