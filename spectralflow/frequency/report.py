"""Each frequency's error over time, when it converged, and the verdict."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    import xarray

_TIE = 1.1  # times within this factor are not ranked


@dataclass(frozen=True, eq=False, repr=False)
class FrequencyErrors:
    """The relative `error` of each frequency, with shape (times, frequencies), lowest first.

    `predicted` is the same under the linearised kernel, or None. `k` is None for a filter's low
    and high parts, and `width` is None otherwise.
    """

    t: Array
    error: Array
    predicted: Array | None
    threshold: float
    method: str
    k: Array | None = None
    width: float | None = None

    @property
    def names(self) -> list[str]:
        """A label for each column of `error`."""
        if self.k is None:
            return ["the low part", "the high part"]
        return [f"k = {k:.4g}" for k in self.k]

    @property
    def time_to_converge(self) -> Array:
        """When each error fell below `threshold` for good; infinite if it has not."""
        return self._crossings(self.error)

    @property
    def predicted_time_to_converge(self) -> Array | None:
        """The same for `predicted`."""
        return None if self.predicted is None else self._crossings(self.predicted)

    def _crossings(self, errors: Array) -> Array:
        """An error is taken to decay exponentially between saved times."""
        times = np.full(errors.shape[1], np.inf)
        for column, curve in enumerate(errors.T):
            last = np.flatnonzero(~(curve <= self.threshold)).max(initial=-1)
            if last < 0:
                times[column] = self.t[0]
            elif last + 1 < len(curve):
                logs = np.log(np.maximum(curve[[last + 1, last]], 1e-16))
                times[column] = np.interp(np.log(self.threshold), logs, self.t[[last + 1, last]])
        return times

    def _ranked(self) -> list[tuple[int, int]]:
        """The pairs (earlier, later) that a saved time separates, the clearest first."""
        times = self.time_to_converge
        saves = np.searchsorted(self.t, times)
        pairs = [
            (i, j)
            for i, j in itertools.permutations(np.flatnonzero(times > 0).tolist(), 2)
            if saves[i] < saves[j] and _TIE * times[i] < times[j]
        ]
        return sorted(pairs, key=lambda pair: (times[pair[0]], -times[pair[1]]))

    @property
    def low_first(self) -> bool | None:
        """Whether no frequency converged before a lower one; None if no two can be ranked."""
        pairs = self._ranked()
        return all(i < j for i, j in pairs) if pairs else None

    @property
    def verdict(self) -> str:
        """`low_first` as a sentence."""
        pairs, times, names = self._ranked(), self.time_to_converge, self.names
        if not pairs:
            learned = times[times > 0]
            if len(learned) < 2:
                return (
                    "Undecided: fewer than two of these frequencies start above the threshold. "
                    "Try other k, another direction, or the other method."
                )
            if np.isinf(learned).all():
                return f"Undecided: no error has fallen below {self.threshold:g}. Run for longer."
            return "Undecided: they converged together, as far as the saved times show."
        inverted = [(i, j) for i, j in pairs if i > j]
        i, j = (inverted or pairs)[0]
        later = f"at t = {times[j]:.3g}" if times[j] < np.inf else f"not by t = {self.t[-1]:.3g}"
        return (
            f"Low frequencies {'did not come' if inverted else 'came'} first: {names[i]} "
            f"converged {'by' if times[i] == self.t[0] else 'at'} t = {times[i]:.3g}, and "
            f"{names[j]} {later}."
        )

    def to_xarray(self) -> "xarray.Dataset":
        """The errors and their times to converge, in a form that `sweep` can gather."""
        import xarray

        axis = "band" if self.k is None else "k"
        curves = {"error": self.error, "predicted": self.predicted}
        times = {
            "time_to_converge": self.time_to_converge,
            "predicted_time_to_converge": self.predicted_time_to_converge,
        }
        return xarray.Dataset(
            {
                name: (("t", axis)[-values.ndim :], values.copy())
                for name, values in (curves | times).items()
                if values is not None
            },
            {"t": self.t, axis: ["low", "high"] if self.k is None else self.k},
            {"threshold": self.threshold, "method": self.method, "verdict": self.verdict},
        )

    def __repr__(self) -> str:
        columns = {"final error": self.error[-1], "converged at": self.time_to_converge}
        if (predicted := self.predicted_time_to_converge) is not None:
            columns["predicted"] = predicted
        lines = [self.method, " " * 14 + "".join(f"{title:>14}" for title in columns)]
        for name, *row in zip(self.names, *columns.values(), strict=True):
            cells = (f"{value:.3g}" if value < np.inf else "not yet" for value in row)
            lines.append(f"{name:<14}" + "".join(f"{cell:>14}" for cell in cells))
        return "\n".join([*lines, self.verdict])
