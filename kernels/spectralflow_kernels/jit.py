"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload_method, register_jitable
from numpy.typing import NDArray

from .collector import no_collection

Array = NDArray[np.float64]
FloatArray = NDArray[Any]  # float64 or float32
Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "fastmath": {"contract"},  # fused multiply-add only: NaN checks and summation order stay
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # counting references to the arrays would cost as much as a small step
}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile a function that both Python and other kernels call, and cache it on disk."""
    # Numba names its cache after the function, and would miss an edit to a callee's file.
    function.__qualname__ += f"_{_VERSION}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder: compile in each process instead
        compiled.enable_caching()
    compiled.compile = no_collection()(compiled.compile)  # which loads from the cache too
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function once for all the kernels that call it."""
    return cast(Function, register_jitable(**OPTIONS | {"forceinline": False})(function))


def tuple_method(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a NamedTuple's method. Decorates a chooser from types to the function.

    It is registered for all tuples, so that a NamedTuple's field of that name comes first.
    """
    options = {"jit_options": OPTIONS, "strict": False}
    return cast(Callable[..., Any], overload_method(numba.types.BaseTuple, name, **options))
