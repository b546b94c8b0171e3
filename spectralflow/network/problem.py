"""A network flow, reduced to checked settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .models import Model
from .network import Network
from .objectives import Objective
from .packing import Packing
from .structure import Structure


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    structure: Structure
    objective: Objective
    test: Objective | None
    rates: dict[str, float]
    weight_decay: float
    diffusion: float
    sphere: bool

    @property
    def trained(self) -> list[str]:
        return [name for name, rate in self.rates.items() if rate > 0]

    @property
    def trains_inner(self) -> bool:
        return any(name not in self.model.outer for name in self.trained)

    def network(self, neurons: int, dtype: np.dtype[Any], smoothing: float) -> Network:
        packing = Packing(self.structure, neurons, dtype)
        frozen = self.rates.keys() - self.trained
        return self.model.network(packing, self.objective.outputs, smoothing, frozen)
