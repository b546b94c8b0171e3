"""Handing cases to an executor, and trying again those that it lost."""

import queue
from collections.abc import Callable
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from .grid import Grid
from .processes import LocalProcesses
from .results import Failure, Outcome
from .worker import Parcel, Task


@dataclass
class Dispatch:
    function: Parcel
    grid: Grid
    keep: Callable[[int, Outcome], None]
    notes: list[str]

    def locally(self, cases: list[int], workers: int | None) -> None:
        with LocalProcesses(workers, len(cases)) as executor:
            for case, error in self._attempt(executor, cases).items():
                self.keep(case, Failure.of(error))

    def on(self, executor: Executor, cases: list[int]) -> None:
        lost = self._attempt(executor, cases)
        if any(isinstance(error, BrokenProcessPool) for error in lost.values()):
            self.notes.append(
                "A process of the executor died, which broke it for good. "
                f"Its {len(lost)} unfinished cases ran on new local processes instead."
            )
            self.locally(sorted(lost), getattr(executor, "_max_workers", None))
            return
        # Dask blames every case that a dying worker held. Halving finds the one at fault.
        suspects = []
        for case, error in sorted(lost.items()):
            if type(error).__name__ == "KilledWorker" and len(cases) > 1:
                suspects.append(case)
            else:
                self.keep(case, Failure.of(error))
        for half in filter(None, (suspects[::2], suspects[1::2])):
            self.on(executor, half)

    def _attempt(self, executor: Executor, cases: list[int]) -> dict[int, BaseException]:
        """Keep each outcome as it comes, and return the errors of the executor itself."""
        one_thread = not isinstance(executor, LocalProcesses)  # which sets its own limits
        pending: dict[Future[Outcome], int] = {}
        lost: dict[int, BaseException] = {}
        # `as_completed` would wait for ever on a future that a shutdown cancelled.
        finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()

        def collect(future: Future[Outcome]) -> None:
            error = RuntimeError("it was cancelled") if future.cancelled() else future.exception()
            if error is None:
                self.keep(pending[future], future.result())
            else:
                lost[pending[future]] = error
            del pending[future]

        try:
            for case in cases:
                task = Task(self.function, self.grid.arguments(case), one_thread)
                try:
                    future = executor.submit(Task.run, task)
                except Exception as error:
                    lost[case] = error
                    continue
                pending[future] = case
                future.add_done_callback(finished.put)
                while not finished.empty():
                    collect(finished.get())
            while pending:
                collect(finished.get())
        finally:
            for future in [future for future in pending if not future.cancel() and future.done()]:
                collect(future)
        return lost
