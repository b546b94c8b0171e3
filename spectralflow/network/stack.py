"""Driving mean-field layers in a row over threads, with a tape between the two passes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.activations import Identity, derives_slope
from spectralflow_kernels.layer import (
    BAND,
    GRADIENT,
    INPUT_GRADIENT,
    TILE_UNIT,
    Scratch,
)
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.stack import Ends, Layers, Tape, descend_chain, run_layers

from ..activations import Activation
from ..arrays import FloatArray, aligned_zeros, round_up
from ..programs import SHORTEST_CALL, Script, joined
from ..threads import LONGEST_TASK, THREADS, available, schedule, together
from .packing import Packing
from .python_sweep import around
from .recipe import Recipe
from .tiling import Tiling, common_scratch

_TAPE_BYTES = 2**24
_KEPT_BYTES = 2**22  # of one thread's activations; beyond it, computing them again is quicker
_KEPT_TILES = 8 * TILE_UNIT, 4 * TILE_UNIT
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
        kernel = activation.kernel(False)
        in_python = isinstance(kernel, Identity)
        has_slopes = not derives_slope(type(kernel))
        lines = sum(round_up(layout.panels, BAND) for layout in packing.layouts)
        fitting = _KEPT_BYTES / ((1 + has_slopes) * lines * LINE_BYTES)
        tiles = () if in_python else _KEPT_TILES
        self._kept = next((tile for tile in tiles if tile <= fitting), None)

        plans: list[tuple[Any, ...]] = []
        factors, self._tilings, self._seconds = [], [], 0.0
        for shapes, depth, suffix in packing.structure.parts:
            tiling = Tiling(
                packing.layouts[len(plans)],
                activation.seconds(False),
                in_python=in_python,
                to_inputs=True,
                whole=True,
                samples=self._kept,
            )
            trains_inner = any(name + suffix not in frozen for name in shapes if name != "a")
            self._tilings.append(tiling)
            self._seconds += (depth or 1) * tiling.seconds_per_sample
            for _ in range(depth or 1):
                scale = scales[len(plans)]
                plans.append(tiling.plan(GRADIENT if trains_inner else INPUT_GRADIENT, 0.0)[:7])
                factors.append((scale / packing.neurons, scale * (depth or 1)))
        places = [
            (span.start, span.start + layout.used, *self._columns[index : index + 2])
            for index, (span, layout) in enumerate(zip(packing.spans, packing.layouts, strict=True))
        ]
        self._layers = Layers(np.array(plans), np.array(factors), np.array(places), residual)
        shares = len(plans) if self._kept else 1
        # By thread. Bound methods would make cycles, and the arrays would outlive their use.
        self._scratches: dict[int, Scratch] = defaultdict(
            partial(common_scratch, self._tilings, shares, has_slopes)
        )
        self._run = around(run_layers, activation, tiling.plan(GRADIENT, 1.0), self._scratches[0])
        self._gradients = aligned_zeros(THREADS, packing.size, dtype=packing.dtype)
        self._filled = 0  # how many of those rows hold a part of the gradient
        self._new_tape = partial(_tape, self._columns[-1], packing.dtype)
        self._tape = self._new_tape(0)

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

    def recipe(self, ends: Ends, x: FloatArray, loss: int, labels: FloatArray) -> Recipe | None:
        """Both passes at once on a compiled loss, if a tile's activations stay in the cache."""
        if not self._kept:
            return None
        rounds = schedule(len(x), len(x) * self._seconds, TILE_UNIT // 2, SHORTEST_CALL)
        tapes = [self._new_tape(self._kept) for _ in rounds[0]]
        outputs = aligned_zeros(len(tapes), 2, self._kept, labels.shape[1], dtype=x.dtype)

        descend = partial(descend_chain, *self._run.args)

        def script(w: FloatArray) -> Script:
            return joined([
                [
                    partial(
                        descend, self._layers, self._scratches[thread], w,
                        tapes[thread], ends, outputs[thread], x[part], loss, labels[part],
                        1 / len(x), self._gradients[thread], index > 0,
                    )
                    for thread, part in enumerate(parts)
                ]
                for index, parts in enumerate(rounds)
            ])  # fmt: skip

        return Recipe(script, self._gradients[: len(tapes)], len(x))
