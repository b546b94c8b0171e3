"""Storable objects as JSON text beside some arrays, and back."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ..checks import UserFunction
from ..storable import CLASSES, AbsentFunction, Storable

_INLINE_SIZE = 256  # a NetCDF variable costs as much time as many more numbers in text
_DTYPES = ("float32", "float64", "complex128", "int64")


def _is_ours(value: object) -> TypeGuard[Storable]:
    return CLASSES.get(type(value).__name__) is type(value)


def encode(settings: Mapping[str, Any]) -> tuple[str, dict[str, NDArray[Any]]]:
    """The text, and the large arrays that it names. Complex numbers become pairs."""
    arrays: dict[str, NDArray[Any]] = {}
    seen: dict[int, tuple[int, object]] = {}  # holding each object keeps its id unique

    def describe(value: object) -> Any:
        if isinstance(value, np.dtype):
            return {"type": "dtype", "name": value.name}
        if isinstance(value, UserFunction):
            return {"type": "function", "name": repr(value)}
        if isinstance(value, np.ndarray):
            real = value[..., None].view(np.float64) if value.dtype.kind == "c" else value
            head = {"type": "array", "dtype": value.dtype.name, "shape": value.shape}
            if value.size <= _INLINE_SIZE:
                return head | {"values": real.ravel().tolist()}
            arrays[name := f"setting_{len(arrays)}"] = real
            return head | {"variable": name}
        if not _is_ours(value):
            raise TypeError(
                f"{type(value).__name__} is not one of spectralflow's own classes, so a file "
                "cannot describe it; keep the results with to_xarray().to_netcdf(path)"
            )
        if id(value) in seen:
            return {"type": "same", "id": seen[id(value)][0]}
        if isinstance(own := value._settings(), str):
            return own
        seen[id(value)] = len(seen), value
        return {"type": type(value).__name__, "id": len(seen) - 1, **own}

    return json.dumps(settings, default=describe, check_circular=False), arrays


def decode(text: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """Only the constructors of `CLASSES` are called, on plain values."""
    built: dict[int, Storable] = {}

    def build(entry: dict[str, Any]) -> Any:
        match entry.pop("type", None):
            case None:
                return entry
            case "dtype":
                return _dtype(entry["name"])
            case "function":
                return AbsentFunction(str(entry["name"]))
            case "array":
                dtype = _dtype(entry["dtype"])
                given = arrays[entry["variable"]] if "variable" in entry else entry["values"]
                real = np.ascontiguousarray(given, np.zeros(0, dtype).real.dtype)
                return real.view(dtype).reshape(entry["shape"])
            case "same":
                return built[entry["id"]]
            case name:
                number = entry.pop("id")
                built[number] = CLASSES[name]._from_settings(entry)
                return built[number]

    return dict(json.loads(text, object_hook=build))


def _dtype(name: str) -> np.dtype[Any]:
    if name not in _DTYPES:
        raise ValueError(f"unknown dtype {name!r}")
    return np.dtype(name)


def _parts(value: object) -> dict[str, Any] | None:
    if _is_ours(value) and isinstance(own := value._settings(), dict):
        return {name: part for name, part in own.items() if name not in value._uncompared}
    if isinstance(value, list | tuple):
        return {str(index): part for index, part in enumerate(value)}
    return value if isinstance(value, dict) else None


def user_functions(value: object) -> Iterator[UserFunction]:
    if isinstance(value, UserFunction):
        yield value
    for part in (_parts(value) or {}).values():
        yield from user_functions(part)


def differences(stored: Any, given: Any, place: str) -> Iterator[str]:
    """Where two objects differ by more than rounding. Any two users' functions count as equal."""
    first, second = _parts(stored), _parts(given)
    if isinstance(stored, np.ndarray) and isinstance(given, np.ndarray):
        if not _close(stored, given):
            yield f"{place} has other values"
    elif type(stored) is not type(given):
        yield f"{place} is {_brief(given)}, not {_brief(stored)}"
    elif first is not None and second is not None:
        for name in first | second:
            yield from differences(first.get(name), second.get(name), f"{place}.{name}")
    elif not isinstance(stored, UserFunction) and stored != given:
        yield f"{place} is {given!r}, not {stored!r}"


def _brief(value: object) -> str:
    return "an array" if isinstance(value, np.ndarray) else repr(value)[:80]


def _close(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.dtype.kind == "c" and first.ndim == second.ndim == 1:  # rounding decides its length
        size = max(len(first), len(second))
        first, second = (np.pad(series, (0, size - len(series))) for series in (first, second))
    limit = 1e-12 * np.abs(first).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, 0, limit, equal_nan=True)
