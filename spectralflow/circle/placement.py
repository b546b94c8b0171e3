"""Where particles start."""

import numpy as np

from ..checks import require_memory
from ..methods import Particles
from .functions import TWO_PI, PeriodicFunction
from .measures import Atoms, mass
from .problem import Problem
from .transport import quantile_curve

_FLOATS_PER_PARTICLE = 24


def place_particles(problem: Problem, method: Particles) -> Atoms:
    m, given, initial = method.m, problem.initial_particles, problem.initial
    as_given = method.sampling is None and method.seed is None
    if given is not None and (m is None or (m == len(given.points) and as_given)):
        if method.sampling is not None:
            raise ValueError(f"sampling={method.sampling!r} needs m, the number of particles")
        return given
    if m is None:
        raise ValueError(
            "m, the number of particles, is needed unless the flow's initial is Samples or a "
            "state with particles"
        )
    require_memory(f"{m:,} particles", _FLOATS_PER_PARTICLE * m, "Use fewer.")
    if (method.sampling or ("grid" if method.seed is None else "random")) == "random":
        levels = np.random.default_rng(method.seed or 0).random(m)
        return Atoms(np.interp(levels, *quantile_curve(initial)), np.full(m, mass(initial) / m))
    if isinstance(initial, Atoms):
        raise ValueError(
            f"initial has {len(initial.points)} points and no density to weight a grid of {m} "
            'by. Leave m out to use those points, or pass sampling="random" to draw from them.'
        )
    return _weighted_grid(initial, m)


def _weighted_grid(density: PeriodicFunction, m: int) -> Atoms:
    points = TWO_PI * np.arange(m) / m
    weights = np.maximum(density(points), 0.0)
    if weights.mean() * TWO_PI < 1e-3 * mass(density):
        raise ValueError(
            f"a grid of m={m} particles misses the initial density, which lies between its "
            'points. Use more particles, or sampling="random".'
        )
    return Atoms(points, weights * (mass(density) / weights.sum()))
