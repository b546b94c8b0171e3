"""Pausing Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collection() -> Iterator[None]:
    """For importing and compiling, whose many lasting objects it would search again and again."""
    was_enabled = gc.isenabled()
    try:
        if was_enabled:  # if not, another thread's pause may be ending, and must stay ended
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
