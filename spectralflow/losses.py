"""Losses ℓ(f, y), and the labels that each accepts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spectralflow_kernels import losses as compiled

from .arrays import FloatArray
from .checks import UserFunction, check_derivative, drop_column_axis, require_memory, whole_number
from .storable import Storable


class Loss(Storable):
    """Your own loss. Both functions take the outputs f and the labels y of n samples, as floats.

    `value` returns shape (n,), and `derivative`, which is in f, the shape of f: (n,) for one
    output and (n, c) for several. There are as many outputs as y has columns, or `outputs`.
    """

    code = compiled.GIVEN  # the kernels cannot apply it

    def __init__(
        self,
        value: Callable[..., Any],
        derivative: Callable[..., Any],
        *,
        outputs: int | None = None,
    ) -> None:
        self._value = UserFunction("the loss", value)
        self._derivative = UserFunction("the loss's derivative", derivative)
        self._outputs = outputs and whole_number("outputs", outputs, at_least=1)

    def labels(self, y: FloatArray, outputs: int | None = None) -> FloatArray:
        """Checked labels with one row per sample, for a model with `outputs` outputs if known."""
        return y.reshape(len(y), -1)

    def output_count(self, labels: FloatArray) -> int:
        return self._outputs or labels.shape[1]

    def verify(self, labels: FloatArray) -> None:
        """Hold the derivative to finite differences, on the first labels."""
        if self._value.is_absent:
            return
        labels, rng = np.resize(labels, (300, labels.shape[1])), np.random.default_rng(0)
        shape = len(labels), self.output_count(labels)
        f, direction = rng.normal(0, 2, shape), rng.normal(size=shape)
        if labels.shape == shape:
            f[::2] = labels[::2] + f[::2] / 2
        y = drop_column_axis(labels)
        with np.errstate(all="ignore"):
            claimed = (self.apply(f, labels)[1] * direction).sum(axis=1)
        check_derivative(
            self._derivative.name,
            lambda step: self._value.shaped((len(f),), drop_column_axis(f + step * direction), y),
            claimed,
            self._value.rounding,
        )

    def apply(self, outputs: FloatArray, labels: FloatArray) -> tuple[float, FloatArray]:
        """The summed loss, and its derivative in each output."""
        f, y = drop_column_axis(outputs), drop_column_axis(labels)
        slopes = self._derivative.shaped(f.shape, f, y).reshape(outputs.shape)
        return float(self._value.shaped((len(f),), f, y).sum()), slopes.astype(outputs.dtype)

    def __repr__(self) -> str:
        return f"Loss({self._value!r}, {self._derivative!r})"


class _Squared(Loss):
    name, code = "squared", compiled.SQUARED

    def __init__(self) -> None:
        self._outputs = None

    def verify(self, labels: FloatArray) -> None:
        pass

    def apply(self, outputs: FloatArray, labels: FloatArray) -> tuple[float, FloatArray]:
        outputs, labels = np.ascontiguousarray(outputs), np.ascontiguousarray(labels)
        slopes = np.empty_like(outputs)
        return compiled.apply_loss(self.code, outputs, labels, 1.0, slopes.reshape(-1)), slopes

    def _settings(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_loss, (self.name,)

    def __repr__(self) -> str:
        return repr(self.name)


class _Logistic(_Squared):
    name, code = "logistic", compiled.LOGISTIC

    def labels(self, y: FloatArray, outputs: int | None = None) -> FloatArray:
        if np.all(np.abs(y) == 1):
            y = (y + 1) / 2
        if y.min() < 0 or y.max() > 1:
            raise ValueError(
                "the logistic loss needs labels y that are 0 or 1, -1 or 1, or probabilities, "
                f'but they run from {y.min():g} to {y.max():g}; for more classes use "softmax"'
            )
        return super().labels(y)


class _Softmax(_Squared):
    name, code = "softmax", compiled.SOFTMAX

    def labels(self, y: FloatArray, outputs: int | None = None) -> FloatArray:
        if y.ndim == 2:
            if y.min() < 0 or np.abs(y.sum(axis=1) - 1).max() > 1e-5:
                raise ValueError(
                    "the softmax loss needs each row of y to be probabilities that sum to 1"
                )
            return np.asarray(y / y.sum(axis=1, keepdims=True))
        if len(wrong := y[(y < 0) | (y % 1 != 0)]):
            raise ValueError(
                f"the softmax loss needs labels y that are classes 0, 1, 2, …, not {wrong[0]:g}"
            )
        classes = outputs or max(2, int(y.max()) + 1)
        if y.max() >= classes:
            raise ValueError(
                f"y has the class {y.max():g}, but the model has only {classes} outputs; give the "
                "training labels as one-hot rows, with a column for each class"
            )
        require_memory(f"{classes:,} classes in y", classes * len(y), "Number them from 0.")
        one_hot: FloatArray = np.equal.outer(y, np.arange(classes)).astype(y.dtype)
        return one_hot


LOSSES: dict[str, Loss] = {loss.name: loss for loss in (_Squared(), _Logistic(), _Softmax())}


def as_loss(given: "str | Loss") -> Loss:
    if isinstance(given, Loss):
        return given
    if isinstance(given, str) and given in LOSSES:
        return LOSSES[given]
    raise (ValueError if isinstance(given, str) else TypeError)(
        f"loss must be one of {list(LOSSES)} or sf.Loss(value, derivative), not {given!r}"
    )
