"""The user's h(t, x, u, z) along paths, with its derivatives by finite differences.

Calls into Python are what a small step costs. So an h that ignores t sees all times at once where
it can, and is not differentiated in an argument that it ignores.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from spectralflow_kernels.paths import advance_values, nudge

from ..arrays import Array
from ..checks import UserFunction
from .diffusion import over_paths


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


class Source:
    """It is called inside `np.errstate(all="ignore")`, and may return NaN."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = UserFunction("source", function)
        self.uses = frozenset(Arguments._fields)

    def learn_uses(self, at: Arguments) -> None:
        """Find the arguments without which h gives the same values here."""
        expected, ignored = self.values(at), set()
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

    def _call(self, arguments: Any, n: int) -> Array:
        values = self.function.function(*arguments)
        if type(values) is np.ndarray and values.shape == (n,) and values.dtype == np.float64:
            return values
        return self.function.with_shape((n,), values)

    def _retrying(self, job: Callable[[], None]) -> None:
        """A branch of h that is rarely taken may need an argument after all."""
        try:
            job()
        except Exception:
            if len(self.uses) == len(Arguments._fields):
                raise
            self.uses = frozenset(Arguments._fields)
            job()

    def values(self, at: Arguments) -> Array:
        h: Array = np.empty(at.u.shape)

        def job() -> None:
            own, out = at, h
            if "t" not in self.uses:
                own = Arguments(at.t[:1], *(a.reshape(1, -1, *a.shape[2:]) for a in at[1:]))
                out = h.reshape(1, -1)
            for row, arguments in zip(out, zip(*_seen(own, self.uses), strict=True), strict=True):
                row[:] = self._call(arguments, len(row))

        self._retrying(job)
        return h

    def advance(self, at: Arguments, y: Array, gains: Array, dt: float) -> Array:
        """Fill `y[1:]` from `y[0]`, and return h. `at.u` must be a view of `y[:-1]`."""
        steps, n = gains.shape
        if "u" not in self.uses:
            h = self.values(at)
            if "u" not in self.uses:  # still
                advance_values(y, h, gains, dt, 0, steps)
                return h
        h = np.empty_like(gains)

        def job() -> None:
            for step, arguments in enumerate(zip(*_seen(at, self.uses), strict=True)):
                h[step] = self._call(arguments, n)
                advance_values(y, h, gains, dt, step, step + 1)

        self._retrying(job)
        return h

    def slopes_in_u(self, at: Arguments, h: Array, unit: Array) -> Array:
        if "u" not in self.uses:
            return np.zeros_like(h)
        moved = at.u + np.sqrt(self.function.rounding * unit * (np.abs(at.u) + unit))
        return np.asarray((self.values(at._replace(u=moved)) - h) / (moved - at.u))

    def slopes_in_z(self, at: Arguments, h: Array, unit: Array, directions: Array) -> Array:
        """Along one direction for each path, given with shape (1, n, k)."""
        step, moved = math.sqrt(self.function.rounding) * unit, np.empty_like(at.z)
        over_paths(moved.shape, (nudge, at.z, step, directions, moved))
        return (self.values(Arguments(*at[:3], moved)) - h) / step[:, None]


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
