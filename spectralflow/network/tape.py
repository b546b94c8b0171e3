"""From a neuron's functions to a tape for the interpreter, and running that over threads."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.interpreter import LANES, Tape, run_tape

from ..arrays import FloatArray, aligned_zeros
from ..checks import drop_column_axis, require_memory
from ..programs import SHORTEST_CALL, Script, joined
from ..threads import available, schedule, together
from .graph import FOREIGN, SAMPLE, WEIGHT, Graph
from .layout import Layout
from .recipe import Recipe
from .symbols import Symbols
from .tape_writer import write_tape

_TRACED = 2, 3  # samples and neurons, of which the first are followed
_MOST_REMEMBERED = 2**19
_INSTRUCTIONS_PER_ENTRY = 32  # that take as long as NumPy does for one entry of an array
_SECONDS_PER_INSTRUCTION = 6e-11  # for one sample and one neuron
_CACHED_FLOATS = 2**20  # of one thread's registers; beyond it, recomputing nodes is quicker


class _Memory(threading.local):
    """What this thread has traced. It saves time, and has no effect on any tape."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.tapes: dict[Any, Tape] = {}


_memory = _Memory()


def trace(
    value: Callable[..., Any] | None,
    gradient: Callable[..., Any] | None,
    entries: tuple[int, ...],
    inputs: int,
    outputs: int,
    layout: Layout,
) -> Tape | None:
    """A tape of either function or both, as they are now. The gradient's last axes are `entries`.

    There is none if they do anything unknown, mix samples or neurons, or are quicker in NumPy.
    """
    if _memory.graph.remembered > _MOST_REMEMBERED:
        _memory.graph, _memory.tapes = Graph(), {}
    graph, tapes = _memory.graph, _memory.tapes
    x, w = np.full((_TRACED[0], inputs), FOREIGN), np.full((_TRACED[1], layout.rows), FOREIGN)
    x[0], w[0] = graph.apply(SAMPLE, np.arange(inputs)), graph.apply(WEIGHT, np.arange(layout.rows))
    graph.work, traced = 0.0, []
    for function, last in (value, ()), (gradient, entries):
        if function is None:
            traced.append(np.zeros((0, 0), np.intp))
            continue
        arguments = [Symbols(graph, own.copy(), layout.dtype) for own in (drop_column_axis(x), w)]
        shape = *_TRACED, *[outputs] * (outputs > 1), *last
        try:
            with np.errstate(all="ignore"):
                result = arguments[0].lift(function(*arguments))
        except Exception:  # if the function is at fault, NumPy's path will say so
            return None
        if result.shape not in (shape, (*shape, 1)) or FOREIGN in result.nodes[0, 0, ...]:
            return None
        traced.append(result.nodes[0, 0].reshape(outputs, -1))
    for keep in True, False:
        sizes = inputs, layout.rows, outputs, keep
        if (key := (*[nodes.tobytes() for nodes in traced], *sizes)) not in tapes:
            tapes[key] = write_tape(graph, traced[0].tolist(), traced[1].tolist(), *sizes)
        if _floats(tape := tapes[key], layout.neurons) <= _CACHED_FLOATS:
            break
    work = graph.work / (_TRACED[0] * _TRACED[1]) + traced[0].size + traced[1].size
    return tape if tape.cost <= _INSTRUCTIONS_PER_ENTRY * work else None


def _floats(tape: Tape, neurons: int) -> int:
    return tape.shared + -(-neurons // LANES) * tape.frame


class Runner:
    """A tape with its work arrays, for f = scale·mean(value). Arrays are C-contiguous."""

    def __init__(self, tape: Tape, layout: Layout, outputs: int, scale: float) -> None:
        self._tape, self._layout, self._outputs, self._scale = tape, layout, outputs, scale
        floats = _floats(tape, layout.neurons)
        require_memory(
            f"the sums of {layout.neurons:,} neurons", available() * floats, "Use fewer."
        )
        self._scratches: dict[int, tuple[FloatArray, FloatArray]] = defaultdict(
            lambda: (aligned_zeros(floats), np.zeros(LANES * outputs, layout.dtype))
        )

    def _plan(
        self, x: FloatArray, loss: int, labels: FloatArray
    ) -> tuple[Callable[[FloatArray], Script], FloatArray, FloatArray]:
        """The calls for any w, and the outputs and the rows of the gradient that they fill."""
        tape, layout, n, m = self._tape, self._layout, len(x), self._layout.neurons
        rounds = schedule(n, _SECONDS_PER_INSTRUCTION * n * m * (10 + tape.cost), 4, SHORTEST_CALL)
        outputs = np.empty((n, self._outputs), layout.dtype)
        size = layout.size if tape.entries else 1
        parts = aligned_zeros(len(rounds[0]), size, dtype=layout.dtype)

        def script(w: FloatArray) -> Script:
            return [
                [
                    partial(
                        run_tape, tape, *self._scratches[thread], w, m, x[part], loss, labels[part],
                        self._scale / m, outputs[part], self._scale / n, parts[thread], index > 0,
                    )
                    for thread, part in enumerate(row)
                ]
                for index, row in enumerate(rounds)
            ]  # fmt: skip

        return script, outputs, parts

    def run(
        self, w: FloatArray, x: FloatArray, loss: int, labels: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The mean loss, or NaN if anything is not finite; the outputs; and the gradient's rows."""
        script, outputs, parts = self._plan(x, loss, labels)
        return sum(sum(together(*calls)) for calls in script(w)) / len(x), outputs, parts

    def recipe(self, x: FloatArray, loss: int, labels: FloatArray) -> Recipe:
        script, _, parts = self._plan(x, loss, labels)
        return Recipe(lambda w: joined(script(w)), parts, len(x))
