"""The error of each frequency: exactly on the circle, and along a projection for data."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, ComplexArray
from ..checks import real_vector, require_memory
from ..circle.linearised import function_changes
from ..circle.state import CircleState, at_wavenumbers
from ..data import Data
from ..solution import Solution, require_states
from .observations import Observations, checked_threshold
from .peaks import leading_frequencies, strongest, waves
from .report import FrequencyErrors

_SEARCHED_BAND = 4096
_WORST_CONDITION = 10.0  # of a fit that can still tell its frequencies apart


def spectrum(
    solution: Solution,
    k: ArrayLike | None = None,
    *,
    direction: ArrayLike | None = None,
    data: Data | None = None,
    relative_to: str | None = None,
    threshold: float = 0.1,
    predict: bool = True,
) -> FrequencyErrors:
    """|f̂(k) − f̂*(k)| / |f̂*(k)| over time, with the linearised kernel's prediction.

    Args:
        k: Angular frequencies, as in sin(kx). By default, up to six that matter in the target.
        direction: The line onto which inputs are projected, as by Xu et al. By default, their
            first principal component.
        data: Where to look. By default the training data, or the whole circle if f* is known.
        relative_to: "target", or "start" for the error at the first saved time. The latter is the
            default only where the flow has no target.
        threshold: The relative error that counts as converged.
        predict: Whether to compute the prediction, which can cost as much as the run.
    """
    require_states(solution)
    threshold, first = checked_threshold(threshold), solution[0]
    is_exact = isinstance(first, CircleState) and data is None and first._problem.data is None
    if relative_to is None:
        relative_to = "start" if is_exact and first._problem.target is None else "target"
    if relative_to not in ("target", "start"):
        raise ValueError(f'relative_to must be "target" or "start", not {relative_to!r}')
    if direction is not None and isinstance(first, CircleState):
        raise ValueError("the circle has one direction; leave direction out")
    chosen = None if k is None else np.unique(np.abs(real_vector("k", k)))
    if is_exact:
        chosen, target, gaps, scale = _on_circle(solution, chosen, relative_to, predict)
        method = "Fourier coefficients on the circle"
    else:
        seen = Observations(solution, data)
        p = _projected(seen.x, direction)
        if chosen is None:
            _require_variation(seen.y)
            chosen = leading_frequencies(p, seen.y, seen.is_periodic)
        transform, method = _transform(p, chosen, seen.x.shape[1])
        residuals = seen.residuals(predict)
        target, gaps = (
            np.hypot(*(np.linalg.norm(part @ values, axis=-1) for part in transform))
            for values in (seen.y, residuals)
        )
        scale = float(np.abs(seen.y).max() + np.abs(residuals[0, 0]).max())
    reference = target if relative_to == "target" else gaps[0, 0]
    if (absent := reference <= 1e-13 * scale).any():
        raise ValueError(
            f"the {relative_to} has nothing at frequency {chosen[absent][0]:g} for the error to "
            "be relative to; give other frequencies as k, or change relative_to"
        )
    errors = gaps / reference
    predicted = errors[1] if len(errors) > 1 else None
    return FrequencyErrors(solution.t, errors[0], predicted, threshold, method, k=chosen)


def _require_variation(y: Array) -> None:
    if not np.ptp(y, axis=0).any():
        raise ValueError("the labels are constant, so they have no frequencies")


def _on_circle(
    solution: Solution, k: Array | None, relative_to: str, predict: bool
) -> tuple[Array, Array, Array, float]:
    """The frequencies, the target's amplitudes, those of the errors, and the scale of rounding."""
    first: CircleState = solution[0]
    problem = first._problem
    goal, start = problem.target_function, problem.represent(first._measure)
    if k is None:
        modes = goal.modes(_SEARCHED_BAND) - (relative_to == "start") * start.modes(_SEARCHED_BAND)
        k = 1 + strongest(np.abs(modes[1:]))
    target: ComplexArray = at_wavenumbers(k, goal.modes)
    gaps = [solution.frequency_error(k)]
    if predict:
        changes = function_changes(first, solution.t - first.t, int(k[-1]))
        first_gap = at_wavenumbers(k, start.modes) - target
        gaps.append(np.abs(first_gap + [at_wavenumbers(k, change.modes) for change in changes]))
    scale = float(np.abs((problem.feature or problem.kernel).coefficients).max())
    return k, np.abs(target), np.array(gaps), scale


def _projected(x: Array, direction: ArrayLike | None) -> Array:
    centred = x - x.mean(axis=0)
    if direction is not None:
        line = real_vector("direction", direction)
        if len(line) != x.shape[1]:
            raise ValueError(f"direction must have {x.shape[1]} entries, not {len(line)}")
        if not np.ptp(centred @ line):
            raise ValueError("the inputs do not vary along direction")
    elif x.shape[1] == 1:
        line = np.ones(1)
    else:
        from scipy.sparse.linalg import svds

        line = svds(centred, 1, v0=np.random.default_rng(0).normal(size=min(x.shape)))[2][0]
    return np.asarray(centred @ (line / np.linalg.norm(line)))


def _transform(p: Array, k: Array, dim: int) -> tuple[Array, str]:
    """Two matrices that give each frequency's cosine and sine parts, and the method's name.

    On an even grid over whole periods both methods are the discrete Fourier transform. Elsewhere
    plain sums leak one frequency into another, which a joint fit avoids.
    """
    require_memory(f"{len(k):,} frequencies", 8 * len(k) * len(p), "Give fewer.")
    moving = k[k > 0]
    design, method = waves(p, moving), "Fourier sums"
    rows = (design - np.append(0, design.mean(axis=0)[1:])).T / len(p)
    may_fit = dim == 1 and design.shape[1] <= min(len(p), 1025)
    if may_fit and np.linalg.cond(gram := design.T @ design) <= _WORST_CONDITION**2:
        rows, method = np.linalg.solve(gram, design.T), "A least-squares fit of the frequencies"
    cosines, sines = np.split(rows[1:], 2)
    if len(moving) < len(k):
        cosines, sines = np.vstack([rows[0], cosines]), np.vstack([0 * p, sines])
    return np.array([cosines, sines]), method + " along a projection" * (dim > 1)
