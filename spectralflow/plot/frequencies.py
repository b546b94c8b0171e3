"""The error of each frequency over time."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..frequency import FrequencyErrors, spectrum
from ..solution import Solution
from .style import COLOURS, axes, log_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def _errors(shown: Solution | FrequencyErrors, k: ArrayLike | None) -> FrequencyErrors:
    if not isinstance(shown, FrequencyErrors):
        return spectrum(shown, k)
    if k is not None:
        raise ValueError("these errors have their frequencies; give k to sf.frequency.spectrum")
    return shown


def frequency_principle(
    solution: Solution | FrequencyErrors, *, k: ArrayLike | None = None, ax: "Axes | None" = None
) -> "list[Line2D]":
    """Each frequency's relative error over time, and dashed, the linearised kernel's prediction.

    A solution goes through `sf.frequency.spectrum`. With a prediction, the lines come in pairs.
    """
    errors = _errors(solution, k)
    ax, t, lines = axes(ax), errors.t, []
    for index, name in enumerate(errors.names):
        colour, marker = COLOURS[index % len(COLOURS)], "os^vDP"[(index + index // 6) % 6]
        label = name.replace("k", "$k$").removeprefix("the ")
        style: dict[str, Any] = {"marker": marker, "markersize": 3.5, "markevery": 1 + len(t) // 50}
        lines += ax.plot(t, errors.error[:, index], color=colour, label=label, **style)
        if errors.predicted is not None:
            lines += ax.plot(t, errors.predicted[:, index], "--", color=colour, linewidth=1)
    if errors.predicted is not None:
        ax.plot([], [], "k--", linewidth=1, label="linearised")
    ax.set_yscale("log", nonpositive="mask")
    ax.set(ylabel="relative error")
    ax.set_ylim(max(errors.error.min() / 3, 1e-12), 2 * max(errors.error.max(), 1e-11))
    log_time(ax, t)
    ax.legend(fontsize="small", ncols=1 + len(errors.names) // 8)
    return lines


def frequency_map(
    solution: Solution | FrequencyErrors, *, k: ArrayLike | None = None, ax: "Axes | None" = None
) -> list[Any]:
    """The same errors as a heat map, with the measured and predicted times to converge."""
    from matplotlib.colors import LogNorm

    errors = _errors(solution, k)
    ax, t, rows = axes(ax), errors.t, np.arange(len(errors.names))
    if len(t) < 2:
        raise ValueError("a heat map needs at least two saved times")
    floor = errors.threshold**2
    edges = np.concatenate([t[:1], np.sqrt(t[1:] * np.maximum(t[:-1], t[1:] / 1e6)), t[-1:]])
    edges[1] = edges[1] if t[0] else t[1] / 2
    mesh = ax.pcolormesh(
        edges,
        np.arange(len(rows) + 1) - 0.5,
        np.maximum(errors.error.T, floor),
        norm=LogNorm(floor, 1),
        cmap="cividis",
        rasterized=True,
    )
    ax.figure.colorbar(mesh, ax=ax, label="relative error", extend="both")
    drawn: list[Any] = [mesh]
    for times, marker, fill, label in (
        (errors.time_to_converge, "o", "white", f"error falls to {errors.threshold:g}"),
        (errors.predicted_time_to_converge, "X", COLOURS[1], "linearised"),
    ):
        if times is not None:
            drawn += ax.plot(times, rows, marker, color=fill, markeredgecolor="black", label=label)
    log_time(ax, t)
    ax.set_xlim(t[1] if t[0] == 0 and ax.get_xscale() == "log" else t[0], t[-1])
    step = 1 + len(rows) // 16
    names = ["low", "high"] if errors.k is None else [f"{k:.3g}" for k in errors.k]
    ax.set_yticks(rows[::step], names[::step])
    ax.set_ylabel("part" if errors.k is None else "frequency $k$")
    ax.legend(fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return drawn
