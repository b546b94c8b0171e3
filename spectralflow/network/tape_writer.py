"""Writing the tape that sums a graph's values over neurons, and its gradients over samples."""

from collections import Counter, defaultdict
from itertools import accumulate

import numpy as np

from spectralflow_kernels import interpreter as op
from spectralflow_kernels.interpreter import FRAMED, LANES, WIDE, Tape
from spectralflow_kernels.runs import RUN

from .graph import (
    ADD,
    COTANGENT,
    LEAVES,
    MULTIPLY,
    OF_BOTH,
    OF_NEURON,
    OF_SAMPLE,
    SAMPLE,
    TOTAL,
    WEIGHT,
    Graph,
)

Step = tuple[int, ...]  # an operation, the node or the staged row that it gives, and operands
Rows = list[list[int]]  # of nodes, one for each output

_DEEPEST_FACTOR = 8
_NARROW_COST = 0.1  # of an instruction on one vector, or of an operand of a contraction
_SINKS = op.GATHER, op.GATHER_GAPS, op.SUM_OVER_NEURONS, op.COPY  # which give no node
_STAGED_FOR = {WEIGHT: op.NEURONS, SAMPLE: op.SAMPLES, COTANGENT: op.COTANGENTS}
_CHEAP = ADD, MULTIPLY, op.SPREAD, op.WHERE_LESS, op.MAXIMUM, op.ABSOLUTE  # to compute again


def write_tape(
    graph: Graph, values: Rows, gradients: Rows, inputs: int, weights: int, outputs: int, keep: bool
) -> Tape:
    """Either list may be empty. With `keep`, the gradients reuse the values' costly nodes."""
    gathers, results = _sums_over_samples(graph, gradients)
    constants = graph.constant(1), graph.constant(-0.0)  # which `_fuse` brings in
    done = set(constants)
    sections: list[list[Step]] = [[] for _ in range(op.RESULTS + 1)]
    sections[op.NEURONS] += [(op.CONSTANT, node) for node in constants]
    for sinks, of_samples, of_pairs in (
        (_sums_over_neurons(graph, values, weights), op.SAMPLES, op.FORWARD),
        (gathers, op.COTANGENTS, op.BACKWARD),
    ):
        for step in _fuse(graph, _order(graph, sinks, done)):
            kind = OF_BOTH if step[0] in _SINKS else graph.kinds[step[1]]
            home = {OF_SAMPLE: of_samples, OF_BOTH: of_pairs}.get(kind, op.NEURONS)
            sections[_STAGED_FOR.get(step[0], home)].append(step)
        wide = {node for node in done if graph.kinds[node] == OF_BOTH}
        done -= {node for node in wide if not keep or graph.nodes[node][0] in _CHEAP}
    for step in _fuse(graph, _order(graph, results, done)):
        sections[_STAGED_FOR.get(step[0], op.RESULTS)].append(step)
    staged = max(inputs, weights + 1, RUN * outputs, len(results))
    return _allocate(graph, sections, staged, weights, len(results))


def _sums_over_neurons(graph: Graph, values: Rows, weights: int) -> list[Step]:
    """The row after the weights is 1 for a neuron and 0 for padding."""
    steps: list[Step] = []
    for c, (node,) in enumerate(values):
        s, w, both = _factors(graph, node)
        wide = _wide(graph, _product(graph, both + s))
        factor = _product(graph, [*w, graph.node(WEIGHT, weights)])
        steps.append((op.SUM_OVER_NEURONS, c * RUN, wide, factor))
    return steps


def _sums_over_samples(graph: Graph, gradients: Rows) -> tuple[list[Step], list[Step]]:
    """The steps that gather totals, mostly of a shared factor, and those that stage the results."""
    shared: dict[tuple[int, int], list[int]] = defaultdict(list)
    results: list[Step] = []
    for entry, nodes in enumerate(zip(*gradients, strict=True)):
        terms = []
        for c, node in enumerate(nodes):
            if node == graph.constant(0):
                continue
            s, w, both = _factors(graph, node)
            own = _product(graph, [graph.node(COTANGENT, c), *s])
            total = graph.node(TOTAL, entry * len(nodes) + c)
            if gaps := [part for part in both if graph.sides(part, ADD)]:
                both.remove(gaps[-1])
                rest = _wide(graph, _product(graph, [*both, own]))
                shared[op.GATHER_GAPS, rest] += total, *graph.sides(gaps[-1], ADD)
            else:
                shared[op.GATHER, _wide(graph, _product(graph, both))] += total, own
            terms.append(_product(graph, [total, *w]))
        results.append((op.COPY, entry, graph.fold(ADD, terms or [graph.constant(0)])))
    return [(kind, 0, factor, *terms) for (kind, factor), terms in shared.items()], results


def _factors(graph: Graph, node: int) -> list[list[int]]:
    """Those of the sample, of the neuron or neither, and of both."""

    def split(node: int, depth: int) -> list[int]:
        operation, *operands = graph.nodes[node]
        if not depth or graph.kinds[node] != OF_BOTH or operation not in (MULTIPLY, op.DIVIDE):
            return [node]
        first, second = operands
        if operation == op.DIVIDE:
            return [*split(first, depth - 1), graph.node(op.DIVIDE, graph.constant(1), second)]
        return split(first, depth - 1) + split(second, depth - 1)

    factors = split(node, _DEEPEST_FACTOR)
    return [
        [part for part in factors if (graph.kinds[part] or OF_NEURON) == kind]
        for kind in (OF_SAMPLE, OF_NEURON, OF_BOTH)
    ]


def _product(graph: Graph, factors: list[int]) -> int:
    return graph.fold(MULTIPLY, factors or [graph.constant(1)])


def _wide(graph: Graph, node: int) -> int:
    """The node in a wide register. It must not be of the neuron alone."""
    return node if graph.kinds[node] == OF_BOTH else graph.node(op.SPREAD, node)


def _order(graph: Graph, sinks: list[Step], done: set[int]) -> list[Step]:
    """Each of the sinks, after the nodes that it needs and that are not yet `done`."""
    steps: list[Step] = []
    waiting, kinds = sinks[::-1], graph.kinds

    def step_of(node: int) -> Step:
        operation, *operands = graph.nodes[node]
        if operation in LEAVES:
            return operation, node
        if operation in (ADD, MULTIPLY):  # of which the first operand may be of the sample
            operands.sort(key=lambda part: kinds[part] != OF_SAMPLE)
        elif kinds[node] == OF_BOTH and operation not in (op.SPREAD, op.DOT, op.DISTANCE):
            operands = [_wide(graph, p) if kinds[p] == OF_SAMPLE else p for p in operands]
        return operation, node, *operands

    while waiting:  # a long sum is too deep for recursion
        operation, node, *operands = step = waiting[-1]
        if unknown := [part for part in operands if part not in done]:
            waiting += map(step_of, reversed(unknown))
            continue
        waiting.pop()
        if operation in _SINKS:
            steps.append(step)
        elif node not in done:
            steps.append(step)
            done.add(node)
    return steps


def _fuse(graph: Graph, steps: list[Step]) -> list[Step]:
    """x·1 + y and x·y − 0 are exact. A wide product joins the sum or exp that alone uses it."""
    uses, kinds = Counter(part for step in steps for part in step[2:]), graph.kinds
    one, nought = graph.constant(1), graph.constant(-0.0)
    fused: list[Step] = []
    products: dict[int, int] = {}  # where they are in that list
    for operation, node, *operands in steps:
        if operation == op.SPREAD:
            operands += one, nought
        elif operation == MULTIPLY:
            if kinds[node] == OF_BOTH and uses[node] == 1:
                products[node] = len(fused)
            operands.append(nought)
        elif operation == op.EXP:
            at = products.get(operands[0])
            if at is not None and fused[at][0] == op.MULTIPLY_ADD:
                operands, fused[at] = [*fused[at][2:4]], ()
            else:
                operands.append(one)
        elif operation == ADD:
            for other, part in operands, operands[::-1]:
                if part in products and kinds[other] != OF_SAMPLE:
                    operands, fused[products[part]] = [*fused[products[part]][2:4], other], ()
                    break
            else:
                operands.insert(1, one)
        if operation in (ADD, MULTIPLY):
            spreads = (kinds[operands[0]], kinds[node]) == (OF_SAMPLE, OF_BOTH)
            operation = op.SPREAD if spreads else op.MULTIPLY_ADD
        fused.append((operation, node, *operands))
    return [step for step in fused if step]


def _lifetimes(sections: list[list[Step]]) -> list[tuple[Step, bool, list[int]]]:
    """Each step, whether a later section reads its node, and the nodes that it is last to read."""
    readers: dict[int, int] = {}  # the last section to read each node
    found = []
    for section in reversed(range(len(sections))):
        for step in reversed(sections[section]):
            outlives = step[0] not in _SINKS and readers.pop(step[1], section) > section
            ending = [part for part in dict.fromkeys(step[2:]) if part not in readers]
            readers |= dict.fromkeys(ending, section)
            found.append((step, outlives, ending))
    return found[::-1]


def _allocate(
    graph: Graph, sections: list[list[Step]], staged: int, weights: int, entries: int
) -> Tape:
    """A node that outlives its section keeps its register, and the others take turns."""
    places: dict[int, int] = {}
    lasting: set[int] = set()
    free: dict[int, list[int]] = defaultdict(list)  # by flags
    ends, cost = {0: LANES * staged, FRAMED: 0}, 0.0
    code, terms, constants = [], [], [0]
    for (operation, node, *nodes), outlives, ending in _lifetimes(sections):
        operands = [places[part] for part in nodes]
        for part in ending:
            if places[part] not in lasting:
                free[places[part] % LANES].append(places[part])
        if operation in _SINKS:
            target = LANES * node
        else:
            kind = graph.kinds[node]
            flags = WIDE * (kind == OF_BOTH) + FRAMED * (outlives and kind >= OF_NEURON)
            if not free[flags]:
                free[flags].append(ends[flags & FRAMED] + flags)
                ends[flags & FRAMED] += LANES * (LANES if flags & WIDE else 1)
            target = places[node] = free[flags].pop()
            lasting |= {target} if outlives else set()
        cost += (
            1 if target & WIDE or (operation in _SINKS and operation != op.COPY) else _NARROW_COST
        )
        if operation in (op.DOT, op.DISTANCE, op.GATHER, op.GATHER_GAPS):
            factor = operands.pop(0) if operation in _SINKS else 0
            cost += _NARROW_COST * len(operands)
            terms += operands
            operands = [len(terms) - len(operands), len(terms), factor]
        elif operation in _STAGED_FOR:
            operation, operands = op.COPY, [LANES * graph.nodes[node][1]]
        elif operation == op.CONSTANT:
            constants.append(graph.nodes[node][1])
            operands = [len(constants) - 1]
        elif operation == TOTAL:
            operation, operands = op.CONSTANT, [0]
        code.append((operation, target, *operands, 0, 0, 0)[:6])
    instructions, starts, listed, bits = (
        np.array(part, np.int64)
        for part in (code, [0, *accumulate(map(len, sections))], terms, constants)
    )
    sizes = ends[0], ends[FRAMED], weights, entries
    return Tape(instructions, starts, listed, bits.view(np.float64), *sizes, cost)
