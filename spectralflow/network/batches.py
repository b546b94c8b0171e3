"""The samples of each step: fresh from a stream, or the next of an epoch."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from spectralflow_kernels.batches import STEP, take_batch

from ..arrays import FloatArray
from ..checks import require_memory
from ..data import Stream
from ..losses import Loss
from ..programs import Calls, make
from ..randomness import Draws, new_key


class Batches(ABC):
    """`x` and `labels` get the next batch each time that the calls `fetch` are made."""

    def __init__(self, size: int, inputs: int, columns: int, dtype: np.dtype[np.floating]) -> None:
        require_memory(f"batch={size:,}", 3 * size * (inputs + columns), "Lower it.")
        self.x, self.labels = (np.empty((size, width), dtype) for width in (inputs, columns))
        self.fetch: Calls = []

    @abstractmethod
    def plan(self, step: int, count: int) -> int:
        """Make this step's batch the next. Returns how many may be fetched, from 1 to `count`."""

    def load(self, step: int) -> None:
        self.plan(step, 1)
        make(self.fetch)


class Fresh(Batches):
    def __init__(
        self, stream: Stream, loss: Loss, draws: Draws, size: int, inputs: int, columns: int,
        dtype: np.dtype[np.floating],
    ) -> None:  # fmt: skip
        super().__init__(size, inputs, columns, dtype)
        self._stream, self._loss, self._draws = stream, loss, draws
        self._step: int | None = None

    def plan(self, step: int, count: int) -> int:
        if step != self._step:  # a step's stages share one batch
            size, columns = self.labels.shape
            x, y = self._stream.draw(self._draws.at(step), size)
            x, labels = x.reshape(size, -1), self._loss.labels(y, columns)
            if (x.shape, labels.shape) != (self.x.shape, self.labels.shape):
                raise ValueError(f"the sampler changed its shapes, to {x.shape} and {y.shape}")
            self._step = None  # in case of Ctrl-C
            self.x[:], self.labels[:], self._step = x, labels, step
        return 1


class Epochs(Batches):
    """Each epoch goes through a new permutation, leaving out what does not fill a batch."""

    def __init__(self, x: FloatArray, labels: FloatArray, size: int, draws: Draws) -> None:
        super().__init__(size, x.shape[1], labels.shape[1], x.dtype)
        self._position, order = np.array([0, -1]), np.zeros(len(x), np.int64)
        arrays = self._position, order, (x, labels), (self.x, self.labels)
        self.fetch = [partial(take_batch, new_key(draws.at(0)), *arrays)]

    def plan(self, step: int, count: int) -> int:
        self._position[STEP] = step
        return count
