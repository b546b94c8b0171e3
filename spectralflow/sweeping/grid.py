"""The cases of a sweep: their arguments, labels and identities."""

import itertools
import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..checks import whole_number
from .fingerprint import fingerprint

MOST_CASES = 10**6  # each costs some milliseconds, and a file in a store
RESERVED = "failed", "failure"
_TOO_MANY = f"a sweep takes at most {MOST_CASES:,}. Use fewer values, or loop inside the function"


class Axis:
    """One parameter's values. Those in a dict are labelled by its keys."""

    def __init__(self, name: str, given: Any) -> None:
        is_single = isinstance(given, str | bytes) or getattr(given, "ndim", None) == 0
        if is_single or not isinstance(given, Iterable):
            raise TypeError(f"{name} needs a list of values, such as [{given!r}]")
        values = given.values() if isinstance(given, Mapping) else given
        self.name, self.values = name, list(itertools.islice(values, MOST_CASES + 1))
        self._names = list(given) if isinstance(given, Mapping) else self.values
        if not self.values:
            raise ValueError(f"{name} has no values")
        if len(self.values) > MOST_CASES:
            raise ValueError(f"{name} has too many values: {_TOO_MANY}")

    def labels(self) -> NDArray[Any]:
        names = [_plain(name) for name in self._names]
        kinds = {type(name) for name in names}
        if kinds == {bool} or kinds <= {int, float, complex}:
            labels = np.array(names)
            if not labels.dtype.hasobject and len(set(labels.tolist())) == len(names):
                return labels
        texts = [_text(name) for name in names]
        counts = Counter(texts)
        return np.array([f"{s} #{n}" if counts[s] > 1 else s for n, s in enumerate(texts)], object)

    def identities(self) -> list[str]:
        found: dict[str, object] = {}
        for value in map(_plain, self.values):
            whole = isinstance(value, float) and value.is_integer()  # 2.0 is the case 2
            if (identity := fingerprint(int(value) if whole else value)) in found:
                raise ValueError(f"{self.name} has the value {_text(value)} twice")
            found[identity] = value
        return list(found)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    if type(value).__repr__ is object.__repr__:
        text = type(value).__name__
    return " ".join(str(getattr(value, "__name__", text)).split())


class Grid:
    """Every combination of the axes' values, numbered with the last axis varying fastest."""

    def __init__(self, parameters: Mapping[str, Any], seeds: int | Iterable[int] | None) -> None:
        if not isinstance(parameters, Mapping) or not all(isinstance(n, str) for n in parameters):
            raise TypeError('grid must be a dict from names to values, such as {"m": [10, 100]}')
        if taken := [name for name in RESERVED if name in parameters]:
            raise ValueError(f"the result uses the name {taken[0]!r}; rename that parameter")
        axes = [Axis(name, values) for name, values in parameters.items()]
        if seeds is not None:
            if "seed" in parameters:
                raise ValueError("give either seeds or a parameter named 'seed', not both")
            axes.append(_seed_axis(seeds))
        if not axes:
            raise ValueError("there is nothing to sweep over; give a parameter or seeds")
        self.shape = tuple(len(axis.values) for axis in axes)
        self.size = math.prod(self.shape)
        if self.size > MOST_CASES:
            raise ValueError(f"the grid has {self.size:,} cases, and {_TOO_MANY}")
        self._identities = {axis.name: axis.identities() for axis in axes}
        self.values = {axis.name: axis.values for axis in axes}
        self.labels = {axis.name: axis.labels() for axis in axes}

    def place(self, case: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(case, self.shape)))

    def _pick(self, table: Mapping[str, Any], case: int) -> dict[str, Any]:
        return {name: table[name][n] for name, n in zip(table, self.place(case), strict=True)}

    def arguments(self, case: int) -> dict[str, Any]:
        return self._pick(self.values, case)

    def identity(self, case: int) -> str:
        """The same for the same arguments, in any grid."""
        return fingerprint(sorted(self._pick(self._identities, case).items()))[:32]

    def describe(self, case: int) -> str:
        return ", ".join(f"{name}={label}" for name, label in self._pick(self.labels, case).items())


def _seed_axis(seeds: Any) -> Axis:
    if isinstance(seeds, numbers.Number):
        seeds = range(whole_number("seeds", seeds, at_least=1))
    axis = Axis("seed", seeds)
    axis.values[:] = [whole_number("a seed", seed, at_least=0) for seed in axis.values]
    return axis
