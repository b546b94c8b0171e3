"""The Fourier Galerkin system of any dimension, and the choice of its resolution."""

import dataclasses
import math
from typing import Any

import numpy as np

from spectralflow_kernels.field import Field
from spectralflow_kernels.runge_kutta import Dynamics, Slack
from spectralflow_kernels.simd import BLOCK
from spectralflow_kernels.spectral import BandedDynamics, ReactingBand

from ..arrays import Array, aligned_zeros, padded, padded_size
from ..checks import require_memory
from ..errors import SolveError
from ..system import Stepping, System
from . import spectra
from .free_energy import is_local_minimum
from .functions import WIDEST, PeriodicFunction
from .galerkin import layout_of
from .lifting import lifted_dynamics
from .measures import Atoms, nothing
from .problem import Problem
from .risks import ToeplitzField
from .spectra import TWO_PI, Bands
from .state import TorusState

TAIL_LIMIT = 1e-2  # with fixed modes, as a share of the mean density
# By dimension, the highest wavenumbers that Spectral() starts from and refines to.
FIRST_AUTOMATIC = {1: 32, 2: 12, 3: 8}
LAST_AUTOMATIC = {1: 8192, 2: 512, 3: 64}

_LEVEL_BASE = 32  # a level has one digit for each axis: its refinements


def prefers_band(last: int, band: int, dim: int = 1) -> bool:
    """Whether the direct convolution beats FFTs."""
    return last * band < 1500 + 4 * last * math.log2(last) if dim == 1 else band <= 32


def fixed_bands(modes: int | tuple[int, ...], dim: int) -> Bands:
    if isinstance(modes, int):
        modes = (modes,) * dim
    if len(modes) != dim:
        raise ValueError(f"modes must be one number or {dim}, not {modes}")
    return tuple((count - 1) // 2 for count in modes)


class SpectralSystem(System):
    """A box of coefficients ρ̂(k), under the equation projected onto them."""

    def __init__(
        self, problem: Problem, modes: int | tuple[int, ...] | None, stepping: Stepping, level: int
    ) -> None:
        if isinstance(problem.initial, Atoms):
            raise ValueError(
                "Spectral needs an initial density, and points have none; use Particles() or "
                "SmoothedParticles(smoothing=h)"
            )
        self._problem, self._modes, self._level = problem, modes, level
        self._dim, diffusion = problem.domain.dim, problem.terms.diffusion
        volume = TWO_PI**self._dim
        if modes is None:
            self.tail_limit = min(stepping.rtol + 100 * stepping.atol, TAIL_LIMIT)
            # Each step's error piles up as noise in the top modes, which refining would only
            # chase. So keep it far below the limit, and allow for what remains.
            share = 1e-2 / volume if diffusion else 1e-6
            self.greatest_atol = max(share * self.tail_limit, 1e-16)
            if stepping.dt is None and not diffusion:
                self.tail_per_step = volume * min(stepping.atol, self.greatest_atol)
        else:
            self._check_size(fixed_bands(modes, self._dim))
            self.tail_limit = TAIL_LIMIT
        self._lasts, reach = self._choose_resolution(problem.initial)
        # One step of the nonlinearity carries a wavenumber `reach` further, so a narrower tail
        # could be jumped over.
        self._tail_firsts = tuple(
            last + 1 - max(1, last // 8, min(far, last // 2))
            for last, far in zip(self._lasts, reach, strict=True)
        )
        self._shape = spectra.shape_of(self._lasts)
        self.start = padded(problem.initial.modes(self._lasts))
        self._gain, self._path = 1.0, "fft"
        self.dynamics = self._dynamics()
        self.greatest_error = 0.05 * problem.initial.mean
        if diffusion:
            rates = -diffusion * spectra.squares(self._lasts, problem.domain._scales)
            self.linear = padded(rates.repeat(2))
            if stepping.dt is not None:  # entropy costs too much to be checked at every step
                self.saved_slack = 1e-4 * (problem.scale + diffusion)

    def _check_size(self, lasts: Bands) -> None:
        floats = math.prod(2 * last + 1 for last in lasts) * 40 * self._dim
        what = f"{self._modes} modes on {self._problem.domain!r}"
        require_memory(what, floats, "Use fewer, or Particles.")
        if max(lasts) > WIDEST[self._dim] and (self._dim == 1 or not self._problem.is_smooth):
            rough = " for a kernel or potential of full bandwidth" * (self._dim > 1)
            raise ValueError(f"modes must be at most {2 * WIDEST[self._dim] + 1:,}{rough}")

    def _choose_resolution(self, initial: PeriodicFunction) -> tuple[Bands, Bands]:
        """The highest wavenumbers to keep, and the highest that matter in the velocity."""
        dim, limit, top = self._dim, self.tail_limit, LAST_AUTOMATIC[self._dim]
        fixed = None if self._modes is None else fixed_bands(self._modes, dim)
        searched = tuple(2 * max(top * (dim == 1), last) for last in fixed or (top,) * dim)
        problem = self._problem
        if not problem.potential.smooth:  # its kinks matter only where ρ is, as the tail will show
            problem = dataclasses.replace(problem, potential=nothing(dim))
        potential = np.abs(problem.first_variation(initial, searched))
        potential[spectra.centre(bands := spectra.bands_of(potential))] = 0.0
        velocity = np.sqrt(spectra.squares(bands)) * potential
        reach = spectra.extents(velocity, limit * velocity.max())
        sizes = np.abs(initial.coefficients)
        extent = spectra.extents(sizes, limit * initial.mean)

        lasts = fixed or tuple(
            min(max(FIRST_AUTOMATIC[dim], 2 * far, own + max(far, own // 4)), top)
            for far, own in zip(reach, extent, strict=True)
        )
        # A jump has a small tail on enough modes, but its ripples never shrink.
        if any(own > last - last // 8 for own, last in zip(extent, lasts, strict=True)) or (
            spectra.resized(sizes, lasts).sum() < (1 - TAIL_LIMIT) * sizes.sum()
        ):
            raise SolveError(f"At t = 0 {self._unresolved('the initial density')}")
        needed = spectra.extents(potential, limit * potential.max()) if fixed else reach
        if spectra.most(needed, lasts) != lasts:
            raise SolveError(f"At t = 0 {self._unresolved('the velocity')}")
        for axis in range(dim):
            for _ in range(self._level // _LEVEL_BASE**axis % _LEVEL_BASE):
                lasts = self._finer(lasts, axis)
        return lasts, reach

    def _finer(self, lasts: Bands, axis: int) -> Bands:
        finer = min(lasts[axis] + lasts[axis] // 2, LAST_AUTOMATIC[self._dim])
        return (*lasts[:axis], finer, *lasts[axis + 1 :])

    def _dynamics(self) -> Dynamics:
        problem, lasts, terms = self._problem, self._lasts, self._problem.terms
        # Cut at `lasts`, a kink would ripple everywhere. Twice as far, the projection is exact.
        is_kinked = not problem.potential.smooth
        bands = spectra.least(tuple((1 + is_kinked) * last for last in lasts), problem.bands)
        unsmoothed = np.ones(spectra.shape_of(bands))
        is_banded = prefers_band(lasts[-1], bands[-1], self._dim) and not terms.needs_logarithm
        if self._dim > 1 or terms.needs_logarithm or is_kinked:
            return self._galerkin(problem.field(unsmoothed), bands, is_banded)

        # A step on the circle takes a microsecond, so there the same sums are compiled whole.
        # They know nothing of lengths, which go into the field.
        (last,), (band,), (tail_first,) = lasts, bands, self._tail_firsts
        self._gain = float(problem.domain._scales[0]) ** 2
        field, growth = problem.field(unsmoothed, self._gain), terms.growth / self._gain
        rotation = padded(np.arange(last + 1.0) * (-1 + 1j))
        if isinstance(field, Field) and is_banded:
            self._path = "banded"
            extended = aligned_zeros(rotation.size + 2 * padded_size(2 * band))
            potential, factor = aligned_zeros(2, field.offset.size + BLOCK)
            scratch = potential[:-BLOCK], factor, extended
            motion = BandedDynamics(field, band, rotation, tail_first, last, *scratch)
            return ReactingBand(motion, growth, terms.birth_share) if growth else motion
        from .fft_dynamics import fft_dynamics

        return fft_dynamics(field, band, last, growth, terms.birth_share, rotation, tail_first)

    def _galerkin(self, field: Field | ToeplitzField, bands: Bands, is_banded: bool) -> Dynamics:
        lasts, domain, terms = self._lasts, self._problem.domain, self._problem.terms
        layout = layout_of(lasts, bands, self._tail_firsts)
        self._path = "banded" if is_banded else "fft"
        return lifted_dynamics(field, layout, lasts, bands, domain, terms, is_banded)

    def _unresolved(self, what: str) -> str:
        if self._modes is not None:
            return (
                f"{what} is not resolved by {self._modes} modes: its spectral tail passes "
                f"{self.tail_limit:g}. Use more modes, Spectral() to refine, or Particles."
            )
        return (
            f"{what} is too sharp for Spectral() to meet its tolerance within its limit of "
            f"{2 * LAST_AUTOMATIC[self._dim] + 1:,} modes, as at a kink, or if it collapses to a "
            "point. Use Particles, a larger rtol, or Spectral(modes=...)."
        )

    def refine(self, y: Array) -> tuple[Array, int]:
        """Along the axes whose tails are within reach of the worst."""
        profiles = spectra.profiles(np.abs(box := spectra.as_box(y, self._lasts)))
        tails = [
            line[first:].max() for line, first in zip(profiles, self._tail_firsts, strict=True)
        ]
        lasts, level = self._lasts, self._level
        for axis, tail in enumerate(tails if self._modes is None else []):
            if tail >= 1e-2 * max(tails) and lasts[axis] < LAST_AUTOMATIC[self._dim]:
                lasts, level = self._finer(lasts, axis), level + _LEVEL_BASE**axis
        if level == self._level:
            raise SolveError(self._unresolved("the density"))
        return padded(spectra.resized(box, lasts)), level

    def read(self, t: float, y: Array) -> TorusState:
        series = np.ndarray(self._shape, np.complex128, y) * self._problem.domain._density_scale
        return TorusState(t, self._problem, series=series, tail=self.dynamics.tail(y))

    def speed(self, y: Array, rate: Array) -> float:
        mean = spectra.as_box(y, self._lasts)[spectra.centre(self._lasts)].real
        return float(np.abs(rate).max() / (mean * self._problem.rate))

    def is_stable(self, y: Array) -> bool:
        return is_local_minimum(self._problem, PeriodicFunction(spectra.as_box(y, self._lasts)))

    def energy_slack(self, stepping: Stepping) -> Slack:
        if self._problem.terms.diffusion:
            return Slack(math.inf)
        return Slack(self._gain * self._problem.rounding_slack(stepping))

    def describe(self) -> dict[str, Any]:
        modes = self._modes or tuple(2 * last + 1 for last in self._lasts)
        if isinstance(modes, tuple) and len(set(modes)) == 1:
            modes = modes[0]
        return {"modes": list(modes) if isinstance(modes, tuple) else modes, "path": self._path}
