"""The risk of any solution over time."""

from typing import TYPE_CHECKING, Any

from ..solution import Solution, require_states
from .style import axes, log_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def risk(solution: Solution, *, ax: "Axes | None" = None, **style: Any) -> "list[Line2D]":
    """The risk over time, and the test risk if there is one. `style` goes to `Axes.plot`."""
    require_states(solution)
    ax, t, values, test = axes(ax), solution.t, solution.risk, solution.test_risk
    if test is not None:
        style.setdefault("label", "training")
    lines = ax.plot(t, values, **style)
    if test is not None:
        lines += ax.plot(t, test, linestyle="--", label="test")
    if values.min() >= 0 and values.max() > 0:
        ax.set_yscale("log", nonpositive="mask")
    log_time(ax, t)
    ax.set_ylabel("risk")
    if "label" in style:
        ax.legend(fontsize="small")
    return lines
