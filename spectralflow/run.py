"""One call of `solve` or `resume`: saving, the callback, progress, and what survives a stop."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spectralflow_kernels import runge_kutta as rk

from .arrays import Array
from .errors import Interrupted
from .integrator import Integrator
from .progress import Progress
from .solution import SAME_TIME, Checkpoint, Solution
from .system import State

Callback = Callable[[Any], object]

_FALSE_REST = (
    "the run ended at rest, but at an unstable state, which it cannot leave by symmetry. "
    "Solve flow.perturbed(), or move the particles a little, to see where it goes."
)
_STRAYED = "the run ended far worse than it started. Give a smaller dt, or resume it to go on."


@dataclass(frozen=True)
class Journal:
    """A file that a run keeps up to date, at most `every` seconds and a burst behind."""

    path: Path
    every: float


class Run:
    """Carries on from `start`, adding to the states of an `earlier` solution."""

    def __init__(
        self,
        integrator: Integrator,
        start: Checkpoint,
        callback: Callback | None,
        journal: Journal | None,
        steady: float | None,
        earlier: Solution | None = None,
    ) -> None:
        self._integrator, self._start, self._callback = integrator, start, callback
        self._states: list[State] = list(earlier) if earlier is not None else []
        self._earlier = len(self._states)
        self._started = time.perf_counter() - (earlier.stats["seconds"] if earlier else 0.0)
        self._cursor = self._latest = start.cursor  # the latest point may be a side step
        self._reached = max([start.cursor.t, *(state.t for state in self._states[-1:])])
        self._journal, self._written = journal, -math.inf
        self._steady = steady
        self._false_rest: float | None = None  # the speed at which a rest was found unstable

    def finish(self, show_progress: bool | None) -> Solution:
        progress = Progress(self._integrator.t_end, show_progress)
        try:
            self._record_if_due()
            stopped = self._advance(progress)
            solution = self._stopped(stopped) if stopped else self._solution(None)
            self._record(stopped)
            if self._false_rest is not None:
                warnings.warn(_FALSE_REST, RuntimeWarning, stacklevel=3)
            if not stopped and self._integrator.system(end := self._latest).has_strayed(
                end.rows[0]
            ):
                warnings.warn(_STRAYED, RuntimeWarning, stacklevel=3)
            return solution
        except Exception as error:  # a user's function may fail part-way too
            error.solution = self._solution("failure")  # type: ignore[attr-defined]
            if self._written > -math.inf:
                with suppress(Exception):  # the first error is the one to tell
                    self._record("failure")
            raise
        except KeyboardInterrupt:
            with suppress(Exception):  # the part done must still reach the user
                self._record("interrupt")  # with no state for this time, like the unbroken run
            solution = self._stopped("interrupt")
            interrupted = Interrupted(
                f"stopped at t = {self._reached:.6g}. The part done is this exception's "
                "`solution`; at a prompt, `sys.last_value.solution`."
            )
            interrupted.solution = solution
            raise interrupted from None
        finally:
            progress.close()

    def _advance(self, progress: Progress) -> str | None:
        """Save each pending time, and go on to the end, or return why the run stops before it."""
        t_end, pending = self._integrator.t_end, self._start.pending
        times = pending[: pending.searchsorted(t_end * (1 + SAME_TIME), "right")].copy()
        self._integrator.system(self._cursor).expect(times)
        while len(self._states) - self._earlier < len(times):
            self._pass(times[len(self._states) - self._earlier :], progress)
            t = times.item(len(self._states) - self._earlier)
            if stopped := self._go_to(t, progress):
                return stopped
            self._states.append(state := self._checked(self._integrator.read(self._latest, t)))
            if self._callback is not None and self._call_back(self._callback, state):
                return "callback"
        stopped = None if self._reached >= t_end else self._go_to(t_end, progress)
        return stopped or ("steady" if self._is_steady() else None)

    def _call_back(self, callback: Callback, state: State) -> bool:
        if not (stops := bool(callback(state))):
            self._integrator.refresh()
        return stops

    def _pass(self, times: Array, progress: Progress) -> None:
        """Save as many of these times as the steps can in passing, but never the last."""
        if self._callback is None and self._steady is None:
            count = min(len(times) - 1, self._integrator.most_stops(self._cursor))
            if count:
                self._march(times.item(count), progress, stops=times[:count])

    def _march(self, t: float, progress: Progress, **limits: Any) -> None:
        for cursor, states in self._integrator.march(self._cursor, t, **limits):
            self._states += states
            self._reached = max(self._reached, cursor.t, states[-1].t if states else 0.0)
            self._cursor = cursor
            progress.show(cursor.t)
            self._record_if_due()

    def _checked(self, state: State) -> State:
        integrator, first = self._integrator, self._start.cursor
        if integrator.system(self._latest).saved_slack is not None:
            earlier = self._states[-1] if self._states else integrator.read(first, first.t)
            integrator.check_descent(self._latest, earlier, state)
        return state

    def _is_steady(self) -> bool:
        """An unstable rest is tested again only when its speed shows that it has moved on."""
        integrator, cursor = self._integrator, self._cursor
        if self._steady is None or (speed := integrator.speed(cursor)) > self._steady:
            self._false_rest = None
            return False
        if self._false_rest is None or not speed / 2 <= self._false_rest <= 2 * speed:
            is_stable = integrator.system(cursor).is_stable(cursor.rows[0])
            self._false_rest = None if is_stable else speed
        return self._false_rest is None

    def _record_if_due(self) -> None:
        if self._journal and time.perf_counter() - self._written >= self._journal.every:
            self._record("checkpoint")

    def _record(self, stopped: str | None) -> None:
        if self._journal:
            self._solution(stopped, self._journal.every).save(self._journal.path)
            self._written = time.perf_counter()

    def _go_to(self, t: float, progress: Progress) -> str | None:
        """Take whole steps, then a side step onto `t`, or return why the run stops before it."""
        if not self._integrator.takes_steps:
            self._reached = t
            return None
        self._record_if_due()  # there may be side steps only
        while True:
            check = self._next_check()
            self._march(t, progress, last_step=check)
            if (cursor := self._cursor).steps < check:
                break
            is_early = cursor.t < t * (1 - SAME_TIME)  # else it is about to see the saved state
            if (
                self._callback
                and is_early
                and self._call_back(self._callback, self._integrator.read(cursor, cursor.t))
            ):
                return "callback"
            if self._is_steady():
                return "steady"
        side = self._cursor
        for side, _ in self._integrator.march(self._cursor, t, land=True):
            progress.show(side.t)
        self._latest, self._reached = side, t
        return None

    def _next_check(self) -> float:
        """The next step count at which a stop is considered: 16 to each doubling of the count."""
        if self._callback is None and self._steady is None:
            return math.inf
        steps = self._cursor.steps
        spacing = 1 << max(0, steps.bit_length() - 5)
        return (steps // spacing + 1) * spacing

    def _stopped(self, reason: str) -> Solution:
        cursor = self._cursor
        if not self._states or cursor.t > self._states[-1].t * (1 + SAME_TIME):
            self._states.append(self._integrator.read(cursor, cursor.t))
            self._earlier += 1  # it was not a pending time
        self._reached = max(self._reached, self._states[-1].t)
        return self._solution(reason)

    def _solution(self, stopped: str | None, every: float | None = None) -> Solution:
        integrator, cursor = self._integrator, self._cursor
        latest = max(cursor, self._latest, key=lambda point: point.t)
        system = integrator.system(latest)
        stats = {
            "stepper": integrator.stepping.stepper,
            "dt": integrator.stepping.dt,
            "steps": latest.steps,
            "rejected": latest.attempts - latest.steps,
            **system.describe(),
            "seconds": time.perf_counter() - self._started,
            "stopped": stopped,
        }
        if math.isfinite(system.tail_limit):
            stats["peak_tail"] = float(latest.clock[rk.PEAK_TAIL])
        pending = self._start.pending[len(self._states) - self._earlier :]
        checkpoint = replace(
            self._start, cursor=cursor, reached=self._reached, pending=pending, every=every
        )
        return Solution(integrator.flow, integrator.method, self._states, stats, checkpoint)
