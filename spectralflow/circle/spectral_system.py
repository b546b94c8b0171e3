"""The Fourier Galerkin system, and the choice of its resolution."""

import math
from typing import Any

import numpy as np

from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics, Slack
from spectralflow_kernels.spectral import BandedDynamics

from ..arrays import Array, aligned_zeros, padded, padded_size
from ..checks import require_memory
from ..errors import SolveError
from ..system import Stepping, System
from .functions import MAX_WAVENUMBER, TWO_PI, PeriodicFunction, last_above
from .measures import Atoms
from .problem import Problem
from .state import CircleState

TAIL_LIMIT = 1e-2  # with fixed modes, as a share of the mean density
LAST_AUTOMATIC = 8192  # the highest wavenumber that Spectral() refines to


def prefers_band(last: int, band: int) -> bool:
    """Whether the direct convolution beats two FFTs."""
    return last * band < 1500 + 4 * last * math.log2(last)


def _finer(last: int) -> int:
    return min(last + last // 2, LAST_AUTOMATIC)


class SpectralSystem(System):
    """The coefficients ρ̂(0), …, ρ̂(last), under the equation projected onto them."""

    def __init__(self, problem: Problem, modes: int | None, stepping: Stepping, level: int) -> None:
        if isinstance(problem.initial, Atoms):
            raise ValueError(
                "Spectral needs an initial density, and points have none; use Particles() or "
                "SmoothedParticles(smoothing=h)"
            )
        self._problem, self._modes = problem, modes
        if modes is None:
            self.tail_limit = min(stepping.rtol + 100 * stepping.atol, TAIL_LIMIT)
            # Each step's error piles up as noise in the top modes, which refining would only
            # chase. So keep it far below the limit, and allow for what remains.
            self.greatest_atol = max(1e-6 * self.tail_limit, 1e-16)
            if stepping.dt is None:
                self.tail_per_step = TWO_PI * min(stepping.atol, self.greatest_atol)
        else:
            require_memory(f"{modes:,} modes", 40 * modes, "Use fewer.")
            if modes > 2 * MAX_WAVENUMBER + 1:
                raise ValueError(f"modes must be at most {2 * MAX_WAVENUMBER + 1:,}")
            self.tail_limit = TAIL_LIMIT
        self._last, reach = self._choose_resolution(problem.initial, level)
        # One step of the nonlinearity carries a wavenumber `reach` further, so a narrower tail
        # could be jumped over.
        self._tail_first = self._last + 1 - max(1, self._last // 8, min(reach, self._last // 2))
        self.start = padded(problem.initial.modes(self._last))
        self.dynamics = self._dynamics()

    def _choose_resolution(self, initial: PeriodicFunction, level: int) -> tuple[int, int]:
        """The highest wavenumber to keep, and the highest that matters in the velocity."""
        risk, limit = self._problem.risk, self.tail_limit
        fixed = None if self._modes is None else (self._modes - 1) // 2
        band = min(risk.profile.band, max(2 * LAST_AUTOMATIC, 2 * (fixed or 0)))
        potential = np.abs(risk.potential(initial, band))
        potential[0] = 0.0
        velocity = np.arange(band + 1, dtype=np.float64) * potential
        reach = last_above(velocity, limit * velocity.max())
        sizes = np.abs(initial.coefficients)
        extent = last_above(sizes, limit * sizes[0])

        last = fixed or min(max(32, 2 * reach, extent + max(reach, extent // 4)), LAST_AUTOMATIC)
        # A jump has a small tail on enough modes, but its ripples never shrink.
        if extent > last - last // 8 or sizes[last + 1 :].sum() > TAIL_LIMIT * sizes.sum():
            raise SolveError(f"At t = 0 {self._unresolved('the initial density', last)}")
        if (last_above(potential, limit * potential.max()) if fixed else reach) > last:
            raise SolveError(f"At t = 0 {self._unresolved('the velocity', last)}")
        for _ in range(level):
            last = _finer(last)
        return last, reach

    def _dynamics(self) -> Dynamics:
        last, risk = self._last, self._problem.risk
        band = min(last, risk.profile.band)
        field = risk.field(np.ones(band + 1))
        rotation = padded(np.outer(np.arange(last + 1, dtype=np.float64), [-1.0, 1.0]))
        reaction = self._problem.reaction
        if isinstance(field, Field) and prefers_band(last, band):
            extended = aligned_zeros(rotation.size + 2 * padded_size(2 * band))
            potential, factor = aligned_zeros(2, field.offset.size)
            return BandedDynamics(
                field, reaction, band, rotation, self._tail_first, last, potential, factor, extended
            )
        from .fft_dynamics import fft_dynamics  # importing pyFFTW takes longer than most runs

        return fft_dynamics(field, band, last, reaction, rotation, self._tail_first)

    def _unresolved(self, what: str, last: int) -> str:
        if self._modes is not None:
            return (
                f"{what} is not resolved by {self._modes:,} modes: its spectral tail passes "
                f"{self.tail_limit:g}. Use more modes, Spectral() to refine, or Particles."
            )
        return (
            f"{what} is too sharp for Spectral() to meet its tolerance within its limit of "
            f"{2 * last + 1:,} modes. Use Particles, a larger rtol, or Spectral(modes=...)."
        )

    def refine(self, y: Array) -> Array:
        if self._modes is not None or self._last == LAST_AUTOMATIC:
            raise SolveError(self._unresolved("the density", self._last))
        return padded(self._density(y).modes(_finer(self._last)))

    def _density(self, y: Array) -> PeriodicFunction:
        return PeriodicFunction(y.view(np.complex128)[: self._last + 1].copy())

    def read(self, t: float, y: Array) -> CircleState:
        return CircleState(t, self._problem, self._density(y), tail=self.dynamics.tail(y))

    def energy_slack(self, stepping: Stepping) -> Slack:
        return Slack(self._problem.rounding_slack(stepping))

    def describe(self) -> dict[str, Any]:
        path = "banded" if isinstance(self.dynamics, BandedDynamics) else "fft"
        return {"modes": self._modes or 2 * self._last + 1, "path": path}
