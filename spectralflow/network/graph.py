"""The arithmetic of a neuron for one sample, with each distinct expression held once."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels import interpreter as op

Nodes = NDArray[np.intp]

ADD, MULTIPLY = -1, -2  # which a tape turns into MULTIPLY_ADD
SAMPLE, COTANGENT, WEIGHT = -3, -4, -5  # numbered entries of these
TOTAL = -6  # a numbered sum over the samples, which starts at 0
OF_SAMPLE, OF_NEURON, OF_BOTH = 1, 2, 3  # the kinds of node, by what they depend on
LEAVES = {
    op.CONSTANT: 0,
    SAMPLE: OF_SAMPLE,
    COTANGENT: OF_SAMPLE,
    WEIGHT: OF_NEURON,
    TOTAL: OF_NEURON,
}
FOREIGN = 0  # the node for all that depends on another sample or neuron than the one followed

_LARGEST_ARRAY = 2**17


class Graph:
    """A node is an operation and its operands, or a leaf and its index or a constant's bits."""

    def __init__(self) -> None:
        self.nodes: list[tuple[int, ...]] = [(TOTAL, -1)]
        self.kinds = [OF_BOTH]
        self.remembered = 0  # entries of arrays
        self.work = 0.0  # the entries that NumPy would have computed for pairs
        self._indices: dict[tuple[int, ...], int] = {}
        self._results: dict[Any, Nodes] = {}

    def node(self, operation: int, *operands: int) -> int:
        if (kind := LEAVES.get(operation)) is None:
            if FOREIGN in operands:
                return FOREIGN
            kind = OF_BOTH if operation == op.SPREAD else 0
            for part in operands:
                kind |= self.kinds[part]
        if (index := self._indices.get(expression := (operation, *operands))) is None:
            index = len(self.kinds)  # which grows last, in case of Ctrl-C
            self.nodes[index:], self.kinds[index:] = [expression], [kind]
            self._indices[expression] = index
        return index

    def constant(self, value: float) -> int:
        return self.node(op.CONSTANT, np.float64(value).view(np.int64).item())

    def count(self, nodes: Nodes, share: float) -> None:
        if self.kinds[nodes.item(0)] == OF_BOTH:
            self.work += share * nodes.size

    def sides(self, node: int, operation: int) -> tuple[int, ...]:
        """(s, w), if the node is this operation on one of the sample and one of the neuron."""
        own, *operands = self.nodes[node]
        if own == operation:
            s, w = sorted(operands, key=self.kinds.__getitem__)
            if (self.kinds[s], self.kinds[w]) == (OF_SAMPLE, OF_NEURON):
                return s, w
        return ()

    def _gap(self, node: int) -> tuple[int, ...]:
        """(s, w), if the node is (s + w)²."""
        operation, first, *others = self.nodes[node]
        return self.sides(first, ADD) if operation == MULTIPLY and others == [first] else ()

    def fold(self, operation: int, terms: list[int]) -> int:
        """Scalar products and squared distances each become one node."""
        if FOREIGN in terms:
            return FOREIGN
        if operation == ADD:
            if all(pairs := [self.sides(term, MULTIPLY) for term in terms]):
                return self.node(op.DOT, *[side for pair in pairs for side in pair])
            if all(pairs := [self._gap(term) for term in terms]):
                return self.node(op.DISTANCE, *[side for pair in pairs for side in pair])
        return functools.reduce(functools.partial(self.node, operation), terms)

    def apply(self, operation: int, *operands: Nodes, along_last: bool = False) -> Nodes:
        """To each entry, or to fold the last axis. Whole results are remembered too."""
        key = operation, along_last, *[(part.shape, part.tobytes()) for part in operands]
        if (result := self._results.get(key)) is None:
            if (size := np.broadcast(*operands).size) > _LARGEST_ARRAY:
                raise MemoryError("too much to trace")
            if along_last:
                *shape, length = operands[0].shape
                rows = operands[0].reshape(-1, length).tolist()
                found = np.reshape([self.fold(operation, row) for row in rows], shape)
            else:
                each = np.frompyfunc(functools.partial(self.node, operation), len(operands), 1)
                found = np.asarray(each(*operands))
            result = self._results[key] = np.array(found, np.intp)
            self.remembered += size
        return result.copy()
