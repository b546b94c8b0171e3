"""A measured number beside what is required of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Check:
    quantity: str
    measured: float
    required: str
    passed: bool

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "MISS"
        return f"{verdict:>6}  {self.quantity:<62} {self.measured:>10.4g}  {self.required}"


def at_most(quantity: str, measured: ArrayLike, limit: float) -> Check:
    worst = float(np.max(measured))
    return Check(quantity, worst, f"<= {limit:g}", worst <= limit)


def at_least(quantity: str, measured: ArrayLike, limit: float) -> Check:
    worst = float(np.min(measured))
    return Check(quantity, worst, f">= {limit:g}", worst >= limit)


def near(quantity: str, measured: float, value: float, margin: float) -> Check:
    return Check(quantity, measured, f"{value:g} +/- {margin:g}", abs(measured - value) <= margin)


def log_slope(x: ArrayLike, y: ArrayLike) -> float:
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
