"""The two risks of a kernel flow, and the potentials V = δR/δρ that drive it."""

import math
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from spectralflow_kernels.field import Field, apply_field

from ..arrays import Array, ComplexArray, aligned_zeros, padded, padded_size
from . import spectra
from .functions import PeriodicFunction
from .measures import Atoms, Function, Measure, convolve, interaction
from .spectra import TWO_PI, Bands
from .sums import fourier_sums

_DENSE_BAND = 128  # up to here a matrix applies the empirical kernel faster than FFTs
_NO_MATRIX = np.zeros((0, 0))


class ApplyField(Protocol):
    def __call__(self, density: Array, potential: Array, /) -> float:
        """Write V̂ for the coefficients in `density`, and return the risk up to a constant."""


class PopulationRisk:
    """R = ½∬K d(ρ − ρ*) d(ρ − ρ*), which for a feature is ½·mean (f − f*)²."""

    def __init__(self, kernel: PeriodicFunction, target: Measure) -> None:
        self.kernel, self.target, self._volume = kernel, target, TWO_PI**kernel.dim
        self.profile = kernel  # the function whose band and roughness limit the methods
        self._has_series = kernel.smooth or kernel.dim > 1

    @cached_property
    def scale(self) -> float:
        """The size of the terms that add up to the risk."""
        return float(np.abs(self.kernel.coefficients[..., :4096]).sum())

    def __call__(self, measure: Measure) -> float:
        kernel, target = self.kernel, self.target
        if self._has_series or not (isinstance(measure, Atoms) or isinstance(target, Atoms)):
            bands = spectra.least(kernel.bands, spectra.most(measure.bands, target.bands))
            gap = measure.modes(bands) - self._target_series.modes(bands)
            risk = self._volume**2 / 2 * spectra.mean_product(kernel.modes(bands) * gap, gap)
        else:
            risk = interaction(kernel, measure, measure) / 2 - interaction(kernel, measure, target)
            risk += self._target_energy
        return 0.0 if risk < 0 and -1e-12 * self.scale < risk and self._positive else risk

    @cached_property
    def _positive(self) -> bool:
        is_moving = spectra.squares(self.kernel.bands) > 0
        return bool(self.kernel.coefficients.real[is_moving].min(initial=0) >= 0)

    @cached_property
    def _target_energy(self) -> float:
        return interaction(self.kernel, self.target, self.target) / 2

    @cached_property
    def _target_series(self) -> Measure:
        """The target, with the kernel's share of many samples summed only once."""
        if self._has_series and isinstance(self.target, Atoms):
            return PeriodicFunction(self.target.modes(self.kernel.bands))
        return self.target

    @cached_property
    def pull(self) -> Function:
        """K∗ρ*."""
        return convolve(self.kernel, self.target)

    def potential(self, measure: Measure, bands: Bands) -> ComplexArray:
        gap = measure.modes(bands) - self._target_series.modes(bands)
        return np.asarray(self._volume * self.kernel.modes(bands) * gap)

    def field(self, decay: Array, external: ComplexArray, gain: float) -> Field:
        """gain·(V + external), as `Problem.field` describes it."""
        bands = spectra.bands_of(decay)
        multiplier = gain * self._volume * self.kernel.modes(bands).real * decay
        offset = multiplier * self._target_series.modes(bands) - gain * external
        diagonal = padded((multiplier * decay).repeat(2))
        row = 2 * decay.shape[-1] if decay.ndim > 1 else diagonal.size
        return Field(diagonal, _NO_MATRIX, padded(offset), row)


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

    def transform(self, values: Array, bands: Bands) -> ComplexArray:
        """The mean of valueᵢ·exp(−ikxᵢ)."""
        return fourier_sums(self.x, values * (TWO_PI ** len(bands) / len(self.x)), bands)

    def potential(self, measure: Measure, bands: Bands) -> ComplexArray:
        return self.profile.modes(bands).conj() * self.transform(self.residuals(measure), bands)

    def field(self, decay: Array, external: ComplexArray, gain: float) -> "Field | ToeplitzField":
        feature = self.profile.modes(spectra.bands_of(decay)) * decay
        field = ToeplitzField(self, feature, external, gain)
        return field.tabulated() if decay.ndim == 1 and decay.size <= _DENSE_BAND + 1 else field


class ToeplitzField:
    """The empirical potential at a cost that does not depend on the number of inputs.

    Up to twice the band, the inputs have the same coefficients as a weight function on a grid.
    Averaging over them is then a product on that grid.
    """

    def __init__(
        self, risk: EmpiricalRisk, feature: ComplexArray, external: ComplexArray, gain: float
    ) -> None:
        self._feature, self._bands = feature, spectra.bands_of(feature)
        self._sizes = [spectra.quick_size(4 * band + 1) for band in self._bands]
        inputs = risk.transform(np.ones_like(risk.y), tuple(2 * band for band in self._bands))
        self._weight = gain * TWO_PI**feature.ndim * spectra.to_grid(inputs, self._sizes)
        self._offset = gain * (feature.conj() * risk.transform(risk.y, self._bands) - external)

    def _multiply(self, modes: ComplexArray) -> ComplexArray:
        weighted = spectra.to_grid(self._feature * modes, self._sizes) * self._weight
        return self._feature.conj() * spectra.from_grid(weighted, self._bands)

    def __call__(self, density: Array, potential: Array, /) -> float:
        size = 2 * self._feature.size
        modes = density[:size].view(np.complex128).reshape(self._feature.shape)
        box = self._multiply(modes) - self._offset
        potential[:size] = box.ravel().view(np.float64)
        return math.pi * spectra.mean_product(modes, box - self._offset)

    def tabulated(self) -> Field:
        size = 2 * len(self._feature)
        matrix = aligned_zeros(size, padded_size(size))
        matrix[:, :size] = self._multiply(np.eye(size).view(np.complex128)).view(np.float64)
        return Field(np.zeros(matrix.shape[1]), matrix, padded(self._offset), size)


Risk = PopulationRisk | EmpiricalRisk


def as_function(field: Field | ToeplitzField) -> ApplyField:
    """Either kind of field, for dynamics that run as Python."""
    return partial(apply_field, field) if isinstance(field, Field) else field
