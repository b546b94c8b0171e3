"""An explicit vector type for Numba, with arithmetic, loads and stores.

LLVM splits a vector that is wider than the host's registers, so `BLOCK` lanes run as several
independent chains, which hides their latency on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

BLOCK = 16
LINE_BYTES = 64  # a cache line

Vector = Any  # in annotations: a value of `VectorType`, which exists only in compiled code

_FUSE = ("contract",)
_INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(VectorType)(_VectorModel)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = numba_intrinsic(prefer_literal=True)(definition)
    return compiled


def _shuffle(builder: Any, value: Any, order: Any, then: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), list(order))
    return builder.shuffle_vector(value, value if then is None else then, mask)


def broadcast(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, source, vector.dtype)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INDEX(0)), [0] * vector.lanes)


def _bits(value: Any) -> int:
    return 64 if isinstance(value.type.element, ir.DoubleType) else 32


def _llvm_function(builder: Any, name: str, *values: Any) -> Any:
    value = values[0]
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(value.type, [value.type] * len(values)),
        f"llvm.{name}.v{value.type.count}f{_bits(value)}",
    )
    return builder.call(function, values)


def address(
    context: Any, builder: Any, kind: Any, value: Any, index: Any, vector: VectorType
) -> Any:
    """A pointer to a vector within an array, for use in an intrinsic."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for lane in (0, vector.lanes - 1):
            cgutils.do_boundscheck(
                context, builder, builder.add(index, index.type(lane)), array.nitems
            )
    pointer = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _define_binary(function: Any, build: Callable[..., Any]) -> None:
    def result_type(left: Any, right: Any) -> VectorType | None:
        return next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (
            broadcast(context, builder, value, kind, signature.return_type)
            for value, kind in zip(values, signature.args, strict=True)
        )
        return build(builder, left, right)

    type_callable(function)(lambda context: result_type)
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


def _define_arithmetic(name: str, instruction: str) -> None:
    for function in getattr(operator, name), getattr(operator, f"i{name}"):
        _define_binary(
            function, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE)
        )


_define_arithmetic("add", "fadd")
_define_arithmetic("sub", "fsub")
_define_arithmetic("mul", "fmul")
_define_arithmetic("truediv", "fdiv")


def _load(array: Any, index: Any, count: Any, lanes_each: int) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, count.literal_value * lanes_each)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[0], values[1], vector), align=4)

    return vector(array, types.intp, count), lower


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` consecutive values of a C-contiguous array, from a flat index."""
    return _load(array, index, lanes, 1)


@intrinsic
def load_lines(typing: Any, array: Any, index: Any, lines: Any) -> Any:
    """As many values as fill `lines` cache lines, whatever the precision."""
    return _load(array, index, lines, 8 * LINE_BYTES // array.dtype.bitwidth)


@intrinsic
def line_lanes(typing: Any, array: Any) -> Any:
    """How many of the array's values fill a cache line, as a constant."""
    lanes = 8 * LINE_BYTES // array.dtype.bitwidth
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """One value from a flat index, without the cost of allowing a negative one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, array, values[0], values[1], VectorType(array.dtype, 1))
        return builder.extract_element(builder.load(pointer, align=1), _INDEX(0))

    return array.dtype(array, types.intp), lower


def columns_of(builder: Any, rows: list[Any]) -> list[Any]:
    """The four vectors that transposing these rows gives, for use in an intrinsic."""
    while len(rows) > 1:
        order = range(2 * rows[0].type.count)
        rows = [_shuffle(builder, a, order, b) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    return [_shuffle(builder, rows[0], range(j, rows[0].type.count, 4)) for j in range(4)]


@intrinsic
def table_rows(typing: Any, table: Any, rows: Any) -> Any:
    """The four columns of a table at the whole numbers in a float64 vector, modulo its length.

    The length must be a power of two. Any value, even NaN, stays within the table.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        mask = builder.sub(builder.extract_value(array.shape, 0), ir.IntType(64)(1))
        # Adding this leaves the integer in the low bits.
        shifted = builder.fadd(values[1], ir.Constant(values[1].type, [1.5 * 2**52] * rows.lanes))
        bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(64), rows.lanes))
        start = builder.bitcast(array.data, ir.VectorType(ir.DoubleType(), 4).as_pointer())
        parts = [
            builder.load(
                builder.gep(
                    start, [builder.and_(builder.extract_element(bits, _INDEX(lane)), mask)]
                ),
                align=8,
            )
            for lane in range(rows.lanes)
        ]
        return context.make_tuple(builder, signature.return_type, columns_of(builder, parts))

    return types.UniTuple(rows, 4)(table, rows), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a C-contiguous array, from a flat index."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], address(context, builder, array, values[0], values[1], vector), align=4
        )

    return types.void(array, types.intp, vector), lower


@intrinsic
def load_column(typing: Any, array: Any, index: Any) -> Any:
    """A column of a square block whose rows are cache lines."""
    lanes = 8 * LINE_BYTES // array.dtype.bitwidth
    vector, single = VectorType(array.dtype, lanes), VectorType(array.dtype, 1)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        column = context.get_value_type(vector)(None)
        for lane in range(lanes):
            place = builder.add(values[1], values[1].type(lane * lanes))
            entry = builder.load(
                address(context, builder, array, values[0], place, single), align=4
            )
            column = builder.insert_element(
                column, builder.extract_element(entry, _INDEX(0)), _INDEX(lane)
            )
        return column

    return vector(array, types.intp), lower


@intrinsic
def store_bytes(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write whole numbers below 128 into an array of bytes."""
    narrow = VectorType(array.dtype, vector.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole = builder.fptosi(values[2], ir.VectorType(_INDEX, vector.lanes))
        place = address(context, builder, array, values[0], values[1], narrow)
        builder.store(builder.trunc(whole, context.get_value_type(narrow)), place, align=1)

    return types.void(array, types.intp, vector), lower


@intrinsic
def full_like(typing: Any, vector: Any, scalar: Any) -> Any:
    """A vector of the same type, with `scalar` in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[1], scalar, vector)

    return vector(vector, scalar), lower


@intrinsic
def where_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left < right else otherwise` in each lane; all but `left` may be scalars."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (
            broadcast(context, builder, value, kind, left)
            for value, kind in zip(values, signature.args, strict=True)
        )
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return left(left, right, then, otherwise), lower


@intrinsic
def any_less(typing: Any, vector: Any, bound: Any) -> Any:
    """Whether some lane is below the bound."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered(
            "<", values[0], broadcast(context, builder, values[1], bound, vector)
        )
        bits = ir.IntType(vector.lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(less, bits), bits(0))

    return types.boolean(vector, bound), lower


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, v: _llvm_function(builder, "fabs", v[0])


@intrinsic
def copy_sign(typing: Any, vector: Any, signs: Any) -> Any:
    return vector(vector, signs), lambda _, builder, __, v: _llvm_function(builder, "copysign", *v)


@intrinsic
def fused(typing: Any, vector: Any, factor: Any, term: Any) -> Any:
    """vector·factor + term with one rounding, even where the processor lacks the instruction."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, strict=True)
        operands = [broadcast(context, builder, value, kind, vector) for value, kind in given]
        return _llvm_function(builder, "fma", *operands)

    return vector(vector, factor, term), lower


@intrinsic
def nearest_integer(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, v: _llvm_function(builder, "rint", v[0])


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, v: _llvm_function(builder, "sqrt", v[0])


@intrinsic
def as_exponent(typing: Any, vector: Any) -> Any:
    """The powers of two whose exponent bits are the lowest bits of these numbers."""
    digits = 52 if vector.dtype.bitwidth == 64 else 23

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = values[0].type
        integers = ir.VectorType(ir.IntType(_bits(values[0])), floats.count)
        bits = builder.bitcast(values[0], integers)
        return builder.bitcast(builder.shl(bits, integers([digits] * floats.count)), floats)

    return vector(vector), lower


@intrinsic
def octave_cells(typing: Any, vector: Any) -> Any:
    """For positive float64: which of 256 equal cells to an octave, from 2⁻¹⁰²³, and where in it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, lanes = values[0].type, vector.lanes
        integers = ir.VectorType(ir.IntType(64), lanes)
        bits = builder.bitcast(values[0], integers)

        def as_mantissa(part: Any, exponent: int) -> Any:
            joined = builder.or_(part, integers([(1023 + exponent) << 52] * lanes))
            return builder.fsub(builder.bitcast(joined, floats), floats([2.0**exponent] * lanes))

        rest = builder.lshr(builder.shl(bits, integers([20] * lanes)), integers([12] * lanes))
        parts = as_mantissa(builder.lshr(bits, integers([44] * lanes)), 52), as_mantissa(rest, 0)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), lower


@intrinsic
def for_precision(typing: Any, vector: Any, double: Any, single: Any) -> Any:
    """`double` if the vector is float64, and `single` if it is float32."""
    which = 1 if vector.dtype.bitwidth == 64 else 2
    chosen = (vector, double, single)[which]
    return chosen(vector, double, single), lambda _, __, ___, values: values[which]


@intrinsic
def swap_pairs(typing: Any, vector: Any) -> Any:
    """Exchange the real and imaginary parts of interleaved complex numbers."""
    order = [lane ^ 1 for lane in range(vector.lanes)]
    return vector(vector), lambda _, builder, __, v: _shuffle(builder, v[0], order)


@intrinsic
def split_pairs(typing: Any, vector: Any) -> Any:
    """The even lanes and the odd lanes, as two vectors of half the length."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffle(builder, values[0], range(first, vector.lanes, 2)) for first in (0, 1)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(VectorType(vector.dtype, vector.lanes // 2), 2)(vector), lower


@intrinsic
def join_pairs(typing: Any, even: Any, odd: Any) -> Any:
    """The inverse of `split_pairs`."""
    order = [lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes)]
    joined = VectorType(even.dtype, 2 * even.lanes)
    return joined(even, odd), lambda _, builder, __, v: _shuffle(builder, v[0], order, v[1])


@intrinsic
def reverse_pairs(typing: Any, vector: Any) -> Any:
    """Interleaved complex numbers in the opposite order."""
    order = [lane ^ (vector.lanes - 2) for lane in range(vector.lanes)]
    return vector(vector), lambda _, builder, __, v: _shuffle(builder, v[0], order)


@intrinsic
def conjugate(typing: Any, vector: Any) -> Any:
    """Negate the imaginary parts of interleaved complex numbers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        signs = ir.Constant(values[0].type, [1.0, -1.0] * (vector.lanes // 2))
        return builder.fmul(values[0], signs)

    return vector(vector), lower


def _halve(builder: Any, value: Any, lanes: int, merge: Callable[[Any, Any], Any]) -> Any:
    while (count := value.type.count) > lanes:
        low = _shuffle(builder, value, range(count // 2))
        value = merge(low, _shuffle(builder, value, range(count // 2, count)))
    return value


@intrinsic
def fold(typing: Any, vector: Any, lanes: Any) -> Any:
    """Add the vector's halves together until `lanes` lanes are left."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _halve(builder, values[0], lanes.literal_value, builder.fadd)

    return VectorType(vector.dtype, lanes.literal_value)(vector, lanes), lower


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_halve(builder, values[0], 1, builder.fadd), _INDEX(0))

    return vector.dtype(vector), lower


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The greatest lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def greater(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        return builder.extract_element(_halve(builder, values[0], 1, greater), _INDEX(0))

    return vector.dtype(vector), lower


@intrinsic
def polynomial(typing: Any, vector: Any, coefficients: Any) -> Any:
    """Horner's rule, unrolled over a tuple of coefficients that starts with the constant."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *rest, result = (
            broadcast(context, builder, value, coefficients.dtype, vector)
            for value in cgutils.unpack_tuple(builder, values[1])
        )
        for term in reversed(rest):
            result = builder.fadd(builder.fmul(result, values[0], flags=_FUSE), term, flags=_FUSE)
        return result

    return vector(vector, coefficients), lower
