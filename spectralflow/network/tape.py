"""From a neuron's function to a tape for the interpreter, and running that over threads."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spectralflow_kernels import interpreter as op
from spectralflow_kernels.interpreter import LANES, Tape

from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..checks import drop_column_axis
from ..threads import schedule, together
from .graph import FOREIGN, Graph
from .symbols import Symbols
from .tape_writer import sum_over_neurons, sum_over_samples

_TRACED = 2, 3  # samples and neurons, of which the first are followed
_MOST_REMEMBERED = 2**19
_INSTRUCTIONS_PER_ENTRY = 32  # that take as long as NumPy does for one entry of an array
_SECONDS_PER_INSTRUCTION = 6e-11  # for one sample and one neuron


class _Memory(threading.local):
    """What this thread has traced. It saves time, and has no effect on any tape."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.tapes: dict[Any, Tape] = {}


_memory = _Memory()


def trace(
    function: Callable[..., Any],
    x: FloatArray,
    w: FloatArray,
    axes: tuple[int, ...],
    outputs: int,
    over_samples: bool,
) -> Tape | None:
    """A tape that sums the function over the neurons, or over the samples with their cotangents.

    The function is traced as it is now, with arguments like these, and has these further `axes`.
    There is no tape if it does anything unknown, mixes samples or neurons, or is quicker in NumPy.
    """
    if _memory.graph.remembered > _MOST_REMEMBERED:
        _memory.graph, _memory.tapes = Graph(), {}
    graph, tapes, arguments = _memory.graph, _memory.tapes, []
    for leaf, count, like in zip((op.SAMPLE, op.WEIGHT), _TRACED, (x, w), strict=True):
        nodes = np.full((count, like.shape[1]), FOREIGN)
        nodes[0] = graph.apply(leaf, np.arange(like.shape[1]))
        arguments.append(
            Symbols(graph, drop_column_axis(nodes) if like is x else nodes, like.dtype)
        )
    graph.work = 0.0
    try:
        with np.errstate(all="ignore"):
            result = arguments[0].lift(function(*arguments))
    except Exception:  # if the function is at fault, NumPy's path will say so
        return None
    if result.shape not in ((*_TRACED, *axes), (*_TRACED, *axes, 1)):
        return None
    if FOREIGN in (nodes := result.nodes[0, 0].reshape(outputs, -1)):
        return None
    key = nodes.shape, nodes.tobytes(), x.shape[1], w.shape[1], over_samples
    if key not in tapes:
        sums = sum_over_samples if over_samples else sum_over_neurons
        tapes[key] = sums(graph, nodes.tolist(), (x if over_samples else w).shape[1])
    tape, entries = tapes[key], graph.work / (_TRACED[0] * _TRACED[1]) + nodes.size
    return tape if tape.cost <= _INSTRUCTIONS_PER_ENTRY * entries else None


class Runner:
    """It keeps its work arrays, since new pages would cost half as much as a run."""

    def __init__(self) -> None:
        self._array = lru_cache(32)(lambda purpose, *shape: aligned_zeros(*shape))

    def _tiles(self, purpose: str, rows: FloatArray, weights: FloatArray) -> Array:
        """Each row and then its weights, as [tile, entry, lane]. The padding has no weight."""
        (length, size), whole = rows.shape, (len(rows) - 1) // LANES
        tiles: Array = self._array(purpose, whole + 1, size + weights.shape[1], LANES)
        tiles[-1, :size], tiles[-1, size:] = rows[-1, :, None], 0.0
        for part, view in zip((rows, weights), (tiles[:, :size], tiles[:, size:]), strict=True):
            view[:-1] = part[: whole * LANES].reshape(whole, LANES, part.shape[1]).swapaxes(1, 2)
            view[-1, :, : length - whole * LANES] = part[whole * LANES :].T
        return tiles

    def run(self, tape: Tape, x: FloatArray, w: FloatArray, cotangents: FloatArray | None) -> Array:
        """Sums for each sample, or with cotangents for each neuron, good until the next call."""
        n, length = len(x), len(x if cotangents is None else w)
        samples = self._tiles("samples", x, x[:, :0] if cotangents is None else cotangents)
        neurons = self._tiles("neurons", w, np.ones((len(w), 1)))
        rounds = schedule(n, _SECONDS_PER_INSTRUCTION * n * len(w) * (10 + tape.cost), LANES)
        sums: Array = self._array("sums", len(rounds[0]), tape.entries, round_up(length, LANES))
        registers = self._array("registers", len(sums), tape.size)
        sums[:] = 0.0
        for parts in rounds:
            together(*[
                partial(op.run_tape, tape, own, samples, neurons, out, *part.indices(n)[:2])
                for own, out, part in zip(registers, sums, parts, strict=False)
            ])  # fmt: skip
        with np.errstate(all="ignore"):
            for out in sums[1:]:
                sums[0] += out
        return sums[0, :, :length].T
