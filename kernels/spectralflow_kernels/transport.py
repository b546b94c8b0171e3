"""The cost of monotone transport between two measures on the circle."""

from .jit import Array, inline, kernel
from .simd import item


@inline
def _segment(levels: Array, places: Array, i: int, level: float) -> tuple[int, float, float, float]:
    """The first from i on to end above `level`: its index, its end, Q(level) and its slope."""
    while i + 1 < levels.size:
        start, end, place = item(levels, i), item(levels, i + 1), item(places, i)
        if not end <= level:
            rise = (item(places, i + 1) - place) / (end - start)
            return i, end, place + rise * (level - start), rise
        i += 1
    return i, 0.0, 0.0, 0.0


@kernel
def transport_cost(levels: Array, places: Array, other_levels: Array, other_places: Array) -> float:
    """∫(Q − Q′)² ds over the range of `levels`, which `other_levels` must cover.

    Each quantile function is a polyline through (level, place). A repeated level is a jump.
    """
    cost, level = 0.0, item(levels, 0)
    i = j = 0
    while True:
        i, end, own, rise = _segment(levels, places, i, level)
        j, other_end, other, other_rise = _segment(other_levels, other_places, j, level)
        if i + 1 == levels.size or j + 1 == other_levels.size:
            return cost
        end = end if end < other_end else other_end
        first = own - other
        last = first + (rise - other_rise) * (end - level)
        cost += (end - level) * (first * first + first * last + last * last) / 3
        level = end
