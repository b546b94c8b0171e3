"""From a network's gradient to its velocity, and the steps along that."""

import math
from typing import Any

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import PythonDynamics

from ..arrays import Array, FloatArray, aligned_zeros
from ..programs import make
from ..randomness import BATCHES, Draws
from ..system import Stepping
from .adjustments import Adjustments
from .leaping import Leaps
from .network import Network
from .objectives import Gradient, Recorded, Walkers
from .problem import Problem
from .stored import StoredFeatures


class Descent(PythonDynamics):
    """The state is the packed parameters, then a stepper's own `moments`, then any walkers.

    With stored features, the steps see only the `moving` entries, since the rest may be far more.

    A run that need not descend has a `ceiling`. Its energy is 0 below that, and infinite once
    fixed samples confirm that it is above, since one batch may just hold an outlier.
    """

    moments = 0  # arrays of the parameters' size, which start at 0
    descends = True  # whether the risk never rises, unless there is noise

    def __init__(
        self,
        problem: Problem,
        network: Network,
        stepping: Stepping,
        seed: int | None,
        ceiling: float | None,
    ) -> None:
        self._problem, self._stepping, self._network = problem, stepping, network
        self._packing, self._ceiling, self._step = network.packing, ceiling, 0
        self._gradient = gradient = self._new_gradient(Draws(seed, BATCHES))
        self._stored = gradient if isinstance(gradient, StoredFeatures) else None
        self._recorded = gradient if isinstance(gradient, Recorded) else None
        self._rates, sphere = self._packing.pack(problem.rates), problem.sphere
        self.moving, self._held = None, self._rates[:0]
        if self._stored:
            entries, size = self._stored.entries, self._packing.size
            self.moving = np.concatenate([entries + i * size for i in range(1 + self.moments)])
            self._rates, sphere = self._rates[entries], False
            self._recorded = Recorded(self._stored.recipe) if self._stored.recipe else None
        self._size = self._rates.size
        self._walkers_at = self._size * (1 + self.moments)
        self._adjustments = Adjustments(problem, self._packing, self._rates, sphere, seed)
        self._leaps: Leaps | None = None

    def _new_gradient(self, draws: Draws) -> Gradient | Walkers:
        return self._problem.objective.gradient(self._prepare(), self._stepping.batch, draws)

    def _prepare(self) -> Network:
        """What the objective is to drive, which a stepper may wrap."""
        return self._network

    def _adjust(self, y: FloatArray, out: FloatArray) -> None:
        """For a stepper to turn the velocity at the start of `out` into its own slopes."""

    def _allows(self, risk: Any, step: Any) -> Any:
        """For numbers or arrays."""
        return risk <= (self._ceiling or 0.0)

    def start(self, w: FloatArray) -> FloatArray:
        walkers = [self._gradient.start(w)] if isinstance(self._gradient, Walkers) else []
        rest = [np.zeros_like(w)] * self.moments + walkers
        return np.concatenate([w, *rest]) if rest else w

    def parameters(self, y: FloatArray) -> FloatArray:
        """A copy of the packed parameters that a state stands for."""
        w = aligned_zeros(self._packing.size, dtype=y.dtype)
        w[:] = y[: w.size]
        return w

    def rounding(self, w: FloatArray) -> float:
        """Any more than the usual error in the energy of a run that starts at w."""
        return self._stored.rounding(w, self._problem.objective.scale) if self._stored else 0.0

    def hold(self, y: FloatArray) -> None:
        if self._stored and not self._held.size:
            held = y[: self._packing.size].copy()
            self._stored.fill(held)
            self._held = held

    def _whole(self, w: FloatArray) -> FloatArray:
        if not self._stored:
            return w
        self._held[self._stored.entries] = w
        return self._held

    def rate(self, y: FloatArray, out: FloatArray) -> float:
        problem, w = self._problem, y[: self._size]
        if callable(self._gradient):
            risk, parts = self._gradient(w, self._step)
        else:
            risk, parts = self._gradient.gradient(w, y[self._walkers_at :])
            out[self._walkers_at :] = 0
        make(self._adjustments.of_gradient(w, parts))
        squares = descent.descend(w, parts, self._rates, problem.weight_decay, out, 0, w.size)
        make(self._adjustments.of_velocity(w, out))
        self._adjust(y, out)
        if self._ceiling is None:
            return float(self._energy(risk, squares))
        if not self._allows(risk, self._step):
            risk = problem.objective.quick_risk(self._network, self._whole(w))
        return 0.0 if self._allows(risk, self._step) else math.inf

    def _energy(self, risk: Any, squares: Any) -> Any:
        return risk + self._problem.weight_decay / 2 * squares / self._packing.particles

    @property
    def can_leap(self) -> bool:
        return self._recorded is not None

    def leap(self, work: FloatArray, tableau: Array, steps: int, count: int) -> Array:
        risks, squares = self._steps_in_place(work, tableau, steps, count)
        energies = self._energy(risks, squares)
        if self._ceiling is not None:
            if not self._allows(risks, np.arange(steps + 1, steps + count)).all():
                return np.array([np.inf])  # `rate` will take a second look at that risk
            energies[:] = 0
        self._step, work[-1] = steps + count, work[0]
        return np.append(energies, self.rate(work[-1], work[1]))

    def _steps_in_place(
        self, work: FloatArray, tableau: Array, steps: int, count: int
    ) -> tuple[Array, Array]:
        """Leave no slope. Returns the risk, and Σw² if it decays, after each step but the last."""
        return self._leaps_on(work, tableau).take(steps, count, self._stepping.dt or 0.0)

    def _leaps_on(self, work: FloatArray, tableau: Array, kind: Any = Leaps) -> Leaps:
        if self._leaps is None:
            decay = self._problem.weight_decay
            self._leaps = kind(self._recorded, self._adjustments, work, tableau, self._rates, decay)
        return self._leaps

    def try_step(self, work: FloatArray, tableau: Array, dt: float) -> float:
        if self._ceiling is None and self.can_leap:
            return float(self._energy(*self._leaps_on(work, tableau).try_step(dt)))
        return math.nan

    def settle(self, y: FloatArray, steps: float, dt: float) -> None:
        self._step = int(steps)
        if not dt:
            return
        w, self._adjustments.steps[0] = y[: self._size], self._step - 1
        make(self._adjustments.of_state(w, dt))
        if not callable(self._gradient):
            self._gradient.move(w, y[self._walkers_at :], self._step)
