"""Register-blocked matrix products, of scalars with cache lines."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils

from .indirect import address_of
from .jit import kernel
from .simd import LINE_BYTES, VectorType, address, broadcast, intrinsic

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES.split(",")

# Cache lines of sums to hold in registers: 12 of AVX-512's 32, or 12 of AVX2's 16 half-lines.
ROWS = 12 if HAS_WIDE_REGISTERS else 6
_HEIGHTS = (6, 4, 2, 1)  # of the blocks that `multiply` cuts a product into
_WIDTHS = (4, 2, 1)  # in lines; wide blocks load less for each product, but need AVX-512


def _operand(kind: Any) -> Any:
    return types.Tuple([kind[0], *[types.intp] * (len(kind) - 1)])


def _line(operand: Any) -> VectorType:
    return VectorType(operand[0].dtype, 8 * LINE_BYTES // operand[0].dtype.bitwidth)


class _Writer:
    """Emits the code of one call, whose operands are tuples of an array, a start and strides."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder = context, builder
        self._kinds, self._values = signature.args, values
        self._line = _line(signature.args[2])
        self._zero = context.get_value_type(self._line)(None)
        self.index = values[0].type

    def pointer(self, operand: int, lanes: int, *counts: Any) -> Any:
        """Counts beyond the operand's strides must be 0."""
        builder, kind = self._builder, self._kinds[operand][0]
        array, index, *strides = cgutils.unpack_tuple(builder, self._values[operand])
        for count, stride in zip(counts, strides, strict=False):
            index = builder.add(index, builder.mul(count, stride))
        return address(self._context, builder, kind, array, index, VectorType(kind.dtype, lanes))

    def sums(
        self, rows: list[Any], lines: list[Any], *, squared: bool = False, continued: bool = False
    ) -> list[Any]:
        """The entries of a block, row by row, each summed over the depth in a register."""
        builder, line, fuse = self._builder, self._line, ("contract",)

        def start(r: Any, c: Any) -> Any:
            held = continued and builder.load(self.pointer(3, line.lanes, r, c), align=4)
            return cgutils.alloca_once_value(builder, held or self._zero)

        sums = [[start(r, c) for c in lines] for r in rows]
        with cgutils.for_range(builder, self._values[0]) as loop:
            places = [self.pointer(2, line.lanes, loop.index, c) for c in lines]
            vectors = [builder.load(place, align=4) for place in places]
            for r, totals in zip(rows, sums, strict=True):
                place = self.pointer(1, 1, r, loop.index)
                scalar = builder.load(builder.bitcast(place, self._zero.type.element.as_pointer()))
                factor = broadcast(self._context, builder, scalar, line.dtype, line)
                for vector, total in zip(vectors, totals, strict=True):
                    factors = [builder.fsub(vector, factor)] * 2 if squared else [factor, vector]
                    term = builder.fmul(*factors, flags=fuse)
                    builder.store(builder.fadd(builder.load(total), term, flags=fuse), total)
        return [builder.load(total) for totals in sums for total in totals]

    def write(self, rows: list[Any], lines: list[Any], sums: list[Any], limit: Any = None) -> None:
        """Store or add a block, less any rows from `limit` on."""
        builder = self._builder
        with builder.if_else(self._values[-1]) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    for (r, c), result in zip(product(rows, lines), sums, strict=True):
                        with self._below(r, limit):
                            place = self.pointer(3, self._line.lanes, r, c)
                            if adding:
                                result = builder.fadd(result, builder.load(place, align=4))
                            builder.store(result, place, align=4)

    def _below(self, row: Any, limit: Any) -> Any:
        if limit is None:
            return nullcontext()
        return self._builder.if_then(self._builder.icmp_signed("<", row, limit), likely=True)

    def cover(self, count: Any, sizes: tuple[int, ...], emit: Callable[[list[Any]], None]) -> None:
        """Cut range(count) into runs of these sizes, the long ones first, and emit each."""
        builder, start = self._builder, self.index(0)
        for size in sizes:
            left = builder.sub(count, start)
            stop = builder.sub(count, builder.urem(left, self.index(size)))
            with cgutils.for_range_slice(builder, start, stop, self.index(size)) as (first, _):
                emit([builder.add(first, self.index(i)) for i in range(size)])
            start = stop

    def first(self, count: int) -> list[Any]:
        return [self.index(i) for i in range(count)]


@intrinsic
def block_sums(typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, width: Any) -> Any:
    """What `multiply` would leave after adding to six rows of `out`, as a tuple, row by row."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        writer = _Writer(context, builder, signature, values)
        block = writer.first(_HEIGHTS[0]), writer.first(width.literal_value)
        sums = writer.sums(*block, continued=True)
        return context.make_tuple(builder, signature.return_type, sums)

    operands = (_operand(kind) for kind in (scalars, lines, out))
    result = types.UniTuple(_line(lines), _HEIGHTS[0] * width.literal_value)
    return result(types.intp, *operands, width), lower


@intrinsic
def distance_block(
    typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, rows: Any, add: Any
) -> Any:
    """out[r] = Σₜ (scalars[r, t] − lines[t])² for r < rows ≤ ROWS, as in `multiply`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        writer = _Writer(context, builder, signature, values)
        block, line = writer.first(ROWS), writer.first(1)
        writer.write(block, line, writer.sums(block, line, squared=True), limit=values[4])

    operands = (_operand(kind) for kind in (scalars, lines, out))
    return types.void(types.intp, *operands, types.intp, types.boolean), lower


@intrinsic
def _multiply(
    typing: Any, depth: Any, scalars: Any, lines: Any, out: Any, rows: Any, width: Any, add: Any
) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        writer = _Writer(context, builder, signature, values)

        def strip(lines: list[Any]) -> None:
            def block(rows: list[Any]) -> None:
                writer.write(rows, lines, writer.sums(rows, lines))

            tall = (ROWS,) if len(lines) == 1 and _HEIGHTS[0] < ROWS else ()
            writer.cover(values[4], (*tall, *_HEIGHTS), block)

        writer.cover(values[5], _WIDTHS if _HEIGHTS[0] < ROWS else (1,), strip)

    operands = (_operand(kind) for kind in (scalars, lines, out))
    return types.void(types.intp, *operands, types.intp, types.intp, types.boolean), lower


@kernel
def multiply(
    depth: int, scalars: Any, lines: Any, out: Any, rows: int, width: int, add: bool
) -> float:
    """out[r, c] = Σₜ scalars[r, t]·lines[t, c], for r < rows and c < width, or `add` that to it.

    Each operand is (array, start, stride of its first index, stride of its second). The entries
    of `lines` and `out` are cache lines. Nothing outside those ranges is read or written.
    """
    _multiply(depth, scalars, lines, out, rows, width, add)
    return 0.0


@cache
def multiply_address(dtype: np.dtype[Any]) -> int:
    operand = np.zeros(1, dtype), 0, 0, 0
    return address_of(multiply, 0, operand, operand, operand, 0, 0, False)
