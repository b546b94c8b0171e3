"""A network's fixed steps as programs, in which each thread also updates its share of the state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.descent import descend
from spectralflow_kernels.runge_kutta import combine_into
from spectralflow_kernels.simd import BLOCK

from ..arrays import Array, FloatArray, round_up
from ..programs import JOIN, Program, Script
from .objectives import Recorded

_LEAST_SHARE = 1024  # parameters; a hand-over costs as much as updating these


class Leaps:
    """Steps on `work`, whose rows are as in `take_steps`, though its first is updated in place."""

    def __init__(self, gradient: Recorded, work: FloatArray, tableau: Array, dt: float) -> None:
        self._gradient, self._work, self._tableau, self._dt = gradient, work, tableau, dt
        recipe = gradient.recipe
        rows, self._size = recipe.parts.shape
        step = round_up(max(_LEAST_SHARE, -(-self._size // rows)), BLOCK)
        even = [slice(start, start + step) for start in range(0, self._size, step)]
        self._shares, self._wait = recipe.shares or [even], [] if recipe.shares else JOIN
        self._first = [*recipe.script(work[0, : self._size]), *self._wait]

    def each(self, kernel: Callable[..., Any], *arguments: Any) -> Script:
        """A call for each share, which follows the arguments as a start and a stop."""
        ranges = ([own.indices(self._size)[:2] for own in row] for row in self._shares)
        return [[partial(kernel, *arguments, *own) for own in row] for row in ranges]

    def record(self, finish: Script, update: Script, before: Script) -> None:
        """`finish` takes a step from the slope in `work`, and `update` one from the gradient.

        All threads see what `before` does by the time of the update.
        """
        self._first = before + self._first
        self._finish, self._cycle = Program(finish), Program(self._first + update)

    def record_descent(self, rates: FloatArray, decay: float) -> None:
        work, recipe, last = self._work, self._gradient.recipe, len(self._tableau) - 1

        def slope(row: int, out: int) -> Script:
            return self.each(descend, work[row], recipe.parts, rates, decay, work[out])

        def stage(index: int, row: int) -> Script:
            return self.each(combine_into, work, self._tableau, index, self._dt, row)

        finish: Script = []
        for index in range(last):
            finish += stage(index, len(work) - 1) + self._wait
            finish += recipe.script(work[-1]) + self._wait + slope(-1, index + 2)
        finish += stage(last, 0)
        self.record(finish, slope(0, 1) + finish, [])

    def take(self, steps: int, count: int) -> tuple[Array, Array]:
        """The risks, and what the update's first calls gave, after each step but the last."""
        gradient, load = self._gradient, self._gradient.load
        if load:
            load(steps)
        self._finish.run()
        if load:
            cycles = []
            for step in range(steps + 1, steps + count):
                load(step)
                cycles.append(self._cycle.run())
            results = np.concatenate(cycles)
        else:
            results = self._cycle.run(count - 1)
        calls = sum(map(len, self._first))
        risks = results[:, :calls].sum(axis=1) / gradient.recipe.divisor
        return risks, results[:, calls : calls + sum(map(len, self._shares))].sum(axis=1)
