"""Figure 6: the frequency principle fails at h = 0.2."""

from matplotlib.figure import Figure

from ..paper import draw_frequency_figure, narrow_flow


def draw(figure: Figure) -> None:
    title = "$h$ = 0.2: frequency 5 is learned before frequency 1"
    draw_frequency_figure(figure, narrow_flow(), title)
