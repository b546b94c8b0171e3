"""A solution as an xarray Dataset, and its states from the Dataset's arrays."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..methods import Method
from ..solution import Solution
from ..system import Flow, State, Variables

if TYPE_CHECKING:
    import xarray

_version = cache(version)  # it searches the disk
_DIAGNOSTICS = ("risk", "risk_error", "test_risk", "energy")


def variables(solution: Solution) -> Variables:
    result: Variables = {"t": (("t",), solution.t)}
    if len(solution):
        for name in _DIAGNOSTICS:
            if (values := getattr(solution, name, None)) is not None:
                result[name] = ("t",), values
        result |= solution[0]._variables(list(solution))
    return result


def attributes(solution: Solution) -> dict[str, Any]:
    return {
        "flow": repr(solution.flow),
        "method": repr(solution.method),
        **{name: value for name, value in solution.stats.items() if value is not None},
        "spectralflow_version": _version("spectralflow"),
    }


def to_dataset(solution: Solution) -> "xarray.Dataset":
    import xarray

    return xarray.Dataset(variables(solution), attrs=attributes(solution))


def read_states(flow: Flow, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
    """The diagnostics are taken as stored, since they may need a function that is absent."""
    if not len(arrays["t"]):
        return []
    if not np.all(np.diff(arrays["t"]) > 0):
        raise ValueError("its times do not increase")
    states = flow.restore(method, arrays)
    for name in arrays.keys() & _DIAGNOSTICS:
        for state, value in zip(states, arrays[name].tolist(), strict=True):
            vars(state)[name] = value
    return states
