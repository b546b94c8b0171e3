"""Runge-Kutta schemes as coefficient tables."""

from typing import NamedTuple

import numpy as np

from .arrays import Array


class Scheme(NamedTuple):
    """Row i of `tableau` mixes slopes 0…i into the next stage; the last row gives the new state.

    `error_weights` mix all the slopes, the new state's included, into an error estimate.
    A scheme that has none needs a fixed step.
    """

    tableau: Array
    error_weights: Array
    order: int = 5  # of the error estimate, in the step
    is_exponential: bool = False  # then the tableau only counts the stages


def _scheme(*rows: list[float], error_weights: tuple[float, ...] = ()) -> Scheme:
    tableau = [row + [0.0] * (len(rows) - len(row)) for row in rows]
    return Scheme(np.array(tableau), np.array(error_weights, dtype=np.float64))


# fmt: off
SCHEMES = {
    "euler": _scheme([1.0]),
    "rk4": _scheme([1 / 2], [0, 1 / 2], [0, 0, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6]),
    # The 5(4) pair of Ch. Tsitouras (2011), with the values that diffrax uses.
    "tsit5": _scheme(
        [0.161],
        [-0.008480655492356989, 0.335480655492357],
        [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
        [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
        [5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
         -0.028269050394068383],
        [0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774],
        error_weights=(
            0.0017800110522257773, 0.0008164344596567463, -0.007880878010261994,
            0.1447110071732629, -0.5823571654525552, 0.45808210592918686, -1 / 66,
        ),
    ),
    # The stages are those of `combine_exponential`. Putting the new state's slope in place of the
    # last stage's gives a third-order estimate.
    "etdrk4": Scheme(
        np.zeros((4, 0)),
        np.array([0.0, 0, 0, 1, -1]),
        order=4,
        is_exponential=True,
    ),
}
# fmt: on


def scheme_of(stepper: str) -> Scheme:
    """A flow's own steppers are built on Euler's step."""
    return SCHEMES.get(stepper, SCHEMES["euler"])
