"""Discretisations. A method holds settings only; a flow turns it into a system."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from .checks import number, whole_number
from .storable import Storable


@dataclass
class Spectral(Storable):
    """Dealiased Fourier pseudo-spectral method.

    `modes` counts Fourier components: 101 keeps |k| ≤ 50, and so does 102, whose Nyquist
    component stays 0. The run fails once the spectral tail passes 1e-2 of the mean density.
    Without `modes` the resolution follows from the tolerance and grows as the density sharpens.
    On a torus it counts along each axis, and may be one number for each.
    """

    modes: int | tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.modes, Iterable) and np.ndim(self.modes) == 1:
            self.modes = tuple(whole_number("modes", count, at_least=3) for count in self.modes)
        elif self.modes is not None:
            self.modes = whole_number("modes", self.modes, at_least=3)


@dataclass
class Particles(Storable):
    """`m` point particles; without `m`, those given as the flow's `initial`.

    `sampling` is "grid" (evenly spaced, weighted by the initial density) or "random" (equal
    weights, drawn from it). The default is "grid", or "random" if there is a `seed`.
    No seed means seed 0.
    """

    m: int | None = None
    _: KW_ONLY
    sampling: str | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.m is not None:
            self.m = whole_number("m", self.m, at_least=1)
        if self.seed is not None:
            self.seed = whole_number("seed", self.seed, at_least=0)
        if self.sampling not in (None, "grid", "random"):
            raise ValueError(f'sampling must be "grid" or "random", not {self.sampling!r}')


@dataclass
class SmoothedParticles(Particles):
    """Particles that are Gaussians with standard deviation `smoothing` (section 5.2)."""

    smoothing: float = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.smoothing = number("smoothing", self.smoothing, above=0)


Method = Spectral | Particles
