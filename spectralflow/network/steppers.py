"""The steppers that only networks have. Each is Euler's step on a velocity of its own."""

from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import combine_into

from ..arrays import Array, FloatArray
from ..threads import share
from .descent import Descent
from .leaping import Leaps
from .network import Network
from .objectives import Walkers
from .problem import Problem
from .proximal import Proximal


class Adam(Descent):
    moments, descends = 2, False

    def __init__(self, problem: Problem, *arguments: Any) -> None:
        if problem.diffusion:
            raise ValueError('Adam has no Langevin form; use stepper="euler" with diffusion')
        super().__init__(problem, *arguments)
        # Adam would normalise the rates away, so they scale its result instead.
        self._last_rates, self._rates = self._rates, np.sign(self._rates)
        self._counter = np.zeros(1, np.int64)

    def _adjust(self, y: FloatArray, out: FloatArray) -> None:
        self._apply(y, out[None], 1.0, out)

    def _allows(self, risk: Any, step: Any) -> Any:
        """Adam often recovers from an early spike, which fades about as its momentum does."""
        return super()._allows(risk / (1 + 99 * 0.95**step), step)

    def _arguments(self, y: FloatArray, parts: FloatArray, sign: float, out: FloatArray) -> Any:
        factor = sign / self._problem.objective.unit
        return y, parts, factor, self._last_rates, self._counter, self._stepping.dt, out

    def _apply(self, y: FloatArray, parts: FloatArray, sign: float, out: FloatArray) -> None:
        self._counter[0], size = self._step, self._size
        share(descent.adam, *self._arguments(y, parts, sign, out), size=size, seconds=1e-9 * size)

    @property
    def can_leap(self) -> bool:
        problem = self._problem
        return not (self._sphere or problem.weight_decay or isinstance(self._gradient, Walkers))

    def _steps_in_place(
        self, work: FloatArray, tableau: Array, steps: int, count: int
    ) -> tuple[Array, Array]:
        """Even around Python, since three rows of slopes cost a large network a gradient."""
        model, gradient, dt = self._problem.model, self._gradient, self._stepping.dt or 0.0
        y, w = work[0], work[0, : self._size]
        finish = partial(combine_into, work, tableau, 0, dt, 0, 0, y.size)
        if self._recorded and model.is_gradient_flow:
            if self._leaps is None:
                self._leaps = leaps = Leaps(self._recorded, work, tableau, dt)
                arguments = self._arguments(y, self._recorded.recipe.parts, -1.0, y[:0])
                tick = partial(descent.count_step, self._counter)
                leaps.record([[finish]], leaps.each(descent.adam, *arguments), [[tick]])
            self._counter[0] = steps
            return self._leaps.take(steps, count)
        assert callable(gradient)
        finish()
        risks = np.full(count - 1, np.inf)
        for index, self._step in enumerate(range(steps + 1, steps + count)):
            risks[index], parts = gradient(w, self._step)
            if not self._allows(risks[index], self._step):
                break
            self._apply(y, model.complete_gradient(self._packing, w, parts), -1.0, y[:0])
        return risks, np.zeros_like(risks)


class SuccessiveApproximations(Descent):
    """Its velocity is along the chord to the proximal point."""

    def _prepare(self) -> Network:
        return Proximal(self._network, self._problem, self._stepping)


STEPPERS: dict[str, type[Descent]] = {"adam": Adam, "proximal": SuccessiveApproximations}
