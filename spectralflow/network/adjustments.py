"""What a step does beside plain descent, as kernel calls that can be made at once or recorded."""

import math
from functools import cached_property, partial

import numpy as np

from spectralflow_kernels import descent

from ..arrays import FloatArray
from ..programs import Calls
from ..randomness import NOISE, Draws, new_key
from .packing import Packing
from .problem import Problem


class Adjustments:
    """`rates` has an entry for each that moves. Only if that is all of them is there a `sphere`."""

    def __init__(
        self, problem: Problem, packing: Packing, rates: FloatArray, sphere: bool, seed: int | None
    ) -> None:
        self._problem, self._packing, self._rates = problem, packing, rates
        self._sphere, self._seed = sphere, seed
        self.steps = np.zeros(1, np.int64)  # before the one that is settled next

    def of_gradient(self, w: FloatArray, parts: FloatArray) -> Calls:
        return self._problem.model.completion(self._packing, w, parts)

    def of_velocity(self, w: FloatArray, velocity: FloatArray) -> Calls:
        return self._packing.on_sphere(descent.remove_radial, w, velocity) if self._sphere else []

    @cached_property
    def _noise(self) -> tuple[int, FloatArray, FloatArray]:
        """Its key, its standard deviations in unit time, and room for a draw."""
        spreads = np.sqrt(2 * self._problem.diffusion * self._rates)
        return new_key(Draws(self._seed, NOISE).at(0)), spreads, np.empty_like(spreads)

    def of_state(self, w: FloatArray, dt: float) -> Calls:
        """After a step of this length."""
        calls: Calls = []
        if self._problem.diffusion:
            key, spreads, kicks = self._noise
            calls += [partial(descent.draw_kicks, key, self.steps, spreads, kicks)]
            calls += [*self.of_velocity(w, kicks), partial(descent.kick, w, math.sqrt(dt), kicks)]
        if self._sphere and self._problem.trains_inner:
            calls += self._packing.on_sphere(descent.normalise, w)
        return calls
