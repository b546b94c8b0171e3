"""Features φ on a torus, whose kernel is K(w, w′) = mean over x of φ(x, w)·φ(x, w′)."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .activations import ACTIVATIONS, Activation, CompiledActivation, as_activation
from .arrays import Array
from .checks import UserFunction, number
from .domains import Torus
from .interactions import Kernel, periodic_gaussian
from .torus import sampling
from .torus.functions import PeriodicFunction
from .torus.relu import relu_feature


class _FeatureKernel(Kernel):
    """Scaled or added, it is a plain kernel."""

    @abstractmethod
    def _feature(self, domain: Torus) -> PeriodicFunction: ...

    def on_torus(self, domain: Torus) -> tuple[PeriodicFunction, PeriodicFunction]:
        feature = self._feature(domain)
        return feature.autocorrelation, feature


class Feature(_FeatureKernel):
    """φ(x, w) = function(x − w), where `function` gets displacements within half a period."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = UserFunction("the feature", function)

    def _feature(self, domain: Torus) -> PeriodicFunction:
        return sampling.periodic_function(self._function, domain, start=-0.5)

    def __repr__(self) -> str:
        return f"Feature({self._function!r})"


class GaussianFeature(_FeatureKernel):
    """φ(x, w) = exp(−‖x − w‖²/h²), summed over its periodic images: the paper's (149)."""

    _is_built_in = True

    def __init__(self, h: float) -> None:
        self.h = number("h", h, above=0)

    def _feature(self, domain: Torus) -> PeriodicFunction:
        return periodic_gaussian("h", self.h / math.sqrt(2), domain)

    def __repr__(self) -> str:
        return f"GaussianFeature(h={self.h:g})"


class RidgeFeature(_FeatureKernel):
    """φ(x, w) = σ(cos(w − x)) on the circle, for any activation, or a NumPy function σ."""

    def __init__(self, activation: str | Activation | Callable[..., Any]) -> None:
        given = as_activation(activation) if isinstance(activation, str) else activation
        self._is_built_in = isinstance(given, CompiledActivation)
        self._activation = (
            given if isinstance(given, Activation) else UserFunction("activation", given)
        )

    def _feature(self, domain: Torus) -> PeriodicFunction:
        if domain != Torus(1):
            raise ValueError(
                f"RidgeFeature is for the circle, not {domain!r}; use Feature(function)"
            )
        if self._activation is ACTIVATIONS["relu"]:
            return relu_feature()
        function = getattr(self._activation, "function", self._activation)

        def ridge(displacement: Array) -> Any:
            return function(np.cos(displacement))

        return sampling.periodic_function(UserFunction("activation(cos d)", ridge), domain, -0.5)

    def __repr__(self) -> str:
        return f"RidgeFeature({self._activation!r})"
