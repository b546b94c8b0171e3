"""A semilinear parabolic PDE, as the variational problem of section 3.4."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..arrays import Array, FloatArray
from ..checks import UserFunction, number, require_memory, whole_number
from ..losses import LOSSES
from ..network.network import Network
from ..network.objectives import STREAM_BATCH, Gradient, Objective
from ..network.problem import Problem
from ..randomness import Draws
from ..storable import Storable
from .diffusion import Coefficient, Diffusion
from .model import DeepBSDE
from .rollout import Rollout
from .source import Source
from .state import PDEState
from .units import PathUnits, measure_units

_EVALUATION_SEED = 2**64 + 1
_QUICK_PATHS = 96


class ParabolicPDE(Objective, Storable):
    """uₜ + ½Tr(ΣΣᵀ Hess u) + μ·∇u + h(t, x, u, Σᵀ∇u) = 0 with u(T, ·) = g, for `DeepBSDE`.

    The risk is the terminal loss E(g(X_T) − Y_T)², where dX = μ·dt + Σ·dW and dY = −h·dt + Z·dW.
    The functions take one time t and n points, and no derivative of them is needed.

    Args:
        terminal: g(x), with shape (n,).
        source: h(t, x, u, z), with shape (n,). By default 0.
        start: The point at which u(0, ·) is wanted, or `start(rng, n)`, which draws n points of
            the region in which it is wanted.
        horizon: T.
        sigma: Σ: a number, its diagonal (d,), a matrix (d, k), or a function of (t, x) that returns
            one of these, either for all points or for each.
        drift: μ: a number, a vector (d,), or likewise a function of (t, x).
        evaluation_size: The number of fixed paths on which a state's `risk` is estimated.
    """

    loss = LOSSES["squared"]
    is_stream = True
    keeps_kinks = False
    state_type = PDEState
    _uncompared = ("units",)

    def __init__(
        self,
        terminal: Callable[..., Any],
        source: Callable[..., Any] | None = None,
        *,
        start: Coefficient,
        horizon: float,
        sigma: Coefficient = 1.0,
        drift: Coefficient = 0.0,
        evaluation_size: int = 4096,
    ) -> None:
        self._state(terminal, source, start, horizon, sigma, drift, evaluation_size)
        floats = 3 * self.evaluation_size * self._diffusion.dim
        require_memory("evaluation_size", floats, "Lower it.")
        with np.errstate(all="ignore"):
            units = measure_units(self._diffusion, self._terminal, self._source, self.horizon)
        self._adopt(units, self._diffusion.noises)

    def _state(
        self, terminal: Any, source: Any, start: Any, horizon: float, sigma: Any, drift: Any,
        evaluation_size: int,
    ) -> None:  # fmt: skip
        self._terminal = UserFunction("terminal", terminal)
        self._source = None if source is None else Source(source)
        self._diffusion = Diffusion(start, drift, sigma)
        self.horizon = number("horizon", horizon, above=0)
        self.evaluation_size = whole_number("evaluation_size", evaluation_size, at_least=1)

    def _adopt(self, units: PathUnits, noises: int) -> None:
        self._units = units
        self.x, self.inputs, self.outputs = units.starts, units.starts.shape[1], noises
        self.scale = self.unit = units.spread**2

    def _z_units(self, steps: int) -> Array:
        return self._units.sizes(steps)[1:] / math.sqrt(self.horizon)

    def _settings(self) -> dict[str, Any]:
        return {
            "terminal": self._terminal,
            "source": self._source and self._source.function,
            **{name: getattr(self._diffusion, name) for name in ("start", "sigma", "drift")},
            "horizon": self.horizon,
            "evaluation_size": self.evaluation_size,
            "units": self._units,
            "noises": self.outputs,
        }

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "ParabolicPDE":
        pde = cls.__new__(cls)
        units, noises = settings.pop("units"), settings.pop("noises")
        pde._state(**settings)
        pde._adopt(units, noises)
        return pde

    @property
    def labels(self) -> NoReturn:  # type: ignore[override]
        raise ValueError("this needs labels, and a ParabolicPDE has none")

    def admit(self, problem: Problem, smoothing: float) -> None:
        if not isinstance(model := problem.model, DeepBSDE):
            raise TypeError(f"ParabolicPDE needs the model sf.DeepBSDE, not {model!r}")
        if model.steps < self._units.least_steps:
            raise ValueError(
                f"{model.steps} time steps cannot follow this drift or source, which changes too "
                f"fast with x or u; give DeepBSDE at least {self._units.least_steps} steps"
            )
        if problem.test is not None:
            raise ValueError("a ParabolicPDE's risk is already on paths of its own; leave test out")

    def _loss(self, network: Network, w: FloatArray, n: int) -> float:
        return Rollout(self, network, n).loss(w, np.random.default_rng(_EVALUATION_SEED))

    def risk(self, network: Network, w: FloatArray) -> float:
        return self._loss(network, w, self.evaluation_size)

    def quick_risk(self, network: Network, w: FloatArray) -> float:
        return self._loss(network, w, _QUICK_PATHS)

    def risk_gradient(self, network: Network, w: FloatArray) -> FloatArray:
        rollout = Rollout(self, network, self.evaluation_size)
        return rollout.gradient(w, np.random.default_rng(_EVALUATION_SEED), exact=True)[1]

    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Gradient:
        rollout = Rollout(self, network, batch or STREAM_BATCH)
        return lambda w, step: rollout.gradient(w, draws.at(step))

    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> NoReturn:
        raise ValueError("a ParabolicPDE offers no first_variation; see the state's gradient")

    def __repr__(self) -> str:
        source = self._source and self._source.function
        return f"ParabolicPDE({self._terminal!r}, {source!r}, d={self.inputs}, T={self.horizon:g})"
