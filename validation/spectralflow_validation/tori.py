"""A flow on a torus with unequal sides and no symmetry, for studies of its terms."""

from typing import Any

import numpy as np

import spectralflow as sf


def uneven_flow(dim: int, **terms: Any) -> sf.KernelFlow:
    domain = sf.Torus(dim, (5, 7, 6)[:dim])

    def wave(x: Any, periods: list[int], phase: float) -> Any:
        return np.cos(x @ (2 * np.pi * np.array(periods[:dim]) / domain.lengths) + phase)

    return sf.KernelFlow(
        domain.volume / 15 * sf.GaussianKernel(1.3),
        lambda x: (1 + 0.5 * wave(x, [1, -1, 0], 0) + 0.3 * wave(x, [0, 1, 1], 1)) / domain.volume,
        lambda x: (1 + 0.6 * wave(x, [0, 1, 0], 2) + 0.3 * wave(x, [1, 1, -1], 0)) / domain.volume,
        domain=domain,
        potential=lambda x: 0.1 * wave(x, [1, 0, 0], 3),
        **terms,
    )
