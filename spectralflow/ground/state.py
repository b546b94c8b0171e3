"""A ground-state run at one time."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, FloatArray
from ..checks import drop_column_axis, require_memory, whole_number
from ..network.parameters import input_rows
from ..network.problem import Problem
from ..network.state import NetworkState
from ..randomness import EVALUATION, Draws
from .wave import Estimate, Wave

if TYPE_CHECKING:
    from .objective import GroundState

_DOUBLE = np.dtype(np.float64)


class WaveState(NetworkState):
    """A wave function, whose `risk` is its energy. It is evaluated in float64 after any run."""

    def __init__(self, t: float, problem: Problem, *rest: Any) -> None:
        super().__init__(t, problem, *rest)
        self._objective = cast("GroundState", problem.objective)
        self._objective.admit(problem, self._smoothing)

    def _wave(self) -> tuple[Wave, FloatArray]:
        network = self._problem.network(self._packing.neurons, _DOUBLE, self._smoothing)
        return self._objective._wave(network), network.packing.pack(self.parameters)

    def _standard(self, name: str, x: ArrayLike) -> tuple[Array, bool]:
        points, is_single = input_rows(name, x, self._objective.inputs, _DOUBLE)
        return self._objective._envelope.frame.standard(points), is_single

    @cached_property
    def _estimate(self) -> Estimate:
        wave, w = self._wave()
        return wave.estimate(w, self._objective.evaluation_size)

    @cached_property
    def _log_norm(self) -> float:
        wave, w = self._wave()
        return wave.log_norm(w, min(self._objective.evaluation_size, 2**16))

    @cached_property
    def risk(self) -> float:
        """The energy of φ, from fresh samples. The ground state's own is at or below it."""
        return self._estimate.energy

    @cached_property
    def risk_error(self) -> float:
        """The standard error of `risk` as an estimate of φ's energy."""
        return self._estimate.error

    def function(self, x: ArrayLike) -> Any:
        """φ(x), which is positive, with ∫φ² = 1 up to sampling error."""
        (z, is_single), (wave, w) = self._standard("x", x), self._wave()
        logs = (self._objective._envelope.log_density(z) - self._log_norm) / 2
        values = np.exp(logs + wave.exponents(w, z))
        return values[0] if is_single else values

    def local_energy(self, x: ArrayLike) -> Any:
        """(−c·Δφ + U·φ)/φ, which is constant for an eigenfunction."""
        (z, is_single), (wave, w) = self._standard("x", x), self._wave()
        values = wave.local_energies(w, z)[0]
        return values[0] if is_single else values

    def sample(self, n: int, *, seed: int | None = None) -> Array:
        """n independent points from |φ|²."""
        n, seed = whole_number("n", n, at_least=1), whole_number("seed", seed or 0, at_least=0)
        require_memory(f"n={n:,}", 8 * n * (self._objective.inputs + 2), "Ask for fewer.")
        wave, w = self._wave()
        z = wave.sample(w, Draws(seed, EVALUATION).at(2), n)
        return drop_column_axis(self._objective._envelope.frame.points(z))

    def tangent_kernel(self, x: ArrayLike, other: ArrayLike | None = None) -> FloatArray:
        """Θ(x, x′) of the network in the exponent."""
        right = None if other is None else self._standard("other", other)[0]
        return super().tangent_kernel(self._standard("x", x)[0], right)

    def _function_gap(self, other: NetworkState) -> float:
        """The L² distance, by sampling from the mean of both densities."""
        other = cast(WaveState, other)
        if other._objective.inputs != self._objective.inputs:
            raise ValueError("wave functions in different dimensions cannot be compared")
        x = np.concatenate([self.sample(2048), other.sample(2048, seed=1)])
        first, second = self.function(x), other.function(x)
        gaps = (first - second) / np.hypot(first, second)
        return math.sqrt(2 * np.mean(gaps**2))
