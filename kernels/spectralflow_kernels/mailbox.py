"""Handing a task to another thread by polling, without the GIL.

A mailbox is an int64 array whose first entry is its state. Each wait gives up after a fraction
of a millisecond, so that an idle or displaced thread does not hold a core.
"""

from typing import Any

from numba import types

from .jit import FloatArray, kernel
from .simd import intrinsic

EMPTY, POSTED, TAKEN = range(3)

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


@kernel
def take(mailbox: FloatArray) -> bool:
    """For the helper: report its last task done, then wait for the next and claim it."""
    _change(mailbox, TAKEN, EMPTY)
    seen = 0
    for _ in range(_PATIENCE):
        if _state(mailbox) == POSTED:
            seen += 1
            if seen > _HEAD_START and _change(mailbox, POSTED, TAKEN):
                return True
    return False


@kernel
def collect(mailbox: FloatArray) -> int:
    """For the poster: POSTED if the task was withdrawn unclaimed, EMPTY if done, else TAKEN."""
    if _change(mailbox, POSTED, EMPTY):
        return POSTED
    for _ in range(_PATIENCE):
        if _state(mailbox) == EMPTY:
            return EMPTY
    return TAKEN
