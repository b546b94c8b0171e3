"""A progress bar that costs a short run nothing, not even its import."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY = 1.0  # seconds
_hidden = ContextVar("hidden", default=False)


@contextmanager
def hidden_by_default() -> Iterator[None]:
    """For runs side by side, whose bars would overwrite each other."""
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


class Progress:
    """Shown after a second. `wanted=None` shows it in a terminal or a notebook, not in a log."""

    def __init__(
        self, total: float, wanted: bool | None, counter: str = "t = {n:.4g} of {total:.4g}"
    ) -> None:
        if wanted is None and not _hidden.get():
            wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._total, self._wanted, self._counter = total, wanted, counter
        self._started = time.perf_counter()
        self._bar: Any = None

    def show(self, done: float) -> None:
        if self._bar is not None:
            self._bar.update(max(0.0, done - self._bar.n))
        elif self._wanted and time.perf_counter() - self._started > _DELAY:
            from tqdm import tqdm

            layout = self._counter + " |{bar}| {elapsed}, {remaining} left"
            self._bar = tqdm(total=self._total, initial=done, bar_format=layout, leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
