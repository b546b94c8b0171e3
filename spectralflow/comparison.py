"""Cross-validating two solutions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .arrays import Array
from .solution import Solution, matching
from .system import State


class Comparison:
    """Three distances at each time `t`. Those that do not apply are NaN, and are not printed.

    `function` is the root-mean-square gap between the functions: over a torus, at both clouds'
    particles in space, or on the inputs of the first network's risk. `wasserstein` is W₂, in one
    dimension. `marginals` is the root of the sum over the axes of the marginals' W₂², which is at
    most W₂, and equal to it for product measures. These two are computed when first read.
    """

    def __init__(self, pairs: Sequence[tuple[State, State]]) -> None:
        self._pairs = pairs
        self.t: Array = np.array([state.t for state, _ in pairs], dtype=np.float64)
        self.function: Array = np.array([state._function_gap(other) for state, other in pairs])

    @cached_property
    def _by_axis(self) -> Array:
        return np.array([state._marginal_gaps(other) for state, other in self._pairs])

    @property
    def wasserstein(self) -> Array:
        return self.marginals if self._by_axis.shape[1] == 1 else np.full(len(self.t), np.nan)

    @property
    def marginals(self) -> Array:
        return np.asarray(np.linalg.norm(self._by_axis, axis=1))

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
    return Comparison(pairs)
