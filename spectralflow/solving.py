"""`solve` and `resume`: checking their arguments and starting a run."""

import copy
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arrays import Array
from .checks import number, real_vector, require_memory, whole_number
from .errors import Interrupted, SolveError
from .integrator import Cursor, Integrator
from .methods import Method, Spectral
from .run import Callback, Journal, Run
from .schemes import SCHEMES, scheme_of
from .solution import SAME_TIME, Checkpoint, Solution, matching
from .storage.atomic import PathLike, as_path
from .storage.loading import load
from .storage.settings import user_functions
from .system import Flow, Stepping

_STATE_OVERHEAD = 100  # a saved state's Python objects, in floats
_DEFAULT_SAVED_BYTES = 2**26
_CHECKPOINT_SECONDS = 60.0
# The usual rtol and atol, and the least rtol.
_TOLERANCES: dict[np.dtype[Any], tuple[float, float, float]] = {
    np.dtype(np.float64): (1e-9, 1e-12, 1e-15),
    np.dtype(np.float32): (1e-4, 1e-6, 1e-6),
}


def solve(
    flow: Flow,
    method: Method,
    t_end: float,
    *,
    dt: float | None = None,
    stepper: str = "auto",
    save_at: ArrayLike | None = None,
    batch: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    dtype: DTypeLike = np.float64,
    progress: bool | None = None,
    callback: Callback | None = None,
    until_steady: bool | float = False,
    checkpoint: PathLike | None = None,
    checkpoint_every: float | None = None,
) -> Solution:
    """Solve `flow`, discretised by `method`, from t = 0 to `t_end`.

    Args:
        dt: A fixed step. Without it the steps are chosen by error control.
        stepper: "rk4", "euler", "tsit5", for `Spectral` "etdrk4", or for networks "adam", whose
            learning rate is `dt`. "auto" is "euler" with noise or batches, "etdrk4" with stiff
            diffusion, and otherwise "rk4" with `dt` and "tsit5" without. "exact" is the closed form
            of random features under the squared loss, for which every time costs the same.
            "proximal" trains a network by the successive approximations of (72).
        save_at: Increasing times to save, which never change the trajectory. By default 0 and
            41 log-spaced times from t_end/10⁴ to `t_end`; down to 5 if they would pass 64 MB.
        batch: The samples in each step's mini-batch. By default all, or 100 from a `Stream`.
        dtype: float64, or for networks float32.
        rtol, atol: Error control keeps each component's error per step below
            atol + rtol·|component|. They also set the resolution of `Spectral()`.
            By default 1e-9 and 1e-12, or in float32 1e-4 and 1e-6.
        progress: Whether long runs show a bar. By default they do in a terminal or a notebook.
        callback: Called with the state at each saved time, and in between each time the step
            count has grown by about 5 %. A true result stops the run there.
        until_steady: Stop a kernel flow at a stable steady state, once it moves by less than this
            in its own unit of time. True means 1e-8.
            An unstable rest does not stop the run.
        checkpoint: A new file that holds the run so far, for `sf.resume(checkpoint)`. It is
            written at the start, at intervals, and however the run ends.
        checkpoint_every: Those intervals, in seconds. By default 60.

    Raises:
        SolveError: The run failed; its `solution` has the states saved until then.
        Interrupted: On Ctrl-C; its `solution` has the part done.
    """
    if not isinstance(flow, Flow):
        raise TypeError(
            f"flow must be a flow such as sf.KernelFlow or sf.NetworkFlow, not {flow!r}"
        )
    if not isinstance(method, Method):
        raise TypeError(
            f"method must be sf.Spectral(), sf.Particles(m) or sf.SmoothedParticles(m, "
            f"smoothing=h), not {method!r}"
        )
    t_end = number("t_end", t_end, at_least=0)
    stepping = _stepping(flow, method, stepper, dt, rtol, atol, batch, dtype)
    times = None if save_at is None else _given_times(save_at, t_end)
    journal = _journal(checkpoint, checkpoint_every, None)
    try:
        integrator = Integrator(flow, copy.copy(method), stepping, t_end)
        cursor = integrator.begin()
    except SolveError as error:
        error.solution = Solution(flow, method, [], {"stopped": "failure"}, None)
        raise
    except KeyboardInterrupt:
        interrupted = Interrupted("stopped before the first step")
        interrupted.solution = Solution(flow, method, [], {"stopped": "interrupt"}, None)
        raise interrupted from None
    times = _default_times(t_end, cursor) if times is None else times
    _check_run(cursor, stepping, t_end, times, callback)
    start = Checkpoint(stepping, cursor, 0.0, cursor.digest, t_end, times)
    steady = _steady_speed(until_steady, integrator, cursor)
    return Run(integrator, start, callback, journal, steady).finish(progress)


def resume(
    solution: Solution | PathLike,
    t_end: float | None = None,
    *,
    flow: Flow | None = None,
    save_at: ArrayLike | None = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    until_steady: bool | float = False,
    checkpoint: PathLike | Literal[False] | None = None,
    checkpoint_every: float | None = None,
) -> Solution:
    """Continue a solution, or the one in a file, and return the whole run.

    The result equals that of an unbroken run with the same settings.

    Args:
        t_end: By default, the one that the run was heading for.
        flow: The same flow again, if it needs functions of yours that the file cannot hold.
        save_at: The new times to save; it may repeat those already saved. By default, those that
            the run had yet to reach, and log-spaced ones beyond its old `t_end`.
        checkpoint: A file that was written as a checkpoint is kept up to date, unless this is
            another file or False. Any other solution or file is left as it was.
    """
    source = as_path("solution", solution) if isinstance(solution, str | os.PathLike) else None
    if source is not None:
        solution = load(source, flow=flow)
    elif not isinstance(solution, Solution):
        raise TypeError(
            f"solution must be the result of sf.solve, or a path, not {type(solution).__name__}"
        )
    elif flow is not None:
        from .storage.reunion import with_flow

        solution = with_flow(solution, flow)
    if (start := solution._checkpoint) is None:
        raise ValueError("a slice, or a run that ended before its first step, cannot be resumed")
    for function in user_functions(solution.flow):
        function.require()
    ended_by = solution.stats["stopped"] if t_end is None else None
    if ended_by == "steady" and until_steady is True:
        return solution
    if ended_by == "callback" and callable(callback) and callback(solution[-1]):
        return solution
    t_end = start.t_end if t_end is None else number("t_end", t_end, at_least=start.reached)
    times = _further_times(start, t_end) if save_at is None else _given_times(save_at, t_end)
    times = times[matching(times, solution.t) < 0]
    if len(times) and times[0] < start.reached * (1 - SAME_TIME):
        raise ValueError(
            f"save_at has t = {times[0]:g}, but the run is already at {start.reached:g}; "
            "give later times, or solve again"
        )
    _check_run(start.cursor, start.stepping, t_end, times, callback)
    if checkpoint is None and start.every is not None:
        checkpoint = source
    every = start.every if checkpoint_every is None else checkpoint_every
    journal = _journal(None if checkpoint is False else checkpoint, every, source)
    integrator = Integrator(
        solution.flow, solution.method, start.stepping, t_end, start.cursor.level
    )
    cursor = integrator.adopted(start.cursor)
    start = dataclasses.replace(start, cursor=cursor, t_end=max(t_end, start.t_end), pending=times)
    steady = _steady_speed(until_steady, integrator, start.cursor)
    return Run(integrator, start, callback, journal, steady, solution).finish(progress)


def _steady_speed(given: bool | float, integrator: Integrator, cursor: Cursor) -> float | None:
    if isinstance(given, bool | np.bool_) and not given:
        return None
    integrator.speed(cursor)  # which refuses a system that has none
    if integrator.flow.is_random(integrator.method):
        raise ValueError("noisy particles never come to rest; use until_steady with Spectral")
    return 1e-8 if isinstance(given, bool | np.bool_) else number("until_steady", given, above=0)


def _journal(
    checkpoint: PathLike | None, every: float | None, source: Path | None
) -> Journal | None:
    every = _CHECKPOINT_SECONDS if every is None else number("checkpoint_every", every, at_least=0)
    if checkpoint is None:
        return None
    if (path := as_path("checkpoint", checkpoint)).is_file() and path != source:
        raise FileExistsError(
            f"the checkpoint {path} exists, and would be lost. Go on from it with "
            "sf.resume(path), or delete it to start again."
        )
    return Journal(path, every)


def _further_times(start: Checkpoint, t_end: float) -> Array:
    if t_end == start.t_end:
        return start.pending
    usual = _default_times(t_end, start.cursor)
    added = usual[(usual > start.t_end) | (usual == t_end)]
    return np.union1d(start.pending, added[matching(added, start.pending) < 0])


def _stepping(
    flow: Flow,
    method: Method,
    stepper: str,
    dt: float | None,
    rtol: float | None,
    atol: float | None,
    batch: int | None,
    dtype: DTypeLike,
) -> Stepping:
    is_random = flow.is_random(method) or batch is not None
    dt = None if dt is None else number("dt", dt, above=0)
    if stepper == "auto":
        usual = "etdrk4" if flow.is_stiff(method, dt) else "tsit5" if dt is None else "rk4"
        stepper = "euler" if is_random else usual
    if stepper == "etdrk4" and not isinstance(method, Spectral):
        raise ValueError('stepper="etdrk4" is for Spectral; particles have no stiff linear part')
    if stepper not in (known := ["auto", *SCHEMES, *flow.own_steppers]):
        raise ValueError(
            f"stepper must be one of {known} for a {type(flow).__name__}, not {stepper!r}"
        )
    if stepper == "exact":
        if dt is not None:
            raise ValueError('stepper="exact" takes no steps; leave dt out')
    elif dt is None and is_random:
        raise ValueError("error control means nothing with noise or batches; give a dt")
    elif dt is None and not scheme_of(stepper).error_weights.size:
        raise ValueError(f"stepper={stepper!r} has no error control; give it a dt")
    if (precision := np.dtype(dtype)) not in _TOLERANCES:
        raise ValueError(f"dtype must be float64 or float32, not {precision}")
    usual_rtol, usual_atol, least_rtol = _TOLERANCES[precision]
    return Stepping(
        str(stepper),
        dt,
        usual_rtol if rtol is None else number("rtol", rtol, at_least=least_rtol),
        usual_atol if atol is None else number("atol", atol, above=0),
        None if batch is None else whole_number("batch", batch, at_least=1),
        precision,
    )


def _default_times(t_end: float, cursor: Cursor) -> Array:
    per_decade = min(10, max(1, _DEFAULT_SAVED_BYTES // (4 * cursor.rows[0].nbytes)))
    times = t_end * _log_spaced(per_decade)
    return times if times[1] > 1e-300 else np.unique(times)


@functools.cache
def _log_spaced(per_decade: int) -> Array:
    return np.append(0.0, np.logspace(-4, 0, 4 * per_decade + 1))


def _given_times(save_at: ArrayLike, t_end: float) -> Array:
    times = real_vector("save_at", save_at)
    if (backwards := (times[1:] <= times[:-1]).nonzero()[0]).size:
        earlier, later = times[backwards[0] : backwards[0] + 2]
        raise ValueError(
            f"save_at must increase, but {later:g} follows {earlier:g}; pass np.unique(save_at)"
        )
    if times[0] < 0 or times[-1] > t_end * (1 + SAME_TIME):
        raise ValueError(
            f"save_at must lie between 0 and t_end = {t_end:g}, but runs from {times[0]:g} "
            f"to {times[-1]:g}"
        )
    return times


def _check_run(
    cursor: Cursor, stepping: Stepping, t_end: float, times: Array, callback: Callback | None
) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of a state, not {callback!r}")
    if stepping.dt and t_end > 1e14 * stepping.dt:
        raise ValueError(f"dt={stepping.dt:g} would take over 1e14 steps to t_end = {t_end:g}")
    floats = len(times) * (cursor.rows[0].nbytes / 8 + _STATE_OVERHEAD)
    require_memory(f"saving {len(times):,} states", floats, "Give fewer times in save_at.")
