"""Plots of a kernel flow's states, on any domain."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import number, real_vector
from ..solution import Solution, require_states
from ..system import State
from . import lines, maps
from .frame import KernelState, spans
from .style import axes

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes

_MOST_CURVES = 5

Shown = Solution | State


def _states(shown: Any, t: ArrayLike | None) -> list[KernelState]:
    if not isinstance(shown, State):
        require_states(shown)
    if not isinstance(shown if isinstance(shown, State) else shown[0], KernelState):
        raise TypeError("this plot is for the solution of a KernelFlow; a network has sf.plot.risk")
    if isinstance(shown, KernelState):
        return [shown]
    if t is not None:
        return [shown.at(time) for time in real_vector("t", t)]
    if shown[0]._domain.dim > 1:
        return [shown[-1]]
    picks = np.linspace(len(shown) > _MOST_CURVES, len(shown) - 1, _MOST_CURVES).astype(int)
    picks[0] = 0  # with the default times, the rest are then whole decades
    return [shown[i] for i in np.unique(picks)]


def _field(member: str, states: list[KernelState], ax: "Axes | None") -> list[Any]:
    if states[0]._domain.dim == 1:
        return list(getattr(lines, member)(axes(ax), states))
    if len(states) > 1:
        raise ValueError("a map shows one time; draw each on an `ax` of its own, or use animate")
    ax, box = axes(ax), spans(states)
    drawn = maps.image(ax, states[0], member, box)
    maps.label(ax, box, states[0].t, "w" if member == "density" else "x")
    return [drawn]


def function(solution: Shown, *, t: ArrayLike | None = None, ax: "Axes | None" = None) -> list[Any]:
    """f at the saved times `t`, by default up to five, then the target function or the data.

    In two dimensions it is a map of one time, by default the last. A third axis is averaged out.
    """
    return _field("function", _states(solution, t), ax)


def density(solution: Shown, *, t: ArrayLike | None = None, ax: "Axes | None" = None) -> list[Any]:
    """ρ at the saved times `t`, by default up to five, then the target if it is a density.

    In two dimensions it is a map of one time, by default the last. Further axes are integrated out.
    """
    return _field("density", _states(solution, t), ax)


def particles(
    cloud: Shown, over: Shown | None = None, *, t: float | None = None, ax: "Axes | None" = None
) -> list[Any]:
    """Particles at the saved time `t`, by default the last, over the density of `over`.

    On a circle, up to 512 particles from a grid are drawn singly, each at the height of its weight
    per length of its cell; others in one dimension make a histogram. In more, the first two
    coordinates are scattered, with areas in proportion to the weights.
    """
    state = _states(cloud, t)[-1]
    behind = None if over is None else _states(over, state.t)[0]
    if state._domain.dim == 1:
        return lines.particles(axes(ax), state, behind)
    ax, box = axes(ax), spans([state])
    drawn = maps.dots(ax, state)
    if behind is not None:
        drawn.append(maps.image(ax, behind, "density", box, "Greys"))
    maps.label(ax, box, state.t)
    return drawn


def animate(
    solution: Solution, over: Solution | None = None, *, fps: float = 10, ax: "Axes | None" = None
) -> "FuncAnimation":
    """One frame for each saved time of a density, or of particles over the density of `over`.

    It is for two or more dimensions. Keep the result: `.save("flow.gif")`, or `.to_jshtml()`.
    """
    from matplotlib.animation import FuncAnimation

    require_states(solution)
    states, interval = _states(solution, solution.t), 1000 / number("fps", fps, above=0)
    if states[0]._domain.dim == 1:
        raise ValueError(
            "animate is for two or more dimensions; sf.plot.density shows several times"
        )
    has_particles = hasattr(states[0], "particles")
    if over is not None and not has_particles:
        raise ValueError("`over` goes behind particles; give the particles first")
    behind = [] if has_particles else states
    behind = behind if over is None else _states(over, solution.t)
    on, box = axes(ax), spans(states)
    dots = maps.dots(on, states[0])[:1] if has_particles else []
    frames = [maps.pixels(state, "density", box).T.astype(np.float32) for state in behind]
    images = [maps.image(on, s, "density", box, "Greys" if dots else "viridis") for s in behind[:1]]
    for image in images:
        image.set_clim(min(map(np.min, frames)), max(map(np.max, frames)))

    def show(index: int) -> list[Any]:
        for scatter in dots:
            scatter.set(
                offsets=states[index].particles[:, :2], sizes=maps.marker_areas(states[index])
            )
        for image in images:
            image.set_data(frames[index])
        maps.label(on, box, states[index].t)
        return dots + images

    show(0)
    figure: Any = on.figure
    return FuncAnimation(figure, show, len(states), interval=interval)
