"""Figure 5: the frequency principle holds at h = 1."""

from matplotlib.figure import Figure

from ..paper import draw_frequency_figure, wide_flow


def draw(figure: Figure) -> None:
    draw_frequency_figure(figure, wide_flow(), "$h$ = 1: frequency 1 is learned before frequency 3")
