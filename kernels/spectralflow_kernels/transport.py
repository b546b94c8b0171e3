"""The cost of monotone transport between two measures on the circle."""

from .jit import Array, kernel


@kernel
def transport_cost(levels: Array, places: Array, other_levels: Array, other_places: Array) -> float:
    """∫(Q − Q′)² ds over the range of `levels`, which `other_levels` must cover.

    Each quantile function is a polyline through (level, place). A repeated level is a jump.
    """
    cost = 0.0
    level = levels[0]
    i = j = 0
    while True:
        while i + 1 < levels.size and levels[i + 1] <= level:
            i += 1
        while j + 1 < other_levels.size and other_levels[j + 1] <= level:
            j += 1
        if i + 1 == levels.size or j + 1 == other_levels.size:
            return cost
        end = levels[i + 1] if levels[i + 1] < other_levels[j + 1] else other_levels[j + 1]
        rise = (places[i + 1] - places[i]) / (levels[i + 1] - levels[i])
        other_rise = (other_places[j + 1] - other_places[j]) / (
            other_levels[j + 1] - other_levels[j]
        )
        first = places[i] - other_places[j]
        first += rise * (level - levels[i]) - other_rise * (level - other_levels[j])
        last = first + (rise - other_rise) * (end - level)
        cost += (end - level) * (first * first + first * last + last * last) / 3
        level = end
