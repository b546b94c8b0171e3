"""Measures on a torus, which are densities or atoms, and their convolutions."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, ComplexArray
from ..storable import Storable
from . import spectra
from .functions import MAX_WAVENUMBER, PeriodicFunction, gaussian_decay
from .spectra import TWO_PI, Bands
from .sums import fourier_sums


@dataclass(frozen=True, eq=False)
class Atoms(Storable):
    """Weighted points."""

    points: Array
    weights: Array

    smooth = False

    @property
    def dim(self) -> int:
        return self.points.size // len(self.points)

    @property
    def bands(self) -> Bands:
        return (MAX_WAVENUMBER,) * self.dim

    def modes(self, bands: Bands) -> ComplexArray:
        return fourier_sums(self.points, self.weights, bands)

    def blurred(self, deviations: Array, limit: Bands | None = None) -> PeriodicFunction:
        decay = gaussian_decay("smoothing", deviations, limit)
        return PeriodicFunction(decay * self.modes(spectra.bands_of(decay)))


Measure = PeriodicFunction | Atoms


def uniform(dim: int) -> PeriodicFunction:
    return PeriodicFunction(np.full((1,) * dim, 1 / TWO_PI**dim))


def nothing(dim: int) -> PeriodicFunction:
    return PeriodicFunction(np.zeros((1,) * dim))


def mass(measure: Measure) -> float:
    if isinstance(measure, Atoms):
        return float(measure.weights.sum())
    return TWO_PI**measure.dim * measure.mean


def with_mass(measure: Measure, wanted: float) -> Measure:
    factor = wanted / mass(measure)
    if isinstance(measure, Atoms):
        return Atoms(measure.points, measure.weights * factor)
    result = measure.scaled(factor)
    result.coefficients[spectra.centre(result.bands)] = wanted / TWO_PI**measure.dim
    return result


def marginal(measure: Measure, axis: int) -> Measure:
    """The measure on the circle of one coordinate."""
    if measure.dim == 1:
        return measure
    if isinstance(measure, Atoms):
        return Atoms(measure.points[:, axis].copy(), measure.weights)
    line: list[int | slice] = [*spectra.centre(measure.bands)]
    line[axis] = slice(spectra.centre(measure.bands)[axis], None)
    return PeriodicFunction(measure.coefficients[tuple(line)] * TWO_PI ** (measure.dim - 1))


@dataclass(frozen=True)
class PairSum:
    """A rough function on the circle convolved with atoms, which no short series can hold."""

    profile: PeriodicFunction
    atoms: Atoms

    def modes(self, bands: Bands) -> ComplexArray:
        return TWO_PI * self.profile.modes(bands) * self.atoms.modes(bands)

    def __call__(self, points: Array) -> Array:
        return with_slopes(self, points)[0]


Function = PeriodicFunction | PairSum


def as_pairs(function: Function) -> tuple[PeriodicFunction, Array, Array]:
    """g, sources and weights, such that a function on the circle is Σ weight·g(w − source)."""
    if isinstance(function, PairSum):
        return function.profile, function.atoms.points, function.atoms.weights
    return function, np.zeros(1), np.ones(1)


def with_slopes(function: Function, points: Array) -> tuple[Array, Array]:
    """The values and derivatives of a function on the circle, from its cubic pieces."""
    profile, sources, weights = as_pairs(function)
    return profile.pair_sums(points, sources, weights)


def convolve(profile: PeriodicFunction, measure: Measure) -> Function:
    """x ↦ ∫ profile(x − w) measure(dw)."""
    if isinstance(measure, Atoms) and not profile.smooth and profile.dim == 1:
        return PairSum(profile, measure)
    bands = spectra.least(profile.bands, measure.bands)
    coefficients = TWO_PI**profile.dim * profile.modes(bands) * measure.modes(bands)
    return PeriodicFunction(coefficients, smooth=profile.smooth or measure.smooth)


def integral(function: Function, measure: Measure) -> float:
    if isinstance(measure, Atoms):
        return float((function(measure.points) * measure.weights).sum())
    product = spectra.mean_product(function.modes(measure.bands), measure.coefficients)
    return TWO_PI**measure.dim * product


def interaction(kernel: PeriodicFunction, first: Measure, second: Measure) -> float:
    """∬ K(w − w′) first(dw) second(dw′)."""
    if isinstance(second, PeriodicFunction):
        first, second = second, first
    return integral(convolve(kernel, first), second)
