"""The right-hand sides of particles on the circle, by Fourier sums or by pairs."""

from abc import ABC, abstractmethod

import numpy as np

from spectralflow_kernels import series
from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics, PythonDynamics

from ..arrays import Array, aligned_zeros, padded_size
from ..threads import SHORTEST_TASK
from .measures import Atoms
from .risks import ApplyField, EmpiricalRisk, PopulationRisk, Risk, as_function
from .sums import Phases, pass_seconds


class _Cloud(PythonDynamics, ABC):
    """The state is that of `SeriesDynamics`."""

    def __init__(self, weights: Array, reaction: float) -> None:
        self._weights, self._reaction = weights, reaction

    @abstractmethod
    def _forces(self, points: Array, weights: Array, velocity: Array, potential: Array) -> float:
        """Write −∂V at the points, and V if there is room for it; return the energy."""

    def rate(self, y: Array, out: Array) -> float:
        size = self._weights.size
        weights = self._weights * y[size:] if self._reaction else self._weights
        energy = self._forces(y[:size], weights, out[:size], out[size:])
        if self._reaction:
            out[size:] *= -self._reaction * y[size:]
        return energy


class _ThreadedSeries(_Cloud):
    """`SeriesDynamics` with its passes over the particles spread over threads."""

    def __init__(self, field: ApplyField, band: int, weights: Array, reaction: float) -> None:
        super().__init__(weights, reaction)
        self._field, self._band, self._phases = field, band, Phases(weights.size, band)
        self._density, self._potential = aligned_zeros(2, padded_size(2 * band + 2))

    def _forces(self, points: Array, weights: Array, velocity: Array, potential: Array) -> float:
        modes = self._phases.gather(points, weights)
        self._density[: 2 * len(modes)] = modes.view(np.float64)
        energy = self._field(self._density, self._potential)
        if potential.size:
            self._phases.scatter(self._potential, potential)
        series.descend(self._potential, self._band)
        self._phases.scatter(self._potential, velocity)
        return energy


class _PopulationPairs(_Cloud):
    def __init__(self, risk: PopulationRisk, weights: Array, reaction: float) -> None:
        super().__init__(weights, reaction)
        self._kernel, self._pull = risk.kernel, risk.pull

    def _forces(self, points: Array, weights: Array, velocity: Array, potential: Array) -> float:
        own, own_slopes = self._kernel.pair_sums(points, points, weights)
        target, target_slopes = self._pull.with_slopes(points)
        np.subtract(target_slopes, own_slopes, out=velocity)
        if potential.size:
            np.subtract(own, target, out=potential)
        return float((weights * (own / 2 - target)).sum())


class _EmpiricalPairs(_Cloud):
    def __init__(self, risk: EmpiricalRisk, weights: Array, reaction: float) -> None:
        super().__init__(weights, reaction)
        self._risk = risk

    def _forces(self, points: Array, weights: Array, velocity: Array, potential: Array) -> float:
        risk = self._risk
        residuals = risk.residuals(Atoms(points, weights))
        # Negating both sets of points gives φ(xᵢ − w) and φ′(xᵢ − w) at each particle w.
        values, velocity[:] = risk.profile.pair_sums(-points, -risk.x, residuals / len(residuals))
        potential[:] = values[: potential.size]
        return float(np.mean(residuals**2) / 2)


def pair_dynamics(risk: Risk, weights: Array, reaction: float) -> Dynamics:
    if isinstance(risk, PopulationRisk):
        return _PopulationPairs(risk, weights, reaction)
    return _EmpiricalPairs(risk, weights, reaction)


def series_dynamics(risk: Risk, decay: Array, weights: Array, reaction: float) -> Dynamics:
    """For particles whose coefficients are smoothed by `decay`, which also sets the band."""
    band, field = len(decay) - 1, risk.field(decay)
    if not isinstance(field, Field) or pass_seconds(weights.size, band) > 2 * SHORTEST_TASK:
        return _ThreadedSeries(as_function(field), band, weights, reaction)
    partial = aligned_zeros(series.PARTIAL_SUMS * (2 * band + 2))
    grown, cosines, sines = aligned_zeros(3, weights.size)
    density, potential = aligned_zeros(2, field.offset.size)
    return series.SeriesDynamics(
        field, reaction, band, weights, grown, cosines, sines, partial, density, potential
    )
