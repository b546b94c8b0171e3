"""Driving several mean-field layers over threads, with a tape between the two passes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spectralflow_kernels.activations import Identity, derives_slope
from spectralflow_kernels.layer import (
    BAND,
    GRADIENT,
    INPUT_GRADIENT,
    OUTER_GRADIENT,
    TILE_UNIT,
    Scratch,
)
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.stack import Compiled, Ends, Layers, Tape, descend_chain, run_layers

from ..activations import Activation
from ..arrays import FloatArray, aligned_zeros, round_up
from ..programs import SHORTEST_CALL, Script, joined
from ..threads import LONGEST_TASK, THREADS, available, schedule, together
from .packing import Packing
from .python_sweep import PythonSweep
from .recipe import Recipe
from .tiling import Tiling

_TAPE_BYTES = 2**24
_KEPT_BYTES = 2**22  # of one thread's activations; beyond it, computing them again is quicker
_KEPT_TILES = 8 * TILE_UNIT, 4 * TILE_UNIT
_LEAST_ROWS = 8 * TILE_UNIT  # for each thread, to repay reading all the weights


class Wiring(NamedTuple):
    """The widths of the tape's slots, and which of them each layer reads and writes."""

    widths: Sequence[int]
    sources: Sequence[int]
    targets: Sequence[int]
    in_a_row: bool = False  # only then is there room for the cotangents of the inputs
    residual: bool = False  # each layer's input is added to its output


def _scratch(tilings: list[Tiling], shares: int, has_slopes: bool) -> Scratch:
    """Enough for any of the layers, or for this many to keep their activations."""
    each = zip(*(tiling.scratch() for tiling in tilings), strict=True)
    arrays: dict[str, Any] = Scratch(*(max(sizes, key=np.size) for sizes in each))._asdict()
    for name in "values", "outer", "inner", *["slopes"] * has_slopes:
        arrays[name] = aligned_zeros(shares * arrays[name].size, dtype=arrays[name].dtype)
    if not has_slopes:  # the kernel reads them, but neither writes nor uses them
        arrays["slopes"] = arrays["values"]
    return Scratch(**arrays)


def _tape(columns: int, dtype: np.dtype[Any], rows: int) -> Tape:
    values, cotangents = (aligned_zeros(rows * columns, dtype=dtype) for _ in range(2))
    return Tape(values, cotangents, rows)


class Stack:
    """Layers F(z) = scale·meanₖ aₖ·σ(bₖ·z + biasₖ), either in a row or each with its own input.

    For each of the `batches`: write the inputs into `values`, call `forward`, write the
    derivatives of the summed loss into `cotangents`, and call `backward`.
    """

    def __init__(
        self,
        activation: Activation,
        packing: Packing,
        wiring: Wiring,
        scales: Sequence[float],
        frozen: Collection[str] = (),
    ) -> None:
        self._packing, self._widths = packing, wiring.widths
        self._columns = np.cumsum([0, *wiring.widths]).tolist()
        self._in_a_row = wiring.in_a_row
        kernel = activation.kernel(False)
        in_python = isinstance(kernel, Identity)
        has_slopes = not derives_slope(type(kernel))
        lines = sum(round_up(layout.panels, BAND) for layout in packing.layouts)
        fitting = _KEPT_BYTES / ((1 + has_slopes) * lines * LINE_BYTES)
        tiles = _KEPT_TILES if self._in_a_row and not in_python else ()
        self._kept = next((tile for tile in tiles if tile <= fitting), None)

        plans: list[tuple[Any, ...]] = []
        factors, self._tilings, self._seconds = [], [], 0.0
        for shapes, depth, suffix in packing.structure.parts:
            tiling = Tiling(
                packing.layouts[len(plans)],
                activation.seconds(False),
                in_python=in_python,
                to_inputs=self._in_a_row,
                whole=True,
                samples=self._kept,
            )
            trains_inner = any(name + suffix not in frozen for name in shapes if name != "a")
            least = INPUT_GRADIENT if self._in_a_row else OUTER_GRADIENT
            self._tilings.append(tiling)
            self._seconds += (depth or 1) * tiling.seconds_per_sample
            for _ in range(depth or 1):
                scale = scales[len(plans)]
                plans.append(tiling.plan(GRADIENT if trains_inner else least, 0.0)[:7])
                factors.append((scale / packing.neurons, scale * (depth or 1)))
        places = [
            (span.start, span.start + layout.used, self._columns[source], self._columns[target])
            for span, layout, source, target in zip(
                packing.spans, packing.layouts, wiring.sources, wiring.targets, strict=True
            )
        ]
        self._layers = Layers(np.array(plans), np.array(factors), np.array(places), wiring.residual)
        shares = len(plans) if self._kept else 1
        # By thread. Bound methods would make cycles, and the arrays would outlive their use.
        self._scratches: dict[int, Scratch] = defaultdict(
            partial(_scratch, self._tilings, shares, has_slopes)
        )
        run: Any = run_layers
        if in_python:
            self._run = partial(run.py_func, PythonSweep(activation))
        else:
            self._kernel = Compiled.of(kernel, tiling.plan(GRADIENT, 1.0), self._scratches[0])
            self._run = partial(run, self._kernel)
        copies = THREADS if self._in_a_row else 1
        self._gradients = aligned_zeros(copies, packing.size, dtype=packing.dtype)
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

    @property
    def rows(self) -> int:
        """How many samples the tape has room for. Views of that many are contiguous."""
        return self._tape.rows

    def _slots(self, flat: FloatArray, n: int, first: int, count: int) -> FloatArray:
        rows, columns = self._tape.rows, self._columns
        block = flat[rows * columns[first] : rows * columns[first + count]]
        return block.reshape(count, rows, self._widths[first])[:, :n]

    def values(self, n: int, first: int, count: int = 1) -> FloatArray:
        """A view of `count` slots of one width, with shape (count, n, width)."""
        return self._slots(self._tape.values, n, first, count)

    def cotangents(self, n: int, first: int, count: int = 1) -> FloatArray:
        return self._slots(self._tape.cotangents, n, first, count)

    def _pass(self, w: FloatArray, n: int, weight: float, reaching: int, add: bool) -> None:
        """Threads share layers in a row by samples, each with a gradient; others by layers."""
        depth, seconds = len(self._layers.plans), n * self._seconds * (1 if weight else 0.4)
        if weight and not add:
            self._filled = 0

        def task(thread: int, part: slice) -> Callable[[], None]:
            if self._in_a_row:
                order = (depth - 1, -1, -1) if weight else (0, depth, 1)
                samples, row, adds = part.indices(n)[:2], thread, thread < self._filled
            else:
                order, samples, row, adds = part.indices(depth), (0, n), 0, add
            if weight:
                self._filled = max(self._filled, row + 1)
            return partial(
                self._run, self._layers, self._scratches[thread], w, self._tape, order, samples,
                weight, reaching, self._gradients[row], adds, 0,
            )  # fmt: skip

        size, unit = (n, TILE_UNIT // 2) if self._in_a_row else (depth, 1)
        for parts in schedule(size, seconds, unit):
            together(*[task(thread, part) for thread, part in enumerate(parts)])

    def forward(self, w: FloatArray, n: int) -> None:
        self._pass(w, n, 0.0, 0, False)

    def backward(
        self, w: FloatArray, n: int, total: int, *, add: bool = False, reaching: int | None = None
    ) -> FloatArray:
        """The rows of the gradient of the mean over `total` samples, of which these are n.

        With `add` it includes the batches before. Layers in a row from number `reaching` on write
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

        def script(w: FloatArray) -> Script:
            return joined([
                [
                    partial(
                        descend_chain, self._kernel, self._layers, self._scratches[thread], w,
                        tapes[thread], ends, outputs[thread], x[part], loss, labels[part],
                        1 / len(x), self._gradients[thread], index > 0,
                    )
                    for thread, part in enumerate(parts)
                ]
                for index, parts in enumerate(rounds)
            ])  # fmt: skip

        return Recipe(script, self._gradients[: len(tapes)], len(x))
