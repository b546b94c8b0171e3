"""Fixed ReLU features with one output, kept as their signs."""

from functools import partial

import numpy as np

from spectralflow_kernels.activations import Relu
from spectralflow_kernels.losses import GIVEN, apply_loss
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.relu_layer import GROUP, GROUPS, SUBSETS
from spectralflow_kernels.relu_signs import SET, TILE, Signs, find_signs, sum_features

from ..arrays import FloatArray, aligned_zeros, round_up
from ..checks import require_memory
from ..losses import Loss
from ..programs import JOIN, SHORTEST_CALL, Script, joined
from ..threads import schedule, together
from .layer import Layer
from .recipe import Recipe
from .stored import CACHED_BYTES, LARGEST_BYTES, StoredFeatures, table_bytes

_FEWEST = 512  # samples or neurons, to repay filling the tables
_SHALLOW = 16  # inner weights in a neuron; with more, Φ is as quick to read from memory
_SECONDS_PER_CODE = 2e-9  # for each line


class _Direction:
    """Sums over the sources, for the first `count` targets."""

    def __init__(self, sources: FloatArray, targets: FloatArray, count: int, lanes: int) -> None:
        codes = np.zeros((len(sources) // SET, count), np.int64)
        self._signs = Signs(sources, targets, codes)
        seconds = _SECONDS_PER_CODE * codes.size * sources.shape[1] / lanes
        self._rounds = [
            [part.indices(count)[:2] for part in parts]
            for parts in schedule(count, seconds, SET, SHORTEST_CALL)
        ]
        self._zeros = zeros = partial(aligned_zeros, dtype=sources.dtype)
        self._rooms = [
            (zeros(GROUPS * SUBSETS * lanes), zeros(TILE * lanes)) for _ in self._rounds[0]
        ]

    def fill(self) -> None:
        sources, targets, codes = self._signs
        signs = Signs(sources, targets, codes.view(np.uint8))
        find = partial(find_signs, multiply_address(sources.dtype), signs)
        for ranges in self._rounds:
            together(
                *[partial(find, self._zeros(SET + sources.shape[1], SET), *own) for own in ranges]
            )

    def script(self, weights: FloatArray, factor: float, out: FloatArray) -> Script:
        call = partial(sum_features, self._signs, factor, out)
        shares = (zip(self._rooms, ranges, strict=False) for ranges in self._rounds)
        return joined(
            [[partial(call, *room, *own, weights) for room, own in row] for row in shares]
        )


class ReluSigns(StoredFeatures):
    def __init__(self, layer: Layer, x: FloatArray, labels: FloatArray, loss: Loss) -> None:
        super().__init__(layer, ["a"], x)
        self._layout, (n, inputs), m = layer.layout, x.shape, layer.layout.neurons
        lanes, zeros = layer.layout.lanes, partial(aligned_zeros, dtype=x.dtype)
        width = round_up(layer.layout.places["a"].start, lanes)
        floats = _code_bytes(n, m) / 8 + (n + m) * width + 20 * layer.packing.size
        require_memory("the features' signs", floats, "Use fewer neurons, or give a batch.")
        samples, self._neurons = zeros(round_up(n, SET), width), zeros(round_up(m, SET), width)
        samples[:n, :inputs], samples[:n, inputs : inputs + 1] = x, 1  # which meets any bias
        forward = _Direction(self._neurons, samples, n, lanes)
        backward = _Direction(samples, self._neurons, m, lanes)
        self._directions, scale = (forward, backward), layer.scale
        outputs, slopes, parts = zeros(n), zeros(n), zeros(1, self.entries.size)

        def script(w: FloatArray) -> Script:
            risk = partial(apply_loss, loss.code, outputs[:, None], labels, 1.0, slopes)
            pullback = backward.script(slopes, scale / n, parts[0])
            return [*forward.script(w[:m], scale / m, outputs), *JOIN, [risk], *JOIN, *pullback]

        self.recipe: Recipe = Recipe(script, parts, n)

    @staticmethod
    def suits(layer: Layer, x: FloatArray, loss: Loss) -> bool:
        layout, n = layer.layout, len(x)
        is_shallow = layout.places["a"].start <= _SHALLOW
        return (
            isinstance(layer.activation.kernel(layer.smoothing > 0), Relu)
            and layer.outputs == 1
            and loss.code != GIVEN
            and min(n, layout.neurons) >= _FEWEST
            and _code_bytes(n, layout.neurons) <= LARGEST_BYTES
            and table_bytes(layer, ["a"], n) > (CACHED_BYTES if is_shallow else LARGEST_BYTES)
        )

    def fill(self, w: FloatArray) -> None:
        layout = self._layout
        for name in {"b", "bias"} & layout.places.keys():
            self._neurons[: layout.neurons, layout.places[name]] = layout.matrix(w, name)
        for direction in self._directions:
            direction.fill()

    def __call__(self, entries: FloatArray, step: int) -> tuple[float, FloatArray]:
        return self.recipe(entries)


def _code_bytes(samples: int, neurons: int) -> int:
    return 2 * samples * neurons // GROUP
