"""Normal numbers from a counter, several times faster than NumPy's, and the same on any threads."""

import math

import numpy as np

from .jit import FloatArray, inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_PAIRS_PER_STEP = 2**40


@inline
def _logarithm(x: float) -> float:
    """To 1e-9, in arithmetic that the compiler can vectorise."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9))))
    return float(exponent * math.log(2) + s * series)


@inline
def _normal_pair(key: int, index: int) -> tuple[float, float]:
    """Box and Muller's transform of the two halves of SplitMix64's number at this index."""
    bits = np.uint64(key) + np.uint64(index) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
    bits ^= bits >> np.uint64(31)
    radius = math.sqrt(-2 * _logarithm((np.int32(bits >> np.uint64(32)) + 0.5) * 2.0**-32 + 0.5))
    quarter = (np.int32(bits) + 0.5) * (math.pi * 2.0**-33)  # of the angle
    q = quarter * quarter
    sine = quarter * (1 + q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * (1 / 362880)))))
    cosine = 1 + q * (-1 / 2 + q * (1 / 24 + q * (-1 / 720 + q * (1 / 40320 - q * (1 / 3628800)))))
    cosine, sine = cosine * cosine - sine * sine, 2 * sine * cosine
    return radius * (cosine * cosine - sine * sine), 2 * radius * sine * cosine


@kernel
def normals(key: int, before: int, spread: float, out: FloatArray, first: int, last: int) -> None:
    """Numbers that depend on the key and their place alone, after `before` paths elsewhere.

    `out` is [step, path, entry], of which this fills the paths from `first` to `last`. `before` and
    `first` must be even.
    """
    width = out.shape[2]
    for step in range(out.shape[0]):
        row = out[step].reshape(-1)[first * width : last * width]
        index, pairs = step * _PAIRS_PER_STEP + (before + first) * width // 2, row.size // 2
        for i in range(pairs):
            one, other = _normal_pair(key, index + i)
            row[2 * i], row[2 * i + 1] = spread * one, spread * other
        if row.size % 2:
            row[-1] = spread * _normal_pair(key, index + pairs)[0]
