"""Stacking the cases' results into one Dataset."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..checks import require_memory
from .grid import RESERVED, Grid
from .results import Failure, Result, Variable

if TYPE_CHECKING:
    import xarray as xr

Column = dict[int, Variable]  # one variable, in each case that has it


def _columns(results: Mapping[int, Result]) -> dict[str, Column]:
    columns: dict[str, Column] = defaultdict(dict)
    for case in sorted(results):
        for name, variable in results[case].items():
            columns[name][case] = variable
    return dict(columns)


def _form(variable: Variable) -> str:
    kind = "text" if variable.values.dtype.kind == "U" else "numeric"
    return f"{kind} with dimensions {variable.dims}"


def misfits(results: Mapping[int, Result]) -> dict[int, Failure]:
    """The cases that cannot be stacked with the majority."""
    found = {}
    for name, column in _columns(results).items():
        forms = {case: _form(variable) for case, variable in column.items()}
        usual = Counter(forms.values()).most_common(1)[0][0]
        for case, form in forms.items():
            if form != usual:
                found[case] = Failure(f"{name!r} is {form}, but in other cases {usual}")
    return found


def _common_index(dim: str, column: Column, users: set[int]) -> NDArray[Any] | None:
    """Every label along a dimension, or None if the cases can only be matched by position."""
    if set(column) != users or any(variable.dims != (dim,) for variable in column.values()):
        return None
    indexes = [variable.values for variable in column.values()]
    if any(len(np.unique(index)) < len(index) for index in indexes):
        return None
    if all(np.array_equal(index, indexes[0]) for index in indexes):
        return indexes[0]
    labels = np.unique(np.concatenate(indexes))
    if labels.dtype.kind != "f":
        return labels
    # Labels that differ by rounding, such as 0.1 * 3 and 0.3, are kept as the greatest of them.
    merged = labels[np.append(~np.isclose(labels[:-1], labels[1:], rtol=1e-12, atol=0), True)]
    are_apart = all(len(set(merged.searchsorted(index))) == len(index) for index in indexes)
    return merged if are_apart else labels


def _stack(
    name: str,
    grid: Grid,
    column: Column,
    sizes: dict[str, int],
    positions: dict[str, dict[int, NDArray[np.intp]]],
) -> NDArray[Any]:
    dims = next(iter(column.values())).dims
    shape = (*grid.shape, *(sizes[dim] for dim in dims))
    remedy = "Return less from each case, or give the cases the same coordinates."
    require_memory(f"gathering {name!r}", math.prod(shape), remedy)
    dtype = np.result_type(*{variable.values.dtype for variable in column.values()})
    if dtype.kind == "U":
        stacked = np.full(shape, "", object)
    elif sum(variable.values.size for variable in column.values()) == math.prod(shape):
        stacked = np.empty(shape, dtype)
    else:
        stacked = np.full(shape, np.nan, dtype if dtype.kind in "fc" else float)
    for case, (_, values, _) in column.items():
        within = [
            positions[dim][case] if dim in positions else np.arange(size)
            for dim, size in zip(dims, values.shape, strict=True)
        ]
        place: Any = (*grid.place(case), *np.ix_(*within))
        stacked[place] = values if dims else values.item()
    return stacked


def gather(
    grid: Grid, results: Mapping[int, Result], failures: Mapping[int, Failure]
) -> "xr.Dataset":
    """`results` has no misfits. A case that is in neither mapping did not finish."""
    import xarray as xr

    columns = _columns(results)
    sizes: dict[str, int] = defaultdict(int)
    users: dict[str, set[int]] = defaultdict(set)
    for column in columns.values():
        for case, variable in column.items():
            for dim, size in zip(variable.dims, variable.values.shape, strict=True):
                sizes[dim] = max(sizes[dim], size)
                users[dim].add(case)

    taken = {*grid.labels, *RESERVED}

    def unused(name: str) -> str:
        while name in taken:
            name += "_result"
        taken.add(name)
        return name

    dims = {dim: unused(dim) for dim in sizes}
    coordinates: dict[str, Any] = dict(grid.labels)
    positions = {}
    for dim in dims:
        if (index := _common_index(dim, columns.get(dim, {}), users[dim])) is not None:
            column, order = columns.pop(dim), np.argsort(index)
            sizes[dim] = len(index)
            coordinates[dims[dim]] = dims[dim], index, next(iter(column.values())).attrs
            positions[dim] = {
                case: order[np.searchsorted(index, variable.values, sorter=order)]
                for case, variable in column.items()
            }

    variables: dict[str, Any] = {}
    for name, column in columns.items():
        first = next(iter(column.values()))
        stacked = _stack(name, grid, column, sizes, positions)
        variables[unused(name)] = (*grid.labels, *map(dims.get, first.dims)), stacked, first.attrs
    messages = np.full(grid.size, "interrupted", object)
    messages[list(results)] = ""
    messages[list(failures)] = [failure.message for failure in failures.values()]
    variables["failed"] = tuple(grid.labels), (messages != "").reshape(grid.shape)
    variables["failure"] = tuple(grid.labels), messages.reshape(grid.shape)
    return xr.Dataset(variables, coordinates)
