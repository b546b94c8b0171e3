"""A user's activation as piecewise polynomials, which a file can hold or a kernel can read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spectralflow_kernels.activations import Interpolated

from .arrays import CUBIC_THROUGH_FOUR_POINTS, Array
from .storable import Storable

_DEGREE = 8
_NODES = (1 - np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1))) / 2
_PROBES = np.append([1e-13, 1 - 1e-13], (_NODES[1:] + _NODES[:-1]) / 2)
_MOST_AT_ONCE = 2048  # pieces; an endless oscillation is followed only near 0
_MOST_HALVINGS = 44
_REACH, _CELLS_PER_UNIT = 16, 512  # of the equal cells


@dataclass(frozen=True, eq=False)
class Table(Storable):
    """A function and its derivative, each accurate to rounding, or NaN where that failed."""

    edges: Array
    coefficients: Array  # as SciPy's PPoly takes them: [power, piece, value or derivative]

    @cached_property
    def _pieces(self) -> Any:
        from scipy.interpolate import PPoly

        return PPoly(self.coefficients, self.edges, extrapolate=False)

    def __call__(self, z: Array) -> tuple[Array, Array]:
        both = self._pieces(z)
        return both[..., 0], both[..., 1]


def tabulate(both: Callable[[Array], tuple[Array, Array]], reach: int, rounding: float) -> Table:
    """Halve the octaves of |z| ≤ 2^reach until a polynomial matches on each piece."""
    octaves = np.append(0.0, 2.0 ** np.arange(reach + 1))
    edges = np.union1d(-octaves, octaves)
    starts, widths, pieces = edges[:-1], np.diff(edges), []
    usual = np.abs(both(np.linspace(-4, 4, 64))).max(axis=1)
    for halvings in range(_MOST_HALVINGS + 1):
        at_nodes, at_probes = (
            np.stack(both(starts + widths * u[:, None]), axis=-1) for u in (_NODES, _PROBES)
        )
        finite = np.isfinite(at_nodes).all(axis=(0, 2))
        at_nodes[:, ~finite] = 0.0
        fit = np.linalg.solve(np.vander(_NODES), at_nodes.reshape(_DEGREE + 1, -1))
        fit = fit.reshape(at_nodes.shape)
        errors = np.abs(np.tensordot(np.vander(_PROBES, _DEGREE + 1), fit, 1) - at_probes)
        allowed = (1e-13 + 8 * rounding) * (usual + np.abs(at_nodes).max(axis=0))
        good = (errors <= allowed).all(axis=(0, 2)) | (halvings == _MOST_HALVINGS)  # at a kink
        nearest = np.abs(starts + widths / 2).argsort().argsort() < _MOST_AT_ONCE
        again = ~good & finite & nearest
        fit[:, ~(good & finite)] = np.nan
        fit /= widths[:, None] ** np.arange(_DEGREE, -1, -1)[:, None, None]
        pieces.append((starts[~again], fit[:, ~again]))
        if not again.any():
            break
        starts, widths = starts[again], widths[again] / 2
        starts, widths = np.append(starts, starts + widths), np.tile(widths, 2)
    starts, order = np.unique(np.concatenate([part for part, _ in pieces]), return_index=True)
    coefficients = np.concatenate([part for _, part in pieces], axis=1).take(order, axis=1)
    return Table(np.append(starts, edges[-1]), coefficients)


def interpolate(both: Callable[[Array], tuple[Array, Array]], rounding: float) -> Any:
    """Cubics on equal cells, or None unless they match to 1e-13 on the middle half of them."""
    starts = np.arange(-_REACH * _CELLS_PER_UNIT, _REACH * _CELLS_PER_UNIT)
    nodes, probes = np.linspace(0, 1, 4), np.array([0.13, 0.87])
    tables, middle = [], np.abs(starts) < len(starts) // 4
    u = np.append(nodes, probes)[:, None]
    with np.errstate(all="ignore"):
        for samples in both(np.where(starts < 0, starts + 1 - u, starts + u) / _CELLS_PER_UNIT):
            table = np.einsum("nc,np->cp", samples[:4], CUBIC_THROUGH_FOUR_POINTS, order="C")
            errors = np.abs(np.polynomial.polynomial.polyval(probes, table.T).T - samples[4:])
            usual = np.abs(samples[0, np.abs(starts) < 4 * _CELLS_PER_UNIT]).mean()
            good = (errors <= (1e-13 + 8 * rounding) * (usual + np.abs(samples[4:]))).all(axis=0)
            if not good[middle].all():
                return None
            good[[0, -1]] = False
            tables.append(np.where(good[:, None], table, np.nan))
    tables[0][np.isnan(tables[1])] = np.nan  # so that every failure shows in the outputs
    return Interpolated(tables[0], tables[1], float(_CELLS_PER_UNIT))
