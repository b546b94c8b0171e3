"""Running one case, wherever the executor puts it."""

import functools
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import cloudpickle

from .. import progress, threads
from .results import Failure, Outcome, as_result


class Parcel:
    """A value that any executor can send, lambdas included, and that threads share as it is.

    It is unpickled only when opened, where an error fails the case and not the worker.
    """

    def __init__(self, value: Any) -> None:
        self._value = value

    @functools.cached_property
    def pickled(self) -> bytes:
        return bytes(cloudpickle.dumps(self._value))

    def __getstate__(self) -> dict[str, bytes]:
        return {"pickled": self.pickled}

    def open(self) -> Any:
        return self._value if hasattr(self, "_value") else cloudpickle.loads(self.pickled)


class Task:
    """One attempt at a case."""

    def __init__(self, function: Parcel, arguments: dict[str, Any], one_thread: bool) -> None:
        self._function, self._arguments = function, Parcel(arguments)
        self._one_thread = one_thread
        self._attempt = secrets.token_hex(8)  # Dask answers an equal call from its memory

    def run(self) -> Outcome:
        try:
            function, arguments = self._function.open(), self._arguments.open()
            with progress.hidden_by_default(), _one_thread() if self._one_thread else nullcontext():
                return as_result(function(**arguments))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit() too
            return Failure.of(error)
        finally:
            if sys.stdout:
                sys.stdout.flush()


@functools.lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _limit_libraries() -> Any:
    return _libraries(len(sys.modules)).limit(limits=1)


class _ProcessWideLimit:
    """OpenBLAS has one limit for all threads: the first case in sets it, the last out lifts it."""

    def __init__(self) -> None:
        self._lock, self._cases = threading.Lock(), 0
        self._limits: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._cases == 0:
                self._limits = _in_passing_thread(_limit_libraries)
            self._cases += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._cases -= 1
            if self._cases == 0:
                _in_passing_thread(self._limits.restore_original_limits)


def _in_passing_thread(action: Callable[[], Any]) -> Any:
    """While the thread that limited OpenBLAS lives, threadpoolctl ignores all the others."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(action).result()


_PROCESS_WIDE_LIMIT = _ProcessWideLimit()


@contextmanager
def _one_thread() -> Iterator[None]:
    import scipy.linalg  # noqa: F401 (it has a BLAS of its own, and only loaded ones can be limited)

    # OpenMP and MKL have a limit for each thread.
    with _PROCESS_WIDE_LIMIT, _limit_libraries(), threads.at_most(1):
        yield
