"""The layers of Deep BSDE, side by side: one for Z at each step, and the last for u(0, ·).

Each is the layer of `layer.py`, on a tile of paths at a time, and its activations are kept for the
way back. As in `stack.py`, the two passes are compiled around a `Compiled` activation, and
otherwise run as Python.
"""

from typing import Any, NamedTuple

from .claims import Share, claim
from .jit import Array, FloatArray, inline, kernel
from .layer import Plan, Scratch
from .losses import GIVEN
from .runs import RUN, load_run, store_run
from .simd import full_like, total
from .stack import keeping


class Batch(NamedTuple):
    """Arrays along n paths, which are [step, path, entry]."""

    inputs: FloatArray  # x̂ and 1
    normals: FloatArray  # ΔW/√dt
    z: Array  # this and the next two are empty unless h needs Z
    nudged: Array  # z + nudge·directions
    directions: Array  # one step's may stand for all
    gains: Array  # Z·ΔW/√dt, and in one more row the output of the last layer
    values: FloatArray  # σ, as [layer, tile, place]
    slopes: FloatArray  # σ′, unless the activation derives it from σ


class Layers(NamedTuple):
    neurons: int
    padded: int  # to whole panels
    stride: int  # from one layer's weights to the next's
    units: Array  # of each step's Z
    tile: int  # these three are as in a `Plan`
    columns: int
    level: int


class Room(NamedTuple):
    """One thread's work arrays."""

    scratch: Scratch
    outputs: FloatArray  # of a tile, or their cotangents


@inline
def _outputs(layers: Layers, batch: Batch, room: Room, layer: int, start: int) -> tuple[FloatArray]:
    """In a tuple, since Numba returns no bare view without counting references."""
    steps, paths, noises = batch.normals.shape
    count, width = min(layers.tile, paths - start), noises if layer < steps else 1
    return (room.outputs[: count * width].reshape(count, width),)


@inline
def _sweep(
    activation: Any, layers: Layers, batch: Batch, w: FloatArray, room: Room, layer: int,
    start: int, gradient: FloatArray, add: bool,
) -> None:  # fmt: skip
    """Write the tile's outputs, or with a `gradient` pull back their cotangents."""
    (outputs,), is_back = _outputs(layers, batch, room, layer, start), gradient.size > 0
    x = batch.inputs[layer % len(batch.inputs), start : start + layers.tile]
    inner, width, tile = x.shape[1], outputs.shape[1], start // layers.tile
    plan = Plan(
        inner, inner, width, inner + width, layers.tile, layers.columns, layers.level, False, 0.0,
        0.0 if is_back else 1 / layers.neurons, 1.0 if is_back else 0.0, is_back, start > 0,
    )  # fmt: skip
    first = layer * layers.stride
    span = slice(first, first + layers.padded * (inner + width))
    own = keeping(room.scratch, batch.values[layer, tile], batch.slopes[layer, tile], 0, 1)
    activation.sweep(
        (plan, own, w[span], x, GIVEN, outputs, outputs, gradient[span], outputs[:0], add)
    )


@kernel
def _write_controls(
    batch: Batch, step: int, start: int, unit: float, nudge: float, outputs: FloatArray
) -> None:
    _, paths, width = batch.normals.shape
    for i in range(len(outputs)):
        place, gain = (step * paths + start + i) * width, full_like(load_run(outputs, 0, 1), 0.0)
        for j in range(0, width, RUN):
            z = unit * load_run(outputs, i * width + j, width - j)
            gain += z * load_run(batch.normals, place + j, width - j)
            if batch.z.size:
                store_run(batch.z, place + j, width - j, z)
            if batch.nudged.size:
                direction = load_run(batch.directions, (start + i) * width + j, width - j)
                store_run(batch.nudged, place + j, width - j, z + nudge * direction)
        batch.gains[step, start + i] = total(gain)


@kernel
def forward(
    activation: Any, layers: Layers, batch: Batch, w: FloatArray, nudge: float, room: Room,
    share: Share,
) -> None:  # fmt: skip
    """Write Z and all that follows it in the batch. `nudge` is in the units of Z."""
    steps, paths, _ = batch.normals.shape
    for turn in range(share.taken.size):
        layer = claim(share, turn)
        for start in range(0, paths if layer >= 0 else 0, layers.tile):
            _sweep(activation, layers, batch, w, room, layer, start, w[:0], False)
            (outputs,) = _outputs(layers, batch, room, layer, start)
            if layer < steps:
                unit = layers.units[layer]
                _write_controls(batch, layer, start, unit, nudge * unit, outputs)
            for i in range(len(outputs) if layer == steps else 0):
                batch.gains[steps, start + i] = outputs[i, 0]


@kernel
def _write_cotangents(
    batch: Batch, step: int, start: int, pulls: Array, unit: float, out: FloatArray
) -> None:
    _, paths, width = batch.normals.shape
    for i in range(len(out)):
        place = (step * paths + start + i) * width
        own = place if len(batch.directions) > 1 else (start + i) * width
        by_normal, by_direction = unit * pulls[0, step, start + i], unit * pulls[1, step, start + i]
        for j in range(0, width, RUN):
            cotangent = by_normal * load_run(batch.normals, place + j, width - j)
            if batch.directions.size:
                cotangent += by_direction * load_run(batch.directions, own + j, width - j)
            store_run(out, i * width + j, width - j, cotangent)


@kernel
def backward(
    activation: Any, layers: Layers, batch: Batch, w: FloatArray, pulls: Array, weight: float,
    gradient: FloatArray, add: bool, room: Room, share: Share,
) -> None:  # fmt: skip
    """Write or add `weight` times the gradient of a loss, on the scale of the continuous clock.

    Its derivative in Zₙ is pulls[0, n]·normalsₙ + pulls[1, n]·directionsₙ, and in the last layer's
    output pulls[0, -1].
    """
    steps, paths, _ = batch.normals.shape
    for turn in range(share.taken.size):
        layer = claim(share, turn)
        for start in range(0, paths if layer >= 0 else 0, layers.tile):
            (cotangents,) = _outputs(layers, batch, room, layer, start)
            if layer < steps:
                unit = weight * steps * layers.units[layer]
                _write_cotangents(batch, layer, start, pulls, unit, cotangents)
            for i in range(len(cotangents) if layer == steps else 0):
                cotangents[i, 0] = weight * pulls[0, steps, start + i]
            _sweep(activation, layers, batch, w, room, layer, start, gradient, add or start > 0)
