"""Giving a loaded solution back the user's own flow, if it is the one that was solved."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..errors import SolveError
from ..integrator import Integrator
from ..solution import Solution
from ..system import Flow
from .dataset import read_states, variables
from .settings import differences, user_functions


def with_flow(solution: Solution, flow: Flow) -> Solution:
    if not isinstance(flow, Flow):
        raise TypeError(f"flow must be a flow such as sf.KernelFlow, not {flow!r}")
    if flow is solution.flow:
        return solution
    if mismatch := next(differences(solution.flow, flow, "flow"), None):
        raise ValueError(f"the flow does not match the saved run: {mismatch}")
    arrays = {name: array for name, (_, array) in variables(solution).items()}
    states = read_states(flow, solution.method, arrays)
    reunited = Solution(flow, solution.method, states, dict(solution.stats), solution._checkpoint)
    names = dict.fromkeys(function.name for function in user_functions(flow))
    if names and (mismatch := next(_changed_behaviour(reunited), None)):
        raise ValueError(
            f"the flow does not match the saved run: it gives another {mismatch}. "
            f"Check {', '.join(names)}."
        )
    return reunited


def _changed_behaviour(solution: Solution) -> Iterator[str]:
    """Functions cannot be compared, but what they computed in the run can."""
    tolerance = math.sqrt(np.finfo(solution.stats.get("dtype", "float64")).eps)

    def differs(stored: ArrayLike, fresh: ArrayLike, *scales: ArrayLike) -> bool:
        scale = sum(np.linalg.norm(np.ravel(part)) for part in scales)
        return not np.linalg.norm(np.ravel(np.subtract(stored, fresh))) <= tolerance * scale

    if len(solution):
        ends = list(solution)[:: max(1, len(solution) - 1)]  # which may be one state
        stored = [vars(state).pop("risk") for state in ends]
        if differs(stored, [state.risk for state in ends], stored):
            yield "risk"
    if (checkpoint := solution._checkpoint) is not None:
        integrator = Integrator(solution.flow, solution.method, checkpoint.stepping, 0.0)
        try:
            cursor = integrator.adopted(checkpoint.cursor)
            first, last = integrator.begin(), integrator.evaluated(cursor)
        except SolveError:
            yield "velocity"
            return
        if differs(checkpoint.origin, first.digest, first.digest):
            yield "initial state"
        if differs(cursor.rows[1], last.rows[1], first.rows[1], last.rows[1]):
            yield "velocity"
