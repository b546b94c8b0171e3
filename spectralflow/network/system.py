"""The particle system of a network: descent, decay, noise, the sphere and Adam."""

import math
from typing import Any

import numpy as np

from spectralflow_kernels import descent
from spectralflow_kernels.runge_kutta import PythonDynamics, Slack, combine

from ..arrays import FloatArray, aligned_zeros
from ..losses import LOSSES
from ..methods import Particles, SmoothedParticles
from ..randomness import BATCHES, NOISE, Draws
from ..system import Stepping, System
from ..threads import share
from .initial import InitialLaw
from .network import Network
from .objectives import Walkers
from .problem import Problem
from .proximal import Proximal
from .state import NetworkState


class _Descent(PythonDynamics):
    """The state is the packed parameters, then under Adam its two moments, then any walkers.

    A run that need not descend has a `ceiling`. Its energy is 0 below that, and infinite once
    fixed samples confirm that it is above, since one batch may just hold an outlier.
    """

    def __init__(
        self,
        problem: Problem,
        network: Network,
        stepping: Stepping,
        seed: int | None,
        ceiling: float | None,
    ) -> None:
        self._problem, self._packing = problem, network.packing
        driven = Proximal(network, problem, stepping) if stepping.stepper == "proximal" else network
        self._gradient = problem.objective.gradient(driven, stepping.batch, Draws(seed, BATCHES))
        self._adam_step = stepping.dt if stepping.stepper == "adam" else None
        self._rates = self._packing.pack(problem.rates)
        self._walkers_at = self._packing.size * (3 if self._adam_step else 1)
        # Adam would normalise the rates away, so there they scale its result instead.
        self._first_rates = np.sign(self._rates) if self._adam_step else self._rates
        self._noise = Draws(seed, NOISE)
        self._kicks = np.sqrt(2 * problem.diffusion * self._rates) if problem.diffusion else None
        self._network, self._ceiling, self._step = network, ceiling, 0

    def start(self, w: FloatArray) -> FloatArray:
        moments = [0 * w, 0 * w] if self._adam_step else []
        walkers = [self._gradient.start(w)] if isinstance(self._gradient, Walkers) else []
        return np.concatenate([w, *moments, *walkers]) if moments or walkers else w

    def rate(self, y: FloatArray, out: FloatArray) -> float:
        problem, packing = self._problem, self._packing
        w = y[: packing.size]
        if callable(self._gradient):
            risk, parts = self._gradient(w, self._step)
        else:
            risk, parts = self._gradient.gradient(w, y[self._walkers_at :])
            out[self._walkers_at :] = 0
        parts = problem.model.complete_gradient(packing, w, parts)
        squares = descent.descend(w, parts, self._first_rates, problem.weight_decay, out)
        if problem.sphere:
            packing.remove_radial(w, out)
        if self._adam_step:
            self._adam(y, out[None], 1.0, out)
        if self._ceiling is None:
            return risk + problem.weight_decay / 2 * squares / packing.particles
        if self._allows(risk) or self._allows(problem.objective.quick_risk(self._network, w)):
            return 0.0
        return math.inf

    def _allows(self, risk: float) -> bool:
        """Adam often recovers from an early spike, which fades about as its momentum does."""
        spike = 99 * 0.95**self._step if self._adam_step else 0.0
        return risk <= (1 + spike) * (self._ceiling or 0.0)

    def _adam(self, y: FloatArray, parts: FloatArray, sign: float, out: FloatArray) -> None:
        size, factor = self._packing.size, sign / self._problem.objective.unit
        arguments = y, parts, factor, self._rates, self._step, self._adam_step, out
        share(descent.adam, *arguments, size=size, seconds=1e-9 * size)

    def leap(self, work: FloatArray, steps: int, count: int) -> bool:
        """Plain Adam, whose three rows of slopes cost a large network more than its gradient."""
        problem, y, w = self._problem, work[0], work[0, : self._packing.size]
        if not self._adam_step or problem.sphere or problem.weight_decay:
            return False
        if isinstance(self._gradient, Walkers):
            return False
        combine(work, np.ones((1, 1)), 0, self._adam_step)
        y[:] = work[-1]
        for self._step in range(steps + 1, steps + count):
            risk, parts = self._gradient(w, self._step)
            if not self._allows(risk):
                return False
            self._adam(y, problem.model.complete_gradient(self._packing, w, parts), -1.0, y[:0])
        return True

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


class NetworkSystem(System):
    def __init__(
        self, problem: Problem, law: InitialLaw, method: Particles, stepping: Stepping
    ) -> None:
        if stepping.stepper == "adam" and problem.diffusion:
            raise ValueError('Adam has no Langevin form; use stepper="euler" with diffusion')
        self._problem, self._stepping = problem, stepping
        self._smoothing = method.smoothing if isinstance(method, SmoothedParticles) else 0.0
        for objective in filter(None, (problem.objective, problem.test)):
            objective.admit(problem, self._smoothing)
        bulk = (2 if stepping.stepper == "adam" else 1) * stepping.dtype.itemsize / 8
        parameters, neurons = law.draw(method, bulk)
        network = problem.network(neurons, stepping.dtype, self._smoothing)
        self._network, self._packing = network, network.packing
        w = self._packing.pack(parameters)
        network.verify(w, problem.objective.x)
        self._ceiling = self._divergence_ceiling(network, w)
        self.dynamics = dynamics = _Descent(problem, network, stepping, method.seed, self._ceiling)
        self.start = dynamics.start(w)
        # Outer weights that start at 0 grow only to the labels' size, which may be below atol.
        outer = (float(np.abs(parameters[name]).max()) for name in problem.model.outer)
        size = math.sqrt(problem.objective.scale) + max(outer, default=1.0)
        self.greatest_atol = 100 * size * stepping.atol

        meets_kinks = problem.objective.keeps_kinks and problem.trains_inner and not self._smoothing
        kinked = meets_kinks and problem.model.has_kink
        # Nothing is known of the kinks in a user's neuron or loss until error control meets them.
        self._may_jump = kinked is not False or problem.objective.loss not in LOSSES.values()
        if self._may_jump and stepping.dt is None:
            self.safe_step = self._stable_step(network, w)
            if kinked:
                raise ValueError(
                    "the activation's kink makes the velocity jump, which stalls error control. "
                    f"Give a fixed step such as dt={self.safe_step:.1g}, or use SmoothedParticles."
                )

    def _divergence_ceiling(self, network: Network, w: FloatArray) -> float | None:
        """For a run whose risk may rise, the risk at which it has diverged."""
        problem, stepping = self._problem, self._stepping
        is_adam = stepping.stepper == "adam"
        is_random = problem.diffusion or problem.objective.is_stream or stepping.batch
        if problem.model.is_gradient_flow and not (is_adam or is_random):
            return None
        usual = abs(problem.objective.quick_risk(network, w)) + problem.objective.scale
        return 10 * usual + 1e6 * problem.diffusion

    def has_strayed(self, y: FloatArray) -> bool:
        if self._ceiling is None:
            return False
        risk = self._problem.objective.quick_risk(self._network, y[: self._packing.size])
        return risk > self._ceiling / 5

    def _stable_step(self, network: Network, w: FloatArray) -> float:
        """Well below 2 over the curvature: the tangent kernel's trace, and what that grows by."""
        problem = self._problem
        x = problem.objective.x[:: 1 + len(problem.objective.x) // 16].astype(w.dtype)
        kernel = network.tangent_kernel(w, x, x, problem.rates, problem.sphere)
        # Weights grow until a·‖b‖·‖x‖ matches the residual.
        residual = math.sqrt(2 * abs(problem.objective.quick_risk(network, w)))
        growth = 2 * problem.model.scale * residual * math.sqrt(1 + np.sum(x * x) / len(x))
        curvature = abs(float(np.einsum("iicc", kernel))) / len(x)
        curvature += (growth + problem.weight_decay) * max(problem.rates.values())
        return 0.5 / (curvature + 1e-30)

    def read(self, t: float, y: FloatArray) -> NetworkState:
        w = aligned_zeros(self._packing.size, dtype=y.dtype)
        w[:] = y[: w.size]
        return NetworkState._of(t, self._problem, self._packing, w, self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        if self._ceiling is not None:
            return Slack(self._ceiling)
        scale = self._problem.objective.scale
        error = 100 * float(np.finfo(stepping.dtype).eps) + (0 if stepping.dt else stepping.rtol)
        if self._may_jump:  # neurons chatter across the kinks
            return Slack(error * scale, of_first=0.02, of_descent=0.1)
        return Slack(error * scale, of_first=error)

    def describe(self) -> dict[str, Any]:
        stepping, objective = self._stepping, self._problem.objective
        batch = stepping.batch or (objective.default_batch if objective.is_stream else None)
        return {
            "particles": self._packing.neurons,
            "dtype": stepping.dtype.name,
            "batch": batch,
        }
