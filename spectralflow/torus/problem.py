"""A kernel flow on a torus, reduced to checked arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectralflow_kernels.field import Field

from ..arrays import Array, ComplexArray
from ..domains import Torus
from ..system import Stepping
from ..terms import Terms
from . import spectra
from .functions import PeriodicFunction
from .measures import Atoms, Function, Measure, convolve, mass, nothing
from .risks import EmpiricalRisk, PopulationRisk, Risk, ToeplitzField
from .spectra import TWO_PI, Bands

MIDPOINTS = TWO_PI * (np.arange(2**16) + 0.5) / 2**16  # these miss a target's usual zeros


@dataclass(frozen=True, eq=False)
class Problem:
    domain: Torus
    kernel: PeriodicFunction
    feature: PeriodicFunction | None
    target: Measure | None  # None if there is none, or only data
    target_values: Array | None  # at MIDPOINTS, if a series would lose its smallest to rounding
    initial: Measure
    initial_particles: Atoms | None  # the centres, if `initial` is a smoothed cloud
    risk: Risk
    test_risk: PopulationRisk | None
    potential: PeriodicFunction  # 0 if there is none
    terms: Terms

    @cached_property
    def scale(self) -> float:
        """The size of the terms that add up to the energy."""
        size = max(1.0, mass(self.initial), 0.0 if self.target is None else mass(self.target))
        return self.risk.scale * size**2 + float(np.abs(self.potential.coefficients).sum()) * size

    @cached_property
    def rate(self) -> float:
        """The inverse of the time in which the terms would change the longest wave by much."""
        kernel, potential = (np.abs(part.coefficients) for part in (self.kernel, self.potential))
        for box in (kernel, potential) if not self.terms.reaction else ():
            box[spectra.centre(spectra.bands_of(box))] = 0.0  # a constant moves nothing
        size = self.terms.diffusion + mass(self.initial) * kernel.max() + potential.max()
        return float(size * (self.domain._scales.min() ** 2 + self.terms.growth)) or 1.0

    def rounding_slack(self, stepping: Stepping) -> float:
        """The rise in a smooth field's energy that rounding and error control can explain."""
        share = 1e-13 if stepping.dt else 1e-13 + stepping.rtol + stepping.atol
        return self.scale * share / TWO_PI ** (self.domain.dim - 1)

    @property
    def data(self) -> EmpiricalRisk | None:
        """The risk, if the target is known only by its labels."""
        return self.risk if isinstance(self.risk, EmpiricalRisk) and not self.test_risk else None

    @property
    def bands(self) -> Bands:
        """Those of V."""
        return spectra.most(self.risk.profile.bands, self.potential.bands)

    @property
    def is_smooth(self) -> bool:
        return self.risk.profile.smooth and self.potential.smooth

    def first_variation(self, measure: Measure, limit: Bands) -> ComplexArray:
        """V = δR/δρ + potential, in a box that is no larger than `limit` or than it needs."""
        own = self.risk.profile.bands
        if isinstance(self.risk, PopulationRisk):
            own = spectra.least(own, spectra.most(measure.bands, self.risk.target.bands))
        bands = spectra.least(spectra.most(own, self.potential.bands), limit)
        return self.risk.potential(measure, bands) + self.potential.modes(bands)

    def field(self, decay: Array, gain: float = 1.0) -> Field | ToeplitzField:
        """gain·V for coefficients that are smoothed by `decay`, which also sets the bands."""
        return self.risk.field(decay, self.potential.modes(spectra.bands_of(decay)) * decay, gain)

    def represent(self, measure: Measure) -> Function:
        """The function f of a measure: φ∗ρ, or K∗ρ if there is no feature."""
        return convolve(self.feature or self.kernel, measure)

    @cached_property
    def target_function(self) -> Function:
        return self.represent(self.target or nothing(self.domain.dim))
