"""Metropolis walkers on |φ|² = q·exp(2f), where q is a mixture of Gaussians.

A mixture of just one is the standard normal, for which no matrices are needed.
"""

import math
from typing import NamedTuple

from .jit import Array, FloatArray, inline, kernel


class Mixture(NamedTuple):
    """Each array has a row for each Gaussian. The last two are work arrays."""

    weights: Array
    log_heights: Array
    means: Array
    factors: Array  # z = mean + normals @ factor
    whiteners: Array  # the factors' inverses
    places: Array  # a point's normals
    shares: Array  # of q at that point


@inline
def _locate(mixture: Mixture, z: FloatArray, i: int) -> None:
    """Fill in the places and shares of point i."""
    shares, highest, summed = mixture.shares, -math.inf, 0.0
    for k in range(len(shares)):
        shares[k] = mixture.log_heights[k]
        for column in range(z.shape[1]):
            place = 0.0
            for j in range(z.shape[1]):
                place += (z[i, j] - mixture.means[k, j]) * mixture.whiteners[k, j, column]
            mixture.places[k, column] = place
            shares[k] -= 0.5 * place * place
        highest = shares[k] if shares[k] > highest else highest
    for k in range(len(shares)):
        shares[k] = math.exp(shares[k] - highest)
        summed += shares[k]
    for k in range(len(shares)):
        shares[k] /= summed


@inline
def _pick(weights: Array, uniform: float) -> int:
    for k in range(len(weights) - 1):
        uniform -= weights[k]
        if uniform < 0:
            return k
    return len(weights) - 1


@kernel
def propose(mixture: Mixture, z: FloatArray, normals: FloatArray, uniforms: Array) -> None:
    """Replace `normals` by Crank-Nicolson proposals from z, which are reversible under q.

    Each keeps a random part of its place within its own Gaussian, and lands in any of them. So
    there is no step to tune, and barriers are no obstacle.
    """
    count, dim = z.shape
    for i in range(count):
        fresh = 1.5 * uniforms[0, i] if uniforms[0, i] < 2 / 3 else 1.0
        kept = math.sqrt(1.0 - fresh * fresh)
        if len(mixture.weights) == 1:
            for j in range(dim):
                normals[i, j] = kept * z[i, j] + fresh * normals[i, j]
            continue
        _locate(mixture, z, i)
        place = mixture.places[_pick(mixture.shares, uniforms[1, i])]
        target = _pick(mixture.weights, uniforms[2, i])
        for j in range(dim):
            place[j] = kept * place[j] + fresh * normals[i, j]
        for j in range(dim):
            landing = mixture.means[target, j]
            for row in range(dim):
                landing += place[row] * mixture.factors[target, row, j]
            normals[i, j] = landing


@kernel
def accept(z: FloatArray, proposed: FloatArray, f: FloatArray, exponentials: Array) -> None:
    """Metropolis's rule. `f` has the values at z, which are kept current, then the proposals'."""
    count = z.shape[0]
    for i in range(count):
        moves = 2.0 * (f[i] - f[count + i]) < exponentials[i]
        f[i] = f[count + i] if moves else f[i]
        for j in range(z.shape[1]):
            z[i, j] = proposed[i, j] if moves else z[i, j]


@inline
def _log_derivatives(mixture: Mixture, j: int) -> tuple[float, float]:
    """The first two of log q along axis j, at the point last located."""
    first = second = 0.0
    for k in range(len(mixture.shares)):
        pull = precision = 0.0
        for column in range(mixture.places.shape[1]):
            entry = mixture.whiteners[k, j, column]
            pull -= entry * mixture.places[k, column]
            precision += entry * entry
        first += mixture.shares[k] * pull
        second += mixture.shares[k] * (pull * pull - precision)
    return first, second - first * first


@kernel
def add_kinetic(
    mixture: Mixture,
    metric: Array,
    z: FloatArray,
    slopes: FloatArray,
    laplacians: FloatArray,
    energies: Array,
    balances: Array,
) -> None:
    """Add −Δφ/φ to `energies`, where Δ = Σⱼ metricⱼ·∂ⱼ², from ∇f and Δf.

    `balances` gets Δf + 2∇f·∇log φ, whose mean under |φ|² is 0 by parts.
    """
    is_mixed = len(mixture.weights) > 1
    for i in range(z.shape[0]):
        if is_mixed:
            _locate(mixture, z, i)
        kinetic = balance = 0.0 + laplacians[i]
        for j in range(z.shape[1]):
            first, second = _log_derivatives(mixture, j) if is_mixed else (0.0 - z[i, j], -1.0)
            whole = slopes[i, j] + 0.5 * first
            kinetic += metric[j] * (0.5 * second + whole * whole)
            balance += metric[j] * 2.0 * slopes[i, j] * whole
        energies[i] -= kinetic
        balances[i] = balance


@kernel
def centre_twice(energies: Array, out: FloatArray) -> float:
    """Write 2·(E − Ē), times n/(n − 1) since Ē comes from the same n. Returns E's variance."""
    count, mean, squares = len(energies), 0.0, 0.0
    for energy in energies:
        mean += energy / count
    for i in range(count):
        squares += (energies[i] - mean) ** 2
        out[i] = 2 * count / (count - 1) * (energies[i] - mean)
    return squares / count
