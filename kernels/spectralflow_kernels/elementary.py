"""Elementary functions of vectors. Numba's own stay scalar, and so several times slower."""

import math

from .jit import inline
from .simd import Vector, absolute, nearest_integer, polynomial

# π in three parts, the first two short enough that their multiples are exact.
_PI_HIGH, _PI_MIDDLE, _PI_LOW = 3.141592502593994, 1.5099578831723193e-07, 1.0780605716316238e-14
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))


@inline
def cos_sin(x: Vector) -> tuple[Vector, Vector]:
    """Cosine and sine, to an absolute error of a few units of rounding for |x| < 10⁸."""
    half_turns = nearest_integer(x * (1 / math.pi))
    rest = x - half_turns * _PI_HIGH - half_turns * _PI_MIDDLE - half_turns * _PI_LOW
    turns = 0.5 * half_turns
    sign = 1.0 - 4.0 * absolute(turns - nearest_integer(turns))
    square = rest * rest
    return sign * polynomial(square, _COSINE), sign * rest * polynomial(square, _SINE)
