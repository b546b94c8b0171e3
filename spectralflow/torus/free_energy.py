"""The parts of the free energy that need a density on a grid: entropy, dissipation, curvature."""

import numpy as np

from ..arrays import Array
from ..krylov import has_negative_mode
from . import spectra
from .functions import PeriodicFunction
from .problem import Problem
from .spectra import TWO_PI

_LEAST_GRID = {1: 512, 2: 64, 3: 24}
_NOISE = 1e-14  # as a share of the peak, below which a series cannot tell a density from 0


def _sizes(bands: spectra.Bands) -> list[int]:
    return [spectra.quick_size(max(3 * band + 1, _LEAST_GRID[len(bands)])) for band in bands]


def _logarithm(problem: Problem, values: Array) -> Array:
    positive = np.maximum(values, _NOISE * values.max())
    return np.asarray(np.log(positive * problem.domain._density_scale))


def entropy(problem: Problem, density: PeriodicFunction) -> float:
    """∫ρ·log ρ."""
    values = np.maximum(density.on_grid(_sizes(density.bands)), 0.0)
    return TWO_PI**density.dim * float(np.mean(values * _logarithm(problem, values)))


def dissipation(problem: Problem, density: PeriodicFunction) -> float:
    terms, bands = problem.terms, density.bands
    wider = bands
    if not problem.potential.smooth:
        wider = spectra.most(bands, spectra.least(tuple(4 * b for b in bands), problem.bands))
    sizes, box = _sizes(wider), density.modes(wider)
    potential = spectra.resized(problem.first_variation(density, wider), wider)
    if wider != bands:  # a tapered series is accurate away from the kinks, and a cut one ripples
        potential *= np.exp(-36 * spectra.squares(wider, 1 / np.array(wider)) ** 4)
    values = np.maximum(density.on_grid(sizes), 0.0)
    inverse = np.divide(1, values, out=np.zeros_like(values), where=values > _NOISE * values.max())
    squares = np.zeros_like(values)
    for scale, k in zip(problem.domain._scales, spectra.wavenumbers(wider), strict=True):
        own, drift = (spectra.to_grid(1j * scale * k * part, sizes) for part in (box, potential))
        squares += (drift + terms.diffusion * own * inverse) ** 2
    chemical = spectra.to_grid(potential, sizes) + terms.diffusion * _logarithm(problem, values)
    return terms.dissipation(values * (TWO_PI**density.dim / values.size), squares, chemical)


def is_local_minimum(problem: Problem, density: PeriodicFunction) -> bool:
    """Whether the second variation, diffusion + √ρ·K∗√ρ, is positive where the flow can move."""
    bands = spectra.least(density.bands, problem.kernel.bands)
    sizes = [spectra.quick_size(2 * band + 2) for band in density.bands]
    root = np.sqrt(np.maximum(density.on_grid(sizes), 0.0))
    multiplier = TWO_PI**density.dim * problem.kernel.modes(bands).real
    mass_mode = root.ravel() / np.linalg.norm(root) * (problem.terms.reaction == 0)

    def curvature(u: Array) -> Array:
        u = u - (mass_mode @ u) * mass_mode
        change = spectra.from_grid(root * u.reshape(root.shape), bands)
        result = (root * spectra.to_grid(multiplier * change, sizes)).ravel()
        return np.asarray(result - (mass_mode @ result) * mass_mode + problem.terms.diffusion * u)

    return not has_negative_mode(curvature, root.size, 1e-11, 1e-5 * problem.terms.diffusion)
