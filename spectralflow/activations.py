"""The named activation functions."""

from collections.abc import Callable

import numpy as np

from .arrays import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0.0),
    "tanh": np.tanh,
}
