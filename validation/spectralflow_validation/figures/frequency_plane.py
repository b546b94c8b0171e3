"""Where in the plane of h and k the frequency principle holds; not in the paper."""

from matplotlib.figure import Figure

from ..frequency_plane import draw_plane


def draw(figure: Figure) -> None:
    figure.set_size_inches(6.5, 4.5)
    draw_plane(figure.subplots())
