"""One call of `solve` or `resume`: saving, the callback, progress, and what survives a stop."""

import math
import time
from collections.abc import Callable
from typing import Any

from spectralflow_kernels import runge_kutta as rk

from .arrays import Array
from .errors import Interrupted
from .integrator import Cursor, Integrator
from .progress import Progress
from .solution import SAME_TIME, Checkpoint, Solution
from .system import State

Callback = Callable[[Any], object]


class Run:
    """Carries on from `cursor`, adding to the states of an `earlier` solution."""

    def __init__(
        self,
        integrator: Integrator,
        cursor: Cursor,
        callback: Callback | None,
        earlier: Solution | None = None,
    ) -> None:
        self._integrator, self._cursor, self._callback = integrator, cursor, callback
        self._states: list[State] = list(earlier) if earlier is not None else []
        self._started = time.perf_counter() - (earlier.stats["seconds"] if earlier else 0.0)
        self._reached = max([cursor.t, *(state.t for state in self._states[-1:])])
        self._latest = cursor  # the furthest point, which may be a side step

    def finish(self, times: Array, show_progress: bool | None) -> Solution:
        t_end = self._integrator.t_end
        progress = Progress(t_end, show_progress)
        try:
            for t in times.tolist():
                if not self._go_to(t, progress):
                    return self._stopped("callback")
                state = self._integrator.read(self._latest, t)
                self._states.append(state)
                if self._callback is not None and self._callback(state):
                    return self._solution("callback")
            if self._reached < t_end and not self._go_to(t_end, progress):
                return self._stopped("callback")
            return self._solution(None)
        except Exception as error:  # a user's function may fail part-way too
            error.solution = self._solution("failure")  # type: ignore[attr-defined]
            raise
        except KeyboardInterrupt:
            solution = self._stopped("interrupt")
            interrupted = Interrupted(
                f"stopped at t = {self._reached:.6g}. The part done is this exception's "
                "`solution`; at a prompt, `sys.last_value.solution`."
            )
            interrupted.solution = solution
            raise interrupted from None
        finally:
            progress.close()

    def _go_to(self, t: float, progress: Progress) -> bool:
        """Take whole steps, then a side step onto `t`. False if the callback stops the run."""
        while True:
            check = self._next_check()
            for cursor in self._integrator.march(self._cursor, t, last_step=check):
                self._cursor, self._reached = cursor, max(self._reached, cursor.t)
                progress.show(cursor.t)
            if self._callback is None or self._cursor.steps < check:
                break
            state = self._integrator.read(self._cursor, self._cursor.t)
            if state.t < t * (1 - SAME_TIME) and self._callback(state):
                return False
        side = self._cursor
        for side in self._integrator.march(self._cursor, t, land=True):
            progress.show(side.t)
        self._latest, self._reached = side, t
        return True

    def _next_check(self) -> float:
        """The next step count at which the callback is due: 16 to each doubling of the count."""
        if self._callback is None:
            return math.inf
        steps = self._cursor.steps
        spacing = 1 << max(0, steps.bit_length() - 5)
        return (steps // spacing + 1) * spacing

    def _stopped(self, reason: str) -> Solution:
        cursor = self._cursor
        if not self._states or cursor.t > self._states[-1].t * (1 + SAME_TIME):
            self._states.append(self._integrator.read(cursor, cursor.t))
        self._reached = self._states[-1].t
        return self._solution(reason)

    def _solution(self, stopped: str | None) -> Solution:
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
        checkpoint = Checkpoint(integrator.stepping, cursor, self._reached)
        return Solution(integrator.flow, integrator.method, self._states, stats, checkpoint)
