"""A kernel flow with its tangent kernel (155) frozen at one state."""

import math
from functools import partial

import numpy as np

from ..arrays import Array, ComplexArray
from ..krylov import relax
from . import spectra
from .functions import PeriodicFunction, gaussian_decay
from .measures import Atoms, Function, nothing
from .risks import EmpiricalRisk, PopulationRisk
from .spectra import TWO_PI
from .state import TorusState
from .sums import fourier_sums, sum_series

_LEAST_BAND = {1: 2048, 2: 64, 3: 16}  # at which a rough kernel is cut


def function_changes(state: TorusState, elapsed: Array, highest: int) -> list[Function]:
    """f(t) − f(0) after each time, good for wavenumbers up to `highest`.

    The unknowns are each particle's displacement and growth, scaled by the root of its weight,
    which makes the operator symmetric. A density is an exact quadrature rule of particles.
    """
    problem, risk, held, dim = state._problem, state._problem.risk, state._held, state._domain.dim
    bands = spectra.least(risk.profile.bands, (max(_LEAST_BAND[dim], 4 * highest),) * dim)
    if isinstance(held, Atoms):
        weights = held.weights
        gather = partial(fourier_sums, held.points, bands=bands)
        scatter = partial(sum_series, points=held.points)
    else:
        pairs = zip(bands, held.bands, strict=True)
        sizes = [spectra.quick_size(2 * max(pair) + min(pair) + 1) for pair in pairs]
        cell = TWO_PI**dim / math.prod(sizes)
        weights = held.on_grid(sizes) * cell
        gather = partial(lambda masses: spectra.from_grid(masses / cell, bands))
        scatter = partial(spectra.to_grid, sizes=sizes)
    roots, scales = np.sqrt(np.maximum(weights, 0.0)), state._domain._scales
    blur = np.ones(spectra.shape_of(bands))
    if state._smoothing is not None:
        blur = spectra.resized(gaussian_decay("", state._smoothing * scales, bands), bands)
    factors = [1j * s * k * blur for s, k in zip(scales, spectra.wavenumbers(bands), strict=True)]
    factors += [math.sqrt(problem.terms.reaction) * blur] * (problem.terms.reaction > 0)
    without_target = (
        EmpiricalRisk(risk.profile, risk.x, np.zeros_like(risk.y))
        if isinstance(risk, EmpiricalRisk)
        else PopulationRisk(risk.kernel, nothing(dim))
    )

    def density_change(z: Array) -> PeriodicFunction:
        parts = zip(factors, z.reshape(len(factors), *roots.shape), strict=True)
        return PeriodicFunction(np.sum([f.conj() * gather(roots * part) for f, part in parts], 0))

    def gradient(potential: ComplexArray) -> Array:
        return np.ravel([roots * scatter(factor * potential) for factor in factors])

    mixes, basis = relax(
        lambda z: gradient(without_target.potential(density_change(z), bands)),
        -gradient(risk.potential(state._convolved(risk.profile), bands)),
        elapsed,
    )
    changes = np.tensordot(mixes, [density_change(z).coefficients for z in basis], 1)
    return [problem.represent(PeriodicFunction(change)) for change in changes]
