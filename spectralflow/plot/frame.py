"""The part of its domain that a kernel flow is drawn on."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..euclidean.state import EuclideanState
from ..torus.state import TorusState

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KernelState = TorusState | EuclideanState


def spans(states: Sequence[KernelState]) -> Array:
    """(low, high) for each axis: a torus, or a box around all the particles and the target."""
    if isinstance(first := states[0], TorusState):
        return np.outer(first._domain.lengths, [0, 1])
    clouds = [state._cloud for state in states if isinstance(state, EuclideanState)]
    clouds += filter(None, [first._problem.target])
    low = np.min([cloud.points.min(axis=0) for cloud in clouds], axis=0)
    high = np.max([cloud.points.max(axis=0) for cloud in clouds], axis=0)
    margin = 0.08 * (high - low)[:2].max() + 3 * math.sqrt(clouds[0].variance) or 1.0
    return np.column_stack([low - margin, high + margin])


def label_axis(ax: "Axes", axis: str, label: str, span: Array) -> None:
    ax.set(**{f"{axis}label": label, f"{axis}lim": span})
    if span.tolist() == [0, 2 * math.pi]:
        ticks = np.linspace(0, 2 * math.pi, 5), ["0", "π/2", "π", "3π/2", "2π"]
        getattr(ax, f"set_{axis}ticks")(*ticks)
