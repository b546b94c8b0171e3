"""Writing the tape that sums some nodes of a graph, given as a list for each output."""

from collections import Counter, defaultdict

import numpy as np

from spectralflow_kernels import interpreter as op
from spectralflow_kernels.interpreter import LANES, Tape

from .graph import ADD, LEAVES, MULTIPLY, OF_BOTH, OF_NEURON, OF_SAMPLE, TOTAL, Graph

Step = tuple[int, ...]  # an operation, the node or row of the result that it gives, and operands

_DEEPEST_FACTOR = 8
_NARROW_COST = 0.1  # of an instruction on one vector, or of an operand of a contraction


def sum_over_neurons(graph: Graph, nodes: list[list[int]], size: int) -> Tape:
    """The row after the weights is 1 for a neuron and 0 for padding."""
    is_true = graph.node(op.WEIGHT, size)
    sums: list[Step] = [
        (op.SUM_OVER_NEURONS, c, _spread(graph, node), is_true) for c, (node,) in enumerate(nodes)
    ]
    return _allocate(graph, _fuse(graph, _order(graph, sums)), len(nodes))


def sum_over_samples(graph: Graph, nodes: list[list[int]], inputs: int) -> Tape:
    """The cotangents come after the inputs. Factors are sorted by kind, and so mostly shared."""
    steps: list[Step] = []
    shared: dict[int, list[int]] = defaultdict(list)

    def product(factors: list[int]) -> int:
        return graph.fold(MULTIPLY, factors or [graph.constant(1)])

    for c, row in enumerate(nodes):
        for entry, node in enumerate(row):
            if node == graph.constant(0):
                continue
            factors = [graph.node(op.SAMPLE, inputs + c), *_factors(graph, node, _DEEPEST_FACTOR)]
            s, w, both = (
                [part for part in factors if (graph.kinds[part] or OF_NEURON) == kind]
                for kind in (OF_SAMPLE, OF_NEURON, OF_BOTH)
            )
            total = graph.node(TOTAL, len(steps))
            if gaps := [part for part in both if graph.sides(part, ADD)]:
                both.remove(gaps[-1])
                rest = _wide(graph, product([*both, product(s)]))
                steps.append((op.GATHER_GAPS, 0, total, rest, *graph.sides(gaps[-1], ADD)))
            else:
                shared[_wide(graph, product(both))] += total, product(s)
            steps.append((op.EMIT, entry, total, product(w)))
    spare = graph.node(TOTAL, len(steps)), graph.constant(1)
    for factor, pairs in shared.items():
        steps.append((op.GATHER, 0, factor, *pairs, *spare * (-len(pairs) // 2 % op.GROUP)))
    return _allocate(graph, _fuse(graph, _order(graph, steps)), len(nodes[0]))


def _factors(graph: Graph, node: int, depth: int) -> list[int]:
    operation, *operands = graph.nodes[node]
    if not depth or graph.kinds[node] != OF_BOTH or operation not in (MULTIPLY, op.DIVIDE):
        return [node]
    first, second = operands
    if operation == op.DIVIDE:
        return [
            *_factors(graph, first, depth - 1),
            graph.node(op.DIVIDE, graph.constant(1), second),
        ]
    return _factors(graph, first, depth - 1) + _factors(graph, second, depth - 1)


def _wide(graph: Graph, node: int) -> int:
    """The node in a wide register. It must not be of the neuron alone."""
    return node if graph.kinds[node] == OF_BOTH else graph.node(op.SPREAD, node)


def _spread(graph: Graph, node: int) -> int:
    """The node as an operand of an instruction whose lanes are neurons."""
    return graph.node(op.SPREAD, node) if graph.kinds[node] == OF_SAMPLE else node


def _order(graph: Graph, sums: list[Step]) -> list[Step]:
    """Each of the sums, after the nodes that it needs."""
    steps: list[Step] = []
    done, waiting = set(), sums[::-1]

    def step_of(node: int) -> Step:
        operation, *operands = graph.nodes[node]
        if operation in LEAVES:
            return operation, node
        if graph.kinds[node] == OF_BOTH and operation not in (op.SPREAD, op.DOT, op.DISTANCE):
            operands = [_spread(graph, part) for part in operands]
        return operation, node, *operands

    waiting += [step_of(graph.constant(value)) for value in (1, -0.0)]
    while waiting:  # a long sum is too deep for recursion
        operation, node, *operands = step = waiting[-1]
        if unknown := [part for part in operands if part not in done]:
            waiting += map(step_of, reversed(unknown))
            continue
        waiting.pop()
        if _is_sum(operation):
            steps.append(step)
        elif node not in done:
            steps.append(step)
            done.add(node)
    return steps


def _is_sum(operation: int) -> bool:
    return op.GATHER <= operation <= op.EMIT


def _fuse(graph: Graph, steps: list[Step]) -> list[Step]:
    """x·1 + y and x·y − 0 are exact, and a product that only one sum uses becomes part of it."""
    uses = Counter(part for step in steps for part in step[2:])
    one, nought = graph.constant(1), graph.constant(-0.0)
    fused: list[Step] = []
    products: dict[int, int] = {}  # where they are in that list
    for operation, node, *operands in steps:
        if operation == MULTIPLY:
            products[node] = len(fused)
            operands.append(nought)
        elif operation == ADD:
            for other, part in operands, operands[::-1]:
                if part in products and uses[part] == 1 and graph.kinds[part] == graph.kinds[node]:
                    operands, fused[products[part]] = [*fused[products[part]][2:4], other], ()
                    break
            else:
                operands.insert(1, one)
        fused.append(
            (op.MULTIPLY_ADD if operation in (ADD, MULTIPLY) else operation, node, *operands)
        )
    return [step for step in fused if step]


def _allocate(graph: Graph, steps: list[Step], entries: int) -> Tape:
    """What the sample does not change is computed first and kept. Other registers are reused."""
    kinds = graph.kinds
    before = [step for step in steps if not (_is_sum(step[0]) or kinds[step[1]] & OF_SAMPLE)]
    after, known = [step for step in steps if step[0] == op.EMIT], set(before)
    each = [step for step in steps if step[0] != op.EMIT and step not in known]
    uses = Counter(part for step in each for part in step[2:])
    wide, cost = LANES * len(steps), 0.0
    ends = [0, wide]
    places: dict[int, int] = {}
    free: tuple[list[int], list[int]] = [], []
    code, terms, constants = [], [], [0]
    for operation, target, *nodes in before + each + after:
        operands = [places[part] for part in nodes]
        for part in nodes:
            uses[part] -= 1
            if kinds[part] & OF_SAMPLE and not uses[part]:
                free[kinds[part] == OF_BOTH].append(places[part])
        if not _is_sum(operation):
            node, is_wide = target, kinds[target] == OF_BOTH
            if not free[is_wide]:
                free[is_wide].append(ends[is_wide])
                ends[is_wide] += LANES * (LANES if is_wide else 1)
            target = places[node] = free[is_wide].pop()
            operands = operands or [graph.nodes[node][1]]
        cost += 1 if target >= wide or _is_sum(operation) else _NARROW_COST
        if operation in (op.DOT, op.DISTANCE, op.GATHER):
            cost += _NARROW_COST * len(operands)
            terms += operands
            operands = [len(terms) - len(operands), len(terms)]
        elif operation == op.CONSTANT:
            constants += operands
            operands = [len(constants) - 1]
        elif operation == TOTAL:
            operation, operands = op.CONSTANT, [0]
        code.append((operation, target, *operands, 0, 0, 0)[:6])
    instructions, pairs, bits = (np.array(part, np.int64) for part in (code, terms, constants))
    last = len(code) - len(after)
    return Tape(
        instructions, pairs, bits.view(np.float64), len(before), last, wide, ends[1], entries, cost
    )
