"""Handing a task to another thread by polling, without the GIL.

A mailbox is an int64 array whose first entry is its state. A helper gives up waiting after a
fraction of a millisecond, so that an idle thread does not hold a core.

A Python task needs the GIL at both ends, and two threads that meet there cost 30 µs. So a call of a
kernel is instead packed into a slot, which runs without Python, as does any slot that it names as
the next. Such a chain is posted by making its address the state. A mailbox is a slot too.
"""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types

from .indirect import emit_call
from .jit import FloatArray, inline, kernel
from .simd import intrinsic

EMPTY, TAKEN, POSTED = range(3)
# The entries of a slot, after the state's cache line.
RESULT, FAILED, ADDRESS, NEXT, _OPENER, _ARGUMENTS = range(8, 14)
SIZE = 328

_PATIENCE = 1_000_000  # polls, of about a cycle each
_HEAD_START = 12_000  # for the poster to let go of the GIL; meeting it there would mean a sleep

_WORD = ir.IntType(64)
_OPENER_TYPE = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()])


@intrinsic
def _state(typing: Any, mailbox: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], _WORD.as_pointer()), "acquire", 8)

    return types.int64(types.int64), lower


@intrinsic
def _change(typing: Any, mailbox: Any, old: Any, new: Any) -> Any:
    """Atomically set the state to `new` if it is `old`, and tell whether it was."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(values[0], _WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(data, values[1], values[2], "seq_cst"), 1)

    return types.boolean(types.int64, types.int64, types.int64), lower


def _entry(builder: Any, data: Any, index: int, kind: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(data, [_WORD(index)]), kind.as_pointer())


@intrinsic
def _pack(typing: Any, slot: Any, arguments: Any) -> Any:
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

        data = context.make_array(slot)(context, builder, values[0]).data
        builder.store(values[1], _entry(builder, data, _ARGUMENTS, packed))
        builder.store(builder.ptrtoint(opener, _WORD), _entry(builder, data, _OPENER))
        return _WORD(int.from_bytes(hashlib.sha256(str(arguments).encode()).digest()[:7]))

    return types.int64(slot, arguments), lower


@intrinsic
def _open(typing: Any, slot: Any) -> Any:
    """Make the call, and give the address of the next slot, or 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(values[0], _WORD.as_pointer())
        opener = builder.load(_entry(builder, data, _OPENER, _OPENER_TYPE.as_pointer()))
        builder.call(opener, [data])
        return builder.load(_entry(builder, data, NEXT))

    return types.int64(types.int64), lower


@inline
def _run(chain: int) -> None:
    while chain:
        chain = _open(chain)


@kernel
def pack(slot: FloatArray, arguments: Any) -> int:
    """Store a call's arguments, and return a number that stands for their types."""
    return int(_pack(slot, arguments))


@kernel
def post(mailbox: int, task: int) -> None:
    """For the poster: offer a chain, or with POSTED a Python task."""
    _change(mailbox, EMPTY, task)


@kernel
def take(mailbox: int) -> bool:
    """For the helper: report its last task done, then run chains until it claims another."""
    _change(mailbox, TAKEN, EMPTY)
    seen = polls = 0
    while polls < _PATIENCE:
        polls, state = polls + 1, _state(mailbox)
        if state > POSTED and _change(mailbox, state, TAKEN):
            _run(state)
            _change(mailbox, TAKEN, EMPTY)
            polls = 0
        elif state == POSTED:
            seen += 1
            if seen > _HEAD_START and _change(mailbox, POSTED, TAKEN):
                return True
    return False


@kernel
def collect(mailbox: int) -> int:
    """For the poster: POSTED if the task was withdrawn unclaimed, EMPTY if done, else TAKEN."""
    for _ in range(_PATIENCE):
        state = _state(mailbox)
        if state == EMPTY:
            return EMPTY
        if state != TAKEN and _change(mailbox, state, EMPTY):
            return POSTED
    return TAKEN


@kernel
def replay(
    slots: FloatArray,
    chains: FloatArray,
    mailboxes: FloatArray,
    results: FloatArray,
    first: int,
    stop: int,
) -> int:
    """Take these turns of an endless cycle, whose rounds are the rows of `chains`.

    A row has a chain or 0 for each thread, and this one runs what no helper does. Each cycle fills
    a row of `results`, as bits. Returns the number of a slot whose call failed, or −1.
    """
    rounds, threads = chains.shape
    cycle, row = first // rounds, first % rounds
    for _ in range(first, stop):
        helpers = min(threads - 1, len(mailboxes))
        while helpers and not chains[row, helpers]:
            helpers -= 1
        for thread in range(helpers):
            post(mailboxes[thread], chains[row, thread + 1])
        for thread in range(threads):
            state = TAKEN if 0 < thread <= helpers else POSTED
            while state == TAKEN:
                state = collect(mailboxes[thread - 1])
            if state == POSTED:
                _run(chains[row, thread])
        row += 1
        if row == rounds:
            for slot in range(len(slots)):
                results[cycle, slot] = slots[slot, RESULT]
                if slots[slot, FAILED]:
                    return slot
            cycle, row = cycle + 1, 0
    return -1
