"""The low frequency is learned first at h = 1, and last at h = 0.2."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least
from ..paper import log_times, narrow_flow, wide_flow


def run(ax: Axes) -> Iterator[Check]:
    times = log_times(0, 4, 50)
    for h, flow, early, late in (1, wide_flow(), 1, 3), (0.2, narrow_flow(), 5, 1):
        errors = sf.solve(flow, sf.Spectral(), 1e4, save_at=times).frequency_error([early, late])
        errors /= errors[0]
        learned = [times[np.flatnonzero(column > 0.1)[-1]] for column in errors.T]
        quantity = f"h = {h}: time to a tenth of the error, mode {late} over mode {early}"
        yield at_least(quantity, learned[1] / learned[0], 2)
        for k, column in zip((early, late), errors.T, strict=True):
            style = "-" if k == 1 else "--"
            ax.semilogx(
                times[1:], column[1:], style, color=f"C{int(h < 1)}", label=f"$h$ = {h}, $k$ = {k}"
            )
    ax.set(xlabel="$t$", ylabel="relative error of frequency $k$")
    ax.legend()
