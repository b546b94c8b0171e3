"""Functions, densities and particles in one dimension."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..euclidean.problem import Cloud
from ..torus.functions import PeriodicFunction
from ..torus.measures import Atoms
from ..torus.state import TorusState, at_points
from .frame import KernelState, label_axis, spans
from .style import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TARGET_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}


def _places(states: list[KernelState], *drawn: object) -> Array:
    band = max((part.band for part in drawn if isinstance(part, PeriodicFunction)), default=0)
    low, high = map(float, spans(states)[0])
    return np.linspace(low, high, int(np.clip(4 * band, 1024, 16384)) + 1)


def _label(ax: "Axes", states: list[KernelState], variable: str, quantity: str) -> None:
    label_axis(ax, "x", variable, spans(states)[0])
    low, high = ax.get_ylim()
    entries = len(ax.get_legend_handles_labels()[0])
    ax.set(ylabel=quantity, ylim=(low, high + (high - low) * (0.25 if entries > 3 else 0.2)))
    ax.legend(fontsize="small", loc="upper center", ncols=3)


def _curves(ax: "Axes", x: Array, states: list[KernelState], member: str) -> list[Any]:
    from matplotlib import colormaps

    shades = colormaps["viridis"](np.linspace(0.85, 0, len(states)))
    colours = COLOURS[:1] if len(states) == 1 else shades
    return [
        ax.plot(x, getattr(state, member)(x), color=colour, label=f"$t$ = {state.t:.5g}")[0]
        for state, colour in zip(states, colours, strict=True)
    ]


def _histogram(points: Array, weights: Array, states: list[KernelState]) -> tuple[Array, Array]:
    bins, (low, high) = int(np.clip(2 * math.sqrt(len(points)), 48, 192)), spans(states)[0]
    masses, edges = np.histogram(points, bins, (low, high), weights=weights)
    return masses / np.diff(edges), edges


def _target_histogram(ax: "Axes", states: list[KernelState]) -> list[Any]:
    if not isinstance(target := states[0]._problem.target, Cloud | Atoms):
        return []
    points = target.points.ravel() / getattr(states[0]._domain, "_scales", 1)
    steps = _histogram(points, target.weights, states)
    return [ax.stairs(*steps, label="target", color="black", linewidth=0.8)]


def function(ax: "Axes", states: list[KernelState]) -> list[Any]:
    problem: Any = states[0]._problem
    x = _places(states, getattr(problem, "feature", None) or problem.kernel)
    lines = _curves(ax, x, states, "function")
    if problem.target is not None:
        lines += ax.plot(x, states[0]._target_function(x), label="target", **_TARGET_STYLE)
    elif (data := getattr(problem, "data", None)) is not None:
        lines += ax.plot(data.x / problem.domain._scales, data.y, "k.", markersize=4, label="data")
    _label(ax, states, "$x$", "$f(x)$")
    return lines


def density(ax: "Axes", states: list[KernelState]) -> list[Any]:
    last, target = states[-1], states[0]._problem.target
    w = _places(states, getattr(last, "_measure", None), target)
    lines = _curves(ax, w, states, "density")
    if isinstance(target, PeriodicFunction) and isinstance(last, TorusState):
        values = at_points(last._domain, "w", w, target) * last._domain._density_scale
        lines += ax.plot(w, values, label="target", **_TARGET_STYLE)
    lines += _target_histogram(ax, states)
    _label(ax, states, "$w$", r"$\rho(w)$")
    return lines


def particles(ax: "Axes", state: KernelState, over: KernelState | None) -> list[Any]:
    points, weights, (low, high) = state.particles, state.weights, spans([state])[0]
    order = np.argsort(points)
    gaps = np.diff(points[order], append=points[order[0]] + high - low)
    cells = (gaps + np.roll(gaps, 1)) / 2
    label = f"{len(points):,} particles"
    is_few = isinstance(state, TorusState) and len(points) <= 512 and gaps.min() > 0
    drawn: list[Any]
    if is_few and np.median(np.abs(np.log(gaps / cells))) < 0.15:
        heights = weights[order] / cells
        drawn = ax.plot(points[order], heights, "o", color=COLOURS[1], markersize=3.5, label=label)
    else:
        heights, edges = _histogram(points, weights, [state])
        drawn = [ax.stairs(heights, edges, fill=True, color=COLOURS[1], alpha=0.5, label=label)]
    if over is not None:
        drawn += _curves(ax, _places([state], getattr(over, "_measure", None)), [over], "density")
        drawn[-1].set(label=f"density at $t$ = {over.t:.5g}", zorder=1.5)
    drawn += _target_histogram(ax, [state])
    ax.set_ylim(bottom=0)
    _label(ax, [state], "$w$", r"$\rho(w)$")
    return drawn
