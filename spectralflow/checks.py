"""Turning what users pass into clean values, or into an error that names the cause."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, FloatArray
from .storable import AbsentFunction

_ALWAYS_FITS = 2**25  # bytes
_REAL = float, int, numbers.Real  # the usual kinds are far quicker to test for


def number(
    name: str, value: object, *, above: float | None = None, at_least: float | None = None
) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, not {result}")
    if above is not None and result <= above:
        raise ValueError(f"{name} must be greater than {above:g}, not {result:g}")
    if at_least is not None and result < at_least:
        raise ValueError(f"{name} must be at least {at_least:g}, not {result:g}")
    return result


def whole_number(name: str, value: object, *, at_least: int) -> int:
    """An integer, which may be written as a float such as 1e5."""
    result = number(name, value, at_least=at_least)
    if not result.is_integer():
        raise ValueError(f"{name} must be a whole number, not {result:g}")
    return int(value) if isinstance(value, int | numbers.Integral) else int(result)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def require_memory(what: str, floats: float, remedy: str) -> None:
    """Refuse a job that needs more float64 numbers than this process may still take."""
    needed = 8 * floats
    if needed > _ALWAYS_FITS:
        from .memory import room

        left, limiter = room()
        if needed > left:
            raise ValueError(
                f"{what} would need {needed / 1e9:,.1f} GB of memory, and {limiter} has "
                f"{left / 1e9:,.1f} GB left. {remedy}"
            )


def _floats(name: str, values: object) -> Array:
    if hasattr(values, "_mask") and np.ma.is_masked(values):  # np.ma is slow to import
        raise ValueError(f"{name} has masked entries; remove or fill them")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO" and values is not None:
            return np.array(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    found = "None" if values is None else "text" if array.dtype.kind in "SU" else array.dtype
    hint = "; number classes with np.unique(y, return_inverse=True)[1]" * (name == "y")
    raise TypeError(f"{name} must be real numbers, not {found}{hint}")


def all_finite(values: FloatArray) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # `all` takes twice as long


def real_array(name: str, values: ArrayLike) -> Array:
    """A finite float64 copy, so that later changes to the user's array do not reach us."""
    if isinstance(values, range | np.ndarray):  # either may be far larger than its memory
        size = len(values) if isinstance(values, range) else values.size
        require_memory(name, size, "Give fewer values.")
    array = _floats(name, values)
    if not all_finite(array):
        index = [int(i) for i in np.argwhere(~np.isfinite(array))[0]] if array.ndim else []
        raise ValueError(
            f"{name} must be finite, but {name}{index or ''} is {array[tuple(index)]}; "
            "remove or replace such entries"
        )
    return array


def drop_column_axis(array: Array) -> Array:
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def real_vector(name: str, values: ArrayLike) -> Array:
    """One or more numbers as shape (n,); a column is as good as a row."""
    array = drop_column_axis(np.atleast_1d(real_array(name, values)))
    if array.ndim != 1 or array.size == 0:
        raise ValueError(f"{name} must have shape (n,) with n ≥ 1, not {array.shape}")
    return array


def check_derivative(
    name: str, along: Callable[[float], Array], claimed: Array, rounding: float
) -> None:
    """Hold derivatives to central differences, where the function is finite.

    A few may miss, by falling on a kink. `rounding` is the function's relative precision.
    """
    usual = np.median(np.abs(np.nan_to_num(claimed)))
    for step in 1e-7, 1e-3, 1e-5:  # for functions that are steep, in single precision, or neither
        with np.errstate(all="ignore"):
            above, below = along(step), along(-step)
            measured = (above - below) / (2 * step)
            allowed = 1e-3 * (np.abs(measured) + usual) + 16 * rounding * np.abs(above) / step
            misses = ~(np.abs(measured - claimed) <= allowed)
        if not (defined := np.isfinite(measured)).any():
            raise ValueError(f"the function of {name} is NaN or infinite at ordinary arguments")
        if misses[defined].mean() <= 0.05 and rounding < 1e-3 * step:
            return
    example = np.argmax(misses & defined)
    raise ValueError(
        f"{name} does not match its function: it gives {claimed.flat[example]:.4g} where "
        f"finite differences give {measured.flat[example]:.4g}"
    )


class UserFunction:
    """A user's NumPy callable, with checked results. It pickles even if it is a lambda."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
        self.name, self.function = name, function
        self.rounding = float(np.finfo(np.float64).eps)  # of the results seen so far

    @property
    def is_absent(self) -> bool:
        return isinstance(self.function, AbsentFunction)

    def require(self) -> None:
        if self.is_absent:
            self.function()  # which says how to get it back

    def raw(self, *arguments: FloatArray) -> Any:
        self.require()
        try:
            with np.errstate(all="ignore"):
                return self.function(*(argument.copy() for argument in arguments))
        except (IndexError, TypeError, ValueError) as error:
            error.add_note(
                f"{self.name} is called with NumPy arrays of floats, here of shape "
                f"{' and '.join(str(argument.shape) for argument in arguments)}. Write it with "
                "NumPy functions (np.sin, np.where, astype(int)), or wrap it in np.vectorize."
            )
            if isinstance(error, IndexError) and arguments[0].ndim == 1:
                error.add_note("In one dimension points are (n,). For more, give a domain or dim.")
            raise

    def shaped(self, shape: tuple[int, ...], *arguments: FloatArray) -> Array:
        """The result, which must have this shape or be one number. It may be NaN or infinite."""
        return self.with_shape(shape, self.raw(*arguments))

    def with_shape(self, shape: tuple[int, ...], result: Any) -> Array:
        if type(result) is np.ndarray and result.shape == shape and result.dtype == np.float64:
            return result.copy()  # the usual case, in a fifth of the time
        values = _floats(f"the result of {self.name}", result)
        if values.shape not in ((), shape, (*shape, 1)):
            raise ValueError(f"{self.name} must return shape {shape} here, not {values.shape}")
        if (dtype := np.asarray(result).dtype).kind == "f":
            self.rounding = max(self.rounding, float(np.finfo(dtype).eps))
        return np.full(shape, values) if values.ndim == 0 else values.reshape(shape)

    def unchecked(self, points: FloatArray) -> Array:
        return self.shaped((len(points),), points)

    def __call__(self, points: Array) -> Array:
        values = self.unchecked(points)
        if not (finite := np.isfinite(values)).all():
            first = np.argmin(finite)
            raise ValueError(
                f"{self.name} must be finite, but is {values[first]} at {points[first]}; "
                "define it there too"
            )
        return values

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __repr__(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))
