"""Cross-validating two solutions."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .solution import Solution, matching
from .system import State


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """At each time `t`: the root-mean-square gap between the functions, and W₂ on the circle.

    Networks are compared on the inputs of the first one's risk, and their W₂ is NaN.
    """

    t: Array
    function: Array
    wasserstein: Array

    def __repr__(self) -> str:
        rows = zip(self.t, self.function, self.wasserstein, strict=True)
        header = f"{'t':>10}  {'function':>10}  {'wasserstein':>11}"
        return "\n".join([header, *(f"{t:10.6g}  {gap:10.3e}  {w:11.3e}" for t, gap, w in rows)])


def compare(first: Solution | State, second: Solution | State) -> Comparison:
    """Distances between two solutions at each time that both saved.

    Either may be a single state instead, which is then held against every time of the other.
    """
    for name, given in ("first", first), ("second", second):
        if not isinstance(given, Solution | State):
            raise TypeError(f"{name} must be a solution or a state, not {type(given).__name__}")
    if not isinstance(first, Solution):
        pairs = [(state, first) for state in (second if isinstance(second, Solution) else [second])]
    elif not isinstance(second, Solution):
        pairs = [(state, second) for state in first]
    else:
        matches = zip(first, matching(first.t, second.t), strict=True)
        pairs = [(state, second[index]) for state, index in matches if index >= 0]
    if not pairs:
        raise ValueError("the solutions share no saved time; solve both with the same save_at")
    if type(pairs[0][0]) is not type(pairs[0][1]):
        raise TypeError(
            "a network and a kernel flow cannot be compared; evaluate `function` on both"
        )
    columns = np.array([(state.t, *state._distances(other)) for state, other in pairs]).T
    return Comparison(*columns)
