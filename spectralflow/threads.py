"""Spreading kernel calls over threads.

The kernels release the GIL. Unlike Numba's OpenMP layer, a plain pool survives a fork, may be
used from several threads at once, and adds nothing to compile.
"""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from spectralflow_kernels.simd import BLOCK

Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
SHORTEST_TASK = 6e-5  # seconds; waking a thread for less gains nothing
_LONGEST_TASK = 0.1  # Ctrl-C is only noticed between tasks


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="spectralflow")


def together(own: Callable[[], Result], *others: Callable[[], Result]) -> list[Result]:
    """Run the first task in this thread, and the others beside it."""
    if THREADS == 1:
        return [task() for task in (own, *others)]
    futures = [_pool(os.getpid()).submit(task) for task in others]
    return [own(), *(future.result() for future in futures)]


def schedule(size: int, seconds: float, unit: int) -> list[list[slice]]:
    """Slices in multiples of `unit` that cover `size`, in rounds to be run `together`."""
    threads = max(1, min(THREADS, int(seconds / SHORTEST_TASK)))
    if threads == 1 and seconds < _LONGEST_TASK:
        return [[slice(0, size)]]
    count = threads * math.ceil(seconds / (threads * _LONGEST_TASK))
    step = unit * max(1, math.ceil(size / (count * unit)))
    parts = [slice(start, start + step) for start in range(0, size, step)]
    return [parts[first : first + threads] for first in range(0, len(parts), threads)]


def spread(task: Callable[[slice], Result], size: int, seconds: float) -> list[Result]:
    """Run `task` on slices of whole blocks that cover `size`; `seconds` estimates the work."""
    return [
        result
        for parts in schedule(size, seconds, BLOCK)
        for result in together(*(functools.partial(task, part) for part in parts))
    ]
