"""What a target or an initial density must satisfy on any domain."""

from .data import Data
from .domains import Domain
from .solution import Solution
from .system import State

_MASS_TOLERANCE = 1e-6  # admits single-precision input


def check_mass(name: str, total: float, any_mass: bool, uncertainty: float = 0.0) -> None:
    if not total > 0:
        raise ValueError(f"{name} must have positive mass, not {total:g}")
    if not any_mass and abs(total - 1) > _MASS_TOLERANCE + uncertainty:
        raise ValueError(
            f"{name} must have mass 1 unless reaction is on, not {total:.9g}; divide it by that"
        )


def refuse_other_solutions(name: str, given: object, domain: Domain) -> None:
    if isinstance(given, Solution | Data):
        hint = "; take one state, such as solution[-1]" if isinstance(given, Solution) else ""
        raise TypeError(f"{name} must be a density, not {type(given).__name__}{hint}")
    if isinstance(given, State):
        own = getattr(given, "_domain", "a network")
        raise ValueError(f"{name} is a state of {own}, but this flow is on {domain!r}")
