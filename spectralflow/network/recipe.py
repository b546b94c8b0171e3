"""A gradient as kernel calls on fixed arrays, which a run can repeat without Python."""

import math
from collections.abc import Callable

from ..arrays import FloatArray
from ..checks import all_finite
from ..programs import Program, Script

Shares = list[list[slice]]  # rows with a slice of the state for each thread


class Recipe:
    """The calls `script(w)` fill the gradient's rows, `parts`, and return divisor·risk in all.

    With `shares`, each thread reads only its own slices of w, and writes those of `parts`.
    Any `fallback` takes over where the risk is NaN. A leap that meets NaN is taken again step by
    step, and so comes to it too.
    """

    fallback: Callable[[FloatArray], tuple[float, FloatArray]] | None = None

    def __init__(
        self,
        script: Callable[[FloatArray], Script],
        parts: FloatArray,
        divisor: int,
        shares: Shares | None = None,
    ) -> None:
        self.script, self.parts, self.divisor, self.shares = script, parts, divisor, shares
        self._address = 0  # of the w that the program reads and keeps alive

    def __call__(self, w: FloatArray) -> tuple[float, FloatArray]:
        if (address := w.ctypes.data) != self._address:
            self._program, self._address = Program(self.script(w)), address
        risk = sum(self._program.run()[0].tolist()) / self.divisor
        if self.fallback and math.isnan(risk) and all_finite(w):
            return self.fallback(w)
        return risk, self.parts
