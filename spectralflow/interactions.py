"""Interaction kernels K, and the features φ that give rise to them."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .activations import ACTIVATIONS, Activation, CompiledActivation, as_activation
from .arrays import Array
from .checks import UserFunction, number
from .circle import sampling
from .circle.functions import MAX_WAVENUMBER, TWO_PI, PeriodicFunction, gaussian_decay
from .circle.relu import relu_feature
from .storable import Storable


class Kernel(Storable, ABC):
    """An even interaction K(w − w′). Kernels add, subtract and scale: `A - 2 * B`."""

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel is a kernel
    _is_built_in = False  # otherwise a file holds its samples, not its arguments

    @staticmethod
    def from_displacement(function: Callable[..., Any]) -> "Kernel":
        """The kernel K(d), where `function` gets an array of displacements in [−π, π]."""
        return _DisplacementKernel(UserFunction("the kernel", function))

    @staticmethod
    def from_multiplier(function: Callable[..., Any]) -> "Kernel":
        """The kernel for which K∗ multiplies exp(±ikw) by `function(k)`, for k = 0, 1, 2, ….

        The value at k = 0 moves nothing, and counts as 0 if it is not finite, as for 1/k.
        """
        return _MultiplierKernel(UserFunction("the multiplier", function))

    @abstractmethod
    def on_circle(self) -> tuple[PeriodicFunction, PeriodicFunction | None]:
        """K and, if it has one, its feature φ, as functions of the displacement."""

    def _terms(self) -> list[tuple[float, "Kernel"]]:
        return [(1.0, self)]

    def __add__(self, other: "Kernel") -> "Kernel":
        if not isinstance(other, Kernel):
            return NotImplemented
        return KernelSum(self._terms() + other._terms())

    def __radd__(self, zero: int) -> "Kernel":
        return self if zero == 0 else NotImplemented  # where `sum` starts

    def __mul__(self, factor: float) -> "Kernel":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        checked = number("a kernel's factor", factor)
        return KernelSum([(checked * weight, term) for weight, term in self._terms()])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Kernel":
        return self * (1 / divisor)

    def __neg__(self) -> "Kernel":
        return self * -1

    def __sub__(self, other: "Kernel") -> "Kernel":
        return self + -other


class KernelSum(Kernel):
    def __init__(self, terms: list[tuple[float, Kernel]]) -> None:
        self._weighted = terms
        self._is_built_in = all(term._is_built_in for _, term in terms)

    def _terms(self) -> list[tuple[float, Kernel]]:
        return self._weighted

    def _settings(self) -> dict[str, Any]:
        return {"terms": [list(term) for term in self._weighted]}

    def on_circle(self) -> tuple[PeriodicFunction, None]:
        terms = [(weight, term.on_circle()[0]) for weight, term in self._weighted]
        return PeriodicFunction.combine(terms), None

    def __repr__(self) -> str:
        return " + ".join(f"{weight:g} * {term!r}" for weight, term in self._weighted)


class SampledKernel(Kernel):
    """What a flow took from a user's kernel, or from a user's feature."""

    _is_built_in = True
    _uncompared = ("description",)

    def __init__(self, description: str, profile: PeriodicFunction, is_feature: bool) -> None:
        self._description, self._profile, self._is_feature = description, profile, is_feature

    def on_circle(self) -> tuple[PeriodicFunction, PeriodicFunction | None]:
        profile = self._profile
        return (profile.autocorrelation, profile) if self._is_feature else (profile, None)

    def __repr__(self) -> str:
        return self._description


class _DisplacementKernel(Kernel):
    def __init__(self, function: UserFunction) -> None:
        self._function = function
        self._profile = sampling.even_function(function)

    def on_circle(self) -> tuple[PeriodicFunction, None]:
        return self._profile, None

    def __repr__(self) -> str:
        return f"Kernel.from_displacement({self._function!r})"


class _MultiplierKernel(Kernel):
    def __init__(self, function: UserFunction) -> None:
        self._function = function
        at_zero = np.nan_to_num(function.unchecked(np.zeros(1)), posinf=0.0, neginf=0.0)
        multiplier = np.append(at_zero, function(np.arange(1.0, MAX_WAVENUMBER + 1)))
        self._profile = PeriodicFunction.from_exact(multiplier / TWO_PI)

    def on_circle(self) -> tuple[PeriodicFunction, None]:
        return self._profile, None

    def __repr__(self) -> str:
        return f"Kernel.from_multiplier({self._function!r})"


def _periodic_gaussian(name: str, deviation: float) -> PeriodicFunction:
    """exp(−d²/2σ²) summed over its periodic images."""
    decay = gaussian_decay(name, deviation)
    return PeriodicFunction.from_exact(deviation / math.sqrt(TWO_PI) * decay, smooth=True)


class GaussianKernel(Kernel):
    """K(d) = exp(−d²/2σ²), summed over its periodic images."""

    _is_built_in = True

    def __init__(self, sigma: float) -> None:
        self.sigma = number("sigma", sigma, above=0)

    def on_circle(self) -> tuple[PeriodicFunction, None]:
        return _periodic_gaussian("sigma", self.sigma), None

    def __repr__(self) -> str:
        return f"GaussianKernel(sigma={self.sigma:g})"


class _FeatureKernel(Kernel):
    """K(w, w′) = mean over x of φ(x, w)·φ(x, w′). Scaled or added, it is a plain kernel."""

    @abstractmethod
    def _feature(self) -> PeriodicFunction: ...

    def on_circle(self) -> tuple[PeriodicFunction, PeriodicFunction]:
        feature = self._feature()
        return feature.autocorrelation, feature


class Feature(_FeatureKernel):
    """φ(x, w) = function(x − w), where `function` gets an array of displacements in [−π, π]."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = UserFunction("the feature", function)
        self._profile = sampling.periodic_function(self._function, start=-math.pi)

    def _feature(self) -> PeriodicFunction:
        return self._profile

    def __repr__(self) -> str:
        return f"Feature({self._function!r})"


class GaussianFeature(_FeatureKernel):
    """φ(x, w) = exp(−(x − w)²/h²), summed over its periodic images: the paper's (149)."""

    _is_built_in = True

    def __init__(self, h: float) -> None:
        self.h = number("h", h, above=0)

    def _feature(self) -> PeriodicFunction:
        return _periodic_gaussian("h", self.h / math.sqrt(2))

    def __repr__(self) -> str:
        return f"GaussianFeature(h={self.h:g})"


class RidgeFeature(_FeatureKernel):
    """φ(x, w) = σ(cos(w − x)), for any activation of a network, or a NumPy function σ."""

    def __init__(self, activation: str | Activation | Callable[..., Any]) -> None:
        function = as_activation(activation) if isinstance(activation, str) else activation
        named = isinstance(function, Activation)
        self._is_built_in = isinstance(function, CompiledActivation)
        self._activation = function if self._is_built_in else None
        self._name = repr(function if named else UserFunction("activation", function))

        def ridge(displacement: Array) -> Any:
            return function(np.cos(displacement))

        self._profile = (
            relu_feature()
            if function is ACTIVATIONS["relu"]
            else sampling.periodic_function(UserFunction("activation(cos d)", ridge), -math.pi)
        )

    def _feature(self) -> PeriodicFunction:
        return self._profile

    def __repr__(self) -> str:
        return f"RidgeFeature({self._name})"
