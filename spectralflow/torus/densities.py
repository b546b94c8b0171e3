"""A flow's target and initial density, from each form that users give them in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..checks import UserFunction
from ..data import Samples
from ..density_checks import check_mass, refuse_other_solutions
from ..domains import Torus
from ..storable import Storable
from . import sampling
from .functions import PeriodicFunction
from .measures import Atoms, Measure, mass, with_mass
from .problem import MIDPOINTS
from .spectra import TWO_PI
from .state import TorusState
from .sums import wrap


@dataclass(frozen=True, eq=False)
class TorusDensity(Storable):
    """A checked density, which holds none of the user's code."""

    measure: Measure
    particles: Atoms | None = None  # those of a state; the centres, if they are smoothed
    small_values: Array | None = None  # at MIDPOINTS, if a series would lose them to rounding


DensityLike = Callable[..., Any] | ArrayLike | Samples | TorusState | TorusDensity


def angles(name: str, points: Array, domain: Torus) -> Array:
    return wrap(domain._rows(name, points) * domain._scales)


def checked_density(name: str, given: DensityLike, domain: Torus, any_mass: bool) -> TorusDensity:
    if isinstance(given, TorusDensity):
        return given
    measure = _normalised(name, _as_given(name, given, domain), any_mass)
    if name == "target":
        return TorusDensity(measure, small_values=_small_values(given, measure, domain))
    held = given._held if isinstance(given, TorusState) else measure
    return TorusDensity(measure, held if isinstance(held, Atoms) else None)


def _normalised(name: str, measure: Measure, any_mass: bool) -> Measure:
    uncertainty = 0.0
    if isinstance(measure, PeriodicFunction) and not measure.smooth:
        # Each jump leaves the sampled mass uncertain by one cell.
        steps = TWO_PI * np.abs(np.diff(measure.samples)).mean() if measure.dim == 1 else 1.0
        uncertainty = min(0.01 * measure.dim**2, float(steps))
    check_mass(name, total := mass(measure), any_mass, uncertainty)
    return measure if any_mass or total == 1 else with_mass(measure, 1.0)


def _as_given(name: str, given: Any, domain: Torus) -> Measure:
    if isinstance(given, TorusState) and given._domain == domain:
        return given._measure
    if isinstance(given, Samples):
        return Atoms(angles(f"the points of {name}", given.points, domain), given.weights.copy())
    refuse_other_solutions(name, given, domain)
    if callable(given):
        density = sampling.periodic_function(UserFunction(name, given), domain, 0.0, True)
    else:
        density = sampling.density_from_values(name, given, domain)
    return density.scaled(1 / domain._density_scale)


def _small_values(given: object, density: Measure, domain: Torus) -> Array | None:
    if not (callable(given) and isinstance(density, PeriodicFunction) and density.dim == 1):
        return None
    series = density.resolved_values()
    if series.min() > 1e-4 * series.max():
        return None
    values = UserFunction("target", given)(MIDPOINTS / domain._scales)
    return np.maximum(values / domain._density_scale, 0.0)
