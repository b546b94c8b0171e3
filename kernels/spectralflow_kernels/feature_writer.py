"""A layer's activations, copied from its tiles into a matrix of features."""

from typing import Any, NamedTuple

from .jit import FloatArray, kernel
from .layer import BAND, Plan, Scratch, forward_tile
from .runs import RUN, store_run
from .simd import line_lanes, load, split_pairs, store

_PAIRS = 2 * RUN


class Features(NamedTuple):
    """A matrix as [sample, name, neuron], with any strides, and where its entries come from."""

    flat: FloatArray
    strides: tuple[int, ...]
    neurons: int
    lanes_each: int  # in the layer: 1, or 2 for a neuron with halves
    lanes: FloatArray  # which of those each name takes
    factor: float


@kernel
def copy_tile(values: FloatArray, tile: int, first: int, count: int, out: Features) -> None:
    """From [band, sample, lane] with `tile` samples in a band, to the samples from `first` on."""
    width, (per_sample, per_name, per_neuron) = BAND * line_lanes(values), out.strides
    for name in range(len(out.lanes)):
        lane, start = out.lanes[name], first * per_sample + name * per_name
        for i in range(count if per_neuron == 1 else 0):
            for k in range(0, out.neurons, RUN):
                own = k * out.lanes_each
                place = (own // width * tile + i) * width + own % width
                if out.lanes_each == 1:
                    run = load(values, place, RUN)
                else:
                    even, odd = split_pairs(load(values, place, _PAIRS))
                    run = odd if lane else even
                store_run(out.flat, start + i * per_sample + k, out.neurons - k, out.factor * run)
        for k in range(0 if per_neuron == 1 else out.neurons):
            own = k * out.lanes_each + lane
            for i in range(count):
                value = load(values, (own // width * tile + i) * width + own % width, 1)
                store(out.flat, start + i * per_sample + k * per_neuron, out.factor * value)


@kernel
def write_tiles(
    activation: Any, plan: Plan, scratch: Scratch, w: FloatArray, x: FloatArray,
    out: Features, start: int, stop: int,
) -> None:  # fmt: skip
    """The features of these samples."""
    for first in range(start, stop, plan.tile):
        count = min(plan.tile, stop - first)
        forward_tile(activation, plan, scratch, w, x[first : first + count])
        copy_tile(scratch.values, plan.tile, first, count, out)
