"""Infinitely many random features on the circle, as a function a(w) on an even grid.

The mean over the grid is the trapezoid rule, which converges spectrally for a smooth activation
and like 1/modes² for ReLU.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..checks import require_memory
from ..methods import Spectral
from ..system import Stepping
from .initial import InitialLaw
from .models import TwoLayer
from .problem import Problem

_AUTOMATIC = [2**power for power in range(6, 20)]
_PROBES = 16  # of the inputs, and as many of the test inputs
_GREATEST_ERROR = 1e-2


def law_on_circle(
    problem: Problem, law: InitialLaw, method: Spectral, stepping: Stepping
) -> InitialLaw:
    """Evenly spaced neurons, enough for the kernel to have its limit."""
    outer = _constant_start(problem, law)
    if stepping.stepper == "etdrk4":
        raise ValueError('stepper="etdrk4" is for a KernelFlow; use "exact" for random features')
    if isinstance(method.modes, tuple):
        raise ValueError(f"modes must be one number on the circle, not {method.modes}")
    count = method.modes or 0
    require_memory(f"{count:,} modes", 8 * _PROBES * count, "Use fewer.")
    tolerance = _GREATEST_ERROR if count else stepping.rtol
    # Doubling at least quarters the error, so the finer grid has at most a third of the change.
    allowed = tolerance if count else 3 * tolerance
    counts = [count, 2 * count] if count else _AUTOMATIC
    probes = _probes(problem)
    coarse = _kernel(problem, counts[0], probes)
    for finer in counts[1:]:
        fine = _kernel(problem, finer, probes)
        if np.abs(fine - coarse).max() <= allowed * np.abs(fine).max():
            return InitialLaw(problem, {"a": outer, "b": _directions(count or finer)}, False)
        coarse = fine
    remedy = "Give more, or use Spectral()." if count else "Give a larger rtol, or modes."
    raise ValueError(
        f"{count or counts[-1]:,} modes do not resolve the features' kernel to {tolerance:g}. "
        + remedy
    )


def _constant_start(problem: Problem, law: InitialLaw) -> Any:
    model, settings = problem.model, law.settings()
    if not (
        isinstance(model, TwoLayer)
        and problem.structure.names == ["b", "a"]
        and problem.objective.inputs == 2
        and problem.sphere
        and not (problem.trains_inner or problem.diffusion)
    ):
        raise ValueError(
            "Spectral cannot hold a network, except RandomFeatures(bias=False) on two inputs with "
            "sphere=True and no diffusion; use Particles(m) or SmoothedParticles"
        )
    initial = settings["initial"]
    if isinstance(initial, dict) and set(initial) <= {"a"} and not settings["symmetric"]:
        outer = initial.get("a", None if model.spread("a", ()) else 0.0)
        if outer is not None and np.ndim(outer) == 0:
            return outer
    raise ValueError(
        'Spectral spreads b evenly over the circle, so initial must be {"a": one number}, and '
        "symmetric must be off; for other starts use Particles"
    )


def _directions(count: int) -> Array:
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _probes(problem: Problem) -> Array:
    """Inputs of all lengths, from the longest, whose features vary fastest."""
    tables = [part.x for part in (problem.objective, problem.test) if part is not None]
    by_length = [x[np.argsort(-np.hypot(*x.T))] for x in tables]
    return np.concatenate([x[:: -(-len(x) // _PROBES)] for x in by_length])


def _kernel(problem: Problem, count: int, x: Array) -> Array:
    network = problem.network(count, np.dtype(np.float64), 0.0)
    features = np.empty((len(x), count))
    w = network.packing.pack({"b": _directions(count)})
    network.write_features(w, x, ["a"], features[:, None])
    return features @ features.T / count
