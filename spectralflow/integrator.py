"""Driving the Runge-Kutta routine in short bursts, and turning its failures into errors."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spectralflow_kernels import runge_kutta as rk
from spectralflow_kernels.exponential import PHI_ROWS

from .arrays import Array, aligned_zeros
from .checks import all_finite
from .errors import SolveError
from .methods import Method
from .schemes import SCHEMES, scheme_of
from .storable import Storable
from .system import Flow, State, Stepping, System

_BURST_SECONDS = 0.25  # between chances for Ctrl-C and the progress bar
_LARGE_STATE = 2**21  # bytes; beyond it bursts are up to 4 times longer, to repay copying the state
_PACE_WINDOW = 256  # attempted steps over which error control's pace is judged
_PASSED_BYTES = 2**20  # of states from one burst
_LONGEST_LEAP = 2**17  # steps, of which each leaves a few numbers until the leap ends
_NO_STOPS = np.zeros(0)


@dataclass(frozen=True)
class Cursor(Storable):
    """All that a run needs to go on from a whole step. It is never changed in place."""

    rows: Array  # the state and its slope
    clock: Array  # indexed by the names in `runge_kutta`
    level: int  # of refinement

    @property
    def t(self) -> float:
        return self.clock.item(rk.TIME)

    @property
    def steps(self) -> int:
        return int(self.clock.item(rk.STEPS))

    @property
    def attempts(self) -> int:
        return int(self.clock[rk.STEPS] + self.clock[rk.REJECTED])

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "Cursor":
        cursor = cls(**settings)
        if cursor.clock.shape != (rk.PEAK_TAIL + 1,) or len(cursor.rows) != 2:
            raise ValueError("its cursor has the wrong shape")
        return cursor

    @property
    def digest(self) -> Array:
        """Two sums that tell this state from another."""
        y = self.rows[0]
        return np.array([y.sum(dtype=float), np.abs(y).sum(dtype=float)])


def _take_steps(dynamics: rk.Dynamics, *arguments: Any) -> tuple[int, int]:
    """The routine compiled if the dynamics can be, and the same source as Python otherwise."""
    routine: Any = rk.take_steps
    if isinstance(dynamics, tuple):
        status, passed = routine(dynamics, *arguments)
    else:
        with np.errstate(all="ignore"):  # a diverging step is reported through its energy
            status, passed = routine.py_func(dynamics, *arguments)
    return status, passed


class Integrator:
    """Moves cursors along one flow. Where it pauses has no effect on the trajectory."""

    def __init__(
        self, flow: Flow, method: Method, stepping: Stepping, t_end: float, level: int = 0
    ) -> None:
        self.flow, self.method, self.stepping = flow, method, stepping
        self.scheme = scheme_of(stepping.stepper)
        self.t_end = t_end
        self.takes_steps = stepping.stepper != "exact"  # which reads any time from its start
        self._burst = 1
        self._mark: Cursor | None = None  # where error control's pace is measured from
        self._load(level)

    def _load(self, level: int) -> None:
        stepping = self.stepping
        system = self.flow.discretise(self.method, stepping, level)
        self._control = rk.Control(
            stepping.dt is None,
            stepping.rtol,
            min(stepping.atol, system.greatest_atol),
            system.energy_slack(stepping),
            system.tail_limit,
            system.tail_per_step,
            float(self.scheme.order),
            float(system.greatest_error),
            float(system.noise),
        )
        self._linear, self._phis = system.linear, None
        if self.scheme.is_exponential:
            self._linear = np.zeros_like(system.start) if system.linear is None else system.linear
            self._phis = aligned_zeros(PHI_ROWS, system.start.size)
        size = (system.start if system.moving is None else system.moving).size
        self._work = aligned_zeros(len(self.scheme.tableau) + 3, size, dtype=system.start.dtype)
        self._system, self._level = system, level
        self._watches_pace = stepping.dt is None and bool(system.safe_step or system.least_step)

    def refresh(self) -> None:
        """Follow any change that the user's code has just made to the flow's functions."""
        if self._system.is_stale():
            self._load(self._level)

    def system(self, cursor: Cursor) -> System:
        if cursor.level != self._level:  # a side step may have refined ahead of the run
            self._load(cursor.level)
        return self._system

    def read(self, cursor: Cursor, t: float) -> State:
        return self.system(cursor).read(t, cursor.rows[0])

    def _enter(self, rows: Array) -> None:
        """Start the work array with a state, or with a state and its slope."""
        if (moving := self._system.moving) is not None:
            self._system.hold(rows[0])
        self._work[: len(rows)] = rows if moving is None else rows[:, moving]

    def _leave(self, y: Array) -> Array:
        """The work array's state and slope, completed from y."""
        if (moving := self._system.moving) is None:
            return self._work[:2].copy()
        rows = np.zeros((2, y.size), y.dtype)
        rows[0] = y
        rows[:, moving] = self._work[:2]
        return rows

    def _cursor_at(self, y: Array, clock: Array) -> Cursor:
        """An Euler step of length 0 gives the slope, energy and tail, with nothing to compile."""
        if not self.takes_steps:
            return Cursor(np.array([y, np.zeros(y.size)]), clock, self._level)
        dynamics, work = self._system.dynamics, self._work[:4]
        self._enter(y[None])
        work[1] = 0
        probe = np.zeros_like(clock)
        probe[rk.STEPS] = clock[rk.STEPS] - 1
        probe[rk.LOWEST_ENERGY], probe[rk.PEAK_TAIL] = sys.float_info.max, clock[rk.PEAK_TAIL]
        anything = rk.Control(False, 0.0, 0.0, rk.Slack(0.0), math.inf, 0.0)
        linear = None if self.scheme.is_exponential else self._linear
        euler = *SCHEMES["euler"][:2], anything, linear, None
        status, _ = _take_steps(dynamics, *euler, work, probe, 0.0, False, 1, _NO_STOPS, work)
        if status != rk.PAUSED or not all_finite(work[1]):
            raise SolveError("The velocity or the energy is not finite. Rescale the flow.")
        probe[: rk.FIRST_ENERGY] = clock[: rk.FIRST_ENERGY]
        probe[rk.FIRST_ENERGY] = probe[rk.LOWEST_ENERGY]
        return Cursor(self._leave(y), probe, self._level)

    def evaluated(self, cursor: Cursor) -> Cursor:
        """The same point, with its slope computed afresh."""
        self.system(cursor)
        return self._cursor_at(cursor.rows[0], cursor.clock)

    def adopted(self, cursor: Cursor) -> Cursor:
        """A file's state may lack the last entries, which then take their starting values."""
        y, start = cursor.rows[0], self.system(cursor).start
        if y.size >= start.size:
            return cursor
        return self._cursor_at(np.concatenate([y, start[y.size :]]), cursor.clock)

    def speed(self, cursor: Cursor) -> float:
        system, (y, slope) = self.system(cursor), cursor.rows
        is_apart = self.scheme.is_exponential and system.linear is not None
        return system.speed(y, slope + system.linear * y if is_apart else slope)

    def check_descent(self, cursor: Cursor, earlier: State, state: State) -> None:
        """For an energy that the steps do not check."""
        if state.energy > earlier.energy + (self.system(cursor).saved_slack or 0.0):
            raise self._failure(rk.UNSTABLE, cursor)

    def begin(self) -> Cursor:
        cursor = self._cursor_at(self._system.start, np.zeros(rk.PEAK_TAIL + 1))
        size, speed = np.abs(cursor.rows).max(axis=1).tolist()
        first_guess = 1e-3 * max(size, 1e-3) / speed if speed > 0 else 1.0
        cursor.clock[rk.STEP_SIZE] = self.stepping.dt or min(first_guess, 1.0)
        cursor.clock[rk.LAST_ERROR] = 1e-4
        return cursor

    def most_stops(self, cursor: Cursor) -> int:
        """How many states `march` may save on its way, which spares a call from Python for each.

        Dynamics in Python gain nothing, and if they raised an error the states would be lost.
        """
        if not (self.takes_steps and isinstance((system := self.system(cursor)).dynamics, tuple)):
            return 0
        return _PASSED_BYTES // system.start.nbytes if system.saved_slack is None else 0

    def march(
        self,
        cursor: Cursor,
        until: float,
        *,
        land: bool = False,
        last_step: float = math.inf,
        stops: Array = _NO_STOPS,
    ) -> Iterator[tuple[Cursor, list[State]]]:
        """Yield a cursor after each burst, up to the last whole step before `until`.

        With `land` the final one is at `until` itself. None goes past step number `last_step`.
        Beside it are the states at the `stops` just passed. The march may end before any stop.
        """
        mark, adaptive = self._mark or cursor, self._control.adaptive
        while True:
            t, dt, steps = cursor.clock.tolist()[: rk.STEPS + 1]
            has_arrived = not rk.next_step(t, dt, steps, adaptive, until, land)[0]
            if steps >= last_step or (has_arrived and not stops.size):
                return
            self.system(cursor)
            attempts = int(min(self._burst, last_step - steps))
            if self._watches_pace:
                attempts = min(attempts, mark.attempts + _PACE_WINDOW - cursor.attempts)
            cursor, status, saved = self._run_burst(cursor, until, land, attempts, stops)
            yield cursor, list(map(self._system.read, stops.tolist(), saved)) if len(saved) else []
            stops = stops[len(saved) :]
            if self._watches_pace and cursor.attempts >= mark.attempts + _PACE_WINDOW:
                self._check_pace(mark, cursor)
                mark = cursor
            if not land:
                self._mark = mark
            if status == rk.ARRIVED:
                return
            if status == rk.UNRESOLVED:
                cursor = self._refined(cursor)
            elif status != rk.PAUSED:
                raise self._failure(status, cursor)

    def _leap(self, cursor: Cursor, clock: Array, until: float, attempts: int) -> int:
        """Load the cursor, and count the steps that the dynamics then take in their own way."""
        dynamics, dt, work = self._system.dynamics, self.stepping.dt, self._work
        self._enter(cursor.rows)
        count = int(min(attempts, until / dt - cursor.steps - 0.5)) if dt else 0
        if not (dt and count > 2 and isinstance(dynamics, rk.PythonDynamics) and dynamics.can_leap):
            return 0
        with np.errstate(all="ignore"):
            energies = dynamics.leap(work, self.scheme.tableau, cursor.steps, count)
            lowest = np.minimum.accumulate(np.append(clock[rk.LOWEST_ENERGY], energies))
            allowed = rk.ceiling(self._control.slack, clock[rk.FIRST_ENERGY], lowest[:-1])
        if not (lowest[-1] > -math.inf and (energies <= allowed).all()):
            self._enter(cursor.rows)
            return 0
        steps = cursor.steps + count
        clock[[rk.TIME, rk.STEPS, rk.LOWEST_ENERGY]] = steps * dt, steps, lowest[-1]
        return count

    def _run_burst(
        self, cursor: Cursor, until: float, land: bool, attempts: int, stops: Array
    ) -> tuple[Cursor, int, Array]:
        dynamics, work, clock = self._system.dynamics, self._work, cursor.clock.copy()
        started = time.perf_counter()
        scheme = *self.scheme[:2], self._control, self._linear, self._phis
        saved = np.empty((stops.size, work.shape[1]), work.dtype)
        left = attempts - self._leap(cursor, clock, until, attempts)
        status, passed = _take_steps(
            dynamics, *scheme, work, clock, until, land, left, stops, saved
        )
        if status == rk.PAUSED:
            seconds = _BURST_SECONDS * min(max(1.0, work[0].nbytes / _LARGE_STATE), 4.0)
            fitting = attempts * seconds / (time.perf_counter() - started + 1e-9)
            most = math.inf if isinstance(dynamics, tuple) else _LONGEST_LEAP
            self._burst = max(1, int(min(fitting, 64 * self._burst, most)))
        if not all_finite(work[0]) or (passed and not all_finite(saved[:passed])):
            if stops.size:  # going from stop to stop will keep the good states
                return cursor, rk.ARRIVED, saved[:0]
            raise self._failure(rk.UNSTABLE, cursor)
        has_moved = clock.item(rk.STEPS) != cursor.steps
        rows = self._leave(cursor.rows[0]) if has_moved else cursor.rows
        return Cursor(rows, clock, cursor.level), status, saved[:passed]

    def _refined(self, cursor: Cursor) -> Cursor:
        try:
            y, level = self._system.refine(cursor.rows[0])
        except SolveError as error:
            dt = self.stepping.dt
            hint = f" An unstable step does this too: try a dt below {dt:g}, or none." if dt else ""
            raise SolveError(f"At t = {cursor.t:.6g} {error}{hint}") from None
        self._load(level)
        return self._cursor_at(y, cursor.clock)

    def _check_pace(self, mark: Cursor, cursor: Cursor) -> None:
        """Fail if steps are often rejected or far shorter than a stable one, with many to go."""
        mean_step = (cursor.t - mark.t) / _PACE_WINDOW
        safe_step = self._system.safe_step or 0.0
        struggling = safe_step and 8 * (cursor.steps - mark.steps) < 7 * _PACE_WINDOW
        tiny = mean_step < max(safe_step / 4, self._system.least_step)
        if (struggling or tiny) and 2000 * mean_step < self.t_end - cursor.t:
            raise self._failure(rk.STALLED, cursor)

    def _failure(self, status: int, cursor: Cursor) -> SolveError:
        dt, safe_step = self.stepping.dt, self._system.safe_step
        suggestion = f"a fixed step such as dt={safe_step:.1g}" if safe_step else "a fixed dt"
        if status == rk.STALLED:
            return SolveError(
                f"Error control stalled at t = {cursor.t:.6g}: the velocity jumps or blows up "
                f"there, as at a kink. Give {suggestion}, or use SmoothedParticles."
            )
        if dt is None:
            remedy = "Lower rtol and atol, or raise the resolution."
        else:
            remedy = f"dt={dt:g} is too large: give a smaller one"
            remedy += f", such as dt={safe_step:.1g}." if safe_step and safe_step < dt else "."
        return SolveError(
            f"The run became unstable after t = {cursor.t:.6g}: a step overshot, or the energy "
            f"rose by more than the flow allows. {remedy}"
        )
