"""Frequency k is learned before k + 1 just where the linearised kernel says so."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from ..check import Check, at_most
from ..frequency_plane import FREQUENCIES, WIDTHS, boundary, draw_plane


def run(ax: Axes) -> Iterator[Check]:
    delays = draw_plane(ax)
    wrong = (delays > 1) != (boundary(FREQUENCIES)[:, None] < WIDTHS)
    yield at_most(f"cells of {wrong.size} on the wrong side of the boundary", wrong.sum(), 2)
    crossed = delays[:, -1] > 1
    measured = [np.interp(0, np.log(row), WIDTHS) for row in delays[crossed]]
    errors = np.abs(measured / boundary(FREQUENCIES[crossed]) - 1)
    yield at_most("relative distance from the measured boundary to the predicted", errors, 0.02)
