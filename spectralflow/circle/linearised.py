"""A kernel flow with its tangent kernel (155) frozen at one state."""

import math

import numpy as np

from ..arrays import Array, ComplexArray
from ..relaxation import relax
from .functions import TWO_PI, PeriodicFunction, gaussian_decay
from .measures import NOTHING, Atoms, Function
from .risks import EmpiricalRisk, PopulationRisk
from .state import CircleState
from .sums import fourier_sums, sum_series

_LEAST_BAND = 2048  # at which a rough kernel is cut


def function_changes(state: CircleState, elapsed: Array, highest: int) -> list[Function]:
    """f(t) − f(0) after each time, good for wavenumbers up to `highest`.

    The unknowns are each particle's displacement and growth, scaled by the root of its weight,
    which makes the operator symmetric. A density is an exact quadrature rule of particles.
    """
    problem, risk, cloud = state._problem, state._problem.risk, state._held
    band = min(risk.profile.band, max(_LEAST_BAND, 4 * highest))
    if not isinstance(cloud, Atoms):
        size = 2 * max(band, cloud.band) + min(band, cloud.band) + 1
        cloud = Atoms(TWO_PI * np.arange(size) / size, cloud.on_grid(size) * (TWO_PI / size))
    points, roots = cloud.points, np.sqrt(np.maximum(cloud.weights, 0.0))
    blur: ComplexArray = np.ones(band + 1, complex)
    if state._smoothing is not None:
        blur = PeriodicFunction(gaussian_decay("smoothing", state._smoothing)).modes(band)
    factors = [1j * np.arange(band + 1) * blur]
    factors += [math.sqrt(problem.reaction) * blur] * (problem.reaction > 0)
    without_target = (
        EmpiricalRisk(risk.profile, risk.x, np.zeros_like(risk.y))
        if isinstance(risk, EmpiricalRisk)
        else PopulationRisk(risk.kernel, NOTHING)
    )

    def density_change(z: Array) -> PeriodicFunction:
        parts = zip(factors, z.reshape(len(factors), -1), strict=True)
        terms = [factor.conj() * fourier_sums(points, roots * part, band) for factor, part in parts]
        return PeriodicFunction(np.sum(terms, axis=0))

    def gradient(potential: ComplexArray) -> Array:
        return np.concatenate([roots * sum_series(f * potential, points) for f in factors])

    weights, basis = relax(
        lambda z: gradient(without_target.potential(density_change(z), band)),
        -gradient(risk.potential(state._measure, band)),
        elapsed,
    )
    changes = weights @ np.array([density_change(z).coefficients for z in basis])
    return [problem.represent(PeriodicFunction(change)) for change in changes]
