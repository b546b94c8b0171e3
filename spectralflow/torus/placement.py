"""Where particles start."""

import math

import numpy as np

from ..arrays import Array
from ..checks import require_memory
from ..clouds import kept_as_given
from ..domains import Torus
from ..methods import Particles
from . import spectra
from .functions import PeriodicFunction
from .measures import Atoms, Measure, mass
from .problem import Problem
from .spectra import TWO_PI
from .transport import quantile_curve

_FLOATS_PER_COORDINATE = 22  # a weight counts as one more
_LEAST_CELLS = {2: 256, 3: 64}


def place_particles(problem: Problem, method: Particles) -> Atoms:
    given, initial = problem.initial_particles, problem.initial
    if given is not None and kept_as_given(method, len(given.points)):
        return given
    if (m := method.m) is None:
        raise ValueError(
            "m, the number of particles, is needed unless the flow's initial is Samples or a "
            "state with particles"
        )
    floats = _FLOATS_PER_COORDINATE * m * (problem.domain.dim + 1)
    require_memory(f"{m:,} particles", floats, "Use fewer.")
    if (method.sampling or ("grid" if method.seed is None else "random")) == "random":
        points = _drawn(initial, m, np.random.default_rng(method.seed or 0))
        return Atoms(points, np.full(m, mass(initial) / m))
    if isinstance(initial, Atoms):
        raise ValueError(
            f"initial has {len(initial.points)} points and no density to weight a grid of {m} "
            'by. Leave m out to use those points, or pass sampling="random" to draw from them.'
        )
    points = even_points(problem.domain, m)
    weights = np.maximum(initial(points), 0.0)
    if weights.mean() * TWO_PI**initial.dim < 1e-3 * mass(initial):
        raise ValueError(
            f"a grid of m={m} particles misses the initial density, which lies between its "
            'points. Use more particles, or sampling="random".'
        )
    return Atoms(points, weights * (mass(initial) / weights.sum()))


def even_points(domain: Torus, m: int) -> Array:
    """A square grid if m makes one, and otherwise a Korobov lattice, which any m does."""
    dim, side = domain.dim, round(m ** (1 / domain.dim))
    if side**dim == m and isinstance(domain.length, float):
        return Torus(dim).grid(side)

    def turns(generator: int) -> Array:
        return np.outer(np.arange(m), [pow(generator, axis, m) for axis in range(dim)]) % m / m

    def spacing(generator: int) -> float:
        gaps = (0.5 - np.abs(turns(generator)[1 : m // 2 + 1] - 0.5)) * domain.lengths
        return float(np.einsum("ij,ij->i", gaps, gaps).min(initial=math.inf))

    tries = min(m, int(np.clip(4e6 / m, 16, 256)))
    return TWO_PI * turns(
        max(np.random.default_rng(0).choice(m, tries, False).tolist(), key=spacing)
    )


def _drawn(measure: Measure, m: int, rng: np.random.Generator) -> Array:
    if measure.dim == 1:
        return np.interp(rng.random(m), *quantile_curve(measure))
    if isinstance(measure, Atoms):
        return rng.choice(measure.points, m, p=measure.weights / mass(measure))
    # A cell, then a place in it. That blurs by the cell, which is first taken out.
    sizes = [spectra.quick_size(max(3 * band, _LEAST_CELLS[measure.dim])) for band in measure.bands]
    box = measure.coefficients
    for k, size in zip(spectra.wavenumbers(measure.bands), sizes, strict=True):
        box = box / np.sinc(k / size)
    odds = np.maximum(PeriodicFunction(box).on_grid(sizes), 0.0).ravel()
    cells = np.column_stack(np.unravel_index(rng.choice(odds.size, m, p=odds / odds.sum()), sizes))
    return np.asarray(TWO_PI * (cells + rng.random(cells.shape) - 0.5) / sizes)
