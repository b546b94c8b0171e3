"""Threaded sums of a rough function over pairs of points on the circle."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels import pairs, series
from spectralflow_kernels.simd import BLOCK

from ..arrays import Array, padded, padded_size
from ..threads import schedule, share, together
from .sums import wrap

PAIR_SECONDS = 2e-9


def pair_sums(pieces: Array, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
    """Σ weight·g(point − source) and its derivative, for g given as cubic pieces."""
    size = padded_size(len(points))
    given = pieces, turns(points), turns(sources)[: len(sources)], weights
    out, seconds = np.empty((2, size)), PAIR_SECONDS * size * len(sources)
    share(pairs.pair_sums, *given, out, size=size, seconds=seconds)
    return out[0, : len(points)], out[1, : len(points)]


def mutual_sums(pieces: Array, points: Array, weights: Array) -> tuple[Array, Array]:
    """`pair_sums` of points with themselves, in half the time, if g is even."""
    given, size = (pieces, turns(points), _in_blocks(weights)), padded_size(len(points))
    rounds = schedule(size, PAIR_SECONDS * size**2 / 2, 2)
    outs = [np.zeros((2, size)) for _ in rounds[0]]
    for parts in rounds:
        ranges = zip(outs, (part.indices(size)[:2] for part in parts), strict=False)
        together(*[partial(pairs.mutual_sums, *given, out, *span) for out, span in ranges])
    out = sum(outs[1:], outs[0])
    return out[0, : len(points)], out[1, : len(points)]


def turns(angles: Array) -> Array:
    """The kernels' form of these points, padded."""
    result = np.zeros(padded_size(len(angles)))
    result[: len(angles)] = angles
    pairs.as_turns(result, result)
    return result


def _in_blocks(values: Array) -> Array:
    return padded(values) if len(values) % BLOCK else np.ascontiguousarray(values)


def _sorted_phases(points: Array) -> tuple[NDArray[np.intp], Array]:
    angles = wrap(points)
    order = angles.argsort(kind="stable")  # quick, since particles keep their order
    table = np.zeros((3, padded_size(len(points))))
    table[0, : len(points)] = angles[order]
    series.phases(table[0], table[1], table[2])
    return order, table


def arc_sums(arcs: Array, points: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
    """The same for g given as arcs, in the time that it takes to sort."""
    source_order, source_table = sorted_sources = _sorted_phases(sources)
    order, table = sorted_sources if points is sources else _sorted_phases(points)
    in_order, values, slopes = np.zeros((2, len(points))), *np.empty((2, len(points)))
    pairs.arc_sums(arcs, table, source_table, weights[source_order], in_order[0], in_order[1])
    values[order], slopes[order] = in_order
    return values, slopes
