"""Reading and writing rows of any length and either precision."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import FloatArray, inline
from .simd import VectorType, address, broadcast, intrinsic, line_lanes

RUN = 8  # the lanes that `load_run` gives


@inline
def neuron_start(w: FloatArray, rows: int, neuron: int) -> int:
    """Where its first weight lies in the panels."""
    lanes: int = line_lanes(w)
    return neuron // lanes * rows * lanes + neuron % lanes


def _converted(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    if source == target:
        return value
    convert = builder.fpext if target.dtype == types.float64 else builder.fptrunc
    return convert(value, context.get_value_type(target))


def _access(context: Any, builder: Any, kind: Any, values: Any, lanes: int, stored: Any) -> Any:
    """Load the first `count` lanes at (array, index, count), or store them if they are given."""
    array, index, count = values[:3]
    vector, single = VectorType(kind.dtype, lanes), VectorType(kind.dtype, 1)
    floats, word = context.get_value_type(vector), ir.IntType(32)
    result = cgutils.alloca_once(builder, floats)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes))) as (whole, part):
        with whole:  # masks are slow without AVX-512
            place = address(context, builder, kind, array, index, vector)
            if stored is None:
                builder.store(builder.load(place, align=4), result)
            else:
                builder.store(stored, place, align=4)
        with part:
            last = builder.add(index, builder.sub(count, count.type(1)))
            address(context, builder, kind, array, last, single)  # for its check of the bounds
            first = address(context, builder, kind, array, index, single)
            limit = broadcast(context, builder, count, types.intp, VectorType(types.int32, lanes))
            mask = builder.icmp_signed("<", limit.type(list(range(lanes))), limit)
            given = [builder.bitcast(first, floats.as_pointer()), word(4), mask]
            given = [*given, floats(None)] if stored is None else [stored, *given]
            name = f"llvm.masked.{'store' if stored else 'load'}.v{lanes}f{kind.dtype.bitwidth}.p0"
            shape = ir.FunctionType(ir.VoidType() if stored else floats, [v.type for v in given])
            found = builder.call(cgutils.get_or_insert_function(builder.module, shape, name), given)
            if stored is None:
                builder.store(found, result)
    return builder.load(result)


@intrinsic
def load_run(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`RUN` values in float64 from a flat index, of which those from `count` ≥ 1 on are 0."""
    own, doubles = VectorType(array.dtype, RUN), VectorType(types.float64, RUN)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = _access(context, builder, array, values, RUN, None)
        return _converted(context, builder, loaded, own, doubles)

    return doubles(array, types.intp, types.intp), lower


@intrinsic
def store_run(typing: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write at most `count` ≥ 1 lanes from a flat index, in the array's precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        own = _converted(context, builder, values[3], vector, VectorType(array.dtype, vector.lanes))
        _access(context, builder, array, values, vector.lanes, own)

    return types.void(array, types.intp, types.intp, vector), lower
