"""scikit-learn estimators that train a mean-field network with `solve`."""

import math
import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax

from .activations import Activation
from .arrays import Array
from .checks import number, whole_number
from .data import Data
from .errors import SolveError
from .methods import Particles, SmoothedParticles
from .network.models import TwoLayer
from .network.state import NetworkState
from .network_flow import NetworkFlow
from .run import Callback
from .solution import Solution
from .solving import solve

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "spectralflow.estimators needs scikit-learn 1.6 or newer; install the sklearn extra: "
        'pip install "spectralflow[sklearn]"'
    ) from error

__all__ = ["MeanFieldClassifier", "MeanFieldRegressor"]

# After the pilot run: each run's shares of its learning rate and of its number of steps.
_ANNEALING = (0.5, 0.5), (0.1, 0.25)
# Gains in held-out risk that are not worth waiting for, per variance of the labels. The
# cross-entropy creeps down long after the classes have settled.
_NEGLIGIBLE = {"squared": 2e-4, "logistic": 1e-2, "softmax": 1e-2}
_MOST_HELD_OUT = 2000
_PILOT_UNEXPLAINED = 0.05  # presumed, until the held-out rows have measured it


def _mean_and_spread(columns: Array) -> tuple[Array, Array]:
    """Without overflow, and with a spread of 0 for a column that varies only by rounding."""
    size = np.abs(columns).max(axis=0)
    unit = columns / np.where(size > 0, size, 1)
    shifted = unit - unit[0]
    spread = shifted.std(axis=0)
    return size * (unit[0] + shifted.mean(axis=0)), np.where(spread > 1e-15, size * spread, 0)


def _standardised(columns: Array, mean: Array, spread: Array) -> Array:
    return (columns - mean) / np.where(spread > 0, spread, np.inf)


def _fences(x: Array) -> tuple[Array, Array]:
    """Bounds far outside each column's bulk, so that a wild entry cannot flatten the others."""
    ordered, tail = np.sort(x, axis=0), min(math.ceil(len(x) / 100), len(x) // 10)
    low, high = ordered[tail], ordered[-1 - tail]
    is_rare = low == high  # then the tails are all that the column has to say
    low, high = np.where(is_rare, ordered[0], low), np.where(is_rare, ordered[-1], high)
    with np.errstate(over="ignore"):
        return low - 3 * (high - low), high + 3 * (high - low)


def _held_out(labels: Array, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A fifth of the rows, spread evenly over the classes or over the first target's values."""
    n = len(labels)
    ranks = labels.argmax(axis=1) if labels.shape[1] > 1 else labels[:, 0]
    stride = min(n, max(5, math.ceil(n / _MOST_HELD_OUT)))
    chosen = np.zeros(n, bool)
    chosen[np.lexsort([rng.random(n), ranks])[stride // 2 :: stride]] = True
    return chosen


def _two_columns(logits: Array) -> Array:
    return np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits


def _intercept(logits: Array, shares: Array) -> Array:
    """The shift of the logits that gives each class its share of the probability.

    The network has no free constant, so weight decay pulls it towards equal shares.
    """
    columns, shift = _two_columns(logits), np.zeros(len(shares))
    for _ in range(10):  # iterative scaling, which is quick where the shift matters
        shift += np.log(shares / (softmax(columns + shift, axis=1).mean(axis=0) + 1e-12))
    return np.diff(shift) if logits.ndim == 1 else shift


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


class _MeanFieldNetwork(BaseEstimator):  # type: ignore[misc]
    solution_: Solution
    _strongest_decay = 1.0  # in units of chance correlation; about 0.5 erases a fit to noise

    def __init__(
        self,
        width: int = 128,
        *,
        activation: str | Activation = "relu",
        smoothing: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        learning_rate: float = 0.3,
        batch_size: int | Literal["auto"] = "auto",
        max_steps: int = 20_000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.width = width
        self.activation = activation
        self.smoothing = smoothing
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.random_state = random_state

    def scale_inputs(self, X: ArrayLike) -> Array:
        """X as the network of `solution_` takes it: clipped far out, and standardised."""
        check_is_fitted(self)
        return self._scaled(validate_data(self, X, dtype=np.float64, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "solution_")

    def _scaled(self, x: Array) -> Array:
        return _standardised(np.clip(x, *self.x_bounds_), self.x_mean_, self.x_scale_)

    def _outputs(self, X: ArrayLike) -> Array:
        """In float64, so that a row's result does not depend on the rows that come with it."""
        x = self.scale_inputs(X)
        flow: Any = self.solution_.flow
        smoothing = getattr(self.solution_.method, "smoothing", 0.0)
        return np.asarray(
            flow.state(self.solution_[-1].parameters, smoothing=smoothing).function(x)
        )

    def _expected_labels(self, outputs: Array) -> Array:
        return outputs

    def _is_auto(self, name: str) -> bool:
        value = getattr(self, name)
        if isinstance(value, str) and value != "auto":
            raise ValueError(f'{name} must be "auto" or a number, not {value!r}')
        return isinstance(value, str)

    def _method(self) -> Particles:
        width = whole_number("width", self.width, at_least=1)
        try:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        except ValueError as error:
            raise ValueError(f"random_state is not valid: {error}") from None
        if smoothing := number("smoothing", self.smoothing, at_least=0):
            return SmoothedParticles(width, smoothing=smoothing, seed=seed)
        return Particles(width, seed=seed)

    def _batch(self, samples: int) -> int:
        if self._is_auto("batch_size"):
            return min(max(128, samples // 32), 512)
        return whole_number("batch_size", self.batch_size, at_least=1)

    def _decay(self, x: Array, labels: Array, unexplained: float) -> float:
        """By default, a neuron's chance correlation with the labels, times noise over signal."""
        if not self._is_auto("weight_decay"):
            return number("weight_decay", self.weight_decay, at_least=0)
        features = np.count_nonzero(x.any(axis=0))  # constant ones are 0 by now
        chance = math.sqrt(labels.var(axis=0).mean() * features / len(x))
        return chance * min(0.15 * unexplained / (1.15 - unexplained), self._strongest_decay)

    def _unexplained(self, state: NetworkState, data: Data, labels: Array) -> float:
        """The share of the variance of `labels` that the state misses on `data`.

        Predictions are first shrunk to fit, so that overconfidence does not pass for noise.
        """
        mean = labels.mean(axis=0)
        predicted, actual = self._expected_labels(state.function(data.x)) - mean, data.y - mean
        trust = np.clip(np.sum(predicted * actual) / (np.sum(predicted**2) + 1e-30), 0, 1)
        missed = np.mean((trust * predicted - actual) ** 2)
        variance = max(labels.var(axis=0).mean(), np.mean(actual**2))
        return float(missed / variance) if missed < variance else 1.0

    def _train(self, x: Array, labels: Array, loss: str) -> None:
        """A pilot run on most rows finds the duration and the noise; all rows then finish it."""
        if hasattr(self, "solution_"):  # a failed fit must not pair it with the new scaling
            del self.solution_
        model, method, batch = TwoLayer(self.activation), self._method(), self._batch(len(x))
        rate = number("learning_rate", self.learning_rate, above=0)
        max_steps = whole_number("max_steps", self.max_steps, at_least=1)
        self.x_bounds_ = _fences(x)
        self.x_mean_, self.x_scale_ = _mean_and_spread(np.clip(x, *self.x_bounds_))
        x = self._scaled(x)
        # Adam moves every weight equally far, and b starts at 1/√d.
        rates = {"b": x.shape[1] ** -0.5}
        diverged = ValueError(f"training diverged; lower learning_rate={rate:g}")

        def run(flow: NetworkFlow, dt: float, steps: int, stop: Callback | None = None) -> Solution:
            try:
                return solve(
                    flow, method, steps * dt, dt=dt, stepper="adam", batch=batch, dtype=np.float32,
                    save_at=[0, steps * dt], progress=False, callback=stop,
                )  # fmt: skip
            except SolveError as error:
                raise diverged from error

        held = _held_out(labels, np.random.default_rng(method.seed))
        test = Data(x[held], labels[held], loss=loss)
        flow = NetworkFlow(
            model,
            Data(x[~held], labels[~held], loss=loss),
            initial=None if labels.any() else {"a": 0},  # Adam would only jitter about f = 0
            test=test,
            rates=rates,
            weight_decay=self._decay(x, labels, _PILOT_UNEXPLAINED),
        )
        patience = math.ceil(max(150, 30 / rate, 2 * len(x) / batch))
        plateau = _Plateau(rate, patience, _NEGLIGIBLE[loss] * labels.var(axis=0).sum())
        pilot = run(flow, rate, max_steps, plateau)
        if not pilot.stats["stopped"]:
            warnings.warn(
                f"training had not levelled off after max_steps={max_steps}; raise max_steps or "
                "learning_rate",
                ConvergenceWarning,
                stacklevel=3,
            )

        state, data, steps = plateau.best, Data(x, labels, loss=loss), pilot.stats["steps"]
        # An overconfident classifier's best state is its start, though its last has the signal.
        # An outlier among the labels may be on either side of the split.
        unexplained = min(
            max(self._unexplained(candidate, part, labels) for part in (test, data))
            for candidate in (state, pilot[-1])
        )
        decay = self._decay(x, labels, unexplained)
        for rate_share, step_share in _ANNEALING:
            flow = NetworkFlow(model, data, initial=state, rates=rates, weight_decay=decay)
            solution = run(flow, rate_share * rate, math.ceil(step_share * pilot.stats["steps"]))
            state, steps = solution[-1], steps + solution.stats["steps"]
        if state.risk > 2 * flow.state(pilot[0].parameters).risk + 0.5:
            raise diverged  # `solve` allows Adam far higher spikes, in case it recovers
        self.solution_, self.weight_decay_, self.n_steps_ = solution, decay, steps


class MeanFieldRegressor(MultiOutputMixin, RegressorMixin, _MeanFieldNetwork):  # type: ignore[misc]
    """A two-layer mean-field network under the squared loss. It scales X and y by itself.

    Args:
        width: The number of neurons. The other settings mean the same at every width.
        activation: As for `TwoLayer`.
        smoothing: Above 0, each neuron is a Gaussian of this standard deviation.
        weight_decay: As for `NetworkFlow`, on the scaled data. "auto" sets it from the noise
            that is measured on held-out rows.
        learning_rate: Adam's first step, on the mean-field clock.
        batch_size: "auto" is 128, rising to 512 for large data.
        max_steps: The limit of the pilot run. The runs on all rows add three quarters as many.
        random_state: Fixes the initial neurons, the held-out rows and the batches.

    Attributes:
        solution_: The last run. `predict(X)` is
            `y_mean_ + y_scale_ * solution_[-1].function(scale_inputs(X))`.
        x_bounds_, x_mean_, x_scale_: What `scale_inputs` clips to, subtracts and divides by.
        weight_decay_: The weight decay that was used.
        n_steps_: The steps of all runs together.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (n, d), and y, (n,) or (n, outputs)."""
        x, targets = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2
        )
        targets = check_array(targets, dtype=np.float64, ensure_2d=False, input_name="y")
        self.y_mean_, self.y_scale_ = _mean_and_spread(targets)
        labels = _standardised(targets, self.y_mean_, self.y_scale_)
        self._train(x, labels.reshape(len(x), -1), "squared")
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Shape (n,) for one target, and (n, outputs) for several."""
        outputs = self._outputs(X)
        return self.y_mean_ + self.y_scale_ * outputs


class MeanFieldClassifier(ClassifierMixin, _MeanFieldNetwork):  # type: ignore[misc]
    """A two-layer mean-field network under the cross-entropy. It scales X by itself.

    The arguments and attributes are those of `MeanFieldRegressor`, with `classes_` and
    `intercept_` in place of the scaling of y. `decision_function(X)` is
    `intercept_ + solution_[-1].function(scale_inputs(X))`.
    """

    _strongest_decay = 0.3  # a faint fit still ranks the classes, and an erased one does not

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (n, d), and n labels of two or more classes."""
        x, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y needs at least two classes, but has only one class: {classes[0]}")
        self.classes_ = classes
        one_hot = np.equal.outer(indices, np.arange(len(classes))).astype(np.float64)
        if len(classes) == 2:
            self._train(x, one_hot[:, 1:], "logistic")
        else:
            self._train(x, one_hot, "softmax")
        logits = self.solution_[-1].function(self._scaled(x))
        self.intercept_ = _intercept(logits, one_hot.mean(axis=0))
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Logits: shape (n, classes), or with two classes (n,), for the second."""
        return self._outputs(X) + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Array:
        """Shape (n, classes), in the order of `classes_`."""
        return self._expected_labels(_two_columns(self.decision_function(X)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class of each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def _expected_labels(self, outputs: Array) -> Array:
        return np.asarray(expit(outputs) if outputs.ndim == 1 else softmax(outputs, axis=1))
