"""What the ways of computing fixed features only once have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from spectralflow_kernels.layer import TILE_UNIT
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.symmetric import LANES

from ..arrays import FloatArray, padded_size, round_up
from .recipe import Recipe

if TYPE_CHECKING:
    from .network import Network

# Not a share of the free memory, since a resumed run must take the same path to the last bit.
LARGEST_BYTES = 2**29
CACHED_BYTES = 2**25  # a larger table comes from memory, several times slower
_PROBES = 16  # samples of each kind, from which rounding is judged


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

    def gram_rounding(self, w: FloatArray, scale: float) -> float:
        """With a Gram matrix, terms cancel that grow over as many as a billion steps."""
        outputs = self._network.outputs
        lines = w[self.entries[: self.features * outputs]].reshape(-1, outputs, LANES)
        if not (weights := np.abs(lines).sum(axis=1).ravel()).any():
            return 1e-7 * scale
        n, norms = len(self._x), np.einsum("ij,ij->i", self._x, self._x)
        typical = np.arange(0, n, 1 + n // _PROBES)
        outliers = np.argpartition(norms, max(0, n - _PROBES))[-_PROBES:]
        features = np.zeros((len(typical) + len(outliers), self.features))
        self._write(w, np.concatenate([typical, outliers]), features)
        terms = (np.abs(features) * weights).sum(axis=1) / self._network.packing.neurons
        terms[len(typical) :] /= n**0.5  # each of these stands for itself alone
        return 1e-7 * scale + 1e-11 * float(terms.max()) ** 2


def table_bytes(network: "Network", outer: Sequence[str], samples: int) -> int:
    row_bytes = LINE_BYTES * len(outer) * network.packing.layouts[-1].panels
    return round_up(samples, TILE_UNIT) * row_bytes
