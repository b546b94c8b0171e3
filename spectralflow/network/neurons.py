"""A network of the user's own neurons, summed by a traced tape or in blocks of NumPy calls."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Self

import numpy as np

from spectralflow_kernels.interpreter import Tape
from spectralflow_kernels.losses import GIVEN

from ..arrays import Array, FloatArray
from ..checks import UserFunction, check_derivative, drop_column_axis
from ..losses import Loss
from ..threads import spread
from .layout import Layout
from .network import Network
from .packing import Packing
from .recipe import Recipe
from .tape import Runner, trace

# The functions that a tape sums over the neurons, and over the samples with their cotangents.
Job = tuple[UserFunction | None, UserFunction | None]

_BLOCK_FLOATS = 2**17  # in one call's result, to stay in cache
_WORTH_A_TAPE = 2**15  # floats in the whole result
_PROBES = 5, 7  # samples and neurons on which a tape must match its function
_AGREEMENT = {8: 1e-12, 4: 1e-4}  # and how closely, for each size of float


class NeuronNetwork(Network):
    traces = True

    def __init__(
        self,
        value: UserFunction,
        gradient: UserFunction,
        layout: Layout,
        outputs: int,
        scale: float,
    ) -> None:
        self._value, self._gradient, self._scale = value, gradient, scale
        self.layout, self.packing, self.outputs = layout, Packing.of(layout), outputs
        self._both = value, gradient
        self._runners: dict[Job, tuple[Runner, bool]] = {}  # and whether each matched
        self._start: tuple[FloatArray, FloatArray] | None = None  # of a run, as x and neurons
        self._recorded: tuple[Runner, FloatArray] | None = None
        self._untraced: set[Job] = set()  # failing again could be slow, as with Numba's

    def _blocks(self, n: int, m: int, depth: int) -> Iterator[tuple[slice, slice]]:
        """Slices of samples and of neurons, for results with `depth` numbers for each pair."""
        pairs = max(1, _BLOCK_FLOATS // (depth * self.outputs))
        neurons = min(m, max(int(pairs**0.5), pairs // max(n, 1)))
        samples = max(1, pairs // neurons)
        for i in range(0, n, samples):
            for k in range(0, m, neurons):
                yield slice(i, i + samples), slice(k, k + neurons)

    def _axes(self, *last: int) -> tuple[int, ...]:
        return *[self.outputs] * (self.outputs > 1), *last

    def _call(self, function: UserFunction, x: FloatArray, w: FloatArray, *last: int) -> FloatArray:
        result = function.shaped((len(x), len(w), *self._axes(*last)), drop_column_axis(x), w)
        return result.reshape(len(x), len(w), self.outputs, *last)

    def values(self, x: FloatArray, w: FloatArray) -> FloatArray:
        return self._call(self._value, x, w)

    def gradients(self, x: FloatArray, w: FloatArray) -> FloatArray:
        return self._call(self._gradient, x, w, w.shape[1])

    def verify(self, w: FloatArray, x: FloatArray) -> None:
        neurons, x = self.layout.matrix(w, "w")[:16].astype(float), x[:16].astype(float)
        direction = _direction(neurons.shape)
        neurons += 1e-2 * direction * np.abs(neurons).mean()  # off any kink that they start on
        claimed = np.einsum("ikcp,kp->ikc", self.gradients(x, neurons), direction)
        self.values(x, neurons)  # which tells its precision
        check_derivative(
            self._gradient.name,
            lambda step: self.values(x, neurons + step * direction),
            claimed,
            self._value.rounding,
        )
        self._start = x, neurons

    def _sum_in_blocks(
        self,
        function: UserFunction,
        x: FloatArray,
        w: FloatArray,
        cotangents: FloatArray | None,
        *last: int,
    ) -> Array:
        """Over the neurons as (n, outputs), or with cotangents over the samples as (m, entries)."""
        depth = math.prod(last)

        def add(part: slice) -> Array:
            own = np.zeros((len(x[part]), self.outputs) if cotangents is None else (len(w), depth))
            for i, k in self._blocks(len(x[part]), len(w), depth):
                terms = self._call(function, x[part][i], w[k], *last)
                weights = None if cotangents is None else cotangents[part][i]
                own[i if cotangents is None else k] += _contract(terms, weights)
            return own

        # The time is far below the truth, since a second thread repays the GIL only on long calls.
        parts = spread(add, len(x), 3e-10 * len(x) * len(w) * depth * self.outputs, unit=1)
        return np.concatenate(parts) if cotangents is None else sum(parts[1:], parts[0])

    def _last_axes(self, function: UserFunction | None) -> tuple[int, ...]:
        return (self.layout.rows,) if function is self._gradient else ()

    def _runner(self, job: Job, w: FloatArray, x: FloatArray) -> Runner | None:
        """Each call traces afresh, so it sees any change in what the functions read."""
        if job in self._untraced:
            return None
        value, gradient = (own and own.function for own in job)
        tape = trace(value, gradient, self._last_axes(job[1]), x.shape[1], self.outputs, self.layout)
        if tape is None:
            self._untraced.add(job)
            return None
        runner, matches = self._runners.get(job, (None, False))
        if is_new := runner is None or runner.tape is not tape:
            runner = Runner(tape, self.layout, self.outputs, self._scale)
        if is_new or not self._start:
            matches = self._matches(job, tape, *self._start or (x, self.layout.matrix(w, "w")))
            self._runners[job] = runner, matches
        return runner if matches else None

    def _matches(self, job: Job, tape: Tape, x: FloatArray, neurons: FloatArray) -> bool:
        """Whether the tape gives what the real functions do, on a few of these."""
        dtype = self.layout.dtype
        x, neurons = (
            np.array(rows[:: -(-len(rows) // count)], dtype, order="C")
            for rows, count in zip((x, neurons), _PROBES, strict=True)
        )
        layout = replace(self.layout, neurons=len(neurons))
        cotangents = np.cos(np.arange(len(x) * self.outputs, dtype=dtype)).reshape(len(x), -1)
        runner = Runner(tape, layout, self.outputs, 1.0)
        _, outputs, parts = runner.run(layout.pack({"w": neurons}), x, GIVEN, cotangents)
        for function, weights in zip(job, (None, cotangents), strict=True):
            if function is None:
                continue
            terms = self._call(function, x, neurons, *self._last_axes(function))
            if weights is None:
                found = outputs * len(neurons)
            else:
                found = layout.matrix(parts.sum(axis=0), "w")[:, : tape.entries] * len(x)
            if not math.isfinite(size := np.abs(terms).max()):
                return False
            if not np.abs(found - _contract(terms, weights)).max() <= _AGREEMENT[dtype.itemsize] * size:
                return False
        return True

    def _by_tape(
        self, job: Job, w: FloatArray, x: FloatArray, loss: int, labels: FloatArray
    ) -> tuple[float, FloatArray, FloatArray] | None:
        """What `Runner.run` gives, if a tape is worth making and its results are finite."""
        floats = len(x) * self.layout.neurons * self.outputs * math.prod(self._last_axes(job[1]))
        if floats < _WORTH_A_TAPE or not (runner := self._runner(job, w, x)):
            return None
        found = runner.run(w, x, loss, np.ascontiguousarray(labels, w.dtype))
        return found if math.isfinite(found[0]) else None

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        if found := self._by_tape((self._value, None), w, x, GIVEN, x[:0]):
            return found[1]
        summed = self._sum_in_blocks(self._value, x, self.layout.matrix(w, "w"), None)
        return (summed * (self._scale / self.layout.neurons)).astype(w.dtype, order="C")

    def _pull(
        self, function: UserFunction, w: FloatArray, x: FloatArray, cotangents: FloatArray
    ) -> FloatArray:
        """Rows of the mean of cotangent·function. A value takes the place of the first weight."""
        if found := self._by_tape((None, function), w, x, GIVEN, cotangents):
            return found[2]
        neurons, last = self.layout.matrix(w, "w"), self._last_axes(function)
        summed = self._sum_in_blocks(function, x, neurons, cotangents, *last)
        summed = np.broadcast_to(summed * (self._scale / len(x)), neurons.shape)
        return self.layout.pack({"w": summed})[None]

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        return self._pull(self._gradient, w, x, cotangents)

    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: Self, at: FloatArray
    ) -> FloatArray:
        parts = probes._pull(probes._value, at, x, cotangents)
        return probes.layout.matrix(parts.sum(axis=0), "w")[:, 0]

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        if loss.code != GIVEN and (found := self._by_tape(self._both, w, x, loss.code, labels)):
            return found[0], found[2]
        return super().gradient(w, x, labels, loss)

    def recipe(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        if loss.code == GIVEN or not (self._start and (runner := self._runner(self._both, x, x))):
            return None
        self._recorded = runner, x
        fallback = partial(super().gradient, x=x, labels=labels, loss=loss)
        return runner.recipe(x, loss.code, labels, fallback)

    def is_stale(self) -> bool:
        if not self._recorded:
            return False
        runner, x = self._recorded
        return self._runner(self._both, x, x) is not runner

    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        neurons = self.layout.matrix(w, "w")
        kernel = np.zeros((len(x), self.outputs, len(other), self.outputs))
        step = max(1, 256 // (self.layout.rows * self.outputs))
        for k in range(0, len(neurons), step):
            part = neurons[k : k + step]
            left, right = self.gradients(x, part), self.gradients(other, part)
            if sphere:
                left = left - np.einsum("ikcp,kp->ikc", left, part)[..., None] * part[:, None]
            kernel += np.tensordot(left, right, ([1, 3], [1, 3]))
        return kernel.swapaxes(1, 2) * (rates["w"] * self._scale**2 / len(neurons))


@lru_cache(8)
def _direction(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).normal(size=shape)


def _contract(terms: FloatArray, cotangents: FloatArray | None) -> Array:
    if cotangents is None:
        return np.asarray(terms.sum(axis=1))
    return np.asarray(np.einsum("ic,ikcp->kp", cotangents, terms.reshape(*terms.shape[:3], -1)))
