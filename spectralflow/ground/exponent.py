"""The exponent f of a wave function: a network's mean over the envelope's symmetries."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from spectralflow_kernels import jets, walkers
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.simd import LINE_BYTES

from ..activations import CompiledActivation
from ..arrays import Array, FloatArray, aligned_zeros, round_up
from ..network.layer import Layer
from ..network.network import Network
from ..threads import THREADS, schedule, together
from .envelope import Envelope

_KEPT_BYTES = 2**23  # of the walkers' activations; beyond it, computing them again is quicker


class Moves(NamedTuple):
    """Metropolis steps, whose random numbers depend on the key and on each step's number."""

    key: int = 0
    first: int = 0
    number: int = 0


class Survey(NamedTuple):
    sums: Array  # f; −Δφ/φ; and a term whose mean is 0 if the points resolve |φ|²
    x: Array


class Exponent:
    """By central differences, for any smooth network with one output and inputs of order 1.

    Points z are in the envelope's standard coordinates, which are the network's inputs.
    """

    def __init__(self, network: Network, envelope: Envelope, c: float) -> None:
        self._network, self._space, dtype = network, envelope.space(c), network.packing.dtype
        self._symmetries = np.array(envelope.symmetries, order="C")
        self._copies, self._width = len(self._symmetries), walkers.LINES * LINE_BYTES // dtype.itemsize
        rows = walkers.tile_rows(*envelope.means.shape)
        room = partial(aligned_zeros, rows, self._width, dtype=dtype)
        self._work: dict[int, FloatArray] = defaultdict(room)  # by thread

    @staticmethod
    def of(network: Network, envelope: Envelope, c: float, walkers: int = 0) -> "Exponent":
        """It is quickest at a `pullback` on this many walkers."""
        if (
            isinstance(network, Layer)
            and isinstance(network.activation, CompiledActivation)
            and not (network.smoothing or network.bare)
        ):
            return _LayerExponent(network, envelope, c, walkers)
        return Exponent(network, envelope, c)

    def on_images(self, z: FloatArray, cotangents: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The network's own inputs and cotangents."""
        return self._images(z), np.tile(cotangents[: len(z)], self._copies)[:, None]

    def _images(self, z: FloatArray) -> FloatArray:
        if self._copies == 1:
            return z
        return (z @ self._symmetries.astype(z.dtype)).reshape(-1, z.shape[1])

    def _values(self, w: FloatArray, z: FloatArray) -> FloatArray:
        values = self._network.forward(w, self._images(z)).reshape(self._copies, -1)
        return np.asarray(values[0] if self._copies == 1 else values.mean(axis=0))

    def move(self, w: FloatArray, z: FloatArray, moves: Moves) -> FloatArray:
        """Move in place, and return f at the new places."""
        f, proposed, thresholds = self._values(w, z), np.empty_like(z), np.empty(len(z), z.dtype)
        for move in range(moves.first, moves.first + moves.number):
            walkers.propose(self._space, self._work[0], moves.key, move, z, proposed, thresholds)
            new = self._values(w, proposed)
            accepted = 2 * (f - new) < thresholds
            f, z[:] = np.where(accepted, new, f), np.where(accepted[:, None], proposed, z)
        return f

    def survey(self, w: FloatArray, z: FloatArray, moves: Moves) -> Survey:
        """Move in place, and measure the wave function there."""
        step = 2.0**-12 if w.dtype == np.float64 else 2.0**-6  # balances truncation and rounding
        found = Survey(np.empty((3, len(z))), np.empty(z.shape))
        found.sums[0] = middle = self.move(w, z, moves)
        derivatives = np.zeros((len(z), z.shape[1] + 1), z.dtype)
        for j, shift in enumerate(step * np.eye(z.shape[1], dtype=z.dtype)):
            above, below = self._values(w, np.concatenate([z + shift, z - shift])).reshape(2, -1)
            derivatives[:, j] = (above - below) / (2 * step)
            weight = float(self._space.metric[j] / step**2)
            derivatives[:, -1] += weight * ((above - middle) + (below - middle))
        walkers.measure(self._space, self._work[0], z, derivatives, *found)
        return found

    def new_cotangents(self, count: int) -> FloatArray:
        """Zeros, padded as `pullback` needs them."""
        return aligned_zeros(round_up(count, self._width), dtype=self._network.packing.dtype)

    def pullback(self, w: FloatArray, z: FloatArray, cotangents: FloatArray) -> FloatArray:
        """The gradient of the mean of cotangent·f, just after a `survey` of these w and z."""
        return self._network.pullback(w, *self.on_images(z, cotangents))


class _LayerExponent(Exponent):
    """Exactly, as sums over the neurons with σ′ and σ″."""

    def __init__(self, layer: Layer, envelope: Envelope, c: float, walkers: int) -> None:
        super().__init__(layer, envelope, c)
        layout, dim, width = layer.layout, len(envelope.centre), self._width
        neurons, length = self._copies * layout.neurons, round_up(dim + 1, layout.lanes)
        zeros = partial(aligned_zeros, dtype=layout.dtype)
        self._table, self._weights = zeros(neurons, dim + 3), (layout.rows, layer.scale)
        self._multiply = multiply_address(layout.dtype)
        self._fixed = layer.activation.kernel(False), self._multiply, self._space, self._table
        fits = 2 * neurons * walkers * layout.dtype.itemsize <= _KEPT_BYTES
        self._kept = zeros(-(-walkers // width) if fits else 0, 2 * neurons, width)
        self._gradients = zeros(THREADS if len(self._kept) else 0, layout.size)
        # By thread.
        self._hidden: dict[int, FloatArray] = defaultdict(partial(zeros, 2, 2 * neurons, width))
        self._rooms: dict[int, tuple[FloatArray, FloatArray]] = defaultdict(
            lambda: (zeros(width, length), zeros(neurons, length + layout.lanes))
        )
        self._seconds = neurons * (6e-10 + 4e-11 * dim) + 1e-9 * dim  # for f at each walker

    def _ranges(self, count: int, moves: int) -> list[list[tuple[int, int]]]:
        rounds = schedule(count, count * (2 + moves) * self._seconds, self._width)
        return [[part.indices(count)[:2] for part in parts] for parts in rounds]

    def _walk(self, w: FloatArray, z: FloatArray, moves: Moves, x: Array, kept: FloatArray) -> Array:
        sums = np.empty((3, len(z)))
        jets.list_neurons(w, *self._weights, self._space.metric, self._symmetries, self._table)
        for ranges in self._ranges(len(z), moves.number):
            tasks = [
                partial(
                    jets.walk, *self._fixed, self._work[thread], self._hidden[thread], kept, z,
                    *moves, sums, x, *own,
                )
                for thread, own in enumerate(ranges)
            ]  # fmt: skip
            together(*tasks)
        return sums

    def move(self, w: FloatArray, z: FloatArray, moves: Moves) -> FloatArray:
        return np.asarray(self._walk(w, z, moves, np.empty((0, 0)), self._kept[:0])[0])

    def survey(self, w: FloatArray, z: FloatArray, moves: Moves) -> Survey:
        x = np.empty(z.shape)
        return Survey(self._walk(w, z, moves, x, self._kept), x)

    def pullback(self, w: FloatArray, z: FloatArray, cotangents: FloatArray) -> FloatArray:
        if not len(self._kept):
            return super().pullback(w, z, cotangents)
        (ranges,) = self._ranges(len(z), 1)
        shared = self._multiply, *self._weights, self._symmetries, self._kept, z, cotangents
        tasks = [
            partial(jets.pull_back, *shared, *self._rooms[thread], self._gradients[thread], *own)
            for thread, own in enumerate(ranges)
        ]
        together(*tasks)
        return self._gradients[: len(ranges)]
