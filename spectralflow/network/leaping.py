"""A network's steps as programs, in which each thread also updates its share of the state."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from spectralflow_kernels.descent import adam, count_step, descend
from spectralflow_kernels.runge_kutta import combine_into
from spectralflow_kernels.simd import BLOCK

from ..arrays import Array, FloatArray, round_up
from ..programs import JOIN, Program, Script, alone
from .adjustments import Adjustments
from .objectives import Recorded

_LEAST_SHARE = 1024  # parameters; a hand-over costs as much as updating these


def _count(script: Script) -> int:
    return sum(map(len, script))


class Leaps:
    """Steps of gradient descent on `work`, whose rows are as in `take_steps`."""

    def __init__(
        self, gradient: Recorded, adjustments: Adjustments, work: FloatArray, tableau: Array,
        rates: FloatArray, decay: float,
    ) -> None:  # fmt: skip
        self._recipe, self._batches, self._adjustments = (
            gradient.recipe,
            gradient.batches,
            adjustments,
        )
        self._rates, self._decay = rates, decay
        self._work, self._tableau, self._dt = work, tableau, np.zeros(1)
        self._size, shares = rates.size, self._recipe.shares
        step = round_up(max(_LEAST_SHARE, -(-self._size // len(self._recipe.parts))), BLOCK)
        even = [slice(start, start + step) for start in range(0, self._size, step)]
        self._shares, self._wait = shares or [even], [] if shares else JOIN

    def _each(self, kernel: Callable[..., Any], *arguments: Any) -> Script:
        """A call for each share, which follows the arguments as a start and a stop."""
        ranges = ([own.indices(self._size)[:2] for own in row] for row in self._shares)
        return [[partial(kernel, *arguments, *own) for own in row] for row in ranges]

    def _gradient(self, row: int) -> Script:
        return self._recipe.script(self._work[row, : self._size]) + self._wait

    def _completion(self, row: int) -> Script:
        return alone(self._adjustments.of_gradient(self._work[row], self._recipe.parts))

    def _slope(self, row: int, out: int) -> Script:
        y, parts, velocity = self._work[row], self._recipe.parts, self._work[out]
        slope = self._each(descend, y, parts, self._rates, self._decay, velocity)
        return self._completion(row) + slope + alone(self._adjustments.of_velocity(y, velocity))

    def _settle(self, row: int) -> Script:
        """A run with noise has only the one step size."""
        return alone(self._adjustments.of_state(self._work[row, : self._size], self._dt.item()))

    def _move(self, stage: int, row: int) -> Script:
        move = self._each(combine_into, self._work, self._tableau, stage, self._dt, row)
        return move + self._settle(row) * (stage == len(self._tableau) - 1)

    def _stages(self, count: int) -> Script:
        script: Script = []
        for stage in range(count):
            script += self._move(stage, len(self._work) - 1) + self._wait
            script += self._gradient(-1) + self._slope(-1, stage + 2)
        return script

    def _scripts(self) -> tuple[Script, Script, Script]:
        """A step in place from the slope in `work`; the gradient; and a step in place from that."""
        last = len(self._tableau) - 1
        finish = self._stages(last) + self._move(last, 0)
        return finish, self._gradient(0), self._slope(0, 1) + finish

    @cached_property
    def _fixed(self) -> tuple[Program, Program, slice, slice]:
        finish, gradient, update = self._scripts()
        gradient = alone(self._batches.fetch if self._batches else []) + gradient
        start = _count(gradient)
        risks, squares = slice(start), slice(start, start + _count(self._slope(0, 1)))
        return Program(finish), Program(gradient + update), risks, squares

    def take(self, steps: int, count: int, dt: float) -> tuple[Array, Array]:
        """Steps in place, with no slope left. Returns the risk and Σw² after all but the last."""
        self._dt[0], self._adjustments.steps[0] = dt, steps
        (finish, cycle, risks, squares), batches = self._fixed, self._batches
        if batches:
            batches.load(steps)
        finish.run()
        cycles, step, end = [], steps + 1, steps + count
        while step < end:
            cycles.append(cycle.run(batches.plan(step, end - step) if batches else end - step))
            step += len(cycles[-1])
        results = np.concatenate(cycles)
        return results[:, risks].sum(axis=1) / self._recipe.divisor, results[:, squares].sum(axis=1)

    @cached_property
    def _trial(self) -> tuple[Program, slice, slice]:
        script = self._stages(len(self._tableau))
        slope = _count(script) - _count(self._slope(-1, 1))
        risks = slice(slope - _count(self._gradient(-1)), slope)
        return Program(script), risks, slice(slope, None)

    def try_step(self, dt: float) -> tuple[float, float]:
        """Fill in the stages and the trial state, and return its risk and Σw²."""
        (program, risks, squares), self._dt[0] = self._trial, dt
        results = program.run()[0].tolist()
        return sum(results[risks]) / self._recipe.divisor, sum(results[squares])


class AdamLeaps(Leaps):
    """`update` gives the arguments of `adam` in place, for the velocity's rows and their sign."""

    def __init__(
        self, *arguments: Any, update: Callable[[FloatArray, float], Any], counter: FloatArray
    ) -> None:
        super().__init__(*arguments)
        self._counter, self._update = counter, update

    def _scripts(self) -> tuple[Script, Script, Script]:
        work, settle = self._work, self._settle(0)
        finish = partial(combine_into, work, self._tableau, 0, self._dt, 0, 0, work.shape[1])
        if self._decay or self._adjustments.of_velocity(work[0], work[1]):
            update = self._slope(0, 1) + self._each(adam, *self._update(work[1:2], 1.0))
        else:
            update = self._completion(0) + self._each(adam, *self._update(self._recipe.parts, -1.0))
        # A JOIN follows within any gradient that has several threads, so all see the new count.
        gradient: Script = [[partial(count_step, self._counter)], *self._gradient(0)]
        return [[finish], *settle], gradient, update + settle
