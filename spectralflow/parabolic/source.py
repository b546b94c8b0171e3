"""The user's h(t, x, u, z) along paths, with its derivatives by finite differences.

Calls into Python are what a small step costs. So an h that ignores t sees all times at once where
it can, and is not differentiated in an argument that it ignores.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from spectralflow_kernels.paths import advance_value

from ..arrays import Array
from ..checks import UserFunction
from ..hot_calls import hot_call

Result = TypeVar("Result")


class Arguments(NamedTuple):
    """Each has a first axis for the time, and all but t a second for the path."""

    t: Array
    x: Array
    u: Array
    z: Array


class _Withheld:
    """Stands for an argument that h has not needed so far. Any use of it raises."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this argument was withheld")

    __array__ = __bool__ = __eq__ = __ne__ = __hash__ = __format__ = _refuse


class Along:
    """Arguments whose arrays are refilled for each batch, so h's views of them are made once."""

    def __init__(self, at: Arguments) -> None:
        self.at = at
        self._calls: dict[tuple[frozenset[str], bool], list[tuple[Any, ...]]] = {}

    def calls(self, uses: frozenset[str], at_once: bool = False) -> list[tuple[Any, ...]]:
        """What to give h at each time, or in one call for all times."""
        if (uses, at_once) not in self._calls:
            at = self.at
            if at_once:
                at = Arguments(at.t[:1], *(a.reshape(1, -1, *a.shape[2:]) for a in at[1:]))
            self._calls[uses, at_once] = list(zip(*_seen(at, uses), strict=True))
        return self._calls[uses, at_once]


class Source:
    """It is called inside `np.errstate(all="ignore")`, and may return NaN."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = UserFunction("source", function)
        self.uses = frozenset(Arguments._fields)
        self._keeps = False  # its arguments, as a cache does; then it needs copies of them

    def learn_uses(self, at: Arguments) -> None:
        """Find the arguments without which h gives the same values here, and if it keeps any."""
        lent = Arguments(*map(np.array, at))
        expected, ignored, loans = self.values(Along(lent)), set(), list(map(weakref.ref, lent))
        del lent
        self._keeps |= any(loan() is not None for loan in loans)
        for name in at._fields:
            given = _seen(at, frozenset(at._fields) - {name})
            try:
                found = [self.function.function(*own) for own in zip(*given, strict=True)]
                if all(np.all(np.ravel(a) == b) for a, b in zip(found, expected, strict=True)):
                    ignored.add(name)
            except Exception:  # whatever the user's code makes of a withheld argument
                continue
        self.uses -= ignored

    def checked(self, t: Any, x: Array, u: Array, z: Array) -> Array:
        """h at one time, refused by name unless it is finite."""
        at = Arguments(np.array([t]), x[None], u[None], z[None])
        values = self.function.shaped(u.shape, *(own[0] for own in _seen(at, at._fields)))
        if fault := first_fault(at, values[None]):
            raise ValueError(f"source must be finite, but {fault}")
        return values

    def trying(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Do a job that calls h, and if it fails do it again with all the arguments.

        A branch of h that is rarely taken may need one after all.
        """
        try:
            return job(*arguments)
        except Exception:
            if len(used := self.uses) == len(Arguments._fields):
                raise
        self.uses = frozenset(Arguments._fields)
        try:
            return job(*arguments)
        except Exception:
            self.uses = used
            raise

    def values(self, along: Along) -> Array:
        h: Array = np.empty(along.at.u.shape)
        calls = along.calls(self.uses, at_once="t" not in self.uses)
        given = map(_copies, calls) if self._keeps else calls
        for row, arguments in zip(h.reshape(len(calls), -1), given, strict=True):
            row[:] = hot_call(self.function, len(row), *arguments)
        return h

    def advance(self, along: Along, y: Array, h: Array, gains: Array, dt: float) -> None:
        """Fill `y[1:]` from `y[0]`, and h. The argument u must be a view of `y[:-1]`."""
        calls = along.calls(self.uses, at_once=self.uses.isdisjoint("tu"))
        n = h.size // len(calls)
        for step, arguments in enumerate(map(_copies, calls) if self._keeps else calls):
            advance_value(y, h, gains, dt, step, hot_call(self.function, n, *arguments))


def _copies(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(own.copy() if isinstance(own, np.ndarray) else own for own in arguments)


def _seen(at: Arguments, uses: Any) -> list[Any]:
    """Each argument as h sees it at each time: read-only, with no axis of length 1."""
    seen: list[Any] = []
    for name, values in zip(at._fields, at, strict=True):
        if name in uses:
            view = values[..., 0] if values.shape[2:] == (1,) else values.view()
            view.flags.writeable = False
            seen.append(view)
        else:
            seen.append([_Withheld()] * len(values))
    return seen


def first_fault(at: Arguments, h: Array) -> str | None:
    """Where h is first not finite, in words."""
    if not len(faults := np.argwhere(~np.isfinite(h))):
        return None
    place = tuple(faults[0])
    sizes = f"‖x‖ = {np.linalg.norm(at.x[place]):.4g}, ‖z‖ = {np.linalg.norm(at.z[place]):.4g}"
    return f"is {h[place]} at t = {at.t[place[0]]:.4g}, u = {at.u[place]:.4g}, {sizes}"
