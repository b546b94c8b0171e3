"""Driving mean-field layers in a row over threads, with a tape between the two passes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.activations import Identity, derives_slope
from spectralflow_kernels.layer import BAND, GRADIENT, INPUT_GRADIENT, TILE_UNIT, Scratch
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.stack import Ends, Layers, Tape, descend_chain, run_layers

from ..activations import Activation
from ..arrays import FloatArray, aligned_zeros, round_up
from ..checks import require_memory
from ..programs import SHORTEST_CALL, Script, joined
from ..threads import LONGEST_TASK, THREADS, available, schedule, together
from .packing import Packing
from .python_sweep import around
from .recipe import Recipe
from .tiling import Tiling, common_scratch

_TAPE_BYTES = 2**24
_NEAR_BYTES, _CACHED_BYTES = 2**20, 2**22  # of one thread's activations, in its own cache or any
_STREAMED_BYTES = 2**28  # of all the threads' activations, in memory
_LONG_TILE, _USUAL_TILE, _SHORT_TILE = 44 * TILE_UNIT, 8 * TILE_UNIT, 4 * TILE_UNIT
_STREAMED_ROWS = 48  # weights of a neuron, from which reading its activations beats computing them
_LEAST_ROWS = 8 * TILE_UNIT  # for each thread, to repay reading all the weights


def _tape(columns: int, dtype: np.dtype[Any], rows: int) -> Tape:
    values, cotangents = (aligned_zeros(rows * columns, dtype=dtype) for _ in range(2))
    return Tape(values, cotangents, rows)


class Stack:
    """Layers F(z) = scale·meanₖ aₖ·σ(bₖ·z + biasₖ) in a row, which if `residual` each add to z.

    Layer l reads slot l of a tape and writes the next. For each of the `batches`: write the inputs
    into `values`, call `forward`, write the derivatives of the summed loss into `cotangents`, and
    call `backward`.
    """

    def __init__(
        self,
        activation: Activation,
        packing: Packing,
        scales: Sequence[float],
        frozen: Collection[str],
        residual: bool,
    ) -> None:
        self._packing, last = packing, packing.layouts[-1].places["a"]
        self.widths = [own.places["b"].stop for own in packing.layouts] + [last.stop - last.start]
        self._columns = np.cumsum([0, *self.widths]).tolist()
        self._activation, self._frozen, self._scales = activation, frozen, scales
        self._residual = residual
        tilings, self._layers = self._tiled(None)
        depths = (part.depth or 1 for part in packing.structure.parts)
        self._seconds = sum(n * t.seconds_per_sample for n, t in zip(depths, tilings, strict=True))
        self._has_slopes = not derives_slope(type(activation.kernel(False)))
        # By thread. Bound methods would make cycles, and the arrays would outlive their use.
        self._scratches: dict[int, Scratch] = defaultdict(
            partial(common_scratch, tilings, 1, self._has_slopes)
        )
        plan = tilings[-1].plan(GRADIENT, 1.0)
        self._run = around(run_layers, activation, plan, self._scratches[0])
        self._gradients = aligned_zeros(THREADS, packing.size, dtype=packing.dtype)
        self._filled = 0  # how many of those rows hold a part of the gradient
        self._new_tape = partial(_tape, self._columns[-1], packing.dtype)
        self._tape = self._new_tape(0)

    @property
    def _in_python(self) -> bool:
        return isinstance(self._activation.kernel(False), Identity)

    def _tiled(self, samples: int | None) -> tuple[list[Tiling], Layers]:
        """A tiling for each part of the structure, and the layers as the kernels take them."""
        packing, seconds = self._packing, self._activation.seconds(False)
        plans: list[tuple[Any, ...]] = []
        factors, tilings = [], []
        for shapes, depth, suffix in packing.structure.parts:
            layout, in_python = packing.layouts[len(plans)], self._in_python
            tiling = Tiling(
                layout, seconds, in_python=in_python, to_inputs=True, whole=True, samples=samples
            )
            tilings.append(tiling)
            trains_inner = any(name + suffix not in self._frozen for name in shapes if name != "a")
            plan = tiling.plan(GRADIENT if trains_inner else INPUT_GRADIENT, 0.0)[:7]
            for scale in self._scales[len(plans) :][: depth or 1]:
                plans.append(plan)
                factors.append((scale / packing.neurons, scale * (depth or 1)))
        places = [
            (span.start, span.start + layout.used, *self._columns[index : index + 2])
            for index, (span, layout) in enumerate(zip(packing.spans, packing.layouts, strict=True))
        ]
        return tilings, Layers(np.array(plans), np.array(factors), np.array(places), self._residual)

    def batches(self, n: int) -> list[slice]:
        """Even slices of n samples, each short enough for the tape and for Ctrl-C."""
        fitting = _TAPE_BYTES / (2 * self._columns[-1] * self._packing.dtype.itemsize)
        most = max(available() * _LEAST_ROWS, min(fitting, 2 * LONGEST_TASK / self._seconds))
        count = max(1, int(np.ceil(n / most)))
        rows = max(1, n) if count == 1 else round_up(-(-n // count), TILE_UNIT)
        if rows > self._tape.rows:
            self._tape = self._new_tape(rows)
        return [slice(start, min(start + rows, n)) for start in range(0, n, rows)]

    def _slot(self, flat: FloatArray, n: int, slot: int) -> FloatArray:
        start, width = self._tape.rows * self._columns[slot], self.widths[slot]
        return flat[start : start + n * width].reshape(n, width)

    def values(self, n: int, slot: int) -> FloatArray:
        """A view with a row for each sample."""
        return self._slot(self._tape.values, n, slot)

    def cotangents(self, n: int, slot: int) -> FloatArray:
        return self._slot(self._tape.cotangents, n, slot)

    def _pass(self, w: FloatArray, n: int, weight: float, reaching: int, add: bool) -> None:
        """Threads share out the samples, and each has a gradient of its own."""
        depth, seconds = len(self._layers.plans), n * self._seconds * (1 if weight else 0.4)
        order = (depth - 1, -1, -1) if weight else (0, depth, 1)
        if weight and not add:
            self._filled = 0
        for parts in schedule(n, seconds, TILE_UNIT // 2):
            tasks = [
                partial(
                    self._run, self._layers, self._scratches[thread], w, self._tape, order,
                    part.indices(n)[:2], weight, reaching, self._gradients[thread],
                    thread < self._filled, 0,
                )
                for thread, part in enumerate(parts)
            ]  # fmt: skip
            together(*tasks)
            if weight:
                self._filled = max(self._filled, len(parts))

    def forward(self, w: FloatArray, n: int) -> None:
        self._pass(w, n, 0.0, 0, False)

    def backward(
        self, w: FloatArray, n: int, total: int, *, add: bool = False, reaching: int | None = None
    ) -> FloatArray:
        """The rows of the gradient of the mean over `total` samples, of which these are n.

        With `add` it includes the batches before. The layers from number `reaching` on write
        the cotangents of their inputs; by default none does.
        """
        self._pass(w, n, 1 / total, len(self._layers.plans) if reaching is None else reaching, add)
        return self._gradients[: self._filled]

    def _kept_tile(self, samples: int, threads: int) -> int | None:
        """How many samples a thread keeps the activations of, unless it is quicker to keep none.

        Every tile reads all the weights, so tiles are as long as the nearest fitting cache allows.
        """
        layouts = self._packing.layouts
        lines = sum(round_up(layout.panels, BAND) for layout in layouts)
        each = (1 + self._has_slopes) * lines * LINE_BYTES
        cached, streamed = _CACHED_BYTES // each, _STREAMED_BYTES // (threads * each)
        if min(samples, _USUAL_TILE) <= cached:
            most = max(_USUAL_TILE, _NEAR_BYTES // each)
        elif streamed >= 2 * _USUAL_TILE and max(own.rows for own in layouts) >= _STREAMED_ROWS:
            most = streamed
        elif cached >= _SHORT_TILE:
            most = _SHORT_TILE
        else:
            return None
        tiles = -(-samples // min(most, _LONG_TILE))
        tile = round_up(-(-samples // tiles), TILE_UNIT)
        require_memory("the activations", threads * tile * each / 8, "Use fewer neurons or layers.")
        return tile

    def recipe(self, ends: Ends, x: FloatArray, loss: int, labels: FloatArray) -> Recipe | None:
        """Both passes at once on a compiled loss, with a tile's activations kept between them."""
        rounds = schedule(len(x), len(x) * self._seconds, TILE_UNIT // 2, SHORTEST_CALL)
        if self._in_python or not (tile := self._kept_tile(rounds[0][0].stop, len(rounds[0]))):
            return None
        tilings, layers = self._tiled(tile)
        scratches = [
            common_scratch(tilings, len(layers.plans), self._has_slopes) for _ in rounds[0]
        ]
        tapes = [self._new_tape(tile) for _ in rounds[0]]
        outputs = aligned_zeros(len(tapes), 2, tile, labels.shape[1], dtype=x.dtype)
        descend = partial(descend_chain, *self._run.args)

        def script(w: FloatArray) -> Script:
            return joined([
                [
                    partial(
                        descend, layers, scratches[thread], w, tapes[thread], ends, outputs[thread],
                        x[part], loss, labels[part], 1 / len(x), self._gradients[thread], index > 0,
                    )
                    for thread, part in enumerate(parts)
                ]
                for index, parts in enumerate(rounds)
            ])  # fmt: skip

        return Recipe(script, self._gradients[: len(tapes)], len(x))
