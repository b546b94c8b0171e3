"""The coefficients of a kernel flow that are the same on every domain."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .checks import number


@dataclass(frozen=True)
class Terms:
    diffusion: float
    reaction: float
    birth_death: float

    @classmethod
    def checked(cls, diffusion: float, reaction: float, birth_death: float) -> "Terms":
        if (checked := number("diffusion", diffusion)) < 0:
            raise ValueError(
                f"diffusion must be at least 0, not {checked:g}: backward diffusion is ill-posed. "
                "To make a density clump, use an attracting kernel, such as -sf.GaussianKernel(1)."
            )
        return cls(
            checked,
            number("reaction", reaction, at_least=0),
            number("birth_death", birth_death, at_least=0),
        )

    @property
    def growth(self) -> float:
        """The factor of −μρ, of which birth-death's share is given back as a multiple of ρ."""
        return self.reaction + self.birth_death

    @property
    def birth_share(self) -> float:
        return self.birth_death and self.birth_death / self.growth

    @property
    def needs_logarithm(self) -> bool:
        return bool(self.diffusion and self.growth)

    def dissipation(self, masses: Array, squared_speeds: Array, chemical: Array) -> float:
        """−d(energy)/dt, from |∇μ|² and μ at points with these masses."""
        centred = chemical - np.sum(masses * chemical) / masses.sum()
        local = squared_speeds + self.reaction * chemical**2 + self.birth_death * centred**2
        return float(np.sum(masses * local))

    def entropy_energy(self, integral: float, mass: float) -> float:
        """From ∫ρ·log ρ, the energy whose variation is diffusion·log ρ at any mass."""
        return self.diffusion * (integral - (mass - 1) * (self.reaction > 0))
