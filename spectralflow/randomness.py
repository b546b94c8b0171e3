"""Random numbers that depend on the seed and the step alone, so a run has no random state."""

from functools import cached_property
from typing import Any

import numpy as np

START, BATCHES, NOISE, EVALUATION = range(4)

_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2¹²⁸/φ, which spaces the steps' streams evenly


class Draws:
    def __init__(self, seed: int | None, purpose: int) -> None:
        self._entropy = [seed or 0, purpose]

    @cached_property
    def _seeded(self) -> tuple[Any, Any, np.random.Generator]:
        """Only when needed, since seeding would be much of a short run."""
        bits = np.random.PCG64DXSM(self._entropy)
        return bits, bits.state, np.random.Generator(bits)

    def at(self, step: int) -> np.random.Generator:
        """The generator, rewound to this step's stream. Seeding a new one is five times slower."""
        bits, origin, generator = self._seeded
        bits.state = origin
        bits.advance(step * _STRIDE % 2**128)
        return generator


def new_key(rng: np.random.Generator) -> int:
    """For the kernels' random numbers."""
    return int(rng.bit_generator.random_raw()) >> 1
