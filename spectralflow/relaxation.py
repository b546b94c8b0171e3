"""The linear equation z′ = b − Az from z = 0, for an A that is known only by its products."""

from collections.abc import Callable

import numpy as np

from .arrays import Array

_TOLERANCE = 1e-8  # on z′, relative to b
_MOST_VECTORS = 1500


def relax(apply: Callable[[Array], Array], b: Array, times: Array) -> tuple[Array, Array]:
    """(weights, basis) with z(times) = weights @ basis, by Arnoldi's method.

    It takes about √(t·‖A‖) products, where explicit steps take t·‖A‖. A time that the largest
    basis cannot reach has NaN weights.
    """
    size = float(np.linalg.norm(b))
    if size == 0:
        return np.zeros((len(times), 1)), b[None]
    basis, hessenberg, slopes, count = (
        b[None] / size,
        np.zeros((1, 0)),
        np.zeros((len(times), 0)),
        0,
    )
    while True:
        more = max(6, count // 3)
        basis, hessenberg = np.pad(basis, ((0, more), (0, 0))), np.pad(hessenberg, (0, more))
        exhausted = False
        while count < hessenberg.shape[1] and not exhausted:
            column, known = hessenberg[:, count], basis[: count + 1]
            vector = apply(basis[count])
            for _ in range(2):  # once leaves too much of them when the product nearly cancels
                column[: count + 1] += (overlaps := known @ vector)
                vector = vector - overlaps @ known
            count += 1
            column[count] = np.linalg.norm(vector)
            exhausted = count == b.size or column[count] <= 1e-14 * np.abs(hessenberg[:2]).max()
            basis[count] = 0.0 if exhausted else vector / column[count]
        earlier = np.pad(slopes, ((0, 0), (0, count - slopes.shape[1])))
        weights, slopes = _small_solution(hessenberg[:count, :count], times)
        allowed = _TOLERANCE * np.maximum(1, np.abs(slopes).max(axis=1))
        reached = exhausted | (np.abs(slopes - earlier).max(axis=1) <= allowed)
        if reached.all() or count >= _MOST_VECTORS:
            return np.where(reached[:, None], size * weights, np.nan), basis[:count]


def _small_solution(matrix: Array, times: Array) -> tuple[Array, Array]:
    """z and z′ for b = (1, 0, …)."""
    rates, vectors = np.linalg.eig(matrix)
    vectors = vectors * np.linalg.solve(vectors, np.eye(len(matrix), 1))[:, 0]
    rates = np.where(rates == 0, 1e-100, rates).astype(complex)
    exponents = -np.outer(times, rates)
    exponents.real = np.minimum(exponents.real, 200)  # an unstable mode must not overflow
    return ((-np.expm1(exponents) / rates) @ vectors.T).real, (np.exp(exponents) @ vectors.T).real
