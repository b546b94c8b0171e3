"""Random numbers that depend on the seed and the step alone, so a run has no random state."""

import numpy as np

START, BATCHES, NOISE, EVALUATION = range(4)

_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2¹²⁸/φ, which spaces the steps' streams evenly


class Draws:
    def __init__(self, seed: int | None, purpose: int) -> None:
        self._bits = np.random.PCG64DXSM([seed or 0, purpose])
        self._origin, self._generator = self._bits.state, np.random.Generator(self._bits)

    def at(self, step: int) -> np.random.Generator:
        """The generator, rewound to this step's stream. Seeding a new one is five times slower."""
        self._bits.state = self._origin
        self._bits.advance(step * _STRIDE % 2**128)
        return self._generator


def new_key(rng: np.random.Generator) -> int:
    """For the kernels' random numbers."""
    return int(rng.bit_generator.random_raw()) >> 1
