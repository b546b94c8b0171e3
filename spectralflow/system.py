"""What a flow and a method together hand to the stepper, and what comes back to the user."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels.runge_kutta import Dynamics, Slack

from .arrays import Array
from .checks import require_memory
from .methods import Method
from .storable import Storable

Variables = dict[str, tuple[tuple[str, ...], NDArray[Any]]]  # dimensions and values, by name


@dataclass(frozen=True)
class Stepping(Storable):
    """The checked settings of `solve` that decide the trajectory."""

    stepper: str
    dt: float | None
    rtol: float
    atol: float
    batch: int | None
    dtype: np.dtype[Any]


class State(ABC):
    """A flow at one time. A `Solution` stacks each public member over time."""

    t: float

    @property
    @abstractmethod
    def risk(self) -> float: ...

    @property
    @abstractmethod
    def energy(self) -> float: ...

    @abstractmethod
    def _function_gap(self, other: Any) -> float:
        """The `function` of a `Comparison`. It refuses a state that cannot be compared."""

    def _marginal_gaps(self, other: Any) -> list[float]:
        """W₂ between the marginals on each axis."""
        return [math.nan]

    @staticmethod
    @abstractmethod
    def _variables(states: Sequence[Any]) -> Variables:
        """New arrays that hold these states of one run, for `Flow.restore` to read."""

    def __repr__(self) -> str:
        return f"State(t={self.t:g}, risk={self.risk:.4g})"


def require_room_over_time(count: int, floats_each: float) -> None:
    what, floats = f"the values at {count:,} times", 2 * count * floats_each
    require_memory(what, floats, "Take one state, as solution[-1].")


class System(ABC):
    """An ordinary differential equation whose state is a flat, padded array."""

    dynamics: Dynamics
    start: Array
    tail_limit: float = math.inf
    tail_per_step: float = 0.0
    greatest_atol: float = math.inf
    # Only where the velocity may jump, which stalls error control: a stable fixed step.
    safe_step: float | None = None
    least_step: float = 0.0  # where it is not known to jump: steps that only a jump would explain
    linear: Array | None = None  # dy/dt is the dynamics' rate plus this times y
    greatest_error: float = math.inf  # these two are as in `Control`
    noise: float = 0.0
    saved_slack: float | None = None  # if the energy must be checked on the saved states instead
    moving: NDArray[np.intp] | None = None  # if the dynamics take only these entries of the state

    @abstractmethod
    def read(self, t: float, y: Array) -> State:
        """The state that `y` stands for. It must not keep a view of `y`."""

    @abstractmethod
    def energy_slack(self, stepping: Stepping) -> Slack:
        """The rise in energy that rounding and step error explain."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """This system's entries in `stats`."""

    def hold(self, y: Array) -> None:  # noqa: B027
        """Learn the entries that are not `moving`, before the dynamics need them."""

    def expect(self, times: Array) -> None:  # noqa: B027
        """These times are about to be read, in order."""

    def speed(self, y: Array, rate: Array) -> float:
        """How far from rest dy/dt = `rate` is."""
        raise ValueError("until_steady is for a KernelFlow; stop other runs with a callback")

    def is_stable(self, y: Array) -> bool:
        """Whether `y`, which is at rest, is a minimum of the energy rather than a saddle."""
        raise NotImplementedError

    def is_stale(self) -> bool:
        """Whether a user's function that it has recorded would now be recorded differently."""
        return False

    def has_strayed(self, y: Array) -> bool:
        """Whether `y` is far worse than the start, though not so far that the run has failed."""
        return False

    def refine(self, y: Array) -> tuple[Array, int]:
        """`y` at a finer level of resolution, and that level; a `SolveError` if there is none."""
        raise TypeError(f"{type(self).__name__} has no resolution to refine")


class Flow(Storable, ABC):
    """The mathematics of a gradient flow, with no grid, particle count or step."""

    @property
    def own_steppers(self) -> list[str]:
        """Beside the Runge-Kutta schemes. Its systems make each of Euler's step."""
        return []

    @abstractmethod
    def is_random(self, method: Method) -> bool:
        """Whether the system has noise or fresh samples, even with no `batch`."""

    def is_stiff(self, method: Method, dt: float | None) -> bool:
        """Whether its linear part calls for an exponential scheme."""
        return False

    @abstractmethod
    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        """The system that `method` makes of this flow, at this `level` of refinement."""

    @abstractmethod
    def restore(self, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        """The states at the times `arrays["t"]`, from what `State._variables` gave."""
