"""The runs of a fit: a pilot on most rows finds the duration and the noise, and all rows finish."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Array
from ..data import Data
from ..errors import SolveError
from ..methods import Particles
from ..network.models import TwoLayer
from ..network.state import NetworkState
from ..network_flow import NetworkFlow
from ..run import Callback
from ..solution import Solution
from ..solving import solve
from . import ripples
from .scaling import expected_labels

# After the pilot run: each run's shares of its learning rate and of its number of steps.
_ANNEALING = (0.5, 0.5), (0.1, 0.25)
# Gains in held-out risk that are not worth waiting for, per variance of the labels. The
# cross-entropy creeps down long after the classes have settled.
_NEGLIGIBLE = {"squared": 2e-4, "logistic": 1e-2, "softmax": 1e-2}
_MOST_HELD_OUT = 2000
_WORTH_A_WARNING = 0.1  # of the labels' variance, if it is signal that the fit misses
_PILOT_UNEXPLAINED = 0.05  # presumed, until the held-out rows have measured it
# In units of chance correlation; about 0.5 erases a fit to noise. A classifier's faint fit still
# ranks the classes, and an erased one does not.
_STRONGEST_DECAY = {"squared": 1.0, "logistic": 0.3, "softmax": 0.3}


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=5)  # from the call of an estimator's fit


def _held_out(labels: Array, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A fifth of the rows, spread evenly over the classes or over the first target's values."""
    n = len(labels)
    ranks = labels.argmax(axis=1) if labels.shape[1] > 1 else labels[:, 0]
    stride = min(n, max(5, math.ceil(n / _MOST_HELD_OUT)))
    chosen = np.zeros(n, bool)
    chosen[np.lexsort([rng.random(n), ranks])[stride // 2 :: stride]] = True
    return chosen


class _Plateau:
    """A callback that keeps the state of least test risk, and stops once that no longer falls."""

    def __init__(self, dt: float, patience: int, negligible: float) -> None:
        self.best: Any = None
        self._dt, self._patience, self._negligible = dt, patience, negligible
        self._checked, self._improved, self._to_beat = -math.inf, 0, math.inf

    def __call__(self, state: Any) -> bool:
        step: int = round(state.t / self._dt)
        if step < self._checked + 20:  # a check costs several steps
            return False
        self._checked = step
        if self.best is None or state.test_risk < self.best.test_risk:
            self.best = state
        if state.test_risk < self._to_beat:
            self._improved, self._to_beat = step, 0.98 * state.test_risk - self._negligible
        return step > self._improved + max(self._patience, self._improved / 2)


@dataclass
class Training:
    """Checked settings. `steps` counts those of all runs so far."""

    model: TwoLayer
    method: Particles
    loss: str
    weight_decay: float | None  # None to set it from the noise
    rate: float
    batch: int
    max_steps: int
    steps: int = 0
    _is_cut_short: bool = False

    def fit(self, x: Array, labels: Array) -> tuple[Solution, float]:
        """The last run, and its weight decay. A fit that misses a clear signal warns."""
        solution, decay = self._descend(x, labels)
        if self._is_cut_short:
            _warn(
                f"training had not levelled off after max_steps={self.max_steps}; raise max_steps "
                "or learning_rate"
            )
        elif self.weight_decay is None:  # or else the user has chosen how smooth the fit is
            rows = ripples.sample(x)
            solution, decay = self._add_ripples(solution, decay, x, labels, rows)
            left = labels[rows] - expected_labels(solution[-1].function(x[rows]), self.loss)
            if (share := ripples.missed_share(x[rows], left, labels[rows])) > _WORTH_A_WARNING:
                _warn(
                    f"the fit misses about {min(share, 1):.0%} of the variance of y that is not "
                    "noise, since neighbouring rows share it; y varies too fast for this network. "
                    "Raise width, lower weight_decay, or add features such as sin(kx) and cos(kx)"
                )
        return solution, decay

    def _add_ripples(
        self, solution: Solution, decay: float, x: Array, labels: Array, rows: NDArray[np.intp]
    ) -> tuple[Solution, float]:
        def ripple_beside(state: NetworkState) -> Any:
            width, seen = len(state.parameters["a"]), x[rows]
            return ripples.fit(
                self.model, width, seen, state.function(seen), labels[rows], self.loss
            )

        if (ripple := ripple_beside(solution[-1])) is None:
            return solution, decay
        if self.loss == "squared":  # the decay that it called for has flattened the rest
            rest = labels - self.model.function(ripple, x).reshape(labels.shape)
            solution, decay = self._descend(x, rest)
            ripple = ripple_beside(solution[-1]) or ripple
        start = ripples.joined(solution[-1].parameters, ripple)
        flow = NetworkFlow(self.model, self._data(x, labels), initial=start)
        # With no steps, since Adam's jitter would undo weights that cancel so finely.
        return solve(flow, replace(self.method, m=None), 0, dt=self.rate, progress=False), decay

    def _descend(self, x: Array, labels: Array) -> tuple[Solution, float]:
        held = _held_out(labels, np.random.default_rng(self.method.seed))
        rest, test, data = (
            self._data(x[rows], labels[rows]) for rows in (~held, held, slice(None))
        )
        start = None if labels.any() else {"a": 0}  # Adam would only jitter about f = 0
        flow = self._flow(rest, start, self._decay(x, labels, _PILOT_UNEXPLAINED), test)
        patience = math.ceil(max(150, 30 / self.rate, 2 * len(x) / self.batch))
        plateau = _Plateau(self.rate, patience, _NEGLIGIBLE[self.loss] * labels.var(axis=0).sum())
        pilot = self._run(flow, self.rate, self.max_steps, plateau)
        self._is_cut_short |= not pilot.stats["stopped"]
        # An overconfident classifier's best state is its start, though its last has the signal.
        # An outlier among the labels may be on either side of the split.
        unexplained = min(
            max(self._unexplained(candidate, part, labels) for part in (test, data))
            for candidate in (plateau.best, pilot[-1])
        )
        state, decay = plateau.best, self._decay(x, labels, unexplained)
        for rate_share, step_share in _ANNEALING:
            flow, steps = self._flow(data, state, decay), step_share * pilot.stats["steps"]
            solution = self._run(flow, rate_share * self.rate, math.ceil(steps))
            state = solution[-1]
        if state.risk > 2 * flow.state(pilot[0].parameters).risk + 0.5:
            raise self._diverged()  # `solve` allows Adam far higher spikes, in case it recovers
        return solution, decay

    def _data(self, x: Array, labels: Array) -> Data:
        return Data(x, labels, loss=self.loss)

    def _run(
        self, flow: NetworkFlow, dt: float, steps: int, stop: Callback | None = None
    ) -> Solution:
        try:
            solution = solve(
                flow, self.method, steps * dt, dt=dt, stepper="adam", batch=self.batch,
                dtype=np.float32, save_at=[0, steps * dt], progress=False, callback=stop,
            )  # fmt: skip
        except SolveError as error:
            raise self._diverged() from error
        self.steps += solution.stats["steps"]
        return solution

    def _flow(self, data: Data, start: Any, decay: float, test: Data | None = None) -> NetworkFlow:
        # Adam moves every weight equally far, and b starts at 1/√d.
        rates = {"b": (data.x.size / len(data.x)) ** -0.5}
        return NetworkFlow(
            self.model, data, initial=start, test=test, rates=rates, weight_decay=decay
        )

    def _diverged(self) -> ValueError:
        return ValueError(f"training diverged; lower learning_rate={self.rate:g}")

    def _decay(self, x: Array, labels: Array, unexplained: float) -> float:
        """By default, a neuron's chance correlation with the labels, times noise over signal."""
        if self.weight_decay is not None:
            return self.weight_decay
        features = np.count_nonzero(x.any(axis=0))  # constant ones are 0 by now
        chance = math.sqrt(labels.var(axis=0).mean() * features / len(x))
        return chance * min(0.15 * unexplained / (1.15 - unexplained), _STRONGEST_DECAY[self.loss])

    def _unexplained(self, state: NetworkState, data: Data, labels: Array) -> float:
        """The share of the variance of `labels` that the state misses on `data`.

        Predictions are first shrunk to fit, so that overconfidence does not pass for noise.
        """
        mean = labels.mean(axis=0)
        predicted = expected_labels(state.function(data.x), self.loss) - mean
        actual = data.y.reshape(predicted.shape) - mean
        trust = np.clip(np.sum(predicted * actual) / (np.sum(predicted**2) + 1e-30), 0, 1)
        missed = np.mean((trust * predicted - actual) ** 2)
        variance = max(labels.var(axis=0).mean(), np.mean(actual**2))
        return float(missed / variance) if missed < variance else 1.0
