"""Arnoldi's method, for a nearly symmetric A that is known only by its products."""

from collections.abc import Callable, Iterator

import numpy as np

from .arrays import Array

_TOLERANCE = 1e-8  # on z′, relative to b
_MOST_VECTORS = 1500
_VECTORS_FOR_STABILITY = 50


def _projections(apply: Callable[[Array], Array], start: Array) -> Iterator[tuple[Array, Array]]:
    """Ever larger orthonormal bases and A on them, until one holds all that `start` reaches."""
    basis, hessenberg, count = start[None] / np.linalg.norm(start), np.zeros((1, 0)), 0
    exhausted = False
    while not exhausted:
        more = max(6, count // 3)
        basis, hessenberg = np.pad(basis, ((0, more), (0, 0))), np.pad(hessenberg, (0, more))
        while count < hessenberg.shape[1] and not exhausted:
            column, known = hessenberg[:, count], basis[: count + 1]
            vector = apply(basis[count])
            for _ in range(2):  # once leaves too much of them when the product nearly cancels
                column[: count + 1] += (overlaps := known @ vector)
                vector = vector - overlaps @ known
            count += 1
            column[count] = np.linalg.norm(vector)
            exhausted = count == start.size or column[count] <= 1e-14 * np.abs(hessenberg[:2]).max()
            basis[count] = 0.0 if exhausted else vector / column[count]
        yield basis[:count], hessenberg[:count, :count]


def has_negative_mode(
    apply: Callable[[Array], Array], size: int, of_greatest: float, neutral: float = 0.0
) -> bool:
    """Below −(neutral + of_greatest·‖A‖), since a symmetry's eigenvalue is 0 only nearly."""
    for basis, matrix in _projections(apply, np.random.default_rng(0).standard_normal(size)):
        values = np.linalg.eigvalsh((matrix + matrix.T) / 2)
        if len(basis) >= _VECTORS_FOR_STABILITY:
            break
    return bool(values[0] < -neutral - of_greatest * np.abs(values).max())


def relax(apply: Callable[[Array], Array], b: Array, times: Array) -> tuple[Array, Array]:
    """(weights, basis) such that z(times) = weights @ basis solves z′ = b − Az from z = 0.

    It takes about √(t·‖A‖) products, where explicit steps take t·‖A‖. A time that the largest
    basis cannot reach has NaN weights.
    """
    size, slopes = float(np.linalg.norm(b)), np.zeros((len(times), 0))
    if size == 0:
        return np.zeros((len(times), 1)), b[None]
    for basis, matrix in _projections(apply, b):
        earlier = np.pad(slopes, ((0, 0), (0, len(basis) - slopes.shape[1])))
        weights, slopes = _small_solution(matrix, times)
        allowed = _TOLERANCE * np.maximum(1, np.abs(slopes).max(axis=1))
        reached = np.abs(slopes - earlier).max(axis=1) <= allowed
        if reached.all() or len(basis) >= _MOST_VECTORS:
            weights[~reached] = np.nan
            break
    return size * weights, basis


def _small_solution(matrix: Array, times: Array) -> tuple[Array, Array]:
    """z and z′ for b = (1, 0, …)."""
    rates, vectors = np.linalg.eig(matrix)
    vectors = vectors * np.linalg.solve(vectors, np.eye(len(matrix), 1))[:, 0]
    rates = np.where(rates == 0, 1e-100, rates).astype(complex)
    exponents = -np.outer(times, rates)
    exponents.real = np.minimum(exponents.real, 200)  # an unstable mode must not overflow
    return ((-np.expm1(exponents) / rates) @ vectors.T).real, (np.exp(exponents) @ vectors.T).real
