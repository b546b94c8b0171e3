"""Calling a user's function at every step, where the usual checks would cost more than it does."""

from typing import Any

import numpy as np

from .arrays import Array
from .checks import UserFunction

_DOUBLE = np.dtype(np.float64)


def hot_call(function: UserFunction, n: int, *arguments: Any) -> Array:
    """n values, which may be the function's own array, and need not be finite.

    The caller has silenced NumPy's warnings, and its arguments are read-only or not used again.
    """
    values = function.function(*arguments)
    if type(values) is np.ndarray and values.shape == (n,) and values.dtype is _DOUBLE:
        return values
    return function.with_shape((n,), values)
