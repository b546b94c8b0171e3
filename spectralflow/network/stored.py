"""What the ways of computing fixed features only once have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..arrays import FloatArray, padded_size
from .recipe import Recipe

if TYPE_CHECKING:
    from .network import Network


class StoredFeatures(ABC):
    """The risk on fixed samples of a network that is linear in `outer`, and otherwise frozen.

    Those lie in the last layer. It is a function of their `entries` in w alone, which are in the
    order [name, panel, output, neuron].
    """

    recipe: Recipe | None = None  # for a compiled loss

    def __init__(self, network: "Network", outer: Sequence[str], x: FloatArray) -> None:
        self._network, self._outer, self._x = network, outer, x
        layout, span = network.packing.layouts[-1], network.packing.spans[-1]
        self.features = len(outer) * layout.panels * layout.lanes  # with the padding
        firsts = np.array([layout.places[name].start for name in outer])
        starts = layout.lanes * np.add.outer(firsts, layout.rows * np.arange(layout.panels))
        entries = np.add.outer(starts, np.arange(network.outputs * layout.lanes)).ravel()
        self.entries = np.zeros(padded_size(entries.size), np.intp)  # entry 0 is a frozen one
        self.entries[: entries.size] = span.start + entries

    def _write(self, w: FloatArray, part: slice | NDArray[np.intp], out: FloatArray) -> None:
        """The features of some samples, at the start of rows that are otherwise left alone."""
        x, neurons = np.ascontiguousarray(self._x[part]), self._network.packing.neurons
        rows = out[: len(x), : self.features].reshape(len(x), len(self._outer), -1)
        self._network.write_features(w, x, self._outer, rows[:, :, :neurons])

    @abstractmethod
    def fill(self, w: FloatArray) -> None:
        """Compute the features from all the parameters, before any gradient."""

    @abstractmethod
    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]: ...

    def rounding(self, w: FloatArray, scale: float) -> float:
        """Any more than the usual error in the risk of a run from w, with labels of this scale."""
        return 0.0
