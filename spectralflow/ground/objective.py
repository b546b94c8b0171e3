"""The ground state of −c·Δ + U by variational Monte Carlo: the paper's section 3.3."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, FloatArray, padded_size
from ..checks import (
    UserFunction,
    number,
    real_vector,
    require_memory,
    whole_number,
)
from ..losses import LOSSES
from ..network.network import Network
from ..network.objectives import Objective, Walkers
from ..network.problem import Problem
from ..randomness import EVALUATION, Draws, new_key
from ..storable import Storable
from .envelope import Envelope, Gaussian
from .exponent import Exponent, Moves, Survey
from .state import WaveState
from .wave import Wave, evaluation_draws
from .wells import Landscape


class GroundState(Objective, Storable):
    """R = ∫φ·(−c·Δφ + U·φ)/∫φ², the paper's (23), for φ = envelope·exp(f).

    Args:
        potential: U, a confining NumPy function from n points to n values.
        dim: The dimension of space.
        c: The factor of the Laplacian, ħ²/2m.
        centre, width: The mean and standard deviation of a Gaussian envelope², each one number
            or one for each axis. Without them, the envelope is fitted to the potential's wells.
        evaluation_size: The number of local energies that a state's `risk` averages.
    """

    outputs = 1
    loss = LOSSES["squared"]
    is_stream = True
    default_batch = 1024
    state_type = WaveState
    _uncompared = ("envelope",)

    def __init__(
        self,
        potential: Callable[..., Any],
        dim: int,
        *,
        c: float = 1.0,
        centre: ArrayLike | None = None,
        width: ArrayLike | None = None,
        evaluation_size: int = 2**16,
    ) -> None:
        self._keep(potential, dim, c, centre, width, evaluation_size)
        landscape = Landscape(self._potential, self.inputs, self.c)
        if self._width is None:
            if centre is not None:
                raise ValueError("centre needs a width too; give both or neither")
            self._envelope = landscape.envelope()
        else:
            middle = np.zeros(self.inputs) if self._centre is None else self._centre
            landscape.require_confining(given := Gaussian(middle, np.eye(self.inputs), self._width))
            self._envelope = Envelope.single(given)

    def _keep(
        self,
        potential: Callable[..., Any],
        dim: int,
        c: float,
        centre: ArrayLike | None,
        width: ArrayLike | None,
        evaluation_size: int,
    ) -> None:
        self._potential = UserFunction("potential", potential)
        self.dim = self.inputs = whole_number("dim", dim, at_least=1)
        require_memory(f"dim={self.dim:,}", 32 * self.dim**2, "Lower it.")
        self.c = number("c", c, above=0)
        self._centre, self._width = _per_axis("centre", centre, dim), _per_axis("width", width, dim)
        if self._width is not None:
            number("width", self._width.min(), above=0)
        self.evaluation_size = whole_number("evaluation_size", evaluation_size, at_least=1000)

    def _settings(self) -> dict[str, Any]:
        names = "potential", "centre", "width", "envelope"
        private = {name: getattr(self, f"_{name}") for name in names}
        return private | {"dim": self.dim, "c": self.c, "evaluation_size": self.evaluation_size}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "GroundState":
        loaded = cls.__new__(cls)
        loaded._envelope = settings.pop("envelope")
        loaded._keep(**settings)
        return loaded

    @cached_property
    def scale(self) -> float:  # type: ignore[override]
        return self._envelope.kinetic(self.c)

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        return self.scale

    @cached_property
    def x(self) -> FloatArray:  # type: ignore[override]
        return self._envelope.draw(Draws(0, EVALUATION).at(0), 1024)

    @property
    def labels(self) -> NoReturn:  # type: ignore[override]
        raise ValueError("a GroundState has no target function to measure the error against")

    def admit(self, problem: Problem, smoothing: float) -> None:
        model = problem.model
        if problem.test is not None:
            raise ValueError("a GroundState's risk is already on fresh samples; leave test out")
        is_smoothed = smoothing and getattr(model, "bias", True)  # or else a kink stays at 0
        if model.has_kink is None or (model.has_kink and not is_smoothed):
            raise ValueError(
                f"a GroundState needs the network's second derivative, and {model!r} "
                f"{'has' if model.has_kink else 'may have'} a kink. Use a smooth activation such "
                'as "tanh", or SmoothedParticles with a bias.'
            )

    def _wave(self, network: Network, walkers: int = 0) -> Wave:
        exponent = Exponent.of(network, self._envelope, self.c, walkers)
        return Wave(exponent, self._envelope, self._potential)

    def risk(self, network: Network, w: FloatArray) -> float:
        return self._wave(network).estimate(w, self.evaluation_size).energy

    def quick_risk(self, network: Network, w: FloatArray) -> float:
        """How far φ is from an eigenfunction, since the energy has no natural zero."""
        wave, z = self._wave(network), self.x.astype(w.dtype)
        wave.move(w, z, Draws(0, EVALUATION).at(1), 4)
        return wave.cotangents(w, z, self.scale)[1]

    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> FloatArray:
        wave = self._wave(network)
        z = wave.sample(w, evaluation_draws(w), self.evaluation_size)
        cotangents = wave.cotangents(w, z, self.scale)[0]
        return network.responses(w, *wave.exponent.on_images(z, cotangents), probes, at)

    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Walkers:
        count = whole_number("batch", batch or self.default_batch, at_least=2)
        require_memory(f"batch={count:,}", 16 * count * (self.inputs + 2), "Lower it.")
        return _Ensemble(self._wave(network, count), (count, self.inputs), draws, self.scale)

    def __repr__(self) -> str:
        return f"GroundState({self._potential!r}, {self.dim}, c={self.c:g})"


class _Ensemble(Walkers):
    """Each walker takes one Metropolis step on |φ|² after each step of the parameters."""

    def __init__(self, wave: Wave, shape: tuple[int, int], draws: Draws, scale: float) -> None:
        self._wave, self._shape, self._draws, self._scale = wave, shape, draws, scale
        self._size, self._key = math.prod(shape), new_key(draws.at(1))
        self._cotangents = np.empty(shape[0])
        # A move finds all that the gradient after it needs, which is kept with its parameters.
        self._moved: tuple[bytes, Survey] | None = None

    def start(self, w: FloatArray) -> FloatArray:
        z = self._wave.sample(w, self._draws.at(0), self._shape[0])
        return np.pad(z.ravel(), (0, padded_size(z.size) - z.size))

    def move(self, w: FloatArray, held: FloatArray, step: int) -> None:
        z = held[: self._size].reshape(self._shape)
        self._moved = w.tobytes(), self._wave.exponent.survey(w, z, Moves(self._key, step, 1))

    def gradient(self, w: FloatArray, held: FloatArray) -> tuple[float, FloatArray]:
        z, wave = held[: self._size].reshape(self._shape), self._wave
        moved, self._moved = self._moved, None
        if moved and moved[0] == w.tobytes():
            survey = moved[1]
        else:
            survey = wave.exponent.survey(w, z, Moves())
        roughness = wave.write_cotangents(survey, self._scale, self._cotangents)
        return roughness, wave.exponent.pullback(w, z, self._cotangents)


def _per_axis(name: str, given: ArrayLike | None, dim: int) -> Array | None:
    if given is None:
        return None
    if len(values := real_vector(name, given)) not in (1, dim):
        raise ValueError(f"{name} must be one number, or {dim} of them, not {len(values)}")
    return values * np.ones(int(dim))
