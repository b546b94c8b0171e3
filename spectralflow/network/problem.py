"""A network flow, reduced to checked settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .layout import Layout, Shapes
from .models import Model
from .network import Network
from .objectives import Objective


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    shapes: Shapes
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
        return any(name != "a" for name in self.trained)

    def network(self, neurons: int, dtype: np.dtype[Any], smoothing: float) -> Network:
        layout = Layout(self.shapes, neurons, dtype)
        return self.model.network(layout, self.objective.outputs, smoothing, not self.trains_inner)
