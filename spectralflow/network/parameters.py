"""Checking the parameters and inputs that users give a network."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import FloatArray
from ..checks import all_finite, real_array
from .layout import Parameters
from .structure import Structure


def checked_parameters(
    what: str, given: object, structure: Structure
) -> tuple[Parameters, int | None]:
    """The arrays, and the number of neurons unless each is a single number for all."""
    names = structure.names
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict of the arrays {names}, not {type(given).__name__}")
    checked, counts = {}, {}
    for name, values in given.items():
        if name not in names:
            raise ValueError(f"{what} has {name!r}, but this model's parameters are {names}")
        checked[name] = array = real_array(label := f"{what}[{name!r}]", values)
        if array.ndim:
            checked[name], counts[name] = _shaped(label, array, structure, name)
    if len(set(counts.values())) > 1:
        raise ValueError(f"{what} must have one row for each neuron, but the counts are {counts}")
    return checked, next(iter(counts.values()), None)


def _shaped(label: str, array: FloatArray, structure: Structure, name: str) -> tuple[Any, int]:
    """A column is as good as a vector, and one layer's neurons stand for those of all alike."""
    share, layers = structure.share(name), structure.layers(name)
    leading = layers if array.ndim == len(layers) + 1 + len(share) else ()
    m, rest = array.shape[len(leading)], array.shape[len(leading) + 1 :]
    fits = rest == share or {rest, share} == {(), (1,)}
    if not (m and fits and array.shape[: len(leading)] == leading):
        wanted = str((*layers, "m", *share)).replace("'", "")
        raise ValueError(f"{label} must have shape {wanted}, not {array.shape}")
    array = array.reshape(*leading, m, *share)
    return array if leading == layers else np.stack([array] * layers[0]), m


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
    name: str, x: ArrayLike, inputs: int, dtype: np.dtype[Any], *, may_borrow: bool = False
) -> tuple[FloatArray, bool]:
    """Inputs with shape (n, d), and whether they were given as one point."""
    if may_borrow and type(x) is np.ndarray and x.dtype == dtype and x.flags.carray:
        array = x if all_finite(x) else real_array(name, x)
    else:
        array = real_array(name, x)
    is_single = array.shape == ((inputs,) if inputs > 1 else ())
    if not (is_single or array.shape[1:] == (inputs,) or (inputs == 1 and array.ndim == 1)):
        raise ValueError(f"{name} must have shape (n, {inputs}), not {array.shape}")
    return in_precision(name, array.reshape(-1, inputs), dtype), is_single
