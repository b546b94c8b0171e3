"""A kernel flow on the circle, reduced to checked arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..system import Stepping
from .functions import TWO_PI, PeriodicFunction
from .measures import NOTHING, Atoms, Function, Measure, convolve, mass
from .risks import EmpiricalRisk, PopulationRisk, Risk

MIDPOINTS = TWO_PI * (np.arange(2**16) + 0.5) / 2**16  # these miss a target's usual zeros


@dataclass(frozen=True, eq=False)
class Problem:
    kernel: PeriodicFunction
    feature: PeriodicFunction | None
    target: Measure | None  # None if there is none, or only data
    target_values: Array | None  # at MIDPOINTS, if a series would lose its smallest to rounding
    initial: Measure
    initial_particles: Atoms | None  # the centres, if `initial` is a smoothed cloud
    risk: Risk
    test_risk: PopulationRisk | None
    reaction: float

    @cached_property
    def scale(self) -> float:
        """The size of the terms that add up to the risk."""
        masses = [mass(measure) for measure in (self.initial, self.target or NOTHING)]
        return self.risk.scale * max(1.0, *masses) ** 2

    def rounding_slack(self, stepping: Stepping) -> float:
        """The rise in a smooth flow's risk that rounding and error control can explain."""
        return self.scale * (1e-13 if stepping.dt else 1e-13 + stepping.rtol + stepping.atol)

    @property
    def data(self) -> EmpiricalRisk | None:
        """The risk, if the target is known only by its labels."""
        return self.risk if isinstance(self.risk, EmpiricalRisk) and not self.test_risk else None

    def represent(self, measure: Measure) -> Function:
        """The function f of a measure: φ∗ρ, or K∗ρ if there is no feature."""
        return convolve(self.feature or self.kernel, measure)

    @cached_property
    def target_function(self) -> Function:
        return self.represent(self.target or NOTHING)
