"""The steppers that only networks have. Each is Euler's step on a velocity of its own."""

from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import combine_into

from ..arrays import Array, FloatArray
from ..programs import make
from ..threads import share
from .descent import Descent
from .leaping import AdamLeaps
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
        is_plain = not (self._problem.sphere or self._problem.weight_decay)
        return super().can_leap or (is_plain and not isinstance(self._gradient, Walkers))

    def _steps_in_place(
        self, work: FloatArray, tableau: Array, steps: int, count: int
    ) -> tuple[Array, Array]:
        """Even around Python, since three rows of slopes cost a large network a gradient."""
        gradient, dt = self._gradient, self._stepping.dt or 0.0
        y, w = work[0], work[0, : self._size]
        if super().can_leap:
            self._counter[0], in_place = steps, partial(self._arguments, y, out=y[:0])
            kind = partial(AdamLeaps, update=in_place, counter=self._counter)
            return self._leaps_on(work, tableau, kind).take(steps, count, dt)
        assert callable(gradient)
        combine_into(work, tableau, 0, np.full(1, dt), 0, 0, y.size)
        risks = np.full(count - 1, np.inf)
        for index, self._step in enumerate(range(steps + 1, steps + count)):
            risks[index], parts = gradient(w, self._step)
            if not self._allows(risks[index], self._step):
                break
            make(self._adjustments.of_gradient(w, parts))
            self._apply(y, parts, -1.0, y[:0])
        return risks, np.zeros_like(risks)


class SuccessiveApproximations(Descent):
    """Its velocity is along the chord to the proximal point."""

    def _prepare(self) -> Network:
        return Proximal(self._network, self._problem, self._stepping)


STEPPERS: dict[str, type[Descent]] = {"adam": Adam, "proximal": SuccessiveApproximations}
