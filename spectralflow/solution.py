"""A run's states over time."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array
from .checks import number
from .integrator import Cursor
from .methods import Method
from .storable import Storable
from .storage.atomic import PathLike, as_path
from .system import Flow, State, Stepping, require_room_over_time

if TYPE_CHECKING:
    import xarray

SAME_TIME = 1e-12  # relative; 0.1 * 3 is the time 0.3


def matching(times: Array, saved: Array) -> NDArray[np.intp]:
    """For each time, its index in the increasing array `saved`, or −1."""
    index = np.searchsorted(saved, times * (1 - SAME_TIME))
    found = np.append(saved, np.inf)[index]
    return np.where(np.abs(found - times) <= SAME_TIME * times, index, -1)


@dataclass(frozen=True)
class Checkpoint(Storable):
    """Where `resume` goes on from: the last whole step, which is at or before `reached`."""

    stepping: Stepping
    cursor: Cursor
    reached: float
    origin: Array  # the digest of the first cursor
    t_end: float
    pending: Array  # the times still to be saved
    every: float | None = None  # the seconds between writes, in a file that a run keeps up


class Solution:
    """The saved states of a run.

    Every member of a state (`risk`, `function(x)`, `density(w)`, `particles`, …) is a member of
    the solution too, with time as its first axis. `solution[i]` and `solution.at(t)` give one
    state. `stats` records what the solver did.
    """

    def __init__(
        self,
        flow: Flow,
        method: Method,
        states: Sequence[State],
        stats: dict[str, Any],
        checkpoint: Checkpoint | None,
    ) -> None:
        self.flow, self.method, self.stats = flow, method, stats
        self._states, self._checkpoint = tuple(states), checkpoint

    @property
    def t(self) -> Array:
        """The saved times."""
        return np.array([state.t for state in self._states], dtype=np.float64)

    def at(self, t: float) -> Any:
        """The state at a saved time."""
        t, times = number("t", t), self.t
        if (index := int(matching(np.array([t]), times)[0])) < 0:
            nearest = f"; the nearest is {times[np.abs(times - t).argmin()]}" if len(self) else ""
            raise ValueError(f"t = {t:g} was not in save_at{nearest}")
        return self._states[index]

    def to_xarray(self) -> "xarray.Dataset":
        """The saved states, risks and energies over `t`, with the stats as attributes."""
        from .storage.dataset import to_dataset

        return to_dataset(self)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file for `sf.load` and `sf.resume`. It replaces `path` all at once."""
        from .storage.files import write

        write(self, as_path("path", path))

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._states)

    def __getitem__(self, index: int | slice) -> Any:
        """One state, or for a slice a solution with fewer times, which cannot be resumed."""
        if isinstance(index, slice):
            if (index.step or 1) < 0:
                raise ValueError("a solution's times must increase; use reversed(solution)")
            return Solution(self.flow, self.method, self._states[index], dict(self.stats), None)
        return self._states[operator.index(index)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not self._states:
            raise AttributeError(f"this solution has no {name}: the run saved no state")
        # A state's class may have a quicker way for many states, which gives None where it has not.
        at_once = getattr(self._states[0], f"_{name}_over_time", lambda *_, **__: None)
        if not callable(member := getattr(self._states[0], name)):
            values = at_once(self._states)
            return self._stack(operator.attrgetter(name)) if values is None else values

        @functools.wraps(member)
        def over_time(*arguments: Any, **options: Any) -> Any:
            if (values := at_once(self._states, *arguments, **options)) is not None:
                return values
            return self._stack(operator.methodcaller(name, *arguments, **options))

        return over_time

    def _stack(self, read: Callable[[State], Any]) -> Any:
        first, count = read(self._states[0]), len(self._states)
        parts = first.values() if isinstance(first, dict) else [first]
        require_room_over_time(count, sum(getattr(part, "nbytes", 0) for part in parts) / 8)
        values = [first, *map(read, self._states[1:])]
        if isinstance(values[0], dict):
            return {name: np.array([value[name] for value in values]) for name in values[0]}
        return None if values[0] is None else np.array(values)

    def __dir__(self) -> list[str]:
        shared = [name for state in self._states[:1] for name in dir(state) if name[0] != "_"]
        return sorted({*super().__dir__(), *shared})

    def __repr__(self) -> str:
        lines = [f"Solution of {self.flow!r}", f"  method: {self.method!r}"]
        if self._states:
            first, last = self._states[0], self._states[-1]
            lines.append(f"  saved:  {len(self)} times from {first.t:g} to {last.t:g}")
            lines.append(f"  risk:   {first.risk:.4g} → {last.risk:.4g}")
        stats = (
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.stats.items()
        )
        return "\n".join([*lines, f"  stats:  {', '.join(stats)}"])


def require_states(solution: Solution) -> None:
    if not isinstance(solution, Solution):
        raise TypeError(f"expected the result of sf.solve, not {type(solution).__name__}")
    if not len(solution):
        raise ValueError("this solution has no saved state")
