"""Driving the mean-field layer's kernels over threads, and around activations written in Python."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spectralflow_kernels import layer as kernels
from spectralflow_kernels import relu_layer
from spectralflow_kernels.activations import Identity, Relu
from spectralflow_kernels.layer import GRADIENT, OUTER_GRADIENT, OUTPUTS, TILE_UNIT, Plan, Scratch
from spectralflow_kernels.losses import GIVEN

from ..activations import Activation
from ..arrays import FloatArray, aligned_zeros, round_up
from ..losses import Loss
from ..threads import THREADS, available, schedule, together
from .layout import Layout
from .network import Network
from .tangent import layer_tangent_kernel
from .tiling import Tiling


class Layer(Network):
    """f(x) = scale·meanₖ aₖ·σ(bₖ·x + biasₖ), for a layout that starts with b, (bias,) a.

    With `smoothing`, each particle is a Gaussian of that standard deviation. With `frozen`, only
    a gets a gradient. With `bare`, the gradient of b lacks the factor a. With `to_inputs`, the
    pullback can reach x too.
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
        to_inputs: bool = False,
    ) -> None:
        self.activation, self.layout = activation, layout
        self.scale, self.smoothing, self.bare = scale, smoothing, bare
        self.outputs = layout.places["a"].stop - layout.places["a"].start
        self._kernel = activation.kernel(smoothing > 0)
        self._in_python = isinstance(self._kernel, Identity)
        by_tables = isinstance(self._kernel, Relu) and self.outputs == 1 and not to_inputs
        self._sweep: Callable[..., float] = relu_layer.relu_sweep if by_tables else kernels.sweep
        self._tiling = tiling = Tiling(
            layout, by_tables, self._in_python, activation.seconds(smoothing > 0)
        )
        self._plan = Plan(
            inputs=layout.places["b"].stop,
            inner=layout.places["a"].start,
            outputs=self.outputs,
            rows=layout.rows,
            tile=tiling.samples,
            columns=tiling.columns,
            level=OUTER_GRADIENT if frozen else GRADIENT,
            bare=bare,
            variance=smoothing**2,
            output_factor=scale / layout.neurons,
            cotangent_factor=1.0,
        )
        self._panel = layout.rows * layout.lanes
        self._scratches: dict[int, Scratch] = defaultdict(tiling.scratch)  # by thread
        copies = THREADS if tiling.takes_all_neurons else 1
        self._gradients = aligned_zeros(copies, layout.size, dtype=layout.dtype)
        self._nothing = np.zeros((0, 0), layout.dtype)

    def _transposed(self, w: FloatArray, name: str) -> FloatArray:
        """A parameter with one padded row for each neuron of the panels in `w`."""
        layout = self.layout
        rows = w.reshape(-1, layout.rows, layout.lanes)[:, layout.places[name]].swapaxes(1, 2)
        width = round_up(rows.shape[2], layout.lanes)
        matrix = aligned_zeros(len(rows), layout.lanes, width, dtype=layout.dtype)
        matrix[:, :, : rows.shape[2]] = rows
        return matrix.reshape(-1, width)

    def _sweeper(
        self, plan: Plan, w: FloatArray, to_inputs: bool = False
    ) -> Callable[..., Callable[[], float]]:
        """`kernels.sweep` over the panels in `w`, as a task for a given thread and samples."""
        outer = self._transposed(w, "a") if plan.outputs > 1 else self._nothing
        inner = self._transposed(w, "b") if to_inputs else self._nothing
        sweep = self._python_sweep if self._in_python else self._sweep
        return lambda thread, *samples: partial(
            sweep, self._kernel, plan, self._scratches[thread], w, outer, inner, *samples
        )

    def _python_sweep(
        self, identity: Any, plan: Plan, scratch: Scratch, w: FloatArray, outer: FloatArray,
        inner: FloatArray, x: FloatArray, loss: int, labels: FloatArray, outputs: FloatArray,
        gradient: FloatArray, input_gradient: FloatArray, add: bool,
    ) -> float:  # fmt: skip
        """`kernels.sweep`, pausing on each tile to apply the activation."""
        shape, summed = (-1, plan.tile, self.layout.lanes), 0.0
        values, slopes = (part.reshape(shape)[: w.size // self._panel] for part in scratch[2:4])
        keeping = plan._replace(level=OUTER_GRADIENT)
        for start in range(0, len(x), plan.tile):
            tile, count = slice(start, start + plan.tile), min(plan.tile, len(x) - start)
            kernels.forward_tile(identity, keeping, scratch, w, outer, x[tile])
            variance = scratch.constants.reshape(shape)[0, :count] if plan.variance else None
            values[:, :count], slopes[:, :count] = self.activation.apply(
                values[:, :count], variance
            )
            kernels.collect_tile(plan, scratch, w, outer, count)
            summed += kernels.backward_tile(
                plan, scratch, w, inner, x[tile], loss, labels[tile], outputs[tile], gradient,
                input_gradient[tile], add or start > 0,
            )  # fmt: skip
        return summed

    def _over_samples(
        self,
        plan: Plan,
        w: FloatArray,
        x: FloatArray,
        loss: int,
        labels: FloatArray,
        dx: FloatArray,
    ) -> tuple[float, FloatArray, FloatArray]:
        """Give each thread some samples and a gradient of its own."""
        task = self._sweeper(plan, w[: self.layout.used], dx.size > 0)
        outputs = np.empty((len(x), self.outputs), w.dtype)
        rounds = schedule(len(x), len(x) * self._tiling.seconds_per_sample, TILE_UNIT // 2)
        summed = 0.0
        for index, parts in enumerate(rounds):
            tasks = [
                task(
                    thread, x[part], loss, labels[part], outputs[part],
                    self._gradients[thread], dx[part], index > 0,
                )
                for thread, part in enumerate(parts)
            ]  # fmt: skip
            summed += sum(together(*tasks))
        return summed, outputs, self._gradients[: len(rounds[0])]

    def _over_neurons(
        self, plan: Plan, w: FloatArray, x: FloatArray, cotangents: FloatArray, dx: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Give each thread a chunk of neurons at a time, and add up their outputs."""
        step, used = self._tiling.panels * self._panel, self.layout.used
        chunks = [slice(start, min(start + step, used)) for start in range(0, used, step)]
        outputs = np.zeros((len(x), self.outputs), w.dtype)
        dx[:] = 0

        def task(thread: int, chunks: list[slice], part: slice) -> tuple[FloatArray, FloatArray]:
            own, own_dx = np.empty_like(outputs[part]), np.empty_like(dx[part])
            summed, summed_dx = np.zeros_like(own), np.zeros_like(own_dx)
            for chunk in chunks:
                self._sweeper(plan, w[chunk], dx.size > 0)(
                    thread, x[part], GIVEN, cotangents[part], own, self._gradients[0, chunk],
                    own_dx, part.start > 0,
                )()  # fmt: skip
                summed += own
                summed_dx += own_dx
            return summed, summed_dx

        threads = available()
        samples = round_up(1 + int(0.2 / self._tiling.seconds_per_sample), plan.tile)
        for part in (slice(start, start + samples) for start in range(0, len(x), samples)):
            tasks = [partial(task, n, chunks[n::threads], part) for n in range(threads)]
            for summed, summed_dx in together(*tasks):
                outputs[part] += summed
                dx[part] += summed_dx
        return outputs, self._gradients

    def forward(self, w: FloatArray, x: FloatArray) -> FloatArray:
        plan = self._plan._replace(level=OUTPUTS)
        return self._given(plan, w, x, self._nothing, self._nothing)[0]

    def _given(
        self, plan: Plan, w: FloatArray, x: FloatArray, cotangents: FloatArray, dx: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if self._tiling.takes_all_neurons:
            return self._over_samples(plan, w, x, GIVEN, cotangents, dx)[1:]
        return self._over_neurons(plan, w, x, cotangents, dx)

    def outputs_and_pullback(
        self,
        w: FloatArray,
        x: FloatArray,
        cotangents: FloatArray,
        to_inputs: FloatArray | None = None,
    ) -> tuple[FloatArray, FloatArray]:
        """`forward` and `pullback` in one pass; `to_inputs` gets m times the derivative in x."""
        plan = self._plan._replace(cotangent_factor=self.scale / len(x))
        return self._given(
            plan, w, x, cotangents, self._nothing if to_inputs is None else to_inputs
        )

    def pullback(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        return self.outputs_and_pullback(w, x, cotangents)[1]

    def gradient(
        self, w: FloatArray, x: FloatArray, labels: FloatArray, loss: Loss
    ) -> tuple[float, FloatArray]:
        if loss.code == GIVEN or not self._tiling.takes_all_neurons:
            return super().gradient(w, x, labels, loss)
        plan = Plan(*self._plan[:-1], self.scale / len(x))
        summed, _, gradients = self._over_samples(plan, w, x, loss.code, labels, self._nothing)
        return summed / len(x), gradients

    def responses(self, w: FloatArray, x: FloatArray, cotangents: FloatArray) -> FloatArray:
        pulled = self.layout.matrix(self.pullback(w, x, cotangents).sum(axis=0), "a")
        return np.asarray((self.layout.matrix(w, "a") * pulled).sum(axis=1))

    def tangent_kernel(
        self, w: FloatArray, x: FloatArray, other: FloatArray, rates: dict[str, float], sphere: bool
    ) -> FloatArray:
        parameters = self.layout.unpack(w)
        kernel = layer_tangent_kernel(
            self.activation, self.smoothing, parameters, x, other, rates, sphere
        )
        kernel *= self.scale**2
        return kernel
