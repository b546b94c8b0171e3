"""The register-blocked core of every matrix product in the layer."""

from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils

from .simd import LINE_BYTES, VectorType, address, broadcast, intrinsic

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

# Cache lines of sums to hold in registers: 12 of AVX-512's 32, or 12 of AVX2's 16 half-lines.
ROWS = 12 if "+avx512f" in _FEATURES.split(",") else 6


def _operand(kind: Any) -> Any:
    return types.Tuple([kind[0], *[types.intp] * (len(kind) - 1)])


def _line(operand: Any) -> VectorType:
    return VectorType(operand[0].dtype, 8 * LINE_BYTES // operand[0].dtype.bitwidth)


def _pointer(context: Any, builder: Any, kind: Any, operand: Any, lanes: int, *counts: Any) -> Any:
    array, index, *strides = cgutils.unpack_tuple(builder, operand)
    for count, stride in zip(counts, strides, strict=True):
        index = builder.add(index, builder.mul(count, stride))
    return address(context, builder, kind[0], array, index, VectorType(kind[0].dtype, lanes))


def _sums(context: Any, builder: Any, kinds: Any, values: Any, squared: bool = False) -> list[Any]:
    depth, line = values[0], _line(kinds[2])
    zero = context.get_value_type(line)(None)
    sums = [cgutils.alloca_once_value(builder, zero) for _ in range(ROWS)]
    with cgutils.for_range(builder, depth) as loop:
        place = _pointer(context, builder, kinds[2], values[2], line.lanes, loop.index)
        vector = builder.load(place, align=4)
        for r, total in enumerate(sums):
            place = _pointer(context, builder, kinds[1], values[1], 1, depth.type(r), loop.index)
            scalar = builder.load(builder.bitcast(place, zero.type.element.as_pointer()))
            factor = broadcast(context, builder, scalar, line.dtype, line)
            factors = [builder.fsub(vector, factor)] * 2 if squared else [factor, vector]
            term = builder.fmul(*factors, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    return [builder.load(total) for total in sums]


@intrinsic
def block_sums(typing: Any, depth: Any, scalars: Any, lines: Any) -> Any:
    """For each r < ROWS, the sum of scalars[r, t]·lines[t] over t < depth.

    `scalars` is (array, start, stride of r, stride of t). `lines` is (array, start, stride), and
    each of its entries is a cache line.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = _sums(context, builder, signature.args, values)
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(_line(lines), ROWS)(types.intp, _operand(scalars), _operand(lines)), lower


def _written_block(scalars: Any, lines: Any, out: Any, squared: bool) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, count, lanes = (
            _sums(context, builder, signature.args, values, squared),
            values[4],
            _line(out).lanes,
        )

        def write(adding: bool) -> None:
            for r, result in enumerate(sums):
                with builder.if_then(builder.icmp_signed(">", count, count.type(r)), likely=True):
                    place = _pointer(
                        context, builder, signature.args[3], values[3], lanes, count.type(r)
                    )
                    if adding:
                        result = builder.fadd(result, builder.load(place, align=4))
                    builder.store(result, place, align=4)

        with builder.if_else(values[5]) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    write(adding)

    operands = (_operand(kind) for kind in (scalars, lines, out))
    return types.void(types.intp, *operands, types.intp, types.boolean), lower


@intrinsic
def multiply_block(
    typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, rows: Any, add: Any
) -> Any:
    """Write the first `rows` of `block_sums` to `out`, given as `lines` is, or `add` them to it."""
    return _written_block(scalars, lines, out, squared=False)


@intrinsic
def distance_block(
    typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, rows: Any, add: Any
) -> Any:
    """`multiply_block` with the squared difference of each pair in place of its product."""
    return _written_block(scalars, lines, out, squared=True)
