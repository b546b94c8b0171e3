"""The flow in closed form, when f is linear in what is trained and the loss is squared."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from spectralflow_kernels.runge_kutta import PythonDynamics, Slack

from ..arrays import Array, FloatArray
from ..checks import require_memory
from ..errors import SolveError
from ..losses import LOSSES
from ..methods import Particles
from ..singular import Decomposition, product, threads_for
from ..system import Stepping, System
from .initial import InitialLaw
from .objectives import SampleObjective
from .problem import Problem
from .state import NetworkState

_GREATEST_ROUNDING = 1e-6  # in f, as a share of the labels and of the first f


class _LinearFlow:
    """du/dt = −Aᵀ(Au − b) − decay·u, with a column of u and of b for each output."""

    def __init__(self, matrix: Array, target: Array, start: Array, decay: float) -> None:
        sides = np.hstack([target, product(matrix, start)])
        self._start, self._decay, self._size = start, decay, _norm(sides)
        self._svd = Decomposition(matrix, sides)
        values = self._svd.values[:, None]
        self._target, self._first = np.hsplit(values * self._svd.projected, 2)
        self._rates = np.where(values > 0, values**2, 1.0)  # any will do where nothing moves
        self._rounding = float(np.finfo(float).eps * values[0, 0])

    def at(self, t: float) -> Array:
        kept, rates = math.exp(-self._decay * t), self._rates
        with np.errstate(over="ignore"):
            change = _relaxed(rates + self._decay, t) * self._target
            change -= kept * _relaxed(rates, t) * self._first
        if not self._rounding * _norm(change) <= _GREATEST_ROUNDING * self._size:
            raise SolveError(
                f"By t = {t:g} the weights are so large that rounding spoils f: the features are "
                "nearly dependent. Stop earlier, or give a weight_decay."
            )
        return kept * self._start + self._svd.expand(change)


def _relaxed(rates: Array, t: float) -> Array:
    """The integral of exp(−rate·s) from 0 to t."""
    return -np.expm1(-t * rates) / rates


def _norm(values: Array) -> float:
    """Without NumPy's BLAS, for the reason that `product` gives."""
    return math.sqrt(np.square(values).sum())


class _AtRest(PythonDynamics):
    def rate(self, y: Array, out: Array) -> float:
        out[:] = 0.0
        return 0.0


class ExactSystem(System):
    """Its state stays at the start, from which `read` goes to any time at once."""

    def __init__(
        self, problem: Problem, law: InitialLaw, method: Particles, stepping: Stepping
    ) -> None:
        _require_closed_form(problem, stepping)
        parameters, m = law.draw(method)
        n, columns = len(problem.objective.x), len(problem.trained) * m
        require_memory(
            f'stepper="exact" on {n:,} samples of {columns:,} features',
            n * columns + 7 * min(n, columns) ** 2,
            "Use fewer of either, or another stepper.",
        )
        self._problem, self._smoothing = problem, getattr(method, "smoothing", 0.0)
        self._network = problem.network(m, stepping.dtype, self._smoothing)
        self._packing = self._network.packing
        self.dynamics, self.start = _AtRest(), self._packing.pack(parameters)
        self._rank = min(n, columns)
        self._first = self._packing.unpack(self.start)
        rates = [problem.rates[name] for name in problem.trained]
        self._roots = np.repeat(np.sqrt(rates), m)[:, None]

    @cached_property
    def _flow(self) -> _LinearFlow:
        """In the unknowns u = weights/√rate, which all have the rate 1."""
        problem, m = self._problem, self._packing.neurons
        x, names, network = problem.objective.x, problem.trained, self._network
        matrix = network.features(self.start, x, names)
        if not np.isfinite(matrix).all():
            raise SolveError(
                f"The features of {problem.model!r} are not finite on the data. Rescale the inputs."
            )
        matrix *= self._roots.T / math.sqrt(len(x) * m)
        target = problem.objective.labels
        if set(problem.model.outer) - set(names):
            rest = self._packing.pack(self._first | dict.fromkeys(names, 0.0))
            target = target - network.forward(rest, x)
        target = target * math.sqrt(m / len(x))
        decays = problem.weight_decay * self._roots[:, 0] ** 2
        if np.ptp(decays):  # what they do not have in common acts as further samples
            matrix = np.vstack([matrix, np.diag(np.sqrt(decays - decays.min()))])
            target = np.pad(target, [(0, len(decays)), (0, 0)])
        start = np.concatenate([self._first[name].reshape(m, -1) for name in names]) / self._roots
        with threads_for(self._rank):
            return _LinearFlow(matrix, target, start, float(decays.min()))

    def read(self, t: float, y: FloatArray) -> NetworkState:
        names, parameters = self._problem.trained, self._first
        if t and names:
            stacked = self._flow.at(t) * self._roots
            weights = stacked.reshape(len(names), *parameters[names[0]].shape)
            parameters = parameters | dict(zip(names, weights, strict=True))
        return NetworkState._of(t, self._problem, self._packing, parameters, self._smoothing)

    def energy_slack(self, stepping: Stepping) -> Slack:
        return Slack(0.0)

    def describe(self) -> dict[str, Any]:
        return {"particles": self._packing.neurons}


def _require_closed_form(problem: Problem, stepping: Stepping) -> None:
    objective, outer = problem.objective, problem.model.outer
    inner = [name for name in problem.trained if name not in outer]
    if type(objective) is not SampleObjective or objective.is_stream:
        reason = "the objective must be sf.Data(x, y)"
    elif inner:
        reason = f"f must be linear in what is trained, but {problem.model!r} trains {inner}"
        reason += "; use RandomFeatures, or give those a rate of 0" if outer else ""
    elif objective.loss is not LOSSES["squared"]:
        reason = f"the loss must be squared, not {objective.loss!r}"
    elif problem.diffusion or stepping.batch:
        reason = "there can be no diffusion and no batch"
    elif stepping.dtype != np.float64:
        reason = "dtype must be float64, since the large weights of long runs cancel in f"
    else:
        return
    raise ValueError(f'for stepper="exact", {reason}')
