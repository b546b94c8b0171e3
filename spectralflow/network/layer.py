"""Driving the mean-field layer's kernels over threads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from spectralflow_kernels import layer as kernels
from spectralflow_kernels import relu_layer
from spectralflow_kernels.activations import Identity, Relu
from spectralflow_kernels.layer import GRADIENT, OUTER_GRADIENT, OUTPUTS, TILE_UNIT, Plan, Scratch
from spectralflow_kernels.losses import GIVEN

from ..activations import Activation, CompiledActivation
from ..arrays import FloatArray, aligned_zeros, round_up
from ..losses import Loss
from ..programs import JOIN, SHORTEST_CALL, Program, Script, joined
from ..threads import SHORTEST_TASK, THREADS, available, schedule, together
from .layout import Layout
from .network import Network
from .packing import Packing
from .paused import Passes, Paused
from .python_sweep import InterpolatedSweep, PythonSweep
from .recipe import Recipe
from .tangent import layer_tangent_kernel
from .tiling import Tiling

_SHORT_PASS = 2e-3  # seconds; a longer one is worth sharing out by itself


def _both_ways(plan: Plan) -> tuple[Plan, Plan]:
    """For one tile: its outputs, and then its pullback from the activations that those left."""
    back = plan._replace(output_factor=0.0, has_activations=True, has_transposes=True)
    return plan._replace(cotangent_factor=0.0), back


class Layer(Network):
    """f(x) = scale·meanₖ aₖ·σ(bₖ·x + biasₖ), for a layout that starts with b, (bias,) a.

    With `smoothing`, each particle is a Gaussian of that standard deviation. With `frozen`, only
    a gets a gradient. With `bare`, the gradient of b lacks the factor a. With `whole`, each
    call of the kernel takes all the neurons, however many.
    """

    def __init__(
        self,
        activation: Activation,
        layout: Layout,
        *,
        scale: float = 1.0,
        smoothing: float = 0.0,
        frozen: bool = False,
        bare: bool = False,
        whole: bool = False,
    ) -> None:
        self.activation, self.layout = activation, layout
        self.packing = Packing.of(layout)
        self.scale, self.smoothing, self.bare = scale, smoothing, bare
        self.outputs = layout.places["a"].stop - layout.places["a"].start
        kernel = activation.kernel(smoothing > 0)
        in_python = isinstance(kernel, Identity)
        by_tables = isinstance(kernel, Relu) and self.outputs == 1
        compiled = partial(relu_layer.relu_sweep if by_tables else kernels.sweep, kernel)
        self.traces = in_python
        may_interpolate = layout.dtype == np.float64 and not smoothing
        pausing = InterpolatedSweep if may_interpolate else PythonSweep
        self._sweep = pausing(activation) if in_python else compiled
        self._tiling = tiling = Tiling(
            layout,
            activation.seconds(smoothing > 0),
            in_python=in_python,
            by_tables=by_tables,
            whole=whole,
        )
        plan = tiling.plan(OUTER_GRADIENT if frozen else GRADIENT, scale / layout.neurons)
        self._plan = plan._replace(bare=bare, variance=smoothing**2)
        self._panel = layout.rows * layout.lanes
        self._scratches: dict[int, Scratch] = defaultdict(tiling.scratch)  # by thread
        copies = THREADS if tiling.takes_all_neurons else 1
        self._gradients = aligned_zeros(copies, layout.size, dtype=layout.dtype)
        self._nothing = np.zeros((0, 0), layout.dtype)

    def _sample_calls(
        self, plan: Plan, w: FloatArray, x: FloatArray, loss: int, labels: FloatArray,
        outputs: FloatArray, rounds: list[list[slice]], scratches: dict[int, Scratch] | None = None,
    ) -> Script:  # fmt: skip
        """Give each thread some samples and a gradient of its own."""
        w, scratches = w[: self.layout.used], scratches or self._scratches
        return [
            [
                partial(
                    self._sweep, plan, scratches[thread], w, x[part], loss, labels[part],
                    outputs[part], self._gradients[thread], self._nothing, index > 0,
                )
                for thread, part in enumerate(parts)
            ]
            for index, parts in enumerate(rounds)
        ]  # fmt: skip

    def _rounds(self, n: int, shortest: float = SHORTEST_TASK) -> list[list[slice]]:
        return schedule(n, n * self._tiling.seconds_per_sample, TILE_UNIT // 2, shortest)

    def _over_samples(
        self, plan: Plan, w: FloatArray, x: FloatArray, loss: int, labels: FloatArray
    ) -> tuple[float, FloatArray, FloatArray]:
        outputs = np.empty((len(x), self.outputs), w.dtype)
        rounds = self._sample_calls(plan, w, x, loss, labels, outputs, self._rounds(len(x)))
        summed = sum(sum(together(*calls)) for calls in rounds)
        return summed, outputs, self._gradients[: len(rounds[0])]

    def _over_neurons(
        self, plan: Plan, w: FloatArray, x: FloatArray, cotangents: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Give each thread a chunk of neurons at a time, and add up their outputs."""
        step, used = self._tiling.panels * self._panel, self.layout.used
        chunks = [slice(start, min(start + step, used)) for start in range(0, used, step)]
        outputs = np.zeros((len(x), self.outputs), w.dtype)

        def task(thread: int, chunks: list[slice], part: slice) -> FloatArray:
            own, summed = np.empty_like(outputs[part]), np.zeros_like(outputs[part])
            for chunk in chunks:
                self._sweep(
                    plan, self._scratches[thread], w[chunk], x[part], GIVEN, cotangents[part], own,
                    self._gradients[0, chunk], self._nothing, part.start > 0,
                )  # fmt: skip
                summed += own
            return summed

        threads = available()
        samples = round_up(1 + int(0.2 / self._tiling.seconds_per_sample), plan.tile)
        for part in (slice(start, start + samples) for start in range(0, len(x), samples)):
            tasks = [partial(task, n, chunks[n::threads], part) for n in range(threads)]
            outputs[part] = sum(together(*tasks))
        return outputs, self._gradients

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        return self._given(self._plan._replace(level=OUTPUTS), w, x, self._nothing)[0]

    def forward_each(self, states: Sequence[FloatArray], x: FloatArray) -> FloatArray:
        """Each thread takes whole states, if one is so quick that sharing it would cost much."""
        seconds, used = len(x) * self._tiling.seconds_per_sample, self.layout.used
        is_plain = not self.traces and self._tiling.takes_all_neurons
        if not is_plain or seconds > _SHORT_PASS or len(states) < 2 * available():
            return super().forward_each(states, x)
        plan, nothing = self._plan._replace(level=OUTPUTS), self._nothing
        outputs = np.empty((len(states), len(x), self.outputs), self.layout.dtype)

        def task(thread: int, waiting: Iterator[int]) -> None:
            scratch, unused = self._scratches[thread], self._gradients[thread]
            for i in waiting:  # a thread that wakes late takes fewer
                w, out = states[i][:used], outputs[i]
                self._sweep(plan, scratch, w, x, GIVEN, nothing, out, unused, nothing, False)

        for parts in schedule(len(states), len(states) * seconds, 1):
            waiting = iter(range(len(states))[parts[0].start : parts[-1].stop])
            together(*[partial(task, thread, waiting) for thread in range(len(parts))])
        return outputs

    def _given(
        self, plan: Plan, w: FloatArray, x: FloatArray, cotangents: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if self._tiling.takes_all_neurons:
            return self._over_samples(plan, w, x, GIVEN, cotangents)[1:]
        return self._over_neurons(plan, w, x, cotangents)

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        plan = self._plan._replace(cotangent_factor=self.scale / len(x))
        return self._given(plan, w, x, cotangents)[1]

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        if loss.code == GIVEN or not self._tiling.takes_all_neurons:
            return super().gradient(w, x, labels, loss)
        plan = self._plan._replace(cotangent_factor=self.scale / len(x))
        summed, _, gradients = self._over_samples(plan, w, x, loss.code, labels)
        return summed / len(x), gradients

    def gradient_on(
        self, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> Callable[[FloatArray], tuple[float, FloatArray]]:
        if loss.code != GIVEN or self.traces or not self._tiling.takes_all_neurons:
            return super().gradient_on(x, labels, loss)
        return Paused(partial(self._passes, x), self.layout.size, self.outputs, labels, loss)

    def _passes(
        self, x: FloatArray, w: FloatArray, outputs: FloatArray, cotangents: FloatArray
    ) -> tuple[list[Passes], FloatArray]:
        threads = len(self._rounds(len(x), SHORTEST_CALL)[0])
        tiling, rounds = self._tiling.in_single_tiles(len(x), threads)
        scratches = {thread: tiling.scratch() for thread in range(len(rounds[0]))}
        plan = self._plan._replace(cotangent_factor=self.scale / len(x), tile=tiling.samples)
        scripts = (
            self._sample_calls(own, w, x, GIVEN, cotangents, outputs, rounds, scratches)
            for own in _both_ways(plan)
        )
        passes = [
            Passes(slice(parts[0].start, parts[-1].stop), Program([ahead]), Program([behind]))
            for parts, ahead, behind in zip(rounds, *scripts, strict=True)
        ]
        return passes, self._gradients[: len(scratches)]

    def recipe(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        if loss.code == GIVEN or not self._tiling.takes_all_neurons:
            return None
        if self.traces:
            return self._recipe_from_table(x, labels, loss)
        plan = self._plan._replace(cotangent_factor=self.scale / len(x))
        if shares := self._tiling.shares(len(x)):
            return self._recipe_by_neurons(plan, x, loss.code, labels, shares)
        outputs, rounds = np.empty_like(labels), self._rounds(len(x), SHORTEST_CALL)

        def script(w: FloatArray) -> Script:
            return joined(self._sample_calls(plan, w, x, loss.code, labels, outputs, rounds))

        return Recipe(script, self._gradients[: len(rounds[0])], len(x))

    def _recipe_from_table(self, x: FloatArray, labels: FloatArray, loss: Loss) -> Recipe | None:
        """For an activation in Python, which is called only if some z leaves its table."""
        if not (isinstance(self._sweep, InterpolatedSweep) and (table := self._sweep.table)):
            return None
        tabled, frozen = CompiledActivation("table", table), self._plan.level < GRADIENT
        twin = Layer(tabled, self.layout, scale=self.scale, frozen=frozen, bare=self.bare)
        if recipe := twin.recipe(x, labels, loss):
            recipe.fallback = partial(self.gradient, x=x, labels=labels, loss=loss)
        return recipe

    def is_stale(self) -> bool:
        return isinstance(self._sweep, InterpolatedSweep) and self._sweep.is_stale()

    def pullback_script(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, outputs: FloatArray
    ) -> tuple[Script, FloatArray]:
        """For a `whole` layer: calls that fill `outputs` and `pullback`'s rows, and those rows."""
        plan = self._plan._replace(cotangent_factor=self.scale / len(x))
        rounds = self._rounds(len(x), SHORTEST_CALL)
        calls = self._sample_calls(plan, w, x, GIVEN, cotangents, outputs, rounds)
        return joined(calls), self._gradients[: len(rounds[0])]

    def _recipe_by_neurons(
        self, plan: Plan, x: FloatArray, loss: int, labels: FloatArray, shares: list[slice]
    ) -> Recipe:
        """Each thread keeps some neurons in its own cache, and only their outputs change hands."""
        tiling = self._tiling.of_share(shares[0], len(x))
        scratches, plan = [tiling.scratch() for _ in shares], plan._replace(tile=tiling.samples)
        totals, used = [np.empty_like(labels) for _ in shares], self.layout.used

        def sweeps(
            plan: Plan, w: FloatArray, tile: slice, outputs: Iterable[FloatArray]
        ) -> list[Callable[..., float]]:
            return [
                partial(
                    self._sweep, plan, scratch, w[:used][share], x[tile], loss, labels[tile], own,
                    self._gradients[0, share], self._nothing, tile.start > 0,
                )
                for share, scratch, own in zip(shares, scratches, outputs, strict=True)
            ]  # fmt: skip

        def script(w: FloatArray) -> Script:
            calls: Script = []
            for tile in (slice(start, start + plan.tile) for start in range(0, len(x), plan.tile)):
                forward, back = _both_ways(plan._replace(has_transposes=tile.start > 0))
                partial_sums = np.empty((len(shares), *labels[tile].shape), w.dtype)
                calls += [sweeps(forward, w, tile, partial_sums), *JOIN]
                calls += [[partial(kernels.add_up, partial_sums, own[tile]) for own in totals]]
                calls += [sweeps(back, w, tile, (own[tile] for own in totals))]
            return calls

        return Recipe(script, self._gradients[:1], len(x) * len(shares), [shares])

    def responses(
        self, w: FloatArray, x: FloatArray, cotangents: FloatArray, probes: "Layer", at: FloatArray
    ) -> FloatArray:
        pulled = probes.layout.matrix(probes.pullback(at, x, cotangents).sum(axis=0), "a")
        return np.asarray((probes.layout.matrix(at, "a") * pulled).sum(axis=1))

    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        parameters = self.packing.unpack(w)
        kernel = layer_tangent_kernel(
            self.activation, self.smoothing, parameters, x, other, rates, sphere
        )
        kernel *= self.scale**2
        return kernel
