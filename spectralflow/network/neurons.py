"""A network of the user's own neurons, summed by a traced tape or in blocks of NumPy calls."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from ..arrays import Array, FloatArray, aligned_zeros
from ..checks import UserFunction, check_derivative, drop_column_axis
from ..threads import spread
from . import tape
from .layout import Layout
from .network import Network
from .packing import Packing

_BLOCK_FLOATS = 2**17  # in one call's result, to stay in cache
_WORTH_A_TAPE = 2**15  # floats in the whole result
_PROBES = 5, 7  # samples and neurons on which a tape must match its function
_AGREEMENT = {8: 1e-12, 4: 1e-4}  # and how closely, for each size of float


class NeuronNetwork(Network):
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
        self._neurons = np.empty((layout.neurons, layout.rows), layout.dtype)
        self._pulled, self._runner = (
            aligned_zeros(1, layout.size, dtype=layout.dtype),
            tape.Runner(),
        )
        self._untraced: set[UserFunction] = set()  # failing again could be slow, as with Numba's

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
        direction = np.random.default_rng(0).normal(size=neurons.shape)
        neurons += 1e-2 * direction * np.abs(neurons).mean()  # off any kink that they start on
        claimed = np.einsum("ikcp,kp->ikc", self.gradients(x, neurons), direction)
        self.values(x, neurons)  # which tells its precision
        check_derivative(
            self._gradient.name,
            lambda step: self.values(x, neurons + step * direction),
            claimed,
            self._value.rounding,
        )

    def _sum(
        self,
        function: UserFunction,
        x: FloatArray,
        w: FloatArray,
        cotangents: FloatArray | None,
        *last: int,
    ) -> Array:
        """Over the neurons as (n, outputs), or with cotangents over the samples as (m, entries)."""
        depth = math.prod(last)
        floats = len(x) * len(w) * depth * self.outputs
        if floats >= _WORTH_A_TAPE and function not in self._untraced:
            summed = self._sum_by_tape(function, x, w, cotangents, *last)
            if summed is not None:
                return summed

        def add(part: slice) -> Array:
            own = np.zeros((len(x[part]), self.outputs) if cotangents is None else (len(w), depth))
            for i, k in self._blocks(len(x[part]), len(w), depth):
                terms = self._call(function, x[part][i], w[k], *last)
                weights = None if cotangents is None else cotangents[part][i]
                own[i if cotangents is None else k] += _contract(terms, weights)
            return own

        # The time is far below the truth, since a second thread repays the GIL only on long calls.
        parts = spread(add, len(x), 3e-10 * floats, unit=1)
        return np.concatenate(parts) if cotangents is None else sum(parts[1:], parts[0])

    def _sum_by_tape(
        self,
        function: UserFunction,
        x: FloatArray,
        w: FloatArray,
        cotangents: FloatArray | None,
        *last: int,
    ) -> Array | None:
        """Each call traces and checks afresh, so it sees any change in what the function reads."""
        axes, over_samples = self._axes(*last), cotangents is not None
        traced = tape.trace(function.function, x, w, axes, self.outputs, over_samples)
        if traced is None:
            self._untraced.add(function)
            return None
        i, k = (
            slice(0, None, -(-len(a) // count)) for a, count in zip((x, w), _PROBES, strict=True)
        )
        terms = self._call(function, x[i], w[k], *last)
        weights = None if cotangents is None else cotangents[i]
        if not math.isfinite(size := float(np.abs(terms).max())):
            return None
        size *= 1 if weights is None else float(np.abs(weights).max())
        error = self._runner.run(traced, x[i], w[k], weights) - _contract(terms, weights)
        if not np.abs(error).max() <= _AGREEMENT[w.itemsize] * size:
            return None
        summed = self._runner.run(traced, x, w, cotangents)
        return summed if np.isfinite(summed).all() else None

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        summed = self._sum(self._value, x, self.packing.read(w, "w", self._neurons), None)
        return (summed * (self._scale / self.layout.neurons)).astype(w.dtype, order="C")

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        neurons = self.packing.read(w, "w", self._neurons)
        summed = self._sum(self._gradient, x, neurons, cotangents, self.layout.rows)
        summed *= self._scale / len(x)
        self.layout.write(self._pulled, "w", summed)
        return self._pulled

    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: Self, at: FloatArray
    ) -> FloatArray:
        summed = self._sum(self._value, x, probes.layout.matrix(at, "w"), cotangents)
        return summed[:, 0] * (self._scale / len(x))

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


def _contract(terms: FloatArray, cotangents: FloatArray | None) -> Array:
    if cotangents is None:
        return np.asarray(terms.sum(axis=1))
    return np.asarray(np.einsum("ic,ikcp->kp", cotangents, terms.reshape(*terms.shape[:3], -1)))
