"""Cross-validating two solutions."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .solution import Solution, matching
from .system import State


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Three distances at each time `t`. Those that do not apply are NaN, and are not printed.

    `function` is the root-mean-square gap between the functions: over a torus, at both clouds'
    particles in space, or on the inputs of the first network's risk. `wasserstein` is W₂, in one
    dimension. `marginals` is the root of the sum over the axes of the marginals' W₂², which is at
    most W₂, and equal to it for product measures.
    """

    t: Array
    function: Array
    wasserstein: Array
    marginals: Array

    def __repr__(self) -> str:
        names = ["function", "wasserstein", "marginals"]
        names = [name for name in names if np.isfinite(getattr(self, name)).any()][:2]
        lines = [f"{'t':>10}" + "".join(f"{name:>13}" for name in names)]
        for t, *row in zip(self.t, *(getattr(self, name) for name in names), strict=True):
            lines.append(f"{t:10.6g}" + "".join(f"{value:13.3e}" for value in row))
        return "\n".join(lines)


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
            "a network, a flow on a torus and one in space cannot be compared with each other; "
            "evaluate `function` on both"
        )
    columns = np.array([(state.t, *state._distances(other)) for state, other in pairs]).T
    return Comparison(*columns)
