"""A network's steps as programs, in which each thread also updates its share of the state."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from spectralflow_kernels.descent import adam, count_step, descend
from spectralflow_kernels.runge_kutta import combine_into
from spectralflow_kernels.simd import BLOCK

from ..arrays import Array, FloatArray, round_up
from ..programs import JOIN, Program, Script
from .objectives import Recorded

_LEAST_SHARE = 1024  # parameters; a hand-over costs as much as updating these


class Leaps:
    """Steps of gradient descent on `work`, whose rows are as in `take_steps`."""

    def __init__(
        self, gradient: Recorded, work: FloatArray, tableau: Array, rates: FloatArray, decay: float
    ) -> None:
        self._recipe, self._load = gradient.recipe, gradient.load
        self._rates, self._decay = rates, decay
        self._work, self._tableau, self._dt = work, tableau, np.zeros(1)
        self._size, shares = rates.size, self._recipe.shares
        step = round_up(max(_LEAST_SHARE, -(-self._size // len(self._recipe.parts))), BLOCK)
        even = [slice(start, start + step) for start in range(0, self._size, step)]
        self._shares, self._wait = shares or [even], [] if shares else JOIN
        self._slope_calls = sum(map(len, self._shares))

    def _each(self, kernel: Callable[..., Any], *arguments: Any) -> Script:
        """A call for each share, which follows the arguments as a start and a stop."""
        ranges = ([own.indices(self._size)[:2] for own in row] for row in self._shares)
        return [[partial(kernel, *arguments, *own) for own in row] for row in ranges]

    def _gradient(self, row: int) -> Script:
        return self._recipe.script(self._work[row, : self._size]) + self._wait

    def _slope(self, row: int, out: int) -> Script:
        work, parts = self._work, self._recipe.parts
        return self._each(descend, work[row], parts, self._rates, self._decay, work[out])

    def _move(self, stage: int, row: int) -> Script:
        return self._each(combine_into, self._work, self._tableau, stage, self._dt, row)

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
    def _fixed(self) -> tuple[Program, Program, int]:
        finish, gradient, update = self._scripts()
        return Program(finish), Program(gradient + update), sum(map(len, gradient))

    def take(self, steps: int, count: int, dt: float) -> tuple[Array, Array]:
        """Steps in place, with no slope left. Returns the risk and Σw² after all but the last."""
        (finish, cycle, calls), self._dt[0] = self._fixed, dt
        if self._load:
            self._load(steps)
        finish.run()
        if self._load:
            cycles = []
            for step in range(steps + 1, steps + count):
                self._load(step)
                cycles.append(cycle.run())
            results = np.concatenate(cycles)
        else:
            results = cycle.run(count - 1)
        risks = results[:, :calls].sum(axis=1) / self._recipe.divisor
        return risks, results[:, calls : calls + self._slope_calls].sum(axis=1)

    @cached_property
    def _trial(self) -> tuple[Program, int]:
        return Program(self._stages(len(self._tableau))), sum(map(len, self._gradient(-1)))

    def try_step(self, dt: float) -> tuple[float, float]:
        """Fill in the stages and the trial state, and return its risk and Σw²."""
        (program, calls), self._dt[0] = self._trial, dt
        results = program.run()[0, -calls - self._slope_calls :].tolist()
        return sum(results[:calls]) / self._recipe.divisor, sum(results[calls:])


class AdamLeaps(Leaps):
    """`update` gives the arguments of `adam` in place, for the velocity's rows and their sign."""

    def __init__(
        self, *arguments: Any, update: Callable[[FloatArray, float], Any], counter: FloatArray
    ) -> None:
        super().__init__(*arguments)
        self._counter = counter
        self._update = update(
            *((self._work[1:2], 1.0) if self._decay else (self._recipe.parts, -1.0))
        )

    def _scripts(self) -> tuple[Script, Script, Script]:
        work = self._work
        finish = partial(combine_into, work, self._tableau, 0, self._dt, 0, 0, work.shape[1])
        update = (self._slope(0, 1) if self._decay else []) + self._each(adam, *self._update)
        # A JOIN follows within any gradient that has several threads, so all see the new count.
        return [[finish]], [[partial(count_step, self._counter)], *self._gradient(0)], update
