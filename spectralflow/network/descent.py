"""From a network's gradient to its velocity: rates, decay, noise and the sphere."""

import math

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import PythonDynamics

from ..arrays import FloatArray
from ..randomness import BATCHES, NOISE, Draws
from ..system import Stepping
from .network import Network
from .objectives import Walkers
from .problem import Problem


class Descent(PythonDynamics):
    """The state is the packed parameters, then a stepper's own `moments`, then any walkers.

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
        self._rates = self._packing.pack(problem.rates)
        self._walkers_at = self._packing.size * (1 + self.moments)
        self._noise = Draws(seed, NOISE)
        self._kicks = np.sqrt(2 * problem.diffusion * self._rates) if problem.diffusion else None
        draws = Draws(seed, BATCHES)
        self._gradient = problem.objective.gradient(self._prepare(), stepping.batch, draws)

    def _prepare(self) -> Network:
        """For a stepper's own checks and settings. It returns what the objective is to drive."""
        return self._network

    def _adjust(self, y: FloatArray, out: FloatArray) -> None:
        """For a stepper to turn the velocity at the start of `out` into its own slopes."""

    def _allows(self, risk: float) -> bool:
        return risk <= (self._ceiling or 0.0)

    def start(self, w: FloatArray) -> FloatArray:
        walkers = [self._gradient.start(w)] if isinstance(self._gradient, Walkers) else []
        rest = [np.zeros_like(w)] * self.moments + walkers
        return np.concatenate([w, *rest]) if rest else w

    def rate(self, y: FloatArray, out: FloatArray) -> float:
        problem, packing = self._problem, self._packing
        w = y[: packing.size]
        if callable(self._gradient):
            risk, parts = self._gradient(w, self._step)
        else:
            risk, parts = self._gradient.gradient(w, y[self._walkers_at :])
            out[self._walkers_at :] = 0
        parts = problem.model.complete_gradient(packing, w, parts)
        squares = descent.descend(w, parts, self._rates, problem.weight_decay, out)
        if problem.sphere:
            packing.remove_radial(w, out)
        self._adjust(y, out)
        if self._ceiling is None:
            return risk + problem.weight_decay / 2 * squares / packing.particles
        if self._allows(risk) or self._allows(problem.objective.quick_risk(self._network, w)):
            return 0.0
        return math.inf

    def settle(self, y: FloatArray, steps: float, dt: float) -> None:
        self._step = int(steps)
        if not dt:
            return
        w = y[: self._packing.size]
        if self._kicks is not None:
            kicks = self._noise.at(self._step).standard_normal(w.size, w.dtype)
            kicks *= self._kicks
            if self._problem.sphere:
                self._packing.remove_radial(w, kicks)
            w += math.sqrt(dt) * kicks
        if self._problem.sphere and self._problem.trains_inner:
            self._packing.normalise(w)
        if not callable(self._gradient):
            self._gradient.move(w, y[self._walkers_at :], self._step)
