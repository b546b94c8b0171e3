"""The wave function φ = envelope·exp(f): sampling from |φ|², and its local energy."""

import math
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from spectralflow_kernels.walkers import centre_twice

from ..arrays import Array, FloatArray
from ..checks import UserFunction, drop_column_axis
from ..hot_calls import hot_call
from ..randomness import EVALUATION, Draws, new_key
from .envelope import Envelope
from .exponent import Exponent, Moves, Survey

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

    def __init__(self, exponent: Exponent, envelope: Envelope, potential: UserFunction) -> None:
        self.exponent, self._envelope, self._potential = exponent, envelope, potential

    def exponents(self, w: FloatArray, z: FloatArray) -> FloatArray:
        return self.exponent.move(w, z, Moves())

    def move(
        self, w: FloatArray, z: FloatArray, rng: np.random.Generator, moves: int
    ) -> FloatArray:
        """Take Metropolis steps in place, and return f at the new places."""
        return self.exponent.move(w, z, Moves(new_key(rng), 0, moves))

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
        sums, x = self.exponent.survey(w, z, Moves())
        return self._potential(drop_column_axis(x)) + sums[1], sums[2]

    def write_cotangents(self, survey: Survey, scale: float, out: Array) -> float:
        """The energy's derivative in f at each walker. Returns how rough φ is, as an energy."""
        sums, x = survey
        energies = hot_call(self._potential, len(x), drop_column_axis(x.copy())) + sums[1]
        roughness = centre_twice(energies, sums, scale, out)
        if not roughness < math.inf:
            self._potential(drop_column_axis(x))  # to name the fault
        return roughness

    def cotangents(self, w: FloatArray, z: FloatArray, scale: float) -> tuple[FloatArray, float]:
        """`write_cotangents` outside a step."""
        out, survey = np.empty(len(z)), self.exponent.survey(w, z, Moves())
        with np.errstate(all="ignore"):
            return out, self.write_cotangents(survey, scale, out)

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
        at_own, at_plain = (2 * self.exponents(w, z) for z in (own, plain))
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
