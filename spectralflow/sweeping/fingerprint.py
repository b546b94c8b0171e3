"""A hash of what a value or a function holds, which is the same in the next session.

A pickle will not do: it has line numbers and the order of sets, and names a module's functions
without their code.
"""

import dis
import functools
import gc
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..checks import UserFunction
from ..solution import Solution


def fingerprint(value: object) -> str:
    return _digest(value, {}, [])


def _digest(value: Any, seen: dict[int, tuple[object, str]], parents: list[int]) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, complex, str):
        return ascii(value)
    if id(value) in parents:
        return f"{parents[::-1].index(id(value))} levels up"
    if id(value) not in seen:
        if isinstance(value, bytes):
            content = value
        else:
            parts = [_digest(part, seen, [*parents, id(value)]) for part in _parts(value)]
            unordered = isinstance(value, set | frozenset)
            content = ascii([type(value).__name__, sorted(parts) if unordered else parts]).encode()
        seen[id(value)] = value, hashlib.sha256(content).hexdigest()  # alive, so its id stays
    return seen[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple | list | set | frozenset):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if type(value) is np.ndarray:
        content = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [str(value.dtype), value.shape, content]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        if _is_library(value.__module__):
            return [value.__module__, value.__qualname__]
        members = [item for item in vars(value).items() if _is_from_source(*item)]
        return [value.__qualname__, value.__bases__, members]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, UserFunction):
        return [value.function]
    if isinstance(value, Solution):
        return [value.flow, value.method, value.t, value.stats | {"seconds": None}]
    try:
        return _object_parts(value)
    except Exception:  # it cannot be pickled
        return [repr(value)]


def _object_parts(value: Any) -> list[Any]:
    kind = type(value)
    if hasattr(value, "__wrapped__"):  # Numba's and functools' wrappers hold caches
        return [value.__wrapped__]
    if isinstance(value, np.ufunc):
        wrapped = [part for part in gc.get_referents(value) if isinstance(part, FunctionType)]
        return [value.__name__, wrapped]  # from np.frompyfunc
    if isinstance(reduced := value.__reduce_ex__(4), str):
        return [getattr(value, "__module__", None), reduced]
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    if len(parts) > 2 and isinstance(state := parts[2], dict):
        parts[2] = {
            name: member
            for name, member in state.items()
            if not isinstance(getattr(kind, str(name), None), functools.cached_property)
        }
    return parts


def _function_parts(function: FunctionType) -> list[Any]:
    closure = [_contents(cell) for cell in function.__closure__ or ()]
    bound = [closure, function.__defaults__, function.__kwdefaults__]
    if _is_library(function.__module__):
        return [function.__module__, function.__qualname__, bound]
    code = function.__code__
    read = [function.__globals__.get(name) for name in _names(code, "LOAD_GLOBAL", "LOAD_NAME")]
    read += [
        vars(module).get(name)
        for module in [*closure, *read]
        if isinstance(module, ModuleType) and not _is_library(module.__name__)
        for name in _names(code, "LOAD_ATTR", "LOAD_METHOD")
    ]
    return [code, bound, read]


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_from_source(name: str, member: object) -> bool:
    is_internal = name.startswith(("__", "_abc_")) or name == "_value2member_map_"
    return isinstance(member, FunctionType) or not is_internal


@functools.cache
def _is_library(module: str | None) -> bool:
    if str(module).partition(".")[0] in {"spectralflow", "spectralflow_kernels", "builtins"}:
        return True
    file = getattr(sys.modules.get(str(module)), "__file__", None)
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return module != "__main__" and bool(file) and any(map(Path(str(file)).is_relative_to, folders))
