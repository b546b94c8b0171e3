"""The one explicit Runge-Kutta routine, for every scheme and every system.

`take_steps` is compiled around dynamics that are a NamedTuple with methods in Numba's subset.
Around any other object the same source runs as Python.
"""

import math
from typing import Any, NamedTuple, Protocol

from .exponential import ERROR_ROW, add_linear, combine_exponential, prepare_phis
from .jit import Array, inline, kernel, tuple_method
from .simd import BLOCK, absolute, full_like, item, largest, load, store, total, where_less


class Dynamics(Protocol):
    def rate(self, y: Array, out: Array) -> float:
        """Write dy/dt into `out`, and return the energy up to a constant."""

    def tail(self, y: Array) -> float:
        """How close the state is to outgrowing its resolution; 0 if it cannot."""


class PythonDynamics:
    """The base of all dynamics that are not compiled."""

    def rate(self, y: Array, out: Array) -> float:
        raise NotImplementedError

    def tail(self, y: Array) -> float:
        return 0.0

    @property
    def can_leap(self) -> bool:
        return False

    def leap(self, work: Array, tableau: Array, steps: int, count: int) -> Array:
        """Take `count` fixed steps in `work`, to the last bit as `take_steps` would.

        Returns the energy after each. If one is not allowed, `take_steps` takes them instead.
        """
        raise NotImplementedError

    def try_step(self, work: Array, tableau: Array, dt: float) -> float:
        """Fill in an adaptive step's stages and return its energy, or NaN to leave that undone."""
        return math.nan

    def overshoots(self, work: Array, dt: float, noise: float) -> bool:
        return overshoots(work, dt, noise)

    def settle(self, y: Array, steps: float, dt: float) -> None:
        """Learn that `y` follows this many steps, and add the last one's noise and constraints.

        With dt = 0 there was no step, and `y` stays as it is.
        """


class Slack(NamedTuple):
    """How far the energy may exceed its lowest value so far: the sum of these three."""

    absolute: float
    of_first: float = 0.0  # a share of the first energy's size
    of_descent: float = 0.0  # a share of the fall from that to the lowest


class Control(NamedTuple):
    """What a step must satisfy."""

    adaptive: bool
    rtol: float
    atol: float
    slack: Slack
    tail_limit: float
    tail_per_step: float  # the noise that each step's error may add to the tail
    order: float = 5.0  # of the error estimate, in the step
    greatest_error: float = math.inf  # in a fixed exponential step; more means that it is unstable
    noise: float = 0.0  # the variance that noise adds to the state in unit time, if it is watched


# The entries of a clock, the array of all the scalars that a run needs to go on.
TIME, STEP_SIZE, STEPS, REJECTED, LAST_ERROR, FIRST_ENERGY, LOWEST_ENERGY, PEAK_TAIL = range(8)

# Why `take_steps` returned. After the last three the state is that before the failed step.
ARRIVED, PAUSED, UNRESOLVED, UNSTABLE, STALLED = range(5)

_SAME_TIME = 4 * 2.0**-52


def _nothing_to_settle(self: Dynamics, y: Array, steps: float, dt: float) -> None:
    pass


def _no_quicker_step(self: Dynamics, work: Array, tableau: Array, dt: float) -> float:
    return math.nan


def _no_noise(self: Dynamics, work: Array, dt: float, noise: float) -> bool:
    return False


tuple_method("overshoots")(
    lambda self, work, dt, noise: getattr(self.instance_class, "overshoots", _no_noise)
)
tuple_method("try_step")(lambda self, work, tableau, dt: _no_quicker_step)
tuple_method("rate")(lambda self, y, out: self.instance_class.rate)
tuple_method("tail")(lambda self, y: self.instance_class.tail)
tuple_method("settle")(
    lambda self, y, steps, dt: getattr(self.instance_class, "settle", _nothing_to_settle)
)


@inline
def _combine(
    work: Array, tableau: Array, stage: int, dt: float, target: int, start: int, stop: int
) -> None:
    size, row = work.shape[1], stage * tableau.shape[1]
    first = 0
    while item(tableau, row + first) == 0.0:
        first += 1
    for i in range(start, stop, BLOCK):
        slope = item(tableau, row + stage) * load(work, (stage + 1) * size + i, BLOCK)
        for j in range(first, stage):
            slope += item(tableau, row + j) * load(work, (j + 1) * size + i, BLOCK)
        store(work, target * size + i, load(work, i, BLOCK) + dt * slope)


@kernel
def combine(work: Array, tableau: Array, stage: int, dt: float) -> None:
    """Set the last row of `work` to the state plus dt times a tableau row's mix of slopes."""
    _combine(work, tableau, stage, dt, work.shape[0] - 1, 0, work.shape[1])


@kernel
def combine_into(
    work: Array, tableau: Array, stage: int, dt: Array, target: int, start: int, stop: int
) -> None:
    """The same for a range of any row. With dt in an array, a recorded call can vary."""
    _combine(work, tableau, stage, dt[0], target, start, stop)


@inline
def ceiling(slack: Slack, first: float, lowest: Any) -> Any:
    """The most energy that a step may end with."""
    rise = slack.absolute + slack.of_first * abs(first)
    return lowest + rise + slack.of_descent * (first - lowest)


@kernel
def error_ratio(
    work: Array, weights: Array, dt: float, rtol: float, atol: float, phis: Array | None
) -> float:
    """The greatest ratio of a component's estimated error to its tolerance; NaN if any is."""
    rows, size = work.shape
    first = 0
    while first < weights.size and item(weights, first) == 0.0:
        first += 1
    worst = summed = full_like(load(work, 0, BLOCK), 0.0)
    for i in range(0, size, BLOCK):
        error = full_like(worst, 0.0)
        for j in range(first, weights.size):
            error += item(weights, j) * load(work, (j + 1) * size + i, BLOCK)
        if phis is not None:
            error *= load(phis, ERROR_ROW * size + i, BLOCK)
        old = absolute(load(work, i, BLOCK))
        new = absolute(load(work, (rows - 1) * size + i, BLOCK))
        ratio = absolute(dt * error) / (atol + rtol * where_less(old, new, new, old))
        worst = where_less(worst, ratio, ratio, worst)
        summed += ratio
    ratio_or_nan: float = largest(worst) + 0.0 * total(summed)
    return ratio_or_nan


@kernel
def overshoots(work: Array, dt: float, noise: float) -> bool:
    """Whether a noisy step is about as long as the slope takes to change, or longer."""
    rows, size = work.shape
    change = motion = full_like(load(work, 0, BLOCK), 0.0)
    for i in range(0, size, BLOCK):
        slope = load(work, size + i, BLOCK)
        difference = load(work, (rows - 2) * size + i, BLOCK) - slope
        change += difference * difference
        motion += slope * slope
    return not dt * total(change) <= 0.9 * (dt * total(motion) + noise)


@kernel
def copy_row(row: Array, out: Array) -> None:
    for i in range(0, row.size, BLOCK):
        store(out, i, load(row, i, BLOCK))


@inline
def next_step(
    t: float, dt: float, steps: float, adaptive: bool, until: float, land: bool
) -> tuple[float, float]:
    """Its size and its end. The size is 0 if the steps have arrived at `until`."""
    end = t + dt if adaptive else (steps + 1) * dt
    if end <= until * (1 + _SAME_TIME):
        return dt, end
    return (until - t if land and t < until * (1 - _SAME_TIME) else 0.0), until


@kernel
def take_steps(
    dynamics: Any,
    tableau: Array,
    error_weights: Array,
    control: Control,
    linear: Array | None,
    phis: Array | None,
    work: Array,
    clock: Array,
    until: float,
    land: bool,
    attempts: int,
    stops: Array,
    saved: Array,
) -> tuple[int, int]:
    """Take the whole steps that end by `until`, or with `land` a shorter one onto it too.

    The rows of `work` are the state, its slope, one slope for each row of the tableau, and the
    trial state. The tableau's last row gives the new state, whose slope starts the next step.

    dy/dt is the dynamics' rate plus any `linear` times y. With `phis` the scheme is exponential,
    and the slopes leave the linear part out.

    The states at the earlier times `stops` go into `saved`, and their count is returned after the
    status. The steps arrive early, before a stop that one side step does not reach.
    """
    t, dt, steps = float(clock[TIME]), float(clock[STEP_SIZE]), float(clock[STEPS])
    lowest, peak_tail = float(clock[LOWEST_ENERGY]), float(clock[PEAK_TAIL])
    stages, trial = tableau.shape[0], work[work.shape[0] - 1]
    adaptive, rtol, atol, slack, tail_limit, tail_per_step, order, greatest_error, noise = control
    first = float(clock[FIRST_ENERGY])
    status, passed = PAUSED, 0
    for _ in range(attempts):
        is_aside = (
            passed < stops.size and not next_step(t, dt, steps, adaptive, stops[passed], False)[0]
        )
        goal = stops[passed] if is_aside else until
        size, end = next_step(t, dt, steps, adaptive, goal, land or is_aside)
        if size == 0 and dt > 0:  # with dt = 0, a step only evaluates the state
            if not is_aside:
                status = ARRIVED
                break
            copy_row(work[0], saved[passed])
            passed += 1
            continue

        dynamics.settle(trial, steps, 0.0)
        energy = dynamics.try_step(work, tableau, size) if adaptive else math.nan
        for stage in range(stages if math.isnan(energy) else 0):
            if phis is None:
                combine(work, tableau, stage, size)
            elif linear is not None:
                if stage == 0:
                    prepare_phis(linear, size, phis)
                combine_exponential(work, stage, size, phis)
            if stage == stages - 1:
                dynamics.settle(trial, steps + 1, size)
            energy = dynamics.rate(trial, work[stage + 2])
            if phis is None and linear is not None:
                add_linear(linear, trial, work[stage + 2])

        error = 0.0
        if adaptive:
            error = error_ratio(work, error_weights, size, rtol, atol, phis)
            if not (error <= 1.0 or is_aside):
                clock[REJECTED] += 1
                dt = size * (0.9 * math.pow(error, -1 / order) if error < 1e3 else 0.2)
                if t + dt <= t * (1 + _SAME_TIME):
                    status = STALLED
                    break
                continue
        is_stable = -math.inf < energy <= ceiling(slack, first, lowest)
        is_stable = is_stable and not (noise and dynamics.overshoots(work, size, noise))
        if phis is not None and not adaptive:
            is_stable &= error_ratio(work, error_weights, size, 0.0, greatest_error, phis) <= 1
        tail = dynamics.tail(trial)
        if not (is_stable and tail <= tail_limit + tail_per_step * steps and error <= 1.0):
            status = ARRIVED if is_aside else UNRESOLVED if is_stable else UNSTABLE
            break
        if is_aside:
            copy_row(trial, saved[passed])
            passed += 1
            continue

        copy_row(trial, work[0])
        copy_row(work[stages + 1], work[1])
        t, steps = end, steps + 1
        lowest = energy if energy < lowest else lowest
        peak_tail = tail if tail > peak_tail else peak_tail
        if adaptive:
            # Proportional-integral control, which is steady at the stability limit.
            error += 1e-6
            dt = (
                size
                * 0.9
                * math.pow(error, -0.85 / order)
                * math.pow(clock[LAST_ERROR], 0.2 / order)
            )
            clock[LAST_ERROR] = error
            if phis is not None and 0.93 * size < dt < 1.1 * size:  # not worth new φ functions
                dt = size
    clock[TIME], clock[STEP_SIZE], clock[STEPS] = t, dt, steps
    clock[LOWEST_ENERGY], clock[PEAK_TAIL] = lowest, peak_tail
    return status, passed
