"""Handing a task to another thread by polling, without the GIL.

A mailbox is an int64 array whose first entry is its state. Each wait gives up after a fraction
of a millisecond, so that an idle or displaced thread does not hold a core.

A Python task needs the GIL at both ends, and two threads that meet there cost 30 µs. So a call of a
kernel is instead packed into the mailbox, and the helper runs it without returning to Python.
"""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types

from .indirect import emit_call
from .jit import FloatArray, kernel
from .simd import intrinsic

EMPTY, POSTED, TAKEN, PACKED = range(4)
# The entries of a packed call, after the state's cache line.
RESULT, FAILED, ADDRESS, _OPENER, _ARGUMENTS = range(8, 13)
SIZE = 512

_PATIENCE = 1_000_000  # polls, of about a cycle each
_HEAD_START = 12_000  # for the poster to let go of the GIL; meeting it there would mean a sleep


@intrinsic
def _state(typing: Any, mailbox: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(mailbox)(context, builder, values[0]).data
        return builder.load_atomic(data, "acquire", 8)

    return types.int64(mailbox), lower


@intrinsic
def _change(typing: Any, mailbox: Any, old: Any, new: Any) -> Any:
    """Atomically set the state to `new` if it is `old`, and tell whether it was."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(mailbox)(context, builder, values[0]).data
        return builder.extract_value(builder.cmpxchg(data, values[1], values[2], "seq_cst"), 1)

    return types.boolean(mailbox, types.int64, types.int64), lower


_WORD = ir.IntType(64)
_OPENER_TYPE = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()])


def _entry(builder: Any, data: Any, index: int, kind: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(data, [_WORD(index)]), kind.as_pointer())


@intrinsic
def _pack(typing: Any, mailbox: Any, arguments: Any) -> Any:
    """Store the arguments, and the address of a function that passes them on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed, name = values[1].type, builder.module.get_unique_name(builder.function.name + "_")
        assert context.get_abi_sizeof(packed) <= 8 * (SIZE - _ARGUMENTS)
        opener = ir.Function(builder.module, _OPENER_TYPE, name)
        opener.linkage = "internal"
        inner, data = ir.IRBuilder(opener.append_basic_block()), opener.args[0]
        address = inner.load(_entry(inner, data, ADDRESS))
        given = inner.load(_entry(inner, data, _ARGUMENTS, packed))
        status, result = emit_call(context, inner, address, arguments, given)
        inner.store(result, _entry(inner, data, RESULT, result.type))
        inner.store(inner.zext(status.is_error, _WORD), _entry(inner, data, FAILED))
        inner.ret_void()

        data = context.make_array(mailbox)(context, builder, values[0]).data
        builder.store(values[1], _entry(builder, data, _ARGUMENTS, packed))
        builder.store(builder.ptrtoint(opener, _WORD), _entry(builder, data, _OPENER))
        return _WORD(int.from_bytes(hashlib.sha256(str(arguments).encode()).digest()[:7]))

    return types.int64(mailbox, arguments), lower


@intrinsic
def _open(typing: Any, mailbox: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(mailbox)(context, builder, values[0]).data
        builder.call(
            builder.load(_entry(builder, data, _OPENER, _OPENER_TYPE.as_pointer())), [data]
        )

    return types.void(mailbox), lower


@kernel
def pack(mailbox: FloatArray, arguments: Any) -> int:
    """For the poster: store a call's arguments, and return a number that stands for their types."""
    return int(_pack(mailbox, arguments))


@kernel
def post(mailbox: FloatArray, address: int) -> None:
    """For the poster: offer the packed arguments to the kernel at this address, or if 0 a task."""
    mailbox[ADDRESS] = address
    _change(mailbox, EMPTY, PACKED if address else POSTED)


@kernel
def take(mailbox: FloatArray) -> bool:
    """For the helper: report its last task done, then run packed calls until it claims another."""
    _change(mailbox, TAKEN, EMPTY)
    seen = polls = 0
    while polls < _PATIENCE:
        polls, state = polls + 1, _state(mailbox)
        if state == PACKED and _change(mailbox, PACKED, TAKEN):
            _open(mailbox)
            _change(mailbox, TAKEN, EMPTY)
            polls = 0
        elif state == POSTED:
            seen += 1
            if seen > _HEAD_START and _change(mailbox, POSTED, TAKEN):
                return True
    return False


@kernel
def collect(mailbox: FloatArray) -> int:
    """For the poster: POSTED if the task was withdrawn unclaimed, EMPTY if done, else TAKEN."""
    if _change(mailbox, POSTED, EMPTY) or _change(mailbox, PACKED, EMPTY):
        return POSTED
    for _ in range(_PATIENCE):
        if _state(mailbox) == EMPTY:
            return EMPTY
    return TAKEN
