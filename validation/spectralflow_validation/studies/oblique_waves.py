"""An exact solution on an unequal grid: two Ott-Antonsen densities across oblique directions.

The directions are at right angles, so under a sum of two cosine kernels the product stays one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_most

DOMAIN = sf.Torus(2, (2 * np.pi, 4 * np.pi))
WAVES, COUPLINGS, FIRST = np.array([[1, 1], [1, -1]]), np.array([0.5, 0.2]), np.array([0.2, 0.3])


def _exact(x: Any, t: float) -> Any:
    r = (1 + (FIRST**-2.0 - 1) * np.exp(-2 * COUPLINGS * t)) ** -0.5
    factors = (1 - r**2) / (1 - 2 * r * np.cos(x @ WAVES.T - [1, 2]) + r**2)
    return factors.prod(axis=1) / DOMAIN.volume


def run(ax: Axes) -> Iterator[Check]:
    kernel = sf.Kernel.from_displacement(lambda d: -np.cos(d @ WAVES.T) @ COUPLINGS)
    flow = sf.KernelFlow(kernel, None, lambda x: _exact(x, 0), domain=DOMAIN)
    x = np.random.default_rng(0).random((2000, 2)) * DOMAIN.lengths
    for method in sf.Spectral((81, 160)), sf.Spectral():
        end = sf.solve(flow, method, 1.5, save_at=[1.5])[0]
        error = np.abs(end.density(x) - _exact(x, 1.5)) / _exact(x, 1.5).max()
        yield at_most(f"error of {method} over the peak", error, 1e-8)
    sf.plot.density(end, ax=ax)
