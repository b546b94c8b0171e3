"""The wave function φ = envelope·exp(f): sampling from |φ|², and its local energy."""

import math
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from spectralflow_kernels import walkers as kernels

from ..arrays import Array, FloatArray
from ..checks import UserFunction, drop_column_axis
from ..network.network import Network
from ..randomness import EVALUATION, Draws, fill_normals
from .derivatives import Derivatives
from .envelope import Envelope

CHAINS = 2048  # independent ones, in an estimate
_LONGEST_WAIT = 1024  # moves in which chains must forget where they were


class Estimate(NamedTuple):
    energy: float
    error: float


def evaluation_draws(w: FloatArray) -> np.random.Generator:
    """Seeded by the parameters' leading bits: repeatable, but independent from run to run."""
    leading = np.round(8 * np.frexp(w)[0]).astype(np.int8)
    return Draws(zlib.crc32(leading.tobytes()), EVALUATION).at(0)


class Wave:
    """Points z are in the envelope's standard coordinates, which are the network's inputs."""

    def __init__(
        self, network: Network, envelope: Envelope, potential: UserFunction, c: float
    ) -> None:
        self.network, self._envelope, self._potential = network, envelope, potential
        self._metric = c / envelope.spreads**2
        self._to_points = envelope.spreads[:, None] * envelope.axes
        self._derivatives = Derivatives.of(network, self._metric)
        self._mixture = envelope.mixture()
        self._symmetries = envelope.symmetries.astype(network.packing.dtype)
        self._copies = len(self._symmetries)

    def images(self, z: FloatArray) -> FloatArray:
        """The points under each symmetry in turn. f is the network's mean over them."""
        return z if self._copies == 1 else (z @ self._symmetries).reshape(-1, z.shape[1])

    def _mean(self, values: FloatArray) -> FloatArray:
        return values.ravel() if self._copies == 1 else values.reshape(self._copies, -1).mean(0)

    def exponent(self, w: FloatArray, z: FloatArray) -> FloatArray:
        return self._mean(self._derivatives.values(w, self.images(z)))

    def move(
        self, w: FloatArray, z: FloatArray, rng: np.random.Generator, moves: int
    ) -> FloatArray:
        """Take Metropolis steps in place, and return f at the new places."""
        count, choices = len(z), 3 if len(self._mixture.weights) > 1 else 1
        proposed, f = np.empty_like(z), np.empty(2 * count, z.dtype)
        f[:count] = self.exponent(w, z)
        for _ in range(moves):
            fill_normals(rng, proposed)
            kernels.propose(self._mixture, z, proposed, rng.random((choices, count)))
            f[count:] = self.exponent(w, proposed)
            kernels.accept(z, proposed, f, rng.standard_exponential(count))
        return f[:count]

    def equilibrium(
        self, w: FloatArray, rng: np.random.Generator, count: int
    ) -> tuple[FloatArray, int | None]:
        """Independent draws from |φ|², and the moves that decorrelate them, if any number does.

        Chains start from the envelope. Each wait is twice the last, until one shows neither
        drift nor memory; then they wait twice as long again.
        """
        z, wait = self._envelope.draw(rng, max(count, 256)).astype(w.dtype), 2
        f = self.move(w, z, rng, wait)
        before = np.column_stack([z, f])
        while wait <= _LONGEST_WAIT:
            f = self.move(w, z, rng, wait)
            after = np.column_stack([z, f])
            if _has_settled(before, after):
                self.move(w, z, rng, 2 * wait)
                return z[:count], wait
            before, wait = after, 2 * wait
        return z[:count], None

    def sample(self, w: FloatArray, rng: np.random.Generator, count: int) -> FloatArray:
        z, wait = self.equilibrium(w, rng, count)
        if wait is None:
            _warn_unresolved()
        return z

    def local_energies(self, w: FloatArray, z: FloatArray) -> tuple[Array, Array]:
        """Hφ/φ, and a term whose mean is 0 if the points resolve |φ|²."""
        x = z * self._to_points if z.shape[1] == 1 else np.dot(z, self._to_points)
        x += self._envelope.centre
        energies, balances = self._potential(drop_column_axis(x)), np.empty(len(z))
        slopes, laplacians = self._derivatives.slopes_and_laplacians(w, self.images(z))
        if self._copies > 1:
            slopes = (slopes.reshape(-1, *z.shape) @ self._symmetries.swapaxes(1, 2)).mean(axis=0)
        kernels.add_kinetic(
            self._mixture, self._metric, z, slopes, self._mean(laplacians), energies, balances
        )
        return energies, balances

    def cotangents(self, w: FloatArray, z: FloatArray) -> tuple[FloatArray, float]:
        """The energy's derivative in the network at each image, and the local energy's spread."""
        own = np.empty(len(z), w.dtype)
        variance = kernels.centre_twice(self.local_energies(w, z)[0], own)
        tiled = own if self._copies == 1 else np.tile(own, self._copies)
        return tiled[:, None], math.sqrt(variance)

    def estimate(self, w: FloatArray, size: int) -> Estimate:
        """The error comes from the scatter of independent chains, so it includes their memory."""
        rng = evaluation_draws(w)
        z, wait = self.equilibrium(w, rng, min(size, CHAINS))
        rounds, sums = -(-size // len(z)), np.zeros((2, len(z)))
        for _ in range(rounds):
            self.move(w, z, rng, 1 + (wait or 0) // 8)
            sums += self.local_energies(w, z)
        energy, balance = sums.mean(axis=1) / rounds
        error, balance_error = sums.std(axis=1, ddof=1) / (rounds * math.sqrt(len(z)))
        if wait is None or not abs(balance) <= 6 * balance_error:
            _warn_unresolved()
            error = math.inf
        return Estimate(float(energy), float(error))

    def log_norm(self, w: FloatArray, size: int) -> float:
        """log ∫φ², by Meng and Wong's bridge between draws from the envelope and from |φ|²."""
        rng = evaluation_draws(w)
        own = self.sample(w, rng, size)
        plain = self._envelope.draw(rng, size).astype(w.dtype)
        at_own, at_plain = (2 * self.exponent(w, z) for z in (own, plain))
        log_norm = float(at_own.mean() + at_plain.mean()) / 2
        for _ in range(30):
            above = np.logaddexp.reduce(-np.logaddexp(0, log_norm - at_plain))
            below = np.logaddexp.reduce(-np.logaddexp(0, at_own - log_norm))
            log_norm += float(above - below)
        return log_norm


def _warn_unresolved() -> None:
    warnings.warn(
        "sampling cannot resolve this wave function, which is too sharp or too far from its "
        "envelope, so its samples and energy are unreliable. Use a smaller dt, a smoother "
        "activation, or another centre and width.",
        RuntimeWarning,
        stacklevel=2,
    )


def _has_settled(before: FloatArray, after: FloatArray) -> bool:
    """Whether no column's mean has moved, and none is correlated with its past, beyond noise."""
    noise, change = 4 / math.sqrt(len(after)), after - before
    drifts = np.abs(change.mean(axis=0)) > noise * change.std(axis=0)
    variances = before.var(axis=0) + after.var(axis=0)
    remembers = change.var(axis=0) < (0.8 - noise) * variances
    return not (drifts | remembers).any()
