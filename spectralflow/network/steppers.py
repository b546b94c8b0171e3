"""The steppers that only networks have. Each is Euler's step on a velocity of its own."""

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import combine

from ..arrays import FloatArray
from ..threads import share
from .descent import Descent
from .network import Network
from .objectives import Walkers
from .proximal import Proximal


class Adam(Descent):
    moments, descends = 2, False

    def _prepare(self) -> Network:
        problem = self._problem
        if problem.diffusion:
            raise ValueError('Adam has no Langevin form; use stepper="euler" with diffusion')
        # Adam would normalise the rates away, so they scale its result instead.
        self._last_rates, self._rates = self._rates, np.sign(self._rates)
        return self._network

    def _adjust(self, y: FloatArray, out: FloatArray) -> None:
        self._apply(y, out[None], 1.0, out)

    def _allows(self, risk: float) -> bool:
        """Adam often recovers from an early spike, which fades about as its momentum does."""
        return super()._allows(risk / (1 + 99 * 0.95**self._step))

    def _apply(self, y: FloatArray, parts: FloatArray, sign: float, out: FloatArray) -> None:
        size, factor = self._packing.size, sign / self._problem.objective.unit
        arguments = y, parts, factor, self._last_rates, self._step, self._stepping.dt, out
        share(descent.adam, *arguments, size=size, seconds=1e-9 * size)

    @property
    def can_leap(self) -> bool:
        problem = self._problem
        return not (problem.sphere or problem.weight_decay or isinstance(self._gradient, Walkers))

    def leap(self, work: FloatArray, steps: int, count: int) -> bool:
        """In place, since three rows of slopes cost a large network more than its gradient."""
        model, y, w = self._problem.model, work[0], work[0, : self._packing.size]
        assert callable(self._gradient)
        combine(work, np.ones((1, 1)), 0, self._stepping.dt or 0.0)
        y[:] = work[-1]
        for self._step in range(steps + 1, steps + count):
            risk, parts = self._gradient(w, self._step)
            if not self._allows(risk):
                return False
            self._apply(y, model.complete_gradient(self._packing, w, parts), -1.0, y[:0])
        return True


class SuccessiveApproximations(Descent):
    """Its velocity is along the chord to the proximal point."""

    def _prepare(self) -> Network:
        return Proximal(self._network, self._problem, self._stepping)


STEPPERS: dict[str, type[Descent]] = {"adam": Adam, "proximal": SuccessiveApproximations}
