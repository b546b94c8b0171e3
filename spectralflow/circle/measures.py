"""Measures on the circle, which are densities or atoms, and their convolutions."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, ComplexArray
from ..storable import Storable
from .functions import MAX_WAVENUMBER, TWO_PI, PeriodicFunction, gaussian_decay
from .sums import fourier_sums


@dataclass(frozen=True, eq=False)
class Atoms(Storable):
    """Weighted points."""

    points: Array
    weights: Array

    band = MAX_WAVENUMBER
    smooth = False

    def modes(self, band: int) -> ComplexArray:
        return fourier_sums(self.points, self.weights, band)

    def blurred(self, smoothing: float) -> PeriodicFunction:
        decay = gaussian_decay("smoothing", smoothing)
        return PeriodicFunction(decay * self.modes(len(decay) - 1))


Measure = PeriodicFunction | Atoms

UNIFORM = PeriodicFunction(np.array([1 / TWO_PI]))
NOTHING = PeriodicFunction(np.zeros(1))


def mass(measure: Measure) -> float:
    if isinstance(measure, Atoms):
        return float(measure.weights.sum())
    return TWO_PI * float(measure.coefficients[0].real)


@dataclass(frozen=True)
class PairSum:
    """A rough function convolved with atoms, which no short series can hold."""

    profile: PeriodicFunction
    atoms: Atoms

    def modes(self, band: int) -> ComplexArray:
        return TWO_PI * self.profile.modes(band) * self.atoms.modes(band)

    def with_slopes(self, points: Array) -> tuple[Array, Array]:
        return self.profile.pair_sums(points, self.atoms.points, self.atoms.weights)

    def __call__(self, points: Array) -> Array:
        return self.with_slopes(points)[0]


Function = PeriodicFunction | PairSum


def convolve(profile: PeriodicFunction, measure: Measure) -> Function:
    """x ↦ ∫ profile(x − w) measure(dw)."""
    if isinstance(measure, Atoms) and not profile.smooth:
        return PairSum(profile, measure)
    band = min(profile.band, measure.band)
    coefficients = TWO_PI * profile.modes(band) * measure.modes(band)
    return PeriodicFunction(coefficients, smooth=profile.smooth or measure.smooth)


def mean_product(first: ComplexArray, second: ComplexArray) -> float:
    """The mean over the circle of a product of two functions, from their coefficients."""
    products = first.real * second.real + first.imag * second.imag
    return float(products[0] + 2 * products[1:].sum())


def interaction(kernel: PeriodicFunction, first: Measure, second: Measure) -> float:
    """∬ K(w − w′) first(dw) second(dw′)."""
    if isinstance(second, PeriodicFunction):
        first, second = second, first
    if isinstance(second, Atoms):
        return float((convolve(kernel, first)(second.points) * second.weights).sum())
    band = min(kernel.band, first.band, second.band)
    return TWO_PI**2 * mean_product(kernel.modes(band) * first.modes(band), second.modes(band))


def with_mass(measure: Measure, wanted: float) -> Measure:
    factor = wanted / mass(measure)
    if isinstance(measure, Atoms):
        return Atoms(measure.points, measure.weights * factor)
    coefficients = measure.coefficients * factor
    coefficients[0] = wanted / TWO_PI
    samples = None if measure.smooth else measure.samples * factor
    return PeriodicFunction(coefficients, smooth=measure.smooth, samples=samples)
