"""The regressor and the classifier."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..activations import Activation
from ..arrays import Array
from ..checks import number, whole_number
from ..methods import Particles, SmoothedParticles
from ..network.models import TwoLayer
from ..solution import Solution
from .scaling import expected_labels, fences, mean_and_spread, standardised, wild_rows
from .training import Training


def _two_columns(logits: Array) -> Array:
    return np.column_stack([np.zeros_like(logits), logits]) if logits.ndim == 1 else logits


def _intercept(logits: Array, shares: Array) -> Array:
    """The shift of the logits that gives each class its share of the probability.

    The network has no free constant, so weight decay pulls it towards equal shares.
    """
    columns, shift = _two_columns(logits), np.zeros(len(shares))
    for _ in range(10):  # iterative scaling, which is quick where the shift matters
        probabilities = expected_labels(columns + shift, "softmax")
        shift += np.log(shares / (probabilities.mean(axis=0) + 1e-12))
    return np.diff(shift) if logits.ndim == 1 else shift


class _MeanFieldNetwork(BaseEstimator):  # type: ignore[misc]
    solution_: Solution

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
        return standardised(np.clip(x, *self.x_bounds_), self.x_mean_, self.x_scale_)

    def _outputs(self, X: ArrayLike) -> Array:
        """In float64, so that a row's result does not depend on the rows that come with it."""
        x = self.scale_inputs(X)
        flow: Any = self.solution_.flow
        smoothing = getattr(self.solution_.method, "smoothing", 0.0)
        return np.asarray(
            flow.state(self.solution_[-1].parameters, smoothing=smoothing).function(x)
        )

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

    def _training(self, samples: int, loss: str) -> Training:
        decay, batch = None, min(max(128, samples // 32), 512)
        if not self._is_auto("weight_decay"):
            decay = number("weight_decay", self.weight_decay, at_least=0)
        if not self._is_auto("batch_size"):
            batch = whole_number("batch_size", self.batch_size, at_least=1)
        return Training(
            model=TwoLayer(self.activation),
            method=self._method(),
            loss=loss,
            weight_decay=decay,
            rate=number("learning_rate", self.learning_rate, above=0),
            batch=batch,
            max_steps=whole_number("max_steps", self.max_steps, at_least=1),
        )

    def _fit_scaling(self, x: Array) -> Array:
        if hasattr(self, "solution_"):  # a failed fit must not pair it with the new scaling
            del self.solution_
        self.x_bounds_ = fences(x)
        self.x_mean_, self.x_scale_ = mean_and_spread(np.clip(x, *self.x_bounds_))
        return self._scaled(x)

    def _train(self, x: Array, labels: Array, loss: str) -> None:
        training = self._training(len(x), loss)
        solution, self.weight_decay_ = training.fit(x, labels)
        self.solution_, self.n_steps_ = solution, training.steps


class MeanFieldRegressor(MultiOutputMixin, RegressorMixin, _MeanFieldNetwork):  # type: ignore[misc]
    """A two-layer mean-field network under the squared loss. It scales X and y by itself.

    Args:
        width: The number of neurons. The other settings mean the same at every width. As many
            again are added for each feature along which y oscillates fast, for up to four.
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
        wild_rows_: The rows that were left out, with a warning, for a wild target.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (n, d), and y, (n,) or (n, outputs)."""
        x, targets = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2
        )
        targets = check_array(targets, dtype=np.float64, ensure_2d=False, input_name="y")
        x = self._fit_scaling(x)
        self.wild_rows_ = wild_rows(x, targets.reshape(len(x), -1))
        if len(self.wild_rows_):
            warnings.warn(
                f"{len(self.wild_rows_)} of the rows were left out, from row {self.wild_rows_[0]} "
                "on, since their y is far from all the rest and from their neighbours'; see "
                "wild_rows_. If y has a heavy tail, fit its logarithm.",
                stacklevel=2,
            )
            x, targets = (np.delete(part, self.wild_rows_, axis=0) for part in (x, targets))
        self.y_mean_, self.y_scale_ = mean_and_spread(targets)
        labels = standardised(targets, self.y_mean_, self.y_scale_)
        self._train(x, labels.reshape(len(x), -1), "squared")
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Shape (n,) for one target, and (n, outputs) for several."""
        outputs = self._outputs(X)
        return self.y_mean_ + self.y_scale_ * outputs


class MeanFieldClassifier(ClassifierMixin, _MeanFieldNetwork):  # type: ignore[misc]
    """A two-layer mean-field network under the cross-entropy. It scales X by itself.

    The arguments and attributes are those of `MeanFieldRegressor`, with `classes_` and
    `intercept_` in place of the scaling of y and `wild_rows_`. `decision_function(X)` is
    `intercept_ + solution_[-1].function(scale_inputs(X))`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (n, d), and n labels of two or more classes."""
        x, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y needs at least two classes, but has only one class: {classes[0]}")
        self.classes_, x = classes, self._fit_scaling(x)
        one_hot = np.equal.outer(indices, np.arange(len(classes))).astype(np.float64)
        if len(classes) == 2:
            self._train(x, one_hot[:, 1:], "logistic")
        else:
            self._train(x, one_hot, "softmax")
        logits = self.solution_[-1].function(x)
        self.intercept_ = _intercept(logits, one_hot.mean(axis=0))
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Logits: shape (n, classes), or with two classes (n,), for the second."""
        return self._outputs(X) + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Array:
        """Shape (n, classes), in the order of `classes_`."""
        return expected_labels(_two_columns(self.decision_function(X)), "softmax")

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class of each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])
