"""The gradient flow of linear least squares, at any time, from shifted solves with a bidiagonal."""

import math

import numpy as np

from spectralflow_kernels.bidiagonal import add_resolvents

from .arrays import Array, ComplexArray, aligned_zeros, padded_size
from .errors import SolveError
from .reduction import Reduction
from .threads import share

_EPSILON = float(np.finfo(float).eps)
_GREATEST_ROUNDING = 1e-6  # in A·u, as a share of b and of the first A·u


def _talbot_rule() -> tuple[ComplexArray, ComplexArray]:
    """z and w such that (1 − e⁻ˣ)/x = Re Σ w/(x + z) for all x ≥ 0, to a relative 10⁻¹⁴.

    This is the midpoint rule for the inverse Laplace transform, on the upper half of a Talbot
    contour. A wider one would lose more to rounding.
    """
    count, size = 14, 20
    angles = np.pi * (np.arange(count)[:, None] + 0.5) / count
    cotangents = 1 / np.tan(0.6407 * angles)
    nodes = size * (0.5017 * angles * cotangents - 0.6122 + 0.26j * angles)
    slopes = size * (0.5017 * (cotangents - 0.6407 * angles * (1 + cotangents**2)) + 0.26j)
    return nodes, np.exp(nodes) * slopes / (1j * count * nodes)


_NODES, _WEIGHTS = _talbot_rule()
# With these z, 1 − Re Σ (z/8)/(x + z) = x¹⁶/(x¹⁶ + 1), which steps from 0 to 1 at x = 1.
_STEP_NODES: ComplexArray = np.exp(1j * np.pi * (np.arange(8)[:, None] + 0.5) / 8)


class LinearFlow:
    """du/dt = −Aᵀ(Au − b) − decay·u, with a column of u and of b for each output.

    The reduction holds A and b, over `scale`, and then as further sides A·start if that is not 0.
    Directions whose singular values rounding cannot tell from 0 only decay.
    """

    def __init__(self, reduction: Reduction, scale: float, start: Array, decay: float) -> None:
        self._reduction, self._start, self._decay = reduction, start, decay
        noise = max(*reduction.matrix.shape, 16) * _EPSILON
        self._size = math.sqrt(np.square(reduction.sides).sum())
        bands, sides = reduction.reduce()
        if not np.isfinite(bands).all():
            raise SolveError(
                "The features are not finite on the data, or huge. Rescale the inputs."
            )
        # In units of Gershgorin's bound on the largest singular value, which is nearly attained.
        d, e = np.abs(bands)
        sums = d * (d + e)
        sums[1:] += (e * (d + e))[:-1]
        self._norm = math.sqrt(sums.max()) or 1.0
        self._bands, self._rate = bands / self._norm, np.square(scale * self._norm)
        self._least_rate = (noise / 64) ** 2  # nothing that is kept is slower
        self._step: ComplexArray = np.asarray(noise**2 * _STEP_NODES, complex)
        # B·Bᵀ is the BᵀB of the bands in reverse.
        reverse = np.zeros_like(bands)
        reverse[0], reverse[1, :-1] = self._bands[0, ::-1], self._bands[1, -2::-1]
        self._sides = self._without_noise(reverse, _padded(sides[::-1]))[::-1, : sides.shape[1]]

    def _without_noise(self, bands: Array, x: Array) -> Array:
        kept = x.copy()
        _add_resolvents(bands, np.zeros(x.shape), x, self._step, self._step / -8, kept)
        return kept

    def _relax(
        self, side: Array, times: Array, decay: float, factors: Array | float, out: Array
    ) -> None:
        """Add factor·∫₀ᵗ exp(−s·(AᵀA + decay))·Aᵀ·side ds for each time, in the basis V."""
        # The shifts decay + z/t are clipped: below, all is at rest, and above, B is negligible.
        relative = (decay + 1 / times) / self._rate
        part = 1 / (1 + decay * times)
        nodes = np.clip(relative, self._least_rate, 1e30) * (1 - part + part * _NODES)
        weights = factors * np.minimum(1, 1e30 / relative) / self._norm * _WEIGHTS
        count = side.shape[1]
        sides = _padded(np.tile(side, len(times)))
        poles = nodes.repeat(count, axis=1), weights.repeat(count, axis=1)
        _add_resolvents(self._bands, sides, np.zeros(out.shape), *poles, out)

    def at(self, times: Array) -> tuple[Array, list[bool]]:
        """u at each of these positive times, and whether A·u is there safe from rounding.

        No time has any effect on another's result.
        """
        (length, outputs), rank = self._start.shape, len(self._sides)
        width = len(times) * outputs
        change = aligned_zeros(rank, padded_size(width))
        with np.errstate(all="ignore"):
            kept = np.exp(-self._decay * times)
            self._relax(self._sides[:, :outputs], times, self._decay, 1.0, change)
            if self._sides.shape[1] > outputs:
                self._relax(self._sides[:, outputs:], times, 0.0, -kept, change)
            change = self._without_noise(self._bands, change)
            squares = np.square(change[:, :width]).sum(axis=0).reshape(-1, outputs).sum(axis=1)
            is_safe = _EPSILON * self._norm * np.sqrt(squares) <= _GREATEST_ROUNDING * self._size
            long = self._reduction.expand(change)[:length, :width].reshape(length, -1, outputs)
            u = kept[:, None, None] * self._start
            u += long.swapaxes(0, 1)
        return u, is_safe.tolist()


def _padded(columns: Array) -> Array:
    padded = aligned_zeros(len(columns), padded_size(columns.shape[1]))
    padded[:, : columns.shape[1]] = columns
    return padded


def _add_resolvents(
    bands: Array, c: Array, f: Array, nodes: ComplexArray, weights: ComplexArray, out: Array
) -> None:
    """`nodes` and `weights` have a row for each pole, and one column or one for each in use."""
    width = out.shape[1]
    poles, used = np.ones((len(nodes), 4, width)), width if nodes.shape[1] == 1 else nodes.shape[1]
    for index, part in enumerate((nodes.real, nodes.imag, weights.real, weights.imag)):
        poles[:, index, :used] = part
    work, seconds = aligned_zeros(4 * out.size), 5e-10 * out.size * len(nodes)
    share(add_resolvents, bands, c, f, poles, work, out, size=width, seconds=seconds)
