"""The two risks of a kernel flow, and the potentials V = δR/δρ that drive it."""

import math
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from spectralflow_kernels.field import Field, apply_field

from ..arrays import Array, ComplexArray, aligned_zeros, padded, padded_size
from .functions import TWO_PI, PeriodicFunction
from .measures import Atoms, Measure, PairSum, convolve, interaction, mean_product
from .sums import fourier_sums

_DENSE_BAND = 128  # up to here a matrix applies the empirical kernel faster than FFTs
_NO_MATRIX = np.zeros((0, 0))


class ApplyField(Protocol):
    def __call__(self, density: Array, potential: Array, /) -> float:
        """Write V̂ for the coefficients in `density`, and return the risk up to a constant."""


class PopulationRisk:
    """R = ½∬K d(ρ − ρ*) d(ρ − ρ*), which for a feature is ½·mean (f − f*)²."""

    def __init__(self, kernel: PeriodicFunction, target: Measure) -> None:
        self.kernel, self.target = kernel, target
        self.profile = kernel  # the function whose band and roughness limit the methods

    @cached_property
    def scale(self) -> float:
        """The size of the terms that add up to the risk."""
        return float(np.abs(self.kernel.coefficients[:4096]).sum())

    def __call__(self, measure: Measure) -> float:
        kernel, target = self.kernel, self.target
        if kernel.smooth or not (isinstance(measure, Atoms) or isinstance(target, Atoms)):
            band = min(kernel.band, max(measure.band, target.band))
            gap = measure.modes(band) - self._target_modes(band)
            risk = TWO_PI**2 / 2 * mean_product(kernel.modes(band) * gap, gap)
        else:
            risk = interaction(kernel, measure, measure) / 2 - interaction(kernel, measure, target)
            risk += self._target_energy
        return 0.0 if -1e-12 * self.scale < risk < 0 and self._positive else risk

    @cached_property
    def _positive(self) -> bool:
        return bool(self.kernel.coefficients[1:].real.min(initial=0) >= 0)

    @cached_property
    def _target_energy(self) -> float:
        return interaction(self.kernel, self.target, self.target) / 2

    @cached_property
    def _target_series(self) -> Measure:
        """The target, with a smooth kernel's share of many samples summed only once."""
        if self.kernel.smooth and isinstance(self.target, Atoms):
            return PeriodicFunction(self.target.modes(self.kernel.band))
        return self.target

    @cached_property
    def pull(self) -> PairSum:
        """K∗ρ*, in the form that gives slopes at particles."""
        pull = convolve(self.kernel, self.target)
        return pull if isinstance(pull, PairSum) else PairSum(pull, Atoms(np.zeros(1), np.ones(1)))

    def _target_modes(self, band: int) -> ComplexArray:
        return self._target_series.modes(band)

    def potential(self, measure: Measure, band: int) -> ComplexArray:
        return TWO_PI * self.kernel.modes(band) * (measure.modes(band) - self._target_modes(band))

    def field(self, decay: Array) -> Field:
        """The field for coefficients that are smoothed by `decay`, which also sets the band."""
        band = len(decay) - 1
        multiplier = TWO_PI * self.kernel.modes(band).real * decay
        offset = multiplier * self._target_modes(band)
        return Field(padded(np.repeat(multiplier * decay, 2)), _NO_MATRIX, padded(offset))


class EmpiricalRisk:
    """R = ½·mean (f(xᵢ) − yᵢ)², whose kernel is the paper's (152)."""

    def __init__(self, feature: PeriodicFunction, x: Array, y: Array) -> None:
        self.profile, self.x, self.y = feature, x, y

    @cached_property
    def scale(self) -> float:
        return float(np.abs(self.profile.coefficients).sum() ** 2 + np.mean(self.y**2))

    def residuals(self, measure: Measure) -> Array:
        return convolve(self.profile, measure)(self.x) - self.y

    def __call__(self, measure: Measure) -> float:
        return float(np.mean(self.residuals(measure) ** 2) / 2)

    def transform(self, values: Array, band: int) -> ComplexArray:
        """The mean of valueᵢ·exp(−ikxᵢ)."""
        return fourier_sums(self.x, values * (TWO_PI / len(self.x)), band)

    def potential(self, measure: Measure, band: int) -> ComplexArray:
        return self.profile.modes(band).conj() * self.transform(self.residuals(measure), band)

    def field(self, decay: Array) -> "Field | ToeplitzField":
        field = ToeplitzField(self, self.profile.modes(len(decay) - 1) * decay)
        return field.tabulated() if len(decay) <= _DENSE_BAND + 1 else field


class ToeplitzField:
    """The empirical potential at a cost that does not depend on the number of inputs.

    Up to twice the band, the inputs have the same coefficients as a weight function on a grid.
    Averaging over them is then a product on that grid.
    """

    def __init__(self, risk: EmpiricalRisk, feature: ComplexArray) -> None:
        band = len(feature) - 1
        self._feature, self._size = feature, 1 << math.ceil(math.log2(4 * band + 1))
        inputs = PeriodicFunction(risk.transform(np.ones_like(risk.x), 2 * band))
        self._weight = TWO_PI * inputs.on_grid(self._size)
        self._offset = padded(feature.conj() * risk.transform(risk.y, band))

    def _multiply(self, densities: Array) -> Array:
        count = len(self._feature)
        modes = densities[..., : 2 * count].view(np.complex128)
        weighted = np.fft.irfft(self._feature * modes, self._size) * self._weight
        product: ComplexArray = self._feature.conj() * np.fft.rfft(weighted)[..., :count]
        return product.view(np.float64)

    def __call__(self, density: Array, potential: Array, /) -> float:
        size = 2 * len(self._feature)
        potential[:size] = self._multiply(density) - self._offset[:size]
        first, second = density[:size], potential[:size] - self._offset[:size]
        return math.pi * mean_product(first.view(np.complex128), second.view(np.complex128))

    def tabulated(self) -> Field:
        size = 2 * len(self._feature)
        matrix = aligned_zeros(size, padded_size(size))
        matrix[:, :size] = self._multiply(np.eye(size))
        return Field(np.zeros_like(self._offset), matrix, self._offset)


Risk = PopulationRisk | EmpiricalRisk


def as_function(field: Field | ToeplitzField) -> ApplyField:
    """Either kind of field, for dynamics that run as Python."""
    return partial(apply_field, *field) if isinstance(field, Field) else field
