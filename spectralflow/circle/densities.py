"""A flow's target and initial density, from each form that users give them in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..checks import UserFunction
from ..data import Data, Samples
from ..solution import Solution
from ..storable import Storable
from . import sampling
from .functions import TWO_PI, PeriodicFunction
from .measures import Atoms, Measure, mass, with_mass
from .problem import MIDPOINTS
from .state import CircleState
from .sums import wrap


@dataclass(frozen=True, eq=False)
class CircleDensity(Storable):
    """A checked density, which holds none of the user's code."""

    measure: Measure
    particles: Atoms | None = None  # those of a state; the centres, if they are smoothed
    small_values: Array | None = None  # at MIDPOINTS, if a series would lose them to rounding


DensityLike = Callable[..., Any] | ArrayLike | Samples | CircleState | CircleDensity


def angles(name: str, points: Array) -> Array:
    if points.ndim != 1:
        raise ValueError(f"{name} must have shape (n,) on the circle, not {points.shape}")
    return wrap(points)


def checked_density(name: str, given: DensityLike, any_mass: bool) -> CircleDensity:
    if isinstance(given, CircleDensity):
        return given
    measure = _normalised(name, _as_given(name, given), any_mass)
    if name == "target":
        return CircleDensity(measure, small_values=_small_values(given, measure))
    held = given._held if isinstance(given, CircleState) else measure
    return CircleDensity(measure, held if isinstance(held, Atoms) else None)


def _normalised(name: str, measure: Measure, any_mass: bool) -> Measure:
    total = mass(measure)
    tolerance = 1e-6  # admits single-precision input
    if isinstance(measure, PeriodicFunction) and not measure.smooth:
        # Each jump leaves the sampled mass uncertain by one cell.
        tolerance += min(0.01, TWO_PI * float(np.abs(np.diff(measure.samples)).mean()))
    if not total > 0:
        raise ValueError(f"{name} must have positive mass, not {total:g}")
    if any_mass or total == 1:
        return measure
    if abs(total - 1) > tolerance:
        raise ValueError(
            f"{name} must have mass 1 unless reaction is on, not {total:.9g}; divide it by that"
        )
    return with_mass(measure, 1.0)


def _as_given(name: str, given: Any) -> Measure:
    if isinstance(given, CircleState):
        return given._measure
    if isinstance(given, Samples):
        return Atoms(angles(f"the points of {name}", given.points), given.weights.copy())
    if isinstance(given, Solution | Data):
        hint = "; take one state, such as solution[-1]" if isinstance(given, Solution) else ""
        raise TypeError(f"{name} must be a density, not {type(given).__name__}{hint}")
    if callable(given):
        return sampling.density_from_function(UserFunction(name, given))
    return sampling.density_from_values(name, given)


def _small_values(given: object, density: Measure) -> Array | None:
    if not (callable(given) and isinstance(density, PeriodicFunction)):
        return None
    series = density.resolved_values()
    if series.min() > 1e-4 * series.max():
        return None
    return np.maximum(UserFunction("target", given)(MIDPOINTS), 0.0)
