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
Examples = tuple[FloatArray, FloatArray]  # samples, and rows of weights

_BLOCK_FLOATS = 2**17  # in one call's result, to stay in cache
_WORTH_A_TAPE = 2**15  # floats in the whole result of one call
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
        self._runners: dict[Job, tuple[Tape, Runner | None]] = {}  # with the last tape checked
        self._start: Examples | None = None  # near that of a run
        self._recorded: Runner | None = None  # that of the run's recipe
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
        if (defined := np.isfinite(claimed).all(axis=(0, 2))).any():
            self._start = x, neurons[defined]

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

    def _runner(self, job: Job, examples: Examples) -> Runner | None:
        """Each call traces afresh, so it sees any change in what the functions read.

        A run checks each tape once, near its start, so that resuming it makes the same choice.
        """
        if job in self._untraced:
            return None
        value, gradient = (None if own is None else own.function for own in job)
        inputs, entries = examples[0].shape[1], self._last_axes(job[1])
        if (tape := trace(value, gradient, entries, inputs, self.outputs, self.layout)) is None:
            self._untraced.add(job)
            return None
        checked, runner = self._runners.get(job, (None, None))
        if tape is not checked or examples is not self._start:
            matches = self._matches(job, tape, examples)
            runner = Runner(tape, self.layout, self.outputs, self._scale) if matches else None
            self._runners[job] = tape, runner
        return runner

    def _matches(self, job: Job, tape: Tape, examples: Examples) -> bool:
        """Whether the tape gives what the real functions do, on a few of the examples."""
        dtype = self.layout.dtype
        x, neurons = (
            np.array(rows[:: -(-len(rows) // count)], dtype, order="C")
            for rows, count in zip(examples, _PROBES, strict=True)
        )
        layout = replace(self.layout, neurons=len(neurons))
        cotangents = np.cos(np.arange(len(x) * self.outputs, dtype=dtype)).reshape(len(x), -1)
        runner = Runner(tape, layout, self.outputs, 1.0)
        _, outputs, parts = runner.run(layout.pack({"w": neurons}), x, GIVEN, cotangents)

        def agrees(function: UserFunction, found: Array, weights: Array | None) -> bool:
            terms = self._call(function, x, neurons, *self._last_axes(function))
            allowed = _AGREEMENT[dtype.itemsize] * np.abs(terms).max()
            return (
                math.isfinite(allowed) and abs(found - _contract(terms, weights)).max() <= allowed
            )

        if job[1]:
            pulled = layout.matrix(parts.sum(axis=0), "w")[:, : tape.entries]
            if not agrees(job[1], pulled * len(x), cotangents):
                return False
        return not job[0] or agrees(job[0], outputs * len(neurons), None)

    def _some_neurons(self, w: FloatArray) -> FloatArray:
        """Evenly spread, without copying the others."""
        layout = self.layout
        chosen = np.arange(0, layout.neurons, -(-layout.neurons // _PROBES[1]))
        panels = w[: layout.used].reshape(layout.panels, layout.rows, layout.lanes)
        return panels[chosen // layout.lanes, :, chosen % layout.lanes]

    def _by_tape(
        self, job: Job, w: FloatArray, x: FloatArray, loss: int, labels: FloatArray
    ) -> tuple[float, FloatArray, FloatArray] | None:
        """What `Runner.run` gives, if a tape is worth making and its results are finite."""
        floats = len(x) * self.layout.neurons * self.outputs * math.prod(self._last_axes(job[1]))
        if floats < _WORTH_A_TAPE:
            return None
        if not (runner := self._runner(job, self._start or (x, self._some_neurons(w)))):
            return None
        x, labels = (np.ascontiguousarray(table, w.dtype) for table in (x, labels))
        found = runner.run(w, x, loss, labels)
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
        if loss.code != GIVEN and self._start:
            self._recorded = self._runner(self._both, self._start)
        if not self._recorded:
            return None
        recipe = self._recorded.recipe(x, loss.code, labels)
        recipe.fallback = partial(super().gradient, x=x, labels=labels, loss=loss)
        return recipe

    def is_stale(self) -> bool:
        if not (self._recorded and self._start):
            return False
        return self._runner(self._both, self._start) is not self._recorded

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
