"""Risks of a network, as averages over data or over a stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays import FloatArray
from ..data import Data, Stream
from ..losses import Loss
from ..randomness import Draws
from .batches import Batches, Epochs, Fresh
from .network import Network
from .parameters import in_precision
from .recipe import Recipe

if TYPE_CHECKING:
    from .problem import Problem

# From the packed parameters and the step's number to the risk and the rows of its gradient.
Gradient = Callable[[FloatArray, int], tuple[float, FloatArray]]
Batch = tuple[FloatArray, FloatArray]

STREAM_BATCH = 100


class Walkers(ABC):
    """Samples that persist from step to step. They ride at the end of a run's flat state."""

    @abstractmethod
    def start(self, w: FloatArray) -> FloatArray:
        """The first samples, flat and padded."""

    @abstractmethod
    def move(self, w: FloatArray, held: FloatArray, step: int) -> None:
        """Update the samples in place, after a step has led to w."""

    @abstractmethod
    def gradient(self, w: FloatArray, held: FloatArray) -> tuple[float, FloatArray]:
        """As a `Gradient`, on these samples."""


class Recorded:
    """A `Gradient` from a recipe, which reads the arrays of any `batches`."""

    def __init__(self, recipe: Recipe, batches: Batches | None = None) -> None:
        self.recipe, self.batches = recipe, batches

    def __call__(self, w: FloatArray, step: int) -> tuple[float, FloatArray]:
        if self.batches:
            self.batches.load(step)
        return self.recipe(w)


class Objective(ABC):
    inputs: int
    outputs: int
    loss: Loss
    scale: float  # the size of the terms that add up to the risk
    x: FloatArray  # typical inputs
    labels: FloatArray  # at those
    unit = 1.0  # the risk's natural unit, in which Adam measures gradients against its ε
    is_stream = False
    default_batch = STREAM_BATCH  # of a stream
    keeps_kinks = True  # whether a kink in the activation makes the gradient jump
    state_type: ClassVar[Any] = None  # a subclass of `NetworkState` with members of its own

    @abstractmethod
    def risk(self, network: Network, w: FloatArray) -> float: ...

    def admit(self, problem: "Problem", smoothing: float) -> None:  # noqa: B027
        """Refuse a model or an option that this objective cannot serve."""

    def quick_risk(self, network: Network, w: FloatArray) -> float:
        """An estimate that is cheap, and the same function of w at each call."""
        return self.risk(network, w)

    @abstractmethod
    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> FloatArray:
        """δR/δρ at each neuron of `probes`, whose packed parameters are `at`."""

    @abstractmethod
    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Gradient | Walkers: ...


class SampleObjective(Objective):
    """The mean loss over a table of samples, which for a stream is its fixed evaluation draw."""

    def __init__(self, source: Data | Stream, like: Objective | None = None) -> None:
        self._stream = source if isinstance(source, Stream) else None
        self.is_stream = self._stream is not None
        data = source.evaluation if isinstance(source, Stream) else source
        self.loss = like.loss if like else data.loss
        self.x = data.x.reshape(len(data.x), -1)
        self.labels = self.loss.labels(data.y, like.outputs if like else None)
        self.inputs, self.outputs = self.x.shape[1], self.loss.output_count(self.labels)
        # Labels that are all 0 set no size, which leaves that of the default initial law.
        self.scale = float(np.mean(self.labels**2)) * self.labels.shape[1] or 1.0

    def _table(self, dtype: np.dtype[Any], every: int = 1) -> Batch:
        x, labels = (np.ascontiguousarray(part[::every]) for part in (self.x, self.labels))
        return in_precision("x", x, dtype), in_precision("y", labels, dtype)

    def risk(self, network: Network, w: FloatArray, every: int = 1) -> float:
        x, labels = self._table(w.dtype, every)
        return self.loss.apply(network.forward(w, x), labels)[0] / len(x)

    def quick_risk(self, network: Network, w: FloatArray) -> float:
        return self.risk(network, w, every=1 + len(self.x) // 512)

    def first_variation(
        self, network: Network, w: FloatArray, probes: Network, at: FloatArray
    ) -> FloatArray:
        x, labels = self._table(w.dtype)
        return network.responses(
            w, x, self.loss.apply(network.forward(w, x), labels)[1], probes, at
        )

    def gradient(self, network: Network, batch: int | None, draws: Draws) -> Gradient:
        dtype = network.packing.dtype
        if self._stream is not None:
            sizes = batch or STREAM_BATCH, self.inputs, self.labels.shape[1]
            batches: Batches = Fresh(self._stream, self.loss, draws, *sizes, dtype)
        elif batch is None or batch >= len(self.x):
            whole = *self._table(dtype), self.loss
            if stored := network.stored(*whole):
                return stored
            if recipe := network.recipe(*whole):
                return Recorded(recipe)
            on_all = network.gradient_on(*whole)
            return lambda w, step: on_all(w)
        else:
            batches = Epochs(*self._table(dtype), batch, draws)
        may_go_stale = self.is_stream and network.traces  # the sampler runs between any two steps
        if not may_go_stale and (recipe := network.recipe(batches.x, batches.labels, self.loss)):
            return Recorded(recipe, batches)
        on_loaded = network.gradient_on(batches.x, batches.labels, self.loss)

        def on_batch(w: FloatArray, step: int) -> tuple[float, FloatArray]:
            batches.load(step)
            return on_loaded(w)

        return on_batch
