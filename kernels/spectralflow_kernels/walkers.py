"""Metropolis walkers on |φ|² = q·exp(2f), where q is a mixture of axis-aligned Gaussians."""

import math

from .jit import Array, FloatArray, inline, kernel

# A mixture is one array, [Gaussian, row, axis], with these rows. The last holds two numbers for
# each Gaussian: its weight, and the logarithm of its height.
MEAN, WIDTH, PRECISION, SIZES = range(4)


@inline
def _share_out(mixture: Array, z: FloatArray, i: int, shares: Array) -> None:
    """Write each Gaussian's share of q at point i."""
    highest, summed = -math.inf, 0.0
    for k in range(len(shares)):
        shares[k] = mixture[k, SIZES, 1]
        for j in range(z.shape[1]):
            shares[k] -= 0.5 * mixture[k, PRECISION, j] * (z[i, j] - mixture[k, MEAN, j]) ** 2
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
def propose(
    mixture: Array, z: FloatArray, normals: FloatArray, uniforms: Array, shares: Array
) -> None:
    """Replace `normals` by Crank-Nicolson proposals from z, which are reversible under q.

    Each keeps a random part of its place within its own Gaussian, and lands in any of them. So
    there is no step to tune, and barriers are no obstacle.
    """
    source = target = 0
    for i in range(z.shape[0]):
        if len(shares) > 1:
            _share_out(mixture, z, i, shares)
            source = _pick(shares, uniforms[1, i])
            target = _pick(mixture[:, SIZES, 0], uniforms[2, i])
        fresh = 1.5 * uniforms[0, i] if uniforms[0, i] < 2 / 3 else 1.0
        kept = math.sqrt(1.0 - fresh * fresh)
        for j in range(z.shape[1]):
            place = (z[i, j] - mixture[source, MEAN, j]) * mixture[source, PRECISION, j]
            place = kept * mixture[source, WIDTH, j] * place + fresh * normals[i, j]
            normals[i, j] = mixture[target, MEAN, j] + mixture[target, WIDTH, j] * place


@kernel
def accept(z: FloatArray, proposed: FloatArray, f: FloatArray, exponentials: Array) -> None:
    """Metropolis's rule. `f` has the values at z, which are kept current, then the proposals'."""
    count = z.shape[0]
    for i in range(count):
        moves = 2.0 * (f[i] - f[count + i]) < exponentials[i]
        f[i] = f[count + i] if moves else f[i]
        for j in range(z.shape[1]):
            z[i, j] = proposed[i, j] if moves else z[i, j]


@kernel
def add_kinetic(
    mixture: Array,
    metric: Array,
    z: FloatArray,
    slopes: FloatArray,
    laplacians: FloatArray,
    shares: Array,
    energies: Array,
    balances: Array,
) -> None:
    """Add −Δφ/φ to `energies`, where Δ = Σⱼ metricⱼ·∂ⱼ², from ∇f and Δf.

    `balances` gets Δf + 2∇f·∇log φ, whose mean under |φ|² is 0 by parts.
    """
    shares[0] = 1.0
    for i in range(z.shape[0]):
        if len(shares) > 1:
            _share_out(mixture, z, i, shares)
        kinetic = balance = 0.0 + laplacians[i]
        for j in range(z.shape[1]):
            first = second = 0.0  # ∂q/q and ∂²q/q
            for k in range(len(shares)):
                pull = (mixture[k, MEAN, j] - z[i, j]) * mixture[k, PRECISION, j]
                first += shares[k] * pull
                second += shares[k] * (pull * pull - mixture[k, PRECISION, j])
            whole = slopes[i, j] + 0.5 * first
            kinetic += metric[j] * (0.5 * (second - first * first) + whole * whole)
            balance += metric[j] * 2.0 * slopes[i, j] * whole
        energies[i] -= kinetic
        balances[i] = balance


@kernel
def derivative_weights(
    w: FloatArray, metric: Array, rows: int, lanes: int, first: FloatArray, second: FloatArray
) -> None:
    """From a layer with one output, the weights of the layers that give its ∇ and Δ.

    They share its b and bias. Their outer weights are aₖ·bₖ and aₖ·Σⱼ metricⱼ·bₖⱼ².
    """
    dim, inner = len(metric), (rows - 1) * lanes
    for panel in range(w.size // (rows * lanes)):
        own, wide = panel * rows * lanes, panel * (inner + dim * lanes)
        for i in range(inner):
            first[wide + i] = second[own + i] = w[own + i]
        for lane in range(lanes):
            a, square = w[own + inner + lane], 0.0
            for j in range(dim):
                b = w[own + j * lanes + lane]
                first[wide + inner + j * lanes + lane] = a * b
                square += metric[j] * b * b
            second[own + inner + lane] = a * square
