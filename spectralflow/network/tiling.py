"""How a layer's work is cut to fit the caches, and the work arrays that go with that."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels.layer import BAND, COLUMNS, TILE_UNIT, Plan, Scratch
from spectralflow_kernels.product import multiply_address
from spectralflow_kernels.relu_layer import GROUP, GROUPS, SUBSETS

from ..arrays import aligned_zeros, round_up
from ..checks import require_memory
from ..programs import SHORTEST_CALL
from ..threads import schedule
from .layout import Layout

_CACHED_BYTES = 6 * 2**20  # of one thread's activations; beyond it, recomputing them is quicker
_KEPT_BYTES = 2**20  # of them, to repay a call of a loss in Python
_CHUNK_BYTES = 2**17  # of the weights that one call then works on
_CHEAP_DEPTH = 40  # the most weights per neuron for which that holds
_FEW_SAMPLES = 512  # up to which moving all the weights between cores is a notable cost


class Tiling:
    """`by_tables` is for the kernel of `relu_layer`, and `in_python` for a user's activation.

    With `to_inputs` there is room for the gradient in x. With `whole`, each call of the kernel
    takes all the neurons. `samples` fixes the tile.
    """

    def __init__(
        self,
        layout: Layout,
        activation_seconds: float,
        *,
        in_python: bool,
        by_tables: bool = False,
        to_inputs: bool = False,
        whole: bool = False,
        samples: int | None = None,
    ) -> None:
        self._layout, self._by_tables, self._to_inputs = layout, by_tables, to_inputs
        inner, depth = layout.places["a"].start, layout.places["a"].stop
        bytes_per_sample = 2 * layout.neurons * layout.dtype.itemsize

        # A tile should repay reading the weights and their gradient, and stay in cache.
        if samples:
            self.samples = samples
        elif by_tables:
            self.samples = 4 * GROUP * GROUPS
        elif in_python or layout.neurons < 256 or depth > 64:
            self.samples = 8 * TILE_UNIT
        elif depth > 24 or 5 * TILE_UNIT * bytes_per_sample <= _CACHED_BYTES:
            self.samples = 5 * TILE_UNIT
        else:
            self.samples = 2 * TILE_UNIT
        even_share = math.ceil(inner / math.ceil(inner / COLUMNS))
        self.columns = round_up(even_share, layout.lanes if by_tables else 1)

        fits = self.samples * bytes_per_sample <= _CACHED_BYTES
        self.takes_all_neurons = whole or by_tables or fits or depth > _CHEAP_DEPTH
        panel_bytes = layout.rows * layout.lanes * layout.dtype.itemsize
        self.panels = (
            layout.panels if self.takes_all_neurons else round_up(_CHUNK_BYTES // panel_bytes, BAND)
        )
        per_panel = 4.5e-10 * (depth + 6) if by_tables else 7e-10 * depth + 8 * activation_seconds
        self.seconds_per_sample = layout.panels * per_panel

    def shares(self, n: int) -> list[slice]:
        """The weights of each thread, if n samples are better shared out by neurons; else none."""
        layout = self._layout
        outputs = layout.places["a"].stop - layout.places["a"].start
        band = BAND * layout.rows * layout.lanes
        parts, *later = schedule(layout.used, n * self.seconds_per_sample, band, SHORTEST_CALL)
        is_even = parts[0].stop * len(parts) < 1.15 * layout.used
        pays = n <= _FEW_SAMPLES and 4 * n * outputs < layout.used
        if later or len(parts) == 1 or not (is_even and pays):
            return []
        return [*parts[:-1], slice(parts[-1].start, layout.size)]

    def of_share(self, share: slice, n: int, *, single: bool = False) -> "Tiling":
        """With tables there is a `single` tile, as each call ends with a pass over the gradient."""
        layout = replace(self._layout, neurons=(share.stop - share.start) // self._layout.rows)
        samples = round_up(n, GROUP * GROUPS) if self._by_tables or single else self.samples
        return Tiling(
            layout, 0.0, in_python=False, by_tables=self._by_tables, whole=True, samples=samples
        )

    def in_single_tiles(self, n: int, threads: int) -> tuple["Tiling", list[list[slice]]]:
        """Rounds of even slices of n samples, and a tiling that takes each slice as one tile."""
        layout = self._layout
        most = max(self.samples, _KEPT_BYTES // (layout.neurons * layout.dtype.itemsize))
        count = threads * math.ceil(n / (threads * most))
        step = round_up(math.ceil(n / count), TILE_UNIT // 2)
        parts = [slice(start, start + step) for start in range(0, n, step)]
        tiling = self.of_share(slice(0, layout.used), step, single=True)
        return tiling, [parts[first : first + threads] for first in range(0, len(parts), threads)]

    def plan(self, level: int, output_factor: float, cotangent_factor: float = 1.0) -> Plan:
        places = self._layout.places
        return Plan(
            inputs=places["b"].stop,
            inner=places["a"].start,
            outputs=places["a"].stop - places["a"].start,
            rows=self._layout.rows,
            tile=self.samples,
            columns=self.columns,
            level=level,
            bare=False,
            variance=0.0,
            output_factor=output_factor,
            cotangent_factor=cotangent_factor,
        )

    def scratch(self) -> Scratch:
        layout, tile, by_tables = self._layout, self.samples, self._by_tables
        lanes, inner = layout.lanes, layout.places["a"].start
        neurons, outputs = round_up(self.panels, BAND) * lanes, layout.places["a"].stop - inner
        input_width = round_up(layout.places["b"].stop, lanes) if self._to_inputs else 0
        floats = 4 * tile * neurons * layout.dtype.itemsize / 8  # values, slopes, and their copies
        if not by_tables:
            require_memory(f"the activations of {layout.neurons:,} neurons", floats, "Use fewer.")
        zeros = partial(aligned_zeros, dtype=layout.dtype)
        return Scratch(
            inputs=zeros(tile * self.columns),
            constants=zeros(2 * BAND * tile * lanes),
            values=zeros(0 if by_tables and inner <= self.columns else tile * neurons),
            slopes=zeros(neurons * (round_up(inner, lanes) if by_tables else tile)),
            cotangents=zeros(tile * (outputs + 1)),
            deltas=zeros(tile * BAND * lanes),
            sums=zeros(tile * round_up(outputs, lanes)),
            input_sums=zeros(tile * input_width),
            outer=zeros(neurons * round_up(outputs, lanes) if outputs > 1 else 0),
            inner=zeros(neurons * input_width),
            tables=zeros(GROUPS * SUBSETS * lanes if by_tables else 0),
            codes=np.zeros(tile // GROUP * neurons if by_tables else 0, np.uint8),
            multiply=multiply_address(layout.dtype),
        )


def common_scratch(tilings: list[Tiling], shares: int, has_slopes: bool) -> Scratch:
    """Enough for any of the layers, or for this many to keep their activations."""
    each = zip(*(tiling.scratch() for tiling in tilings), strict=True)
    arrays: dict[str, Any] = Scratch(*(max(sizes, key=np.size) for sizes in each))._asdict()
    for name in "values", "outer", "inner", *["slopes"] * has_slopes:
        arrays[name] = aligned_zeros(shares * arrays[name].size, dtype=arrays[name].dtype)
    if not has_slopes:  # the kernel reads them, but neither writes nor uses them
        arrays["slopes"] = arrays["values"]
    return Scratch(**arrays)
