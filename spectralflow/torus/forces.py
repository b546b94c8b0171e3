"""The forces on particles on a torus, by Fourier sums or, on the circle, by pairs."""

import dataclasses
from functools import partial

import numpy as np

from spectralflow_kernels.pairs import Landscape, PairDynamics

from ..arrays import Array, ComplexArray, aligned_zeros, padded_size
from ..clouds import Forces, require_overlap
from . import spectra
from .functions import WIDEST, PeriodicFunction, gaussian_decay
from .measures import Atoms, as_pairs, nothing, with_slopes
from .pairs import PAIR_SECONDS, turns
from .problem import Problem
from .risks import EmpiricalRisk, PopulationRisk, as_function
from .sums import BoxPhases, Phases, fourier_sums, sum_series

_ENTROPY_FLOOR = 1e-6  # relative; noise from the particles is far larger
_WORTH_PYTHON = 9e-5  # seconds; longer sums gain more from threads than their calls cost


def series_decay(problem: Problem, smoothing: float | None) -> Array:
    """The smoothing's factor for each wavenumber that moves the particles."""
    if smoothing is None:
        return np.ones(spectra.shape_of(problem.bands))
    decay = gaussian_decay("smoothing", smoothing * problem.domain._scales, problem.bands)
    if not problem.is_smooth and max(spectra.bands_of(decay)) == WIDEST[problem.domain.dim]:
        raise ValueError(
            f"smoothing={smoothing:g} is too small for so sharp a kernel or potential on "
            f"{problem.domain!r}; raise it"
        )
    return decay


def box_phases(problem: Problem, decay: Array) -> BoxPhases:
    bands = spectra.bands_of(decay)
    parts = problem.risk.profile.modes(bands), problem.potential.modes(bands)
    return BoxPhases(np.logical_or(*parts) & (decay > 1e-18))


def forces_on(problem: Problem, size: int, smoothing: float | None) -> Forces:
    """For `size` particles, padding included."""
    if smoothing is not None or problem.is_smooth:
        return _Series(problem, size, smoothing)
    risk, potential = problem.risk, problem.potential
    if problem.domain.dim > 1 or not all(f.is_continuous for f in (risk.profile, potential)):
        fault = "singular or discontinuous" if problem.domain.dim == 1 else "too sharp or kinked"
        raise ValueError(
            f"this kernel, feature or potential is {fault} for point particles to have a "
            "velocity; use SmoothedParticles(m, smoothing=h) or Spectral()"
        )
    forces: Forces
    if risk.profile.smooth:
        forces = _Series(dataclasses.replace(problem, potential=nothing(1)), size, None)
    elif isinstance(risk, PopulationRisk):
        forces = partial(_population_pairs, risk)
    else:
        forces = partial(_empirical_pairs, risk)
    return partial(_with_potential, forces, potential) if potential.coefficients.any() else forces


def compiled_pairs(problem: Problem, weights: Array, mobility: float) -> PairDynamics | None:
    """The motion of point particles under a rough kernel with no Python, if they are few."""
    risk, potential, size = problem.risk, problem.potential, weights.size
    if problem.terms.growth or not isinstance(risk, PopulationRisk):
        return None
    if risk.kernel.smooth or not risk.kernel.sums_by_pieces:
        return None
    signed = [(-1, risk.pull)] + [(1, potential)] * bool(potential.coefficients.any())
    landscapes = []
    for sign, function in signed:
        profile, sources, masses = as_pairs(function)
        landscapes.append(Landscape(profile.pieces, turns(sources)[: len(sources)], sign * masses))
    if PAIR_SECONDS * size * (size / 2 + len(landscapes[0].sources)) > _WORTH_PYTHON:
        return None
    scratch = aligned_zeros(size), aligned_zeros(2, size)
    return PairDynamics(risk.kernel.pieces, tuple(landscapes), mobility, weights, *scratch)


class _Series:
    def __init__(self, problem: Problem, size: int, smoothing: float | None) -> None:
        decay = series_decay(problem, smoothing)
        bands, self._shape = spectra.bands_of(decay), decay.shape
        self._problem, self._field = problem, as_function(problem.field(decay))
        self._phases: Phases | BoxPhases = Phases(size, bands[0])
        if decay.ndim > 1:
            self._phases = box_phases(problem, decay)
        self._density, self._potential = aligned_zeros(2, padded_size(2 * decay.size))
        self._blur = None
        if smoothing is not None and problem.terms.needs_logarithm:
            blur = gaussian_decay("smoothing", smoothing * problem.domain._scales)
            self._blur = spectra.resized(blur, spectra.extents(blur, _ENTROPY_FLOOR))

    def __call__(self, points: Array, weights: Array, velocity: Array, chemical: Array) -> float:
        modes = self._phases.gather(points, weights)
        self._density[: 2 * modes.size] = modes.ravel().view(np.float64)
        energy = self._field(self._density, self._potential)
        box = self._potential.view(np.complex128)[: modes.size].reshape(self._shape)
        self._phases.descend(box, points, velocity, chemical)
        if self._blur is not None:
            rows = points[0] if len(points) == 1 else points.T
            chemical += sum_series(self._smoothed_logarithm(self._blur, rows, weights), rows)
        return energy

    def _smoothed_logarithm(self, blur: Array, points: Array, weights: Array) -> ComplexArray:
        """The variation of the entropy term in a particle's weight."""
        bands, problem = spectra.bands_of(blur), self._problem
        sizes = [spectra.quick_size(3 * band + 1) for band in bands]
        values = spectra.to_grid(blur * fourier_sums(points, weights, bands), sizes)
        own = np.sum(weights**2) * (2 * np.sum(blur**2) - np.sum(blur[..., 0] ** 2))
        require_overlap(float(own / np.mean((spectra.TWO_PI ** len(bands) * values) ** 2)))
        values = np.maximum(values, _ENTROPY_FLOOR * values.max()) * problem.domain._density_scale
        return problem.terms.diffusion * blur * spectra.from_grid(np.log(values), bands)


def _population_pairs(
    risk: PopulationRisk, points: Array, weights: Array, velocity: Array, chemical: Array
) -> float:
    angles = points[0]
    own, own_slopes = risk.kernel.mutual_sums(angles, weights)
    target, target_slopes = with_slopes(risk.pull, angles)
    np.subtract(target_slopes, own_slopes, out=velocity[0])
    if chemical.size:
        np.subtract(own, target, out=chemical)
    return float(np.einsum("i,i", weights, own / 2 - target))


def _empirical_pairs(
    risk: EmpiricalRisk, points: Array, weights: Array, velocity: Array, chemical: Array
) -> float:
    residuals = risk.residuals(Atoms(points[0], weights))
    # Negating both sets of points gives φ(xᵢ − w) and φ′(xᵢ − w) at each particle w.
    values, velocity[0] = risk.profile.pair_sums(-points[0], -risk.x, residuals / len(residuals))
    chemical[:] = values[: chemical.size]
    return float(np.mean(residuals**2) / 2)


def _with_potential(
    forces: Forces,
    potential: PeriodicFunction,
    points: Array,
    weights: Array,
    velocity: Array,
    chemical: Array,
) -> float:
    energy = forces(points, weights, velocity, chemical)
    values, slopes = with_slopes(potential, points[0])
    velocity -= slopes
    chemical += values[: chemical.size]
    return energy + float((weights * values).sum())
