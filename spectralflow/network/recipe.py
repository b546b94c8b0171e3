"""A gradient as kernel calls on fixed arrays, which a run can repeat without Python."""

from collections.abc import Callable

from ..arrays import FloatArray
from ..programs import Program, Script

Shares = list[list[slice]]  # rows with a slice of the state for each thread


class Recipe:
    """The calls `script(w)` fill the gradient's rows, `parts`, and return divisor·risk in all.

    With `shares`, each thread reads only its own slices of w, and writes those of `parts`.
    """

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
        return sum(self._program.run()[0].tolist()) / self.divisor, self.parts
