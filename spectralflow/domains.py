"""Where a density lives."""

from dataclasses import dataclass

from .checks import whole_number
from .storable import Storable


@dataclass(frozen=True)
class Torus(Storable):
    """The periodic domain [0, 2π)^dim. Only the circle, `Torus(1)`, can be solved on."""

    dim: int = 1

    def __post_init__(self) -> None:
        if whole_number("dim", self.dim, at_least=1) != 1:
            raise ValueError(f"dim must be 1, the circle, not {self.dim}")
        object.__setattr__(self, "dim", 1)
