"""The default executor: local processes that can die without harm to each other."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from typing import Any

import loky
from loky.backend.process import LokyProcess
from loky.backend.utils import kill_process_tree

from .. import threads
from .results import Failure

_LIMITS = (
    "BLIS_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",  # for a sweep inside a case
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class LocalProcesses(Executor):
    """A thread pool in which each thread hands its cases to a process of its own.

    A process pool would not do: one death stops all its cases without saying which was to blame,
    and a death while sending a result hangs it. loky's processes do not run the user's script.
    """

    def __init__(self, workers: int | None, cases: int) -> None:
        cores = loky.cpu_count()
        workers = min(workers or cores, cases)
        share = max(1, min(cores // workers, threads.available()))
        self._environment = {name: str(_no_more_than_set(name, share)) for name in _LIMITS}
        self._threads = ThreadPoolExecutor(workers, "spectralflow-sweep")
        self._workers: dict[int, tuple[Any, Any]] = {}  # each thread's process and pipe
        self._lock, self._is_shut = threading.Lock(), False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._run, partial(function, *args, **kwargs))

    def _start(self) -> tuple[Any, Any]:
        pipe, far_end = Pipe()
        with far_end:  # once it is closed here, the process's death ends the pipe
            process = LokyProcess(target=_serve, args=(far_end, os.getpid()), env=self._environment)
            process.start()
        return process, pipe

    def _run(self, task: Callable[[], Any]) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._is_shut:
                raise RuntimeError("the sweep has stopped")
            if thread not in self._workers:
                self._workers[thread] = self._start()
            process, pipe = self._workers[thread]
        with suppress(EOFError, OSError):
            pipe.send(task)
            while not (has_news := pipe.poll(1)) and process.is_alive():
                pass  # a child of the dead process may be holding the pipe open
            if has_news:
                return pipe.recv()
        with self._lock:
            if self._is_shut:
                raise RuntimeError("the sweep has stopped")
            del self._workers[thread]
            process.join(1)  # for its own exit code, if it is still on its way out
            pipe.close()
            _stop(process)
        code = process.exitcode
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        return Failure(f"its process ended with {cause}" + ", perhaps out of memory" * (code == -9))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stops running cases too."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_shut = True
            for process, _ in self._workers.values():
                _stop(process)
        self._threads.shutdown()
        for _, pipe in self._workers.values():
            pipe.close()


def _stop(process: Any) -> None:
    if process.is_alive():
        kill_process_tree(process)
    process.join()


def _no_more_than_set(name: str, share: int) -> int:
    present = os.environ.get(name, "")
    return min(share, int(present) or share) if present.isdecimal() else share


def _serve(pipe: Any, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=leave_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(pipe.recv()())
