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
from ..programs import Program
from ..threads import schedule
from .envelope import Envelope

_KEPT_BYTES = 2**23  # of the walkers' activations; beyond it, computing them again is quicker
_SHORTEST_SHARE = 2e-5  # seconds; the walkers and their energies must cross between cores
_MOVES_AT_ONCE = 16  # between chances for Ctrl-C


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
        self._copies, self._width = (
            len(self._symmetries),
            walkers.LINES * LINE_BYTES // dtype.itemsize,
        )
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
        return self._images(z), np.tile(cotangents.astype(z.dtype), self._copies)[:, None]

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
        """Move in place, and measure the wave function there. That is good until the next call."""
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

    def pullback(self, w: FloatArray, z: FloatArray, cotangents: FloatArray) -> FloatArray:
        """The gradient of the mean of cotangent·f, just after a `survey` of these w and z."""
        return self._network.pullback(w, *self.on_images(z, cotangents))


class _Walk(NamedTuple):
    """Recorded calls for one number of walkers, and the arrays that they work on."""

    programs: list[Program]
    z: FloatArray
    survey: Survey


class _LayerExponent(Exponent):
    """Exactly, as sums over the neurons with σ′ and σ″."""

    def __init__(self, layer: Layer, envelope: Envelope, c: float, walkers: int) -> None:
        super().__init__(layer, envelope, c)
        self._layer, self._dim, dtype = layer, len(envelope.centre), layer.layout.dtype
        self._neurons = neurons = self._copies * layer.layout.neurons
        self._zeros = zeros = partial(aligned_zeros, dtype=dtype)
        self._w, self._moves = zeros(layer.layout.size), np.zeros(len(Moves._fields), np.int64)
        fits = 2 * neurons * walkers * dtype.itemsize <= _KEPT_BYTES
        self._kept = zeros(-(-walkers // self._width) if fits else 0, 2 * neurons, self._width)
        self._cotangents = zeros(len(self._kept) * self._width)
        # By thread.
        self._tables: dict[int, FloatArray] = defaultdict(partial(zeros, neurons, self._dim + 3))
        self._hidden: dict[int, FloatArray] = defaultdict(
            partial(zeros, 2, 2 * neurons, self._width)
        )
        self._walks: dict[tuple[int, bool], _Walk] = {}
        self._pullback: tuple[Program, FloatArray] | None = None

    def _ranges(self, count: int) -> list[list[tuple[int, int]]]:
        seconds = count * (self._neurons * (2e-9 + 1e-10 * self._dim) + 3e-9 * self._dim)
        rounds = schedule(count, seconds, self._width, _SHORTEST_SHARE)
        return [[part.indices(count)[:2] for part in parts] for parts in rounds]

    def _record_walk(self, count: int, in_full: bool) -> _Walk:
        layer, space, z = self._layer, self._space, self._zeros(count, self._dim)
        survey = Survey(aligned_zeros(3, count), aligned_zeros(count * in_full, self._dim))
        listing = self._w, layer.layout.rows, float(layer.scale), space.metric, self._symmetries
        fixed = layer.activation.kernel(False), multiply_address(z.dtype), space
        shared = self._kept if in_full else self._kept[:0], z, self._moves, *survey
        programs = []
        for ranges in self._ranges(count):
            rooms = [(self._tables[n], self._work[n], self._hidden[n]) for n in range(len(ranges))]
            lists = [partial(jets.list_neurons, *listing, room[0]) for room in rooms]
            walks = [
                partial(jets.walk, *fixed, *room, *shared, *own)
                for room, own in zip(rooms, ranges, strict=True)
            ]
            programs.append(Program([[*lists], [*walks]]))
        return _Walk(programs, z, survey)

    def _walk(self, w: FloatArray, z: FloatArray, moves: Moves, in_full: bool) -> Survey:
        if (walk := self._walks.get((len(z), in_full))) is None:
            walk = self._walks[len(z), in_full] = self._record_walk(len(z), in_full)
        self._w[:], walk.z[:] = w, z
        for done in range(0, moves.number or 1, _MOVES_AT_ONCE):
            self._moves[:] = moves.key, moves.first + done, min(moves.number - done, _MOVES_AT_ONCE)
            for program in walk.programs:
                program.run()
        if moves.number:
            z[:] = walk.z
        return walk.survey

    def move(self, w: FloatArray, z: FloatArray, moves: Moves) -> FloatArray:
        return np.array(self._walk(w, z, moves, False).sums[0])

    def survey(self, w: FloatArray, z: FloatArray, moves: Moves) -> Survey:
        return self._walk(w, z, moves, True)

    def _record_pullback(self, z: FloatArray) -> tuple[Program, FloatArray]:
        layout, zeros, (ranges,) = self._layer.layout, self._zeros, self._ranges(len(z))
        gradients, length = zeros(len(ranges), layout.size), round_up(self._dim + 1, layout.lanes)
        fixed = multiply_address(z.dtype), layout.rows, float(self._layer.scale), self._symmetries
        calls = [
            partial(
                jets.pull_back, *fixed, self._kept, z, self._cotangents, zeros(self._width, length),
                zeros(self._neurons, length + layout.lanes), gradient, *own,
            )
            for gradient, own in zip(gradients, ranges, strict=True)
        ]  # fmt: skip
        return Program([[*calls]]), gradients

    def pullback(self, w: FloatArray, z: FloatArray, cotangents: FloatArray) -> FloatArray:
        if not len(self._kept):
            return super().pullback(w, z, cotangents)
        self._pullback = self._pullback or self._record_pullback(self._walks[len(z), True].z)
        self._cotangents[: len(z)] = cotangents
        self._pullback[0].run()
        return self._pullback[1]
