"""The solution of a PDE, as far as training has come."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..checks import drop_column_axis, number
from ..network.layout import Parameters
from ..network.parameters import input_rows
from ..network.state import NetworkState


class PDEState(NetworkState):
    """A `DeepBSDE` at the training time `t`. Its `risk` is the terminal loss."""

    @property
    def _pde(self) -> Any:
        return self._problem.objective

    def _through(self, index: int, step: int, x: ArrayLike, level: float, unit: float) -> Any:
        """level + unit·F(x̂) for one layer, whose inputs are those of this step."""
        model: Any = self._problem.model
        points, is_single = input_rows("x", x, self._pde.inputs, np.dtype(np.float64))
        centre, factor = (table[step] for table in self._pde._units.frames(model.steps))
        if not np.allclose(points[:, factor == 0], centre[factor == 0], rtol=1e-6, atol=0):
            raise ValueError(
                "x differs from the paths in a coordinate in which they all agree at this time, so "
                "nothing was learnt there. For a region, give ParabolicPDE a start(rng, n)."
            )
        w = self._w[self._packing.spans[index]]
        inputs = ((points - centre) * factor).astype(w.dtype)
        outputs: Array = model.layer(self._packing, index).forward(w, inputs).astype(np.float64)
        values = drop_column_axis(level + unit * outputs)
        return values[0] if is_single else values

    def function(self, x: ArrayLike) -> Any:
        """u(0, x), at one point or n. It is learnt only where the paths start."""
        return self._through(-1, 0, x, self._pde._units.level, self._pde._units.sizes(1)[0])

    @property
    def value(self) -> float:
        """u(0, start), for a PDE with one start point."""
        if not isinstance(self._pde._diffusion.start, np.ndarray):
            raise ValueError("start is a sampler, so there is no one value; use function(x)")
        return float(self.function(self._pde.x)[0])

    def z(self, t: float, x: ArrayLike) -> Any:
        """Z = Σᵀ∇u at the PDE's time t, with shape (n, k). It is constant in t over each step."""
        steps, horizon = len(self._packing.layouts) - 1, self._pde.horizon
        if number("t", t, at_least=0) > horizon * (1 + 1e-12):
            raise ValueError(f"t must be at most the horizon, {horizon:g}, not {t:g}")
        step = min(int(t / horizon * steps + 1e-9), steps - 1)
        return self._through(step, step, x, 0.0, self._pde._z_units(steps)[step])

    @property
    def gradient(self) -> Parameters:
        """The derivative of `risk` in each trained parameter."""
        rows = self._pde.risk_gradient(self._network(), self._w)
        scaled, structure = self._packing.unpack(rows.sum(axis=0)), self._packing.structure
        return {
            name: scaled[name] / (self._packing.neurons * max(structure.layers(name), default=1))
            for name in self._problem.trained
        }

    def tangent_kernel(self, x: ArrayLike, other: ArrayLike | None = None) -> NoReturn:
        raise ValueError("a ParabolicPDE has no labels, so no tangent kernel governs its training")
