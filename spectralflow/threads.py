"""Spreading kernel calls over threads.

The kernels release the GIL. Unlike OpenMP's, these threads survive a fork and share cores
gracefully. Unlike a standard pool's, they take a task in microseconds, which small steps need.
"""

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

from spectralflow_kernels import mailbox
from spectralflow_kernels.indirect import address_of
from spectralflow_kernels.simd import BLOCK

from .arrays import FloatArray, aligned_zeros

Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
SHORTEST_TASK = 3e-5  # seconds; handing over less gains nothing
LONGEST_TASK = 0.1  # Ctrl-C is only noticed between tasks
_DEALT_TASK = 4e-3
_available = ContextVar("threads", default=THREADS)
_addresses: dict[tuple[Any, int], int] = {}  # of kernels, for each type of arguments


def available() -> int:
    """How many threads the caller may use: `THREADS`, or fewer inside `at_most`."""
    return _available.get()


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit the kernel calls that this thread makes."""
    token = _available.set(min(threads, available()))
    try:
        yield
    finally:
        _available.reset(token)


def pack(slot: FloatArray, call: Any) -> None:
    """Make the slot hold a `partial` of a kernel, with positional arguments only."""
    key = call.func, mailbox.pack(slot, call.args)
    if not (address := _addresses.get(key, 0)):
        address = _addresses[key] = address_of(call.func, *call.args)
    slot[mailbox.ADDRESS] = address


class _Helper:
    """A thread that polls for tasks while they keep coming, and sleeps otherwise."""

    def __init__(self) -> None:
        self._mailbox = aligned_zeros(mailbox.SIZE, dtype=np.int64)
        self._floats, self.address = self._mailbox.view(np.float64), self._mailbox.ctypes.data
        self._bell = threading.Lock()
        self._task: Any = None
        self._outcome: Any = None
        self._is_packed = False
        mailbox.take(self.address)  # compiles here, so that the helper holds no lock at a fork
        threading.Thread(target=self._serve, name="spectralflow", daemon=True).start()

    def _serve(self) -> None:
        while True:
            while not mailbox.take(self.address):
                self._bell.acquire()
            try:
                self._outcome = self._task()
            except BaseException as error:  # which the poster raises
                self._outcome = error

    def rouse(self) -> None:
        if self._mailbox.item(0) != mailbox.EMPTY:  # left by a call that failed or was interrupted
            self._wait()
        if self._bell.locked():
            self._bell.release()

    def post(self, task: Callable[[], Any]) -> None:
        self.rouse()
        self._task = task
        self._is_packed = isinstance(task, functools.partial) and isinstance(task.func, Dispatcher)
        if self._is_packed:
            pack(self._mailbox, task)
        mailbox.post(self.address, self.address if self._is_packed else mailbox.POSTED)

    def _wait(self) -> bool:
        """True once the helper has done the task; False if it had not begun, and now will not."""
        while (state := mailbox.collect(self.address)) == mailbox.TAKEN:
            time.sleep(1e-4)
        return state == mailbox.EMPTY

    def result(self) -> Any:
        was_done = self._wait()
        if was_done and self._is_packed:  # after a failure, a second try raises the error here
            was_done, self._outcome = (
                not self._mailbox[mailbox.FAILED],
                self._floats.item(mailbox.RESULT),
            )
        outcome = self._outcome if was_done else self._task()
        self._task = self._outcome = None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


class Team:
    """A process's helpers, for the one thread that holds `in_use`."""

    def __init__(self) -> None:
        self.in_use = threading.Lock()
        self._helpers: list[_Helper] = []
        self.mailboxes = np.zeros(0, np.int64)

    def helpers(self, count: int) -> list[_Helper]:
        while len(self.mailboxes) < count:
            self._helpers.append(_Helper())
            self.mailboxes = np.array([helper.address for helper in self._helpers])
        return self._helpers[:count]


@functools.cache
def _team(process: int) -> Team:
    """One for each process, since a forked child inherits no threads."""
    return Team()


def free_team(helpers: int) -> Team | None:
    team = _team(os.getpid())
    return team if helpers < available() and not team.in_use.locked() else None


def together(own: Callable[[], Result], *others: Callable[[], Result]) -> list[Result]:
    """Run the first task in this thread, and the others beside it if the helpers are free.

    A `partial` of a kernel is handed over fastest. It must have positional arguments only, and
    return a float or nothing.
    """
    if not others:
        return [own()]
    if not (team := free_team(len(others))):
        return [task() for task in (own, *others)]
    with team.in_use:
        helpers = team.helpers(len(others))
        for helper, task in zip(helpers, others, strict=True):
            helper.post(task)
        return [own(), *[helper.result() for helper in helpers]]


def schedule(
    size: int, seconds: float, unit: int, shortest: float = SHORTEST_TASK
) -> list[list[slice]]:
    """Slices in multiples of `unit` that cover `size`, in rounds to be run `together`."""
    return _schedule(size, seconds, unit, max(1, min(available(), int(seconds / shortest))))


@functools.lru_cache(64)
def _schedule(size: int, seconds: float, unit: int, threads: int) -> list[list[slice]]:
    if threads == 1 and seconds < LONGEST_TASK:
        return [[slice(0, size)]]
    count = threads * math.ceil(seconds / (threads * LONGEST_TASK))
    step = unit * max(1, math.ceil(size / (count * unit)))
    parts = [slice(start, start + step) for start in range(0, size, step)]
    return [parts[first : first + threads] for first in range(0, len(parts), threads)]


def spread(
    task: Callable[[slice], Result], size: int, seconds: float, unit: int = BLOCK
) -> list[Result]:
    """Run `task` on slices of whole blocks that cover `size`; `seconds` estimates the work."""
    return [
        result
        for parts in schedule(size, seconds, unit)
        for result in together(*[functools.partial(task, part) for part in parts])
    ]


def share(
    kernel: Callable[..., None], *arguments: Any, size: int, seconds: float, unit: int = BLOCK
) -> None:
    """`spread` for a kernel that takes `arguments` and then the start and stop of its range."""
    for parts in schedule(size, seconds, unit):
        together(*[functools.partial(kernel, *arguments, *p.indices(size)[:2]) for p in parts])


def deal(task: Callable[[slice], object], size: int, seconds: float, unit: int = 1) -> None:
    """Like `spread`, but each thread takes the next slice when it is free, so none waits for long.

    The slices' results must not depend on each other, nor on how `size` is cut.
    """
    threads = max(1, min(available(), int(seconds / SHORTEST_TASK)))
    step = unit * math.ceil(size / unit / max(threads, seconds / _DEALT_TASK))
    starts = list(range(0, size, step))
    waiting = iter(starts)

    def work() -> None:
        for start in waiting:
            task(slice(start, start + step))

    try:
        together(*[work] * threads)
    finally:
        starts.clear()  # so that Ctrl-C stops the helpers too
