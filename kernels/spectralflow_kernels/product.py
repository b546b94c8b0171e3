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


@intrinsic
def multiply_block(
    typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, rows: Any, add: Any
) -> Any:
    """For r < rows ≤ ROWS: out[r] = Σ scalars[r, t]·lines[t] over t < depth, plus out[r] if `add`.

    `scalars` is (array, start, stride of r, stride of t), and must be readable for all ROWS.
    `lines` and `out` are (array, start, stride), and each of their entries is a cache line.
    """
    dtype = out[0].dtype
    line, single = VectorType(dtype, 8 * LINE_BYTES // dtype.bitwidth), VectorType(dtype, 1)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        depth, rows, add = values[0], values[4], values[5]

        def pointer(operand: int, kind: VectorType, *indices: Any) -> Any:
            array, index, *strides = cgutils.unpack_tuple(builder, values[operand])
            for count, stride in zip(indices, strides, strict=True):
                index = builder.add(index, builder.mul(count, stride))
            return address(context, builder, signature.args[operand][0], array, index, kind)

        zero = context.get_value_type(line)(None)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(ROWS)]
        with cgutils.for_range(builder, depth) as loop:
            vector = builder.load(pointer(2, line, loop.index), align=4)
            for r, total in enumerate(sums):
                place = pointer(1, single, depth.type(r), loop.index)
                scalar = builder.load(builder.bitcast(place, zero.type.element.as_pointer()))
                factor = broadcast(context, builder, scalar, dtype, line)
                term = builder.fmul(factor, vector, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)

        def write(adding: bool) -> None:
            for r, total in enumerate(sums):
                with builder.if_then(builder.icmp_signed(">", rows, rows.type(r)), likely=True):
                    place, result = pointer(3, line, rows.type(r)), builder.load(total)
                    if adding:
                        result = builder.fadd(result, builder.load(place, align=4))
                    builder.store(result, place, align=4)

        with builder.if_else(add) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    write(adding)

    def operand(kind: Any) -> Any:
        return types.Tuple([kind[0], *[types.intp] * (len(kind) - 1)])

    arguments = (
        types.intp,
        operand(scalars),
        operand(lines),
        operand(out),
        types.intp,
        types.boolean,
    )
    return types.void(*arguments), lower
