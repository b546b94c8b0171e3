"""Section 6's problem on the circle: a target whose coefficient a* is known."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import spectralflow as sf

# ReLU's feature takes cos kw to cos kx times 1/π, 1/4, 1/3π and −1/15π for k = 0, 1, 2 and 4.
_WAVENUMBERS, _AMPLITUDES = np.array([0, 1, 2, 4]), np.array([1.0, 1.0, 2.0, 2.0])
_GAINS = np.array([1, np.pi / 4, 1 / 3, -1 / 15]) / np.pi
TARGET_NORM = float(np.sqrt(_AMPLITUDES[0] ** 2 + np.sum(_AMPLITUDES[1:] ** 2) / 2))


def solve_exactly(flow: sf.NetworkFlow, method: Any, times: ArrayLike, **options: Any) -> Any:
    return sf.solve(flow, method, np.max(times), stepper="exact", save_at=times, **options)


def coefficient(b: Any) -> Any:
    """a* at points of the unit circle."""
    return np.cos(np.outer(np.arctan2(b[:, 1], b[:, 0]), _WAVENUMBERS)) @ _AMPLITUDES


def _labelled(angles: Any) -> sf.Data:
    labels = np.cos(np.outer(angles, _WAVENUMBERS)) @ (_GAINS * _AMPLITUDES)
    return sf.Data(np.column_stack([np.cos(angles), np.sin(angles)]), labels)


def circle_flow(n: int, seed: int = 0) -> sf.NetworkFlow:
    """n random samples of f* = E a*(b)·ReLU(b·x), tested on an even grid."""
    angles = np.random.default_rng([n, seed]).uniform(0, 2 * np.pi, n)
    return sf.NetworkFlow(
        sf.RandomFeatures("relu", bias=False),
        _labelled(angles),
        test=_labelled(2 * np.pi * np.arange(509) / 509),
        sphere=True,
    )
