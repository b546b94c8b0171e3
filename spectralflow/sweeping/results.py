"""What a case returned, as plain arrays that are cheap to send and need no xarray."""

import sys
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: dict[str, str]


class Failure(NamedTuple):
    message: str
    details: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        report = traceback.TracebackException.from_exception(error)
        return cls(f"{type(error).__name__}: {report}", "".join(report.format()))


Result = dict[str, Variable]
Outcome = Result | Failure


def as_result(returned: Any) -> Result:
    if hasattr(returned, "to_xarray"):
        returned = returned.to_xarray()
    if _is_xarray(returned, "Dataset"):
        return _from_dataset(returned)
    if returned is None:
        raise TypeError("the function returned None; return what the sweep should gather")
    if _is_xarray(returned, "DataArray"):
        is_named = returned.name is not None and returned.name not in returned.coords
        returned = {str(returned.name) if is_named else "value": returned}
    if isinstance(returned, tuple) and len({_kind(item) for item in returned}) > 1:
        raise TypeError("the function returned a tuple of unlike things; return a dict of them")
    if not isinstance(returned, Mapping):
        returned = {"value": returned}
    if not all(isinstance(name, str) for name in returned):
        raise TypeError(f"the keys of a result must be text, not {list(returned)}")
    labelled = {name: item for name, item in returned.items() if _is_xarray(item, "DataArray")}
    result = _from_dataset(sys.modules["xarray"].Dataset(labelled)) if labelled else {}
    for name, item in returned.items():
        if name not in labelled and item is not None:
            if name in result:
                raise ValueError(f"{name!r} is both a key of the result and a coordinate in it")
            values = _array(name, item)
            dims = tuple(f"{name}_axis{axis}" for axis in range(values.ndim))
            result[name] = Variable(dims, values, {})
    return result


def _kind(item: Any) -> tuple[bool, tuple[int, ...]]:
    return isinstance(item, str), getattr(item, "shape", ())


def _is_xarray(item: object, kind: str) -> bool:
    return isinstance(item, getattr(sys.modules.get("xarray"), kind, ()))


def _from_dataset(dataset: Any) -> Result:
    """Attributes that are one number or text become variables, since cases differ in them."""
    result = {
        str(name): Variable((), _array(name, item), {})
        for name, item in dataset.attrs.items()
        if isinstance(item, str | int | float | complex | np.number | np.bool_)
        and not np.asarray(item).dtype.hasobject
    }
    for name, variable in dataset.variables.items():
        attrs = {str(key): item for key, item in variable.attrs.items() if isinstance(item, str)}
        dims = tuple(map(str, variable.dims))
        result[str(name)] = Variable(dims, _array(name, variable.values), attrs)
    return result


def _array(name: str, item: Any) -> NDArray[Any]:
    if np.ma.is_masked(item):
        item = np.ma.filled(item * 1.0, np.nan)
    values = np.array(item)  # a copy, as a thread may use its buffer again
    if values.dtype.kind in "OT" and all(isinstance(entry, str) for entry in values.flat):
        values = np.array(values.tolist(), str)
    if values.dtype.kind not in "biufcU":
        raise TypeError(
            f"{name!r} in the result is a {type(item).__name__} that is neither numbers nor text. "
            "Return a number, an array, a dict of those, or by itself an object with to_xarray()"
        )
    return values.astype(values.dtype.newbyteorder("="), copy=False)
