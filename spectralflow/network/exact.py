"""The flow in closed form, when f is linear in what is trained and the loss is squared."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from spectralflow_kernels.runge_kutta import Slack

from ..arrays import Array, FloatArray
from ..checks import require_memory
from ..errors import SolveError
from ..linear_flow import LinearFlow
from ..losses import LOSSES
from ..methods import Particles
from ..reduction import Reduction
from ..system import Stepping, System
from ..threads import at_most
from .initial import InitialLaw
from .objectives import SampleObjective
from .problem import Problem
from .state import NetworkState

_COLUMNS = 64  # times, each with all its outputs, that are worked out together
_FEATURES_PER_THREAD = 2**18  # fewer do not repay waking it


class ExactSystem(System):
    """It has no dynamics: `read` goes from the start to any time at once."""

    def __init__(
        self, problem: Problem, law: InitialLaw, method: Particles, stepping: Stepping
    ) -> None:
        _require_closed_form(problem, stepping)
        parameters, m = law.draw(method)
        n, columns = len(problem.objective.x), len(problem.trained) * m
        outputs = problem.objective.outputs
        require_memory(
            f'stepper="exact" on {n:,} samples of {columns:,} features',
            Reduction.floats(n, max(columns, 1), 2 * outputs)
            + 3 * columns * max(_COLUMNS, outputs),
            "Use fewer of either, or another stepper.",
        )
        self._problem, self._smoothing = problem, getattr(method, "smoothing", 0.0)
        self._network = problem.network(m, stepping.dtype, self._smoothing)
        self._packing = self._network.packing
        self.start = self._packing.pack(parameters)
        self._first = {name: parameters[name] for name in problem.structure.names}
        self._names = problem.trained
        self._expected = np.zeros(0)
        self._ready: dict[float, tuple[Array, bool]] = {}

    @cached_property
    def _roots(self) -> Array:
        rates = [self._problem.rates[name] for name in self._names]
        return np.sqrt(rates).repeat(self._packing.neurons)[:, None]

    @cached_property
    def _flow(self) -> LinearFlow:
        """In the unknowns u = weights/√rate, which all have the rate 1."""
        problem, m, roots = self._problem, self._packing.neurons, self._roots
        x, names, network = problem.objective.x, self._names, self._network
        start = np.concatenate([self._first[name].reshape(m, -1) for name in names]) / roots
        target = problem.objective.labels
        if set(problem.model.outer) - set(names):
            rest = self._packing.pack(self._first | dict.fromkeys(names, 0.0))
            target = target - network.forward(rest, x)
        (n, outputs), fastest = target.shape, float(roots.max())
        decays = problem.weight_decay * roots[:, 0] ** 2
        further = len(decays) if np.ptp(decays) else 0  # what they do not share acts as samples
        reduction = Reduction(n + further, len(start), outputs * (1 + bool(start.any())))
        matrix, sides, scale = reduction.matrix, reduction.sides, fastest / math.sqrt(n * m)
        with at_most(1 + matrix.size // _FEATURES_PER_THREAD):
            network.write_features(self.start, x, names, matrix[:n].reshape(n, len(names), m))
        with np.errstate(all="ignore"):  # features that are not finite are reported
            if roots.min() < fastest:
                matrix[:n] *= roots.T / fastest
            if further:
                np.fill_diagonal(matrix[n:], np.sqrt(decays - decays.min()) / scale)
            sides[:n, :outputs] = target * (m / fastest)
            for side, weights in zip(sides.T[outputs:], start.T.copy(), strict=False):
                side[:] = np.einsum("ik,k", matrix, weights)  # BLAS's threads would hold the cores
            return LinearFlow(reduction, scale, start, float(decays.min()))

    def expect(self, times: Array) -> None:
        self._expected = times

    def _weights(self, t: float) -> Array:
        """The next few times come with this one, since a pass over the matrix serves them all."""
        if t not in self._ready:
            later = self._expected[self._expected.searchsorted(t, "right") :]
            count = max(1, _COLUMNS // self._problem.objective.outputs)
            times = np.concatenate([[t], later[: count - 1]])
            u, verdicts = self._flow.at(times)
            u *= self._roots
            weights = u.reshape(len(times), len(self._names), *self._first[self._names[0]].shape)
            self._ready = dict(
                zip(times.tolist(), zip(weights, verdicts, strict=True), strict=True)
            )
        weights, is_safe = self._ready[t]
        if not is_safe:
            raise SolveError(
                f"By t = {t:g} the weights are so large that rounding spoils f: the features are "
                "nearly dependent. Stop earlier, or give a weight_decay."
            )
        return weights

    def read(self, t: float, y: FloatArray) -> NetworkState:
        parameters = self._first.copy()
        if t and self._names:
            weights = self._weights(t)
            for index, name in enumerate(self._names):
                parameters[name] = weights[index]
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
