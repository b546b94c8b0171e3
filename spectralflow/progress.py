"""A progress bar that costs a short run nothing, not even its import."""

import sys
import time
from typing import Any

_DELAY = 1.0  # seconds


class Progress:
    """Shown after a second. `wanted=None` shows it in a terminal or a notebook, not in a log."""

    def __init__(self, t_end: float, wanted: bool | None) -> None:
        if wanted is None:
            wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._t_end, self._wanted = t_end, wanted
        self._started = time.perf_counter()
        self._bar: Any = None

    def show(self, t: float) -> None:
        if self._bar is not None:
            self._bar.update(max(0.0, t - self._bar.n))
        elif self._wanted and time.perf_counter() - self._started > _DELAY:
            from tqdm import tqdm

            layout = "t = {n:.4g} of {total:.4g} |{bar}| {elapsed}, {remaining} left"
            self._bar = tqdm(total=self._t_end, initial=t, bar_format=layout, leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
