"""The layers of Deep BSDE, side by side: one for Z at each step, and the last for u(0, ·).

Each reads the paths and writes Z directly, a tile of paths at a time, and its activations are kept
for the way back. Weights lie in panels, as in `layer`.
"""

from typing import Any, NamedTuple

from .claims import Share, claim
from .indirect import call_at
from .jit import Array, FloatArray, inline, kernel, subroutine
from .runs import RUN, load_run, store_run
from .simd import full_like, line_lanes, load, load_column, load_lines, store, total


class Batch(NamedTuple):
    """Arrays along n paths, which are [step, path, entry]."""

    inputs: FloatArray  # x̂ and 1
    normals: FloatArray  # ΔW/√dt
    z: Array  # this and the next two are empty unless h needs Z
    nudged: Array  # z + nudge·directions
    directions: Array  # one step's may stand for all
    gains: Array  # Z·ΔW/√dt, and in one more row the output of the last layer
    values: FloatArray  # σ, for each layer
    slopes: FloatArray  # σ′, unless the activation derives it from σ


class Layers(NamedTuple):
    neurons: int
    stride: int  # from one layer's weights to the next's
    units: Array  # of each step's Z
    multiply: int  # the address of that kernel


class Tile(NamedTuple):
    """One thread's work arrays, with rows of whole lines."""

    outputs: FloatArray  # or their cotangents, for each path
    deltas: FloatArray
    outer: FloatArray  # a, with a row for each neuron


@inline
def _by_rows(matrix: FloatArray, first: int, step: int) -> tuple[FloatArray, int, int, int]:
    """For `multiply`: the rows from `first` on, whose entries are this far apart."""
    return matrix.reshape(matrix.size), first * matrix.shape[1], matrix.shape[1], step


@inline
def _by_columns(matrix: FloatArray, first: int) -> tuple[FloatArray, int, int, int]:
    return matrix.reshape(matrix.size), first * matrix.shape[1], 1, matrix.shape[1]


@subroutine
def _transpose(
    w: FloatArray, first: int, rows: int, count: int, panels: int, out: FloatArray
) -> None:
    """From `count` lines of each panel to a row for each neuron."""
    lanes, width = line_lanes(w), out.shape[1]
    for panel in range(panels):
        line, row = first + panel * rows * lanes, panel * lanes * width
        for j in range(0, count, lanes if count >= lanes else 1):
            if count >= lanes:
                j = j if j + lanes <= count else count - lanes
                for lane in range(lanes):
                    store(out, row + lane * width + j, load_column(w, line + j * lanes + lane))
            else:
                for lane in range(lanes):
                    store(out, row + lane * width + j, load(w, line + j * lanes + lane, 1))


@subroutine
def _write_controls(
    batch: Batch, step: int, start: int, count: int, unit: float, nudge: float, outputs: FloatArray
) -> None:
    _, paths, width = batch.normals.shape
    for i in range(count):
        place, gain = (step * paths + start + i) * width, full_like(load_run(outputs, 0, RUN), 0.0)
        for j in range(0, width, RUN):
            z = unit * load_run(outputs, i * outputs.shape[1] + j, width - j)
            gain += z * load_run(batch.normals, place + j, width - j)
            if batch.z.size:
                store_run(batch.z, place + j, width - j, z)
            if batch.nudged.size:
                direction = load_run(batch.directions, (start + i) * width + j, width - j)
                store_run(batch.nudged, place + j, width - j, z + nudge * direction)
        batch.gains[step, start + i] = total(gain)


@kernel
def forward(
    activation: Any, is_activated: bool, layers: Layers, batch: Batch, w: FloatArray, nudge: float,
    tile: Tile, share: Share,
) -> None:  # fmt: skip
    """Write Z and all that follows it in the batch. `nudge` is in the units of Z.

    With `is_activated`, the batch has the activations already.
    """
    lanes, (steps, paths, noises), dim = (
        line_lanes(w),
        batch.normals.shape,
        batch.inputs.shape[2] - 1,
    )
    panels, size = -(-layers.neurons // lanes), len(tile.outputs)
    one, other = activation.prepare(full_like(load_lines(w, 0, 2), activation.variance))
    for turn in range(share.taken.size):
        layer = claim(share, turn)
        if layer < 0:
            continue
        step, outputs = (layer, noises) if layer < steps else (0, 1)
        rows, values, slopes = dim + 1 + outputs, batch.values[layer], batch.slopes[layer]
        _transpose(w, layer * layers.stride + (dim + 1) * lanes, rows, outputs, panels, tile.outer)
        for start in range(0, paths, size):
            count = size if start + size <= paths else paths - start
            if not is_activated:
                inner = w, layer * layers.stride, lanes, rows * lanes
                inputs, out = _by_rows(batch.inputs[step], start, 1), _by_rows(values, start, lanes)
                call_at(layers.multiply, (dim + 1, inputs, inner, out, count, panels, False))
                for i in range(start, start + count):
                    for k in range(
                        i * values.shape[1], i * values.shape[1] + panels * lanes, 2 * lanes
                    ):
                        value, slope = activation.evaluate(load_lines(values, k, 2), one, other)
                        store(values, k, value)
                        activation.keep_slope(slopes, k, slope)
            hidden, outer = _by_rows(values, start, 1), _by_rows(tile.outer, 0, lanes)
            out, lines = _by_rows(tile.outputs, 0, lanes), -(-outputs // lanes)
            call_at(layers.multiply, (layers.neurons, hidden, outer, out, count, lines, False))
            if layer < steps:
                unit = layers.units[step]
                _write_controls(
                    batch, step, start, count, unit / layers.neurons, nudge * unit, tile.outputs
                )
            for i in range(count if layer == steps else 0):
                batch.gains[steps, start + i] = tile.outputs[i, 0] / layers.neurons


@subroutine
def _write_cotangents(
    batch: Batch, step: int, start: int, count: int, pulls: Array, unit: float, out: FloatArray
) -> None:
    _, paths, width = batch.normals.shape
    for i in range(count):
        place = (step * paths + start + i) * width
        own = place if len(batch.directions) > 1 else (start + i) * width
        by_normal, by_direction = unit * pulls[0, step, start + i], unit * pulls[1, step, start + i]
        for j in range(0, width, RUN):
            cotangent = by_normal * load_run(batch.normals, place + j, width - j)
            if batch.directions.size:
                cotangent += by_direction * load_run(batch.directions, own + j, width - j)
            store_run(out, i * out.shape[1] + j, RUN, cotangent)


@kernel
def backward(
    activation: Any, layers: Layers, batch: Batch, w: FloatArray, pulls: Array, weight: float, trains_inner: bool,
    gradient: FloatArray, add: bool, tile: Tile, share: Share,
) -> None:  # fmt: skip
    """Write or add `weight` times the gradient of a loss, on the scale of the continuous clock.

    Its derivative in Zₙ is pulls[0, n]·normalsₙ + pulls[1, n]·directionsₙ, and in the last layer's
    output pulls[0, -1].
    """
    lanes, (steps, paths, noises), dim = (
        line_lanes(w),
        batch.normals.shape,
        batch.inputs.shape[2] - 1,
    )
    panels, size = -(-layers.neurons // lanes), len(tile.outputs)
    for turn in range(share.taken.size):
        layer = claim(share, turn)
        if layer < 0:
            continue
        step, outputs = (layer, noises) if layer < steps else (0, 1)
        values, slopes, deltas = batch.values[layer], batch.slopes[layer], tile.deltas
        b, panel = layer * layers.stride, (dim + 1 + outputs) * lanes
        a = b + (dim + 1) * lanes
        for start in range(0, paths, size):
            count, adds = size if start + size <= paths else paths - start, add or start > 0
            if layer < steps:
                unit = weight * steps * layers.units[step]
                _write_cotangents(batch, step, start, count, pulls, unit, tile.outputs)
            for i in range(count if layer == steps else 0):
                tile.outputs[i, 0] = weight * pulls[0, steps, start + i]
            hidden, out = _by_rows(values, start, lanes), (gradient, a, lanes, panel)
            call_at(
                layers.multiply,
                (count, _by_columns(tile.outputs, 0), hidden, out, outputs, panels, adds),
            )
            if not trains_inner:
                continue
            cotangents, lines = _by_rows(tile.outputs, 0, 1), _by_rows(deltas, 0, lanes)
            outer = w, a, lanes, panel
            call_at(layers.multiply, (outputs, cotangents, outer, lines, count, panels, False))
            for i in range(count):
                for k in range(i * deltas.shape[1], i * deltas.shape[1] + panels * lanes, lanes):
                    kept = start * deltas.shape[1] + k
                    value, slope = load_lines(values, kept, 1), load_lines(slopes, kept, 1)
                    store(deltas, k, load_lines(deltas, k, 1) * activation.kept_slope(value, slope))
            inputs, out = _by_columns(batch.inputs[step], start), (gradient, b, lanes, panel)
            call_at(layers.multiply, (count, inputs, lines, out, dim + 1, panels, adds))
