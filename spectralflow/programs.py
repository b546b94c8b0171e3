"""Kernel calls that are packed once, and then repeated over threads without Python."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from spectralflow_kernels import mailbox

from .arrays import Array, aligned_zeros
from .threads import free_team, pack

Calls = list[Callable[..., Any]]
# Each entry has a `partial` of a kernel for each of the first few threads. A thread makes its calls
# in order, and waits for the others only at a JOIN, and at the end.
Script = list[Calls]
JOIN: Script = [[]]

SHORTEST_CALL = 3e-6  # seconds; sharing less gains nothing
_STINT = 2e-3  # between chances for Ctrl-C, and to wake a helper that fell asleep
_NO_HELPERS = np.zeros(0, np.int64)


def joined(script: Script) -> Script:
    """With a JOIN between all its entries, where Ctrl-C can stop a long one."""
    return [entry for calls in script for entry in (*JOIN, calls)][1:]


def alone(calls: Calls) -> Script:
    """On one thread, while the others wait."""
    return [*JOIN, *([call] for call in calls), *JOIN] if calls else []


def make(calls: Calls) -> None:
    for call in calls:
        call()


class Program:
    """The calls keep their arguments alive, and see what those arrays hold at each run."""

    def __init__(self, script: Script) -> None:
        self._calls = [call for calls in script for call in calls]
        self._slots = slots = aligned_zeros(len(self._calls), mailbox.SIZE, dtype=np.int64)
        threads = max(map(len, script))
        rounds: list[list[int]] = []
        last: dict[int, int] = {}  # each thread's latest slot in this round
        index, address = 0, slots.ctypes.data
        for calls in script:
            if not calls and threads > 1:
                last = {}
            for thread, call in enumerate(calls):
                pack(slots[index], call)
                if not last:
                    rounds.append([0] * threads)
                if thread in last:
                    slots[last[thread], mailbox.NEXT] = address
                else:
                    rounds[-1][thread] = address
                last[thread], index, address = index, index + 1, address + slots.strides[0]
        self._chains, self._helpers, self._turns = np.array(rounds), threads - 1, 1

    def run(self, cycles: int = 1) -> Array:
        """What the calls returned, or 0 for nothing, with a row for each time through."""
        results = np.empty((cycles, len(self._calls)), np.int64)
        turn, end = 0, cycles * len(self._chains)
        while turn < end:
            started, stop = time.perf_counter(), min(end, turn + self._turns)
            if (failed := self._replay(results, turn, stop)) >= 0:
                self._calls[failed]()  # which raises its error here
                raise RuntimeError(f"{self._calls[failed]} failed")
            pace = (stop - turn) / (time.perf_counter() - started + 1e-9)
            turn, self._turns = stop, 1 + min(int(_STINT * pace), 64 * self._turns)
        return results.view(np.float64)

    def _replay(self, results: Any, first: int, stop: int) -> int:
        if not (self._helpers and (team := free_team(self._helpers))):
            return mailbox.replay(self._slots, self._chains, _NO_HELPERS, results, first, stop)
        with team.in_use:
            for helper in team.helpers(self._helpers):
                helper.rouse()
            return mailbox.replay(self._slots, self._chains, team.mailboxes, results, first, stop)
