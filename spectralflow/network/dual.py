"""Steps in the space of the samples, where those are fewer than the fixed features."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.gram import Dual, dual_gradient, sweep_samples
from spectralflow_kernels.losses import GIVEN
from spectralflow_kernels.symmetric import LANES, transpose

from ..arrays import FloatArray, aligned_zeros, padded_size, round_up
from ..programs import JOIN, Script
from ..randomness import Draws
from ..system import Stepping
from ..threads import share
from . import feature_table, symmetric
from .descent import Descent
from .network import Network
from .objectives import Recorded, SampleObjective
from .problem import Problem
from .recipe import Recipe
from .stored import LARGEST_BYTES, table_bytes


class DualDescent(Descent):
    """Each gradient is a mix of the samples' features, so a = (1 + γ)·a₀ + Φᵀα/n at every stage.

    The state is the first parameters, which stay, and then α and γ, which start at 0.
    """

    def __init__(self, problem: Problem, network: Network, *arguments: Any) -> None:
        objective, outer = problem.objective, network.linear_in
        x, labels = np.ascontiguousarray(objective.x), np.ascontiguousarray(objective.labels)
        self._table = feature_table.FeatureTable(network, outer, x, labels, objective.loss)
        shape = round_up(len(x), LANES), network.outputs
        self._matrix, self._is_filled = symmetric.Symmetric(*shape), False
        self._dual = Dual(
            aligned_zeros(*shape), np.zeros(1), aligned_zeros(*shape), labels, objective.loss.code,
            float(problem.weight_decay), 1 / (len(x) * network.packing.neurons),
        )  # fmt: skip
        size = padded_size(shape[0] * shape[1] + 1)
        self._parts = aligned_zeros(1, size)
        # The decay is in the kernel's energy and gradient.
        super().__init__(replace(problem, weight_decay=0.0, sphere=False), network, *arguments)
        self.moving = self._packing.size + np.arange(size)
        self._rates, self._size = np.full(size, float(problem.rates[outer[0]])), size

    @staticmethod
    def suits(problem: Problem, network: Network, stepping: Stepping) -> bool:
        """For plain descent. Error control is left out, since its tolerances are for a itself."""
        objective, outer, n = problem.objective, network.linear_in, len(problem.objective.x)
        return (
            n <= min(symmetric.LARGEST_SIZE, 0.8 * len(outer) * network.packing.neurons)
            and table_bytes(network, outer, n) <= LARGEST_BYTES
            and len({problem.rates[name] for name in outer}) == 1
            and type(objective) is SampleObjective
            and objective.loss.code != GIVEN
            and stepping.dt is not None
            and stepping.dtype == np.float64
        )

    def _new_gradient(self, draws: Draws) -> Recorded:
        matrix, dual, gradient = self._matrix, self._dual, self._parts[0]
        samples = len(dual.labels)

        def script(state: FloatArray) -> Script:
            sweeps = [partial(sweep_samples, rows, state, samples) for rows in matrix.shares]
            return [[*sweeps], *JOIN, [partial(dual_gradient, dual, matrix.sums, gradient, state)]]

        return Recorded(Recipe(script, self._parts, samples))

    def start(self, w: FloatArray) -> FloatArray:
        return np.concatenate([w, np.zeros(self._size)])

    def rounding(self, w: FloatArray) -> float:
        return self._table.gram_rounding(w, self._problem.objective.scale)

    def hold(self, y: FloatArray) -> None:
        if self._is_filled:
            return
        table, dual, samples = self._table, self._dual, len(self._dual.labels)
        table.fill(y[: self._packing.size])
        self._matrix.fill(table.features, self._write_columns)
        if (first := self._outer_weights(y)).any():
            dual.first_outputs[:samples] = table.forward(first)
            dual.first_squares[0] = samples * np.square(first).sum() / self._packing.neurons
        self._is_filled = True

    def _write_columns(self, part: slice, out: FloatArray) -> None:
        table = self._table.matrix[: len(self._dual.outputs)]
        share(transpose, table, part.start, out, size=len(out), seconds=3e-10 * out.size)

    def _outer_weights(self, y: FloatArray) -> FloatArray:
        weights: FloatArray = y[self._table.entries]
        weights[self._table.features * self._network.outputs :] = 0  # the padding
        return weights

    def parameters(self, y: FloatArray) -> FloatArray:
        self.hold(y)
        w, first, labels = super().parameters(y), self._outer_weights(y), self._dual.labels
        mix = y[w.size :][: labels.size].reshape(labels.shape)
        w[self._table.entries] += y[-1] * first + self._table.pullback(first, mix).sum(axis=0)
        return w
