"""A gradient as kernel calls on fixed arrays, which a run can repeat without Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..arrays import FloatArray
from ..programs import Program, Script


class Recipe(ABC):
    """Its calls fill the rows of the gradient, `parts`, and their results add up to divisor·risk.

    With `shares`, each thread reads only its own slice of w, and writes that slice of `parts`.
    """

    def __init__(self, parts: FloatArray, divisor: int, shares: list[slice] | None = None) -> None:
        self.parts, self.divisor, self.shares = parts, divisor, shares
        self._address = 0  # of the w that the program reads and keeps alive

    @abstractmethod
    def script(self, w: FloatArray) -> Script:
        """The calls that read w. Frozen parameters may be read once, from the first w given."""

    def rounding(self, w: FloatArray) -> float:
        """The error in the risk of a run that starts at w, where that is more than usual."""
        return 0.0

    def __call__(self, w: FloatArray) -> tuple[float, FloatArray]:
        if (address := w.ctypes.data) != self._address:
            self._program, self._address = Program(self.script(w)), address
        return sum(self._program.run()[0].tolist()) / self.divisor, self.parts


class Scripted(Recipe):
    def __init__(
        self,
        script: Callable[[FloatArray], Script],
        parts: FloatArray,
        divisor: int,
        shares: list[slice] | None = None,
    ) -> None:
        super().__init__(parts, divisor, shares)
        self._script = script

    def script(self, w: FloatArray) -> Script:
        return self._script(w)
