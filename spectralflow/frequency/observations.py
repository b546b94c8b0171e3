"""A solution seen at some points: what it should be there, what it was, and what was predicted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..checks import number, require_memory
from ..data import Data
from ..euclidean.state import EuclideanState
from ..losses import LOSSES
from ..network.linearised import linearised_outputs
from ..network.parameters import input_rows
from ..network.state import NetworkState
from ..solution import Solution, require_states
from ..torus.functions import PeriodicFunction
from ..torus.linearised import function_changes
from ..torus.measures import Function
from ..torus.state import TorusState, at_points

_GRID = {1: 2048, 2: 64, 3: 16}  # points along each axis of a torus


def has_tangent_kernel(solution: Solution) -> bool:
    """Whether the flow is the descent of a risk alone, which (155) linearises."""
    first = solution[0]
    if isinstance(first, TorusState):
        problem = first._problem
        extras = problem.terms.diffusion, problem.terms.birth_death, problem.potential.band
        return not any(extras) and not (problem.terms.reaction and problem.potential.mean)
    return isinstance(first, NetworkState)


def checked_threshold(threshold: float) -> float:
    if (checked := number("threshold", threshold, above=1e-16)) >= 1:
        raise ValueError(f"threshold is a relative error, and must be below 1, not {checked:g}")
    return checked


def linearised(solution: Solution, x: ArrayLike) -> Any:
    """What `solution.function(x)` would be if the tangent kernel (155) kept its first value.

    This is the gradient flow alone, without any weight decay, noise, batches or Adam.
    """
    require_states(solution)
    first, elapsed = solution[0], solution.t - solution.t[0]
    if not has_tangent_kernel(solution):
        raise ValueError(
            "the prediction is for a network, or a flow on a torus with no potential, diffusion or "
            "birth_death; for those, see flow.decay_rates"
        )
    if isinstance(first, TorusState):
        start, changes = first.function(x), function_changes(first, elapsed, 0)
        return start + np.array([at_points(first._domain, "x", x, change) for change in changes])
    points, is_single = input_rows("x", x, first._problem.objective.inputs, np.dtype(np.float64))
    outputs = linearised_outputs(first, elapsed, points)
    outputs = outputs[..., 0] if outputs.shape[-1] == 1 else outputs
    return outputs[:, 0] if is_single else outputs


class Observations:
    """`x` is (n, d) and `y` is (n, outputs). A classifier is seen through its probabilities."""

    def __init__(self, solution: Solution, data: Data | None) -> None:
        if not isinstance(data, Data | None):
            raise TypeError(f"data must be sf.Data(x, y), not {type(data).__name__}")
        self._solution, problem = solution, solution[0]._problem
        self.scales: Array | None = None  # on a torus
        self.grid: tuple[int, ...] | None = None  # its shape, if x is an even grid on a torus
        self._classifying = None  # the loss, if it turns outputs into probabilities
        if isinstance(first := solution[0], TorusState | EuclideanState):
            flow: Any = solution.flow
            if (given := data or flow.data) is not None:
                x, y = flow.domain._rows("x", given.x), given.y
            else:
                if isinstance(first, TorusState):
                    self.grid = (_GRID[flow.domain.dim],) * flow.domain.dim
                    x = flow.domain.grid(self.grid)
                else:
                    x = (problem.target or problem.initial).points
                y = flow.target_function(x)
            self.scales, outputs = getattr(flow.domain, "_scales", None), 1
        else:
            objective = problem.objective
            x, y, outputs = objective.x, objective.labels, objective.outputs
            if data is not None:
                x = input_rows("x", data.x, objective.inputs, data.x.dtype)[0]
                y = objective.loss.labels(data.y, outputs)
            if objective.loss in LOSSES.values() and objective.loss is not LOSSES["squared"]:
                self._classifying = objective.loss
        self.x: Array = x.reshape(len(x), -1)
        self.y: Array = y.reshape(len(y), -1)
        if self.y.shape != (len(self.x), outputs):
            raise ValueError(f"y must have one column for each of the {outputs} outputs")
        if not np.ptp(self.x, axis=0).any():
            raise ValueError("the inputs are all the same point, so they have no frequencies")
        floats = 8 * len(solution) * self.y.size
        require_memory("the analysis", floats, "Give fewer times, as solution[::2], or less data.")

    def residuals(self, predict: bool) -> Array:
        """f − y with shape (1 or 2, times, n, outputs): as it was, then as predicted."""
        solution, first = self._solution, self._solution[0]
        is_predicted = predict and has_tangent_kernel(solution)
        is_predicted &= solution.stats.get("stepper") != "adam"  # which no kernel governs
        runs: list[Any]
        if self.grid is None:
            runs = [solution.function(self.x)]
            runs += [linearised(solution, self.x)] if is_predicted else []
        else:
            runs = [[self._on_grid(state._function) for state in solution]]
            if is_predicted:
                changes = function_changes(first, solution.t - first.t, 0)
                runs.append([runs[0][0] + self._on_grid(change) for change in changes])
        outputs = np.array(runs, dtype=np.float64).reshape(len(runs), len(solution), *self.y.shape)
        if self._classifying is None:
            outputs -= self.y
            return outputs
        for f in outputs.reshape(-1, *self.y.shape):  # ℓ′ is the probability minus the label
            f[:] = self._classifying.apply(f, self.y)[1]
        return outputs

    def _on_grid(self, function: Function) -> Array:
        assert self.grid is not None
        if (
            isinstance(function, PeriodicFunction)
            and (function.smooth or function.dim > 1)
            and function.band < 2 * self.grid[0]
        ):
            finer = 2 * function.band // self.grid[0] + 1
            values = function.on_grid([finer * size for size in self.grid])
            return values[(slice(None, None, finer),) * function.dim].ravel()
        return np.asarray(at_points(self._solution[0]._domain, "x", self.x, function))
