"""Independent items that threads share out as they go, since one core is often the slower."""

from typing import Any, NamedTuple

from numba import types

from .jit import FloatArray, kernel
from .simd import intrinsic


class Share(NamedTuple):
    """A thread takes its own items in order, and then the others' from their far ends."""

    taken: FloatArray  # an int64 0 for each item, common to the threads
    first: int  # the number of the first of all
    start: int  # of its own among them
    stop: int


@intrinsic
def _take(typing: Any, taken: Any, index: Any) -> Any:
    """Atomically mark an entry, and tell whether it was free."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, word = context.make_array(taken)(context, builder, values[0]).data, values[1].type
        before = builder.atomic_rmw("xchg", builder.gep(data, [values[1]]), word(1), "monotonic")
        return builder.icmp_signed("==", before, word(0))

    return types.boolean(taken, types.intp), lower


@kernel
def claim(share: Share, turn: int) -> int:
    """The item for this turn, of as many as there are items, or −1 if another thread has it."""
    index = share.start + turn
    if index >= share.stop:
        index = (share.start - 1 - (index - share.stop)) % len(share.taken)
    return share.first + index if _take(share.taken, index) else -1
