"""Checking the parameters and inputs that users give a network."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import FloatArray
from ..checks import real_array
from .layout import Parameters, Shapes


def checked_parameters(what: str, given: object, shapes: Shapes) -> tuple[Parameters, int | None]:
    """The arrays, and the number of neurons unless each is a single number for all."""
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{what} must be a dict of the arrays {list(shapes)}, not {type(given).__name__}"
        )
    checked, counts = {}, {}
    for name, values in given.items():
        if name not in shapes:
            raise ValueError(f"{what} has {name!r}, but this model's parameters are {list(shapes)}")
        checked[name] = array = real_array(f"{what}[{name!r}]", values)
        if array.ndim:
            shape, counts[name] = shapes[name], len(array)
            fits = array.shape[1:] == shape or {array.shape[1:], shape} == {(), (1,)}
            if not fits or not len(array):
                wanted = f"(m, {shape[0]})" if shape else "(m,)"
                raise ValueError(f"{what}[{name!r}] must have shape {wanted}, not {array.shape}")
            checked[name] = array.reshape(len(array), *shape)
    if len(set(counts.values())) > 1:
        raise ValueError(f"{what} must have one row for each neuron, but the counts are {counts}")
    return checked, next(iter(counts.values()), None)


def require_all(what: str, checked: Parameters, names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in checked]:
        hint = "; if there is no bias, make the model with bias=False" * (missing == ["bias"])
        raise ValueError(f"{what} lacks {missing}{hint}")


def in_precision(name: str, array: FloatArray, dtype: np.dtype[Any]) -> FloatArray:
    if dtype == array.dtype:
        return array
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    if not np.isfinite(converted).all():
        raise ValueError(f"{name} has values too large for {dtype}")
    return converted


def input_rows(
    name: str, x: ArrayLike, inputs: int, dtype: np.dtype[Any]
) -> tuple[FloatArray, bool]:
    """Inputs with shape (n, d), and whether they were given as one point."""
    array = real_array(name, x)
    is_single = array.shape == ((inputs,) if inputs > 1 else ())
    if not (is_single or array.shape[1:] == (inputs,) or (inputs == 1 and array.ndim == 1)):
        raise ValueError(f"{name} must have shape (n, {inputs}), not {array.shape}")
    return in_precision(name, array.reshape(-1, inputs), dtype), is_single
