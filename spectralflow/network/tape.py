"""From a neuron's function to a tape for the kernels' interpreter, and running that over threads."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels import interpreter as op
from spectralflow_kernels.interpreter import LANES, NEURONS, Tape

from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..checks import drop_column_axis
from ..threads import schedule, together
from .symbols import ADD, FOREIGN, MULTIPLY, Graph, Nodes, Symbols

_TRACED = 2, 3  # samples and neurons, of which the first are followed
_MOST_REMEMBERED = 2**19
_INSTRUCTIONS_PER_ENTRY = 64  # that take as long as NumPy does for one entry of an array
_SECONDS_PER_INSTRUCTION = 1e-10  # for one sample and one neuron
_SAMPLE, _NEURON = 1, 2  # flags for what a node depends on


class _Memory(threading.local):
    """What this thread has traced. It saves time, and has no effect on any tape."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.tapes: dict[Any, Tape] = {}


_memory = _Memory()


def trace(
    function: Callable[..., Any], x: FloatArray, w: FloatArray, axes: tuple[int, ...], outputs: int, over_samples: bool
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
        arguments.append(Symbols(graph, drop_column_axis(nodes) if like is x else nodes, like.dtype))
    graph.written = 0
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
        sums = _over_samples(graph, nodes, x.shape[1]) if over_samples else _over_neurons(graph, nodes, w.shape[1])
        tapes[key] = _Writer(graph, sums).tape(nodes.shape[1] if over_samples else 0)
    entries = graph.written / (_TRACED[0] * _TRACED[1]) + nodes.size
    tape = tapes[key]
    return tape if tape.last - tape.first <= _INSTRUCTIONS_PER_ENTRY * entries else None


Sums = list[tuple[int, int, int]]  # the product of two nodes is added to an entry of the result


def _over_neurons(graph: Graph, nodes: Nodes, size: int) -> Sums:
    """The row after the weights is 1 for a neuron and 0 for padding."""
    return [(node, graph.node(op.WEIGHT, size), c) for c, node in enumerate(nodes[:, 0].tolist())]


def _over_samples(graph: Graph, nodes: Nodes, inputs: int) -> Sums:
    """The cotangents come after the inputs. Each multiplies a common factor only once."""
    sums, zero = [], graph.node(op.CONSTANT, 0)
    for c, row in enumerate(nodes.tolist()):
        cotangent = graph.node(op.SAMPLE, inputs + c)
        factors = [graph.nodes[node][1:] * (graph.nodes[node][0] == MULTIPLY) for node in row]
        counts = Counter(factor for pair in factors for factor in pair)
        for entry, (node, pair) in enumerate(zip(row, factors, strict=True)):
            if pair:
                own, common = sorted(pair, key=counts.__getitem__)
                sums.append((graph.node(MULTIPLY, cotangent, common), own, entry))
            elif node != zero:
                sums.append((cotangent, node, entry))
    return sums


class _Writer:
    """Orders the nodes that the sums need, and gives them registers."""

    def __init__(self, graph: Graph, sums: Sums) -> None:
        self._nodes, self._sums = graph.nodes, sums
        # x·1 + y and x·y − 0 are exact, so one instruction serves for sums and products.
        self._one, self._nought = (
            graph.node(op.CONSTANT, np.float64(value).view(np.int64).item()) for value in (1, -0.0)
        )
        self._zero = graph.node(op.CONSTANT, 0)
        self._expressions: dict[int, tuple[int, ...]] = {}  # in an order that they can be run in
        self._kinds: dict[int, int] = {}
        self._steps: list[int | tuple[int, int, int]] = []
        for node in self._one, self._nought:
            self._visit(node)
        for first, second, entry in sums:
            self._visit(first)
            self._visit(second)
            self._steps.append((first, second, entry))
        self._fuse()

    def _operands(self, node: int) -> tuple[int, ...]:
        expression = self._expressions.get(node) or self._nodes[node]
        return () if op.CONSTANT <= expression[0] <= op.WEIGHT else expression[1:]

    def _visit(self, root: int) -> None:
        waiting, kinds = [root], self._kinds
        while waiting:  # a long sum is too deep for recursion
            operands = self._operands(node := waiting[-1])
            if unknown := [part for part in reversed(operands) if part not in kinds]:
                waiting += unknown
            elif waiting.pop() not in kinds:
                self._expressions[node] = expression = self._nodes[node]
                kinds[node] = {op.SAMPLE: _SAMPLE, op.WEIGHT: _NEURON}.get(expression[0], 0)
                for part in operands:
                    kinds[node] |= kinds[part]
                self._steps.append(node)

    def _reads(self, step: int | tuple[int, int, int]) -> tuple[int, ...]:
        return step[:2] if isinstance(step, tuple) else self._operands(step)

    def _fuse(self) -> None:
        """A product that only one sum uses becomes part of it."""
        uses = Counter(part for step in self._steps for part in self._reads(step))
        expressions, kinds, fused = self._expressions, self._kinds, set()
        for node, (operation, *operands) in expressions.items():
            if operation == MULTIPLY:
                expressions[node] = op.MULTIPLY_ADD, *operands, self._nought
            elif operation == ADD:
                expressions[node] = op.MULTIPLY_ADD, operands[0], self._one, operands[1]
                for other, part in operands, operands[::-1]:
                    is_product = self._nodes[part][0] == MULTIPLY
                    if is_product and uses[part] == 1 and kinds[part] == kinds[node]:
                        expressions[node] = *expressions[part][:3], other
                        fused.add(part)
                        break
        self._steps = [step for step in self._steps if step not in fused]

    def tape(self, totals: int) -> Tape:
        """With `totals`, that many sums over the samples are kept in the first wide registers."""
        kinds = self._kinds
        before = [s for s in self._steps if isinstance(s, int) and not kinds[s] & _SAMPLE]
        each = [s for s in self._steps if isinstance(s, tuple) or kinds[s] & _SAMPLE]
        uses = Counter(part for step in each for part in self._reads(step))
        wide = LANES * sum(not kind & _NEURON for kind in kinds.values())
        ends, free = [0, wide + totals * NEURONS], ([], [])
        sums = range(wide, ends[1], NEURONS)
        code = [(op.CONSTANT, place, 0) for place in sums]
        constants, places = [0], {}
        for step in before + each:
            operands = [places[part] for part in self._reads(step)]
            for part in self._reads(step):
                uses[part] -= 1
                if kinds[part] & _SAMPLE and not uses[part]:
                    free[places[part] >= wide].append(places[part])
            if isinstance(step, tuple):
                entry = step[2]
                total = (op.MULTIPLY_ADD, sums[entry], *operands, sums[entry]) if totals else None
                code.append(total or (op.SUM_OVER_NEURONS, entry, *operands))
                continue
            is_wide = kinds[step] >= _NEURON
            if not free[is_wide]:
                free[is_wide].append(ends[is_wide])
                ends[is_wide] += NEURONS if is_wide else LANES
            places[step], (operation, first, *_) = free[is_wide].pop(), self._expressions[step]
            if operation == op.CONSTANT:
                constants.append(first)
                first = len(constants) - 1
            code.append((operation, places[step], *(operands or [first])))
        last = len(code)
        code += [(op.EMIT, entry, place) for entry, place in enumerate(sums)]
        instructions = np.array([(*row, 0, 0, 0)[:6] for row in code], np.int64)
        numbers = np.array(constants, np.int64).view(np.float64)
        return Tape(instructions, numbers, last - len(each), last, wide, ends[1])


def run(tape: Tape, x: FloatArray, w: FloatArray, cotangents: FloatArray | None, entries: int) -> Array:
    """The sums as (samples, entries), or with cotangents as (neurons, entries)."""
    (m, size), n = w.shape, len(x)
    weights = aligned_zeros(size + 1, round_up(m, LANES))
    weights[:size, :m], weights[:size, m:], weights[size, :m] = w.T, w[-1:].T, 1.0
    samples = np.array(x, float, order="C") if cotangents is None else np.hstack([x, cotangents], dtype=float)
    rounds = schedule(n, _SECONDS_PER_INSTRUCTION * n * weights.shape[1] * (20 + tape.last - tape.first), 1)
    shape = (n, entries) if cotangents is None else (entries, weights.shape[1])
    shares = [(aligned_zeros(tape.size), aligned_zeros(*shape)) for _ in rounds[0]]
    for parts in rounds:
        together(*[
            partial(op.run_tape, tape, registers, samples, weights, out, *part.indices(n)[:2])
            for (registers, out), part in zip(shares, parts, strict=False)
        ])  # fmt: skip
    summed: Array = sum((out for _, out in shares[1:]), shares[0][1])
    return summed if cotangents is None else summed.T[:m]
