"""A network with its tangent kernel frozen at one state, without ever forming that kernel."""

import numpy as np

from ..arrays import Array
from ..krylov import relax
from ..losses import LOSSES
from ..programs import make
from .objectives import Objective
from .state import NetworkState


class _Tangent:
    def __init__(self, state: NetworkState, inputs: Array) -> None:
        self._problem, self._inputs = state._problem, inputs
        self._network = self._problem.network(
            state._packing.neurons, np.dtype(np.float64), state._smoothing
        )
        self._packing = self._network.packing
        self._w = self._packing.pack(state.parameters)
        self._rates = self._packing.pack(self._problem.rates)
        # A longer difference has less rounding, but crosses more kinks.
        is_smooth = self._problem.model.has_kink is False or state._smoothing
        self._length = (1e-5 if is_smooth else 1e-8) * (float(np.linalg.norm(self._w)) or 1.0)

    def outputs(self, x: Array) -> Array:
        return self._network.forward(self._w, x)

    def push(self, cotangents: Array, x: Array) -> Array:
        """−mean over the inputs of Θ(x, input)·cotangent: a difference of f along the velocity."""
        problem, packing, w = self._problem, self._packing, self._w
        shaped = np.ascontiguousarray(cotangents).reshape(len(self._inputs), -1)
        parts = self._network.pullback(w, self._inputs, shaped)
        make(problem.model.completion(packing, w, parts))
        velocity = -self._rates * parts.sum(axis=0)
        if problem.sphere:
            packing.remove_radial(w, velocity)
        step = self._length / (float(np.linalg.norm(velocity)) or 1.0)
        ahead, behind = (self._network.forward(w + s * velocity, x) for s in (step, -step))
        return np.asarray((ahead - behind) / (2 * step))


def linearised_outputs(state: NetworkState, elapsed: Array, x: Array) -> Array:
    """f(x) after each time, with shape (times, n, outputs).

    The unknown is the integral over time of ℓ′ at each training sample.
    """
    objective: Objective = state._problem.objective
    inputs, labels = objective.x, objective.labels
    tangent = _Tangent(state, inputs)
    first = tangent.outputs(inputs)
    if objective.loss is LOSSES["squared"]:
        weights, basis = relax(
            lambda z: -tangent.push(z, inputs).ravel(), (first - labels).ravel(), elapsed
        )
        integrals = weights @ basis
    elif elapsed[-1] == 0:
        integrals = np.zeros((1, first.size))
    else:
        from scipy.integrate import solve_ivp

        def slopes(t: float, z: Array) -> Array:
            return objective.loss.apply(first + tangent.push(z, inputs), labels)[1].ravel()

        span, start = (0, elapsed[-1]), np.zeros(first.size)
        solved = solve_ivp(slopes, span, start, "RK23", elapsed, rtol=1e-5, atol=1e-7 * elapsed[1])
        integrals = np.full((len(elapsed), first.size), np.nan)
        integrals[: len(solved.t)] = np.transpose(solved.y)
    return np.array([tangent.push(z, x) for z in integrals]) + tangent.outputs(x)
