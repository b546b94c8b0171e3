"""Observations that stand for a function or for a density."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .checks import (
    UserFunction,
    drop_column_axis,
    real_array,
    real_vector,
    require_memory,
    whole_number,
)
from .losses import Loss, as_loss
from .storable import Storable

_EVALUATION_SEED = 2**64 + 1  # one that no run is likely to use


def rows(name: str, values: ArrayLike) -> Array:
    array = drop_column_axis(real_array(name, values))
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have shape (n,) or (n, d) with n ≥ 1, not {array.shape}")
    return array


class Data(Storable):
    """Inputs x and labels y, with the empirical risk mean ℓ(f(x), y).

    `loss` is "squared", ½‖f − y‖²; "logistic", for labels 0/1 or ±1; "softmax", for classes
    0, 1, … or rows of probabilities; or a `Loss`.
    """

    def __init__(self, x: ArrayLike, y: ArrayLike, *, loss: str | Loss = "squared") -> None:
        self.x, self.y = rows("x", x), rows("y", y)
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} rows but y has {len(self.y)}; they must match")
        self.loss = as_loss(loss)
        self.loss.verify(self.loss.labels(self.y))

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "Data":
        """Without a copy of the inputs, which may be most of the file."""
        data = cls(settings["y"], settings["y"], loss=settings["loss"])
        data.x = settings["x"].reshape(len(data.y), *settings["x"].shape[1:])
        return data

    def __repr__(self) -> str:
        return f"Data({len(self.x)} points)"


class Samples(Storable):
    """A measure made of points, with equal weights unless `weights` are given."""

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.points = rows("points", points)
        count = len(self.points)
        given = np.full(count, 1 / count) if weights is None else real_vector("weights", weights)
        if len(given) != count:
            raise ValueError(f"there are {count} points but {len(given)} weights")
        if given.min() < 0:
            raise ValueError(f"weights must not be negative, but one is {given.min():g}")
        self.weights = given

    def __repr__(self) -> str:
        return f"Samples({len(self.points)} points)"


class Stream(Storable):
    """Fresh data at every step, from `sampler(rng, n)`, which returns n inputs and labels.

    The sampler must take all its randomness from `rng`. A state's risk is estimated on one fixed
    draw of `evaluation_size` samples. `loss` is as for `Data`.
    """

    def __init__(
        self,
        sampler: Callable[[np.random.Generator, int], tuple[ArrayLike, ArrayLike]],
        *,
        loss: str | Loss = "squared",
        evaluation_size: int = 10_000,
    ) -> None:
        self._sampler = UserFunction("the sampler", sampler)
        size = whole_number("evaluation_size", evaluation_size, at_least=1)
        require_memory(
            "evaluation_size", size * self.draw(np.random.default_rng(0), 2)[0].size, "Lower it."
        )
        self.evaluation = Data(*self.draw(np.random.default_rng(_EVALUATION_SEED), size), loss=loss)

    def _settings(self) -> dict[str, Any]:
        return {"sampler": self._sampler, "evaluation": self.evaluation}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "Stream":
        stream = cls.__new__(cls)
        stream._sampler = UserFunction("the sampler", settings["sampler"])
        stream.evaluation = settings["evaluation"]
        return stream

    def draw(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        drawn = self._sampler.function(rng, n)
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise TypeError(f"the sampler must return a pair (x, y), not {type(drawn).__name__}")
        x, y = rows("the sampler's x", drawn[0]), rows("the sampler's y", drawn[1])
        if len(x) != n or len(y) != n:
            raise ValueError(f"the sampler must return n = {n} rows, not {len(x)} and {len(y)}")
        return x, y

    def __repr__(self) -> str:
        return f"Stream({self._sampler!r})"
