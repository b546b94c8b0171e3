"""Exceptions that carry the part of a run that was done."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .solution import Solution


class SolveError(RuntimeError):
    """A run failed. `solution` holds the states saved before it did."""

    solution: "Solution"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `solution` holds the part done, which `resume` can continue."""

    solution: "Solution"


class Undefined(ValueError, AttributeError):
    """A member that this kind of state lacks, such as the density of point particles."""
