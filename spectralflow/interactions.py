"""Interaction kernels K."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array
from .checks import UserFunction, number
from .domains import Torus, product_points
from .euclidean.profiles import DistanceProfile, GaussianProfile, Profile, TableProfile
from .storable import Storable
from .torus import sampling, spectra
from .torus.functions import WIDEST, PeriodicFunction, gaussian_decay
from .torus.measures import nothing

OnTorus = tuple[PeriodicFunction, PeriodicFunction | None]
InSpace = list[tuple[float, Profile]]


class Kernel(Storable, ABC):
    """An even interaction K(w − w′). Kernels add, subtract and scale: `A - 2 * B`."""

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel is a kernel
    _is_built_in = False  # otherwise a file holds its samples, not its arguments

    @staticmethod
    def from_displacement(function: Callable[..., Any]) -> "Kernel":
        """The kernel K(d) on a torus, where `function` gets displacements within half a period."""
        return _DisplacementKernel(UserFunction("the kernel", function))

    @staticmethod
    def from_multiplier(function: Callable[..., Any]) -> "Kernel":
        """The kernel on a torus for which K∗ multiplies exp(ik·w) by `function(k)`.

        k is 2π/length times whole numbers: (n,) and at least 0 in one dimension, or else (n, dim).
        The value at k = 0 moves nothing, and counts as 0 if it is not finite, as for 1/k².
        """
        return _MultiplierKernel(UserFunction("the multiplier", function))

    @staticmethod
    def radial(function: Callable[..., Any], derivative: Callable[..., Any]) -> "Kernel":
        """The kernel K(r) of the distance, which on a torus is that to the nearest image.

        In space K may diverge at r = 0, where it then counts as 0.
        """
        return _RadialKernel(
            UserFunction("the kernel", function),
            UserFunction("the kernel's derivative", derivative),
        )

    @abstractmethod
    def on_torus(self, domain: Torus) -> OnTorus:
        """K and, if it has one, its feature φ, as functions of the displacement."""

    def in_space(self) -> InSpace:
        """K as a weighted sum of functions of the distance."""
        raise ValueError(
            f"{self!r} is for a Torus; in space use GaussianKernel, EnergyKernel or Kernel.radial"
        )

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

    def on_torus(self, domain: Torus) -> OnTorus:
        terms = [(weight, term.on_torus(domain)[0]) for weight, term in self._weighted if weight]
        return PeriodicFunction.combine(terms or [(0.0, nothing(domain.dim))]), None

    def in_space(self) -> InSpace:
        return [(a * b, part) for a, term in self._weighted if a for b, part in term.in_space()]

    def __repr__(self) -> str:
        return " + ".join(f"{weight:g} * {term!r}" for weight, term in self._weighted) or "None"


class SampledKernel(Kernel):
    """What a flow took from a user's kernel, or from a user's feature."""

    _is_built_in = True
    _uncompared = ("description",)

    def __init__(
        self, description: str, domain: Torus, profile: PeriodicFunction, is_feature: bool
    ) -> None:
        self._description, self._domain = description, domain
        self._profile, self._is_feature = profile, is_feature

    def on_torus(self, domain: Torus) -> OnTorus:
        profile = self._profile
        if domain != self._domain:
            raise ValueError(f"{self!r} was loaded as samples on another domain; state it again")
        return (profile.autocorrelation, profile) if self._is_feature else (profile, None)

    def __repr__(self) -> str:
        return self._description


class SampledRadialKernel(Kernel):
    """What a flow in space took from a user's kernel."""

    _is_built_in = True
    _uncompared = ("description",)

    def __init__(self, description: str, profiles: list[list[Any]]) -> None:
        self._description, self._profiles = description, profiles

    def on_torus(self, domain: Torus) -> OnTorus:
        raise ValueError(f"{self!r} was loaded as samples on another domain; state it again")

    def in_space(self) -> InSpace:
        return [(weight, profile) for weight, profile in self._profiles]

    def __repr__(self) -> str:
        return self._description


class _DisplacementKernel(Kernel):
    def __init__(self, function: UserFunction) -> None:
        self._function = function

    def on_torus(self, domain: Torus) -> OnTorus:
        return sampling.even_function(self._function, domain), None

    def __repr__(self) -> str:
        return f"Kernel.from_displacement({self._function!r})"


class _MultiplierKernel(Kernel):
    def __init__(self, function: UserFunction) -> None:
        self._function = function

    def on_torus(self, domain: Torus) -> OnTorus:
        bands, function = (WIDEST[domain.dim],) * domain.dim, self._function
        numbers = zip(domain._scales, spectra.wavenumbers(bands), strict=True)
        k = product_points([scale * line.ravel() for scale, line in numbers])
        zero = int(np.ravel_multi_index(spectra.centre(bands), spectra.shape_of(bands)))
        if domain.dim > 1:
            near = np.random.default_rng(0).integers(1, 6, (200, domain.dim))
            sampling.require_even(
                function, near * domain._scales * np.resize([1, -1, 1, 1, -1], near.shape)
            )
        at_zero = np.nan_to_num(function.unchecked(k[zero : zero + 1]), posinf=0.0, neginf=0.0)
        multiplier = np.insert(function(np.delete(k, zero, axis=0)), zero, at_zero)
        box = multiplier.reshape(spectra.shape_of(bands)) / domain.volume
        return PeriodicFunction.from_exact(box), None

    def __repr__(self) -> str:
        return f"Kernel.from_multiplier({self._function!r})"


def _of_distance(function: Callable[[Array], Array], domain: Torus) -> OnTorus:
    def profile(displacement: Array) -> Array:
        return function(np.linalg.norm(displacement.reshape(len(displacement), -1), axis=1))

    return sampling.even_function(UserFunction("the kernel", profile), domain), None


class _RadialKernel(Kernel):
    def __init__(self, function: UserFunction, derivative: UserFunction) -> None:
        self._function, self._derivative = function, derivative

    def on_torus(self, domain: Torus) -> OnTorus:
        if not np.isfinite(self._function.unchecked(np.zeros(1))).all():
            raise ValueError(
                "on a torus the kernel must be finite at r = 0: define it there, or if it is "
                "singular, use Kernel.from_multiplier"
            )
        return _of_distance(self._function, domain)

    def in_space(self) -> InSpace:
        return [(1.0, TableProfile.sampled(self._function, self._derivative))]

    def __repr__(self) -> str:
        return f"Kernel.radial({self._function!r}, {self._derivative!r})"


class EnergyKernel(Kernel):
    """K(d) = −‖d‖, whose risk is half the energy distance. On a torus, d is the shortest."""

    _is_built_in = True

    def on_torus(self, domain: Torus) -> OnTorus:
        return _of_distance(np.negative, domain)

    def in_space(self) -> InSpace:
        return [(-1.0, DistanceProfile())]

    def __repr__(self) -> str:
        return "EnergyKernel()"


def periodic_gaussian(name: str, deviation: float, domain: Torus) -> PeriodicFunction:
    """exp(−‖d‖²/2σ²) summed over its periodic images."""
    dim, deviations = domain.dim, deviation * domain._scales
    decay = gaussian_decay(name, deviations, None if dim == 1 else (WIDEST[dim],) * dim)
    box = np.prod(deviations / math.sqrt(2 * math.pi)) * decay
    return PeriodicFunction.from_exact(box, smooth=dim == 1 or None)


class GaussianKernel(Kernel):
    """K(d) = exp(−‖d‖²/2σ²). On a torus it is summed over its periodic images."""

    _is_built_in = True

    def __init__(self, sigma: float) -> None:
        self.sigma = number("sigma", sigma, above=0)

    def on_torus(self, domain: Torus) -> OnTorus:
        return periodic_gaussian("sigma", self.sigma, domain), None

    def in_space(self) -> InSpace:
        return [(1.0, GaussianProfile(self.sigma))]

    def __repr__(self) -> str:
        return f"GaussianKernel(sigma={self.sigma:g})"
