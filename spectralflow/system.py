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

    @abstractmethod
    def _distances(self, other: Any) -> tuple[float, float]:
        """The root-mean-square gap between the functions, and W₂ between the measures."""

    @staticmethod
    @abstractmethod
    def _variables(states: Sequence[Any]) -> Variables:
        """New arrays that hold these states of one run, for `Flow.restore` to read."""

    def __repr__(self) -> str:
        return f"State(t={self.t:g}, risk={self.risk:.4g})"


class System(ABC):
    """An ordinary differential equation whose state is a flat, padded array."""

    dynamics: Dynamics
    start: Array
    tail_limit: float = math.inf
    tail_per_step: float = 0.0
    greatest_atol: float = math.inf
    # Only where the velocity may jump, which stalls error control: a stable fixed step.
    safe_step: float | None = None

    @abstractmethod
    def read(self, t: float, y: Array) -> State:
        """The state that `y` stands for. It must not keep a view of `y`."""

    @abstractmethod
    def energy_slack(self, stepping: Stepping) -> Slack:
        """The rise in energy that rounding and step error explain."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """This system's entries in `stats`."""

    def refine(self, y: Array) -> Array:
        """`y` at the next level of resolution; a `SolveError` if there is none."""
        raise TypeError(f"{type(self).__name__} has no resolution to refine")


class Flow(Storable, ABC):
    """The mathematics of a gradient flow, with no grid, particle count or step."""

    is_random = False  # whether it has noise or fresh samples, even with no `batch`

    @abstractmethod
    def discretise(self, method: Method, stepping: Stepping, level: int) -> System:
        """The system that `method` makes of this flow, after `level` refinements."""

    @abstractmethod
    def restore(self, method: Method, arrays: Mapping[str, NDArray[Any]]) -> list[State]:
        """The states at the times `arrays["t"]`, from what `State._variables` gave."""
