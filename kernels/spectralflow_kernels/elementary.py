"""Elementary functions of vectors. Numba's own stay scalar, and so several times slower.

Each is good to a few units of rounding, relative to 1 unless it says more, and passes NaN on.
"""

import math

from . import approximations as fits
from .jit import Array, inline
from .simd import (
    Vector,
    absolute,
    as_exponent,
    copy_sign,
    for_precision,
    full_like,
    nearest_integer,
    polynomial,
    square_root,
    table_rows,
    where_less,
)

_DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)


@inline
def cos_sin(x: Vector) -> tuple[Vector, Vector]:
    """Cosine and sine. Beyond 10⁸ (10⁴ in float32) the error is that of rounding x."""
    high, middle, low = for_precision(x, fits.PI_64, fits.PI_32)
    half_turns = nearest_integer(x * (1 / math.pi))
    rest = x - half_turns * high - half_turns * middle - half_turns * low
    turns = 0.5 * half_turns
    sign = 1.0 - 4.0 * absolute(turns - nearest_integer(turns))
    square = rest * rest
    cosine = polynomial(square, for_precision(x, fits.COSINE_64, fits.COSINE_32))
    sine = rest * polynomial(square, for_precision(x, fits.SINE_64, fits.SINE_32))
    return sign * cosine, sign * sine


@inline
def _nearest_power(x: Vector) -> tuple[Vector, Vector]:
    """The whole number n nearest to a moderate x, and 2ⁿ."""
    whole = for_precision(x, 1.5 * 2.0**52 + 1023, 1.5 * 2.0**23 + 127)  # adding it rounds
    biased = x + whole
    return biased - whole, as_exponent(biased)


@inline
def power_of_two(n: Vector) -> Vector:
    """For whole numbers within the normal range."""
    return _nearest_power(n)[1]


@inline
def decay(x: Vector) -> Vector:
    """eˣ for x ≤ 0, with relative accuracy. It is 0 well before products with it go subnormal."""
    n, power = _nearest_power(x * (1 / math.log(2)))
    rest = x - n * fits.LOG_TWO[0] - n * fits.LOG_TWO[1]
    series = polynomial(rest, for_precision(x, fits.EXP_64, fits.EXP_32))
    return where_less(x, for_precision(x, -300.0, -40.0), 0.0, power * series)


@inline
def halvings(x: Vector) -> Vector:
    """2ˣ for float64 x ≤ 0, in fewer and shorter chains of products than `decay`."""
    n, power = _nearest_power(x)
    rest = x - n
    square = rest * rest
    series = polynomial(square, fits.POWER_EVEN_64) + rest * polynomial(square, fits.POWER_ODD_64)
    return where_less(x, -450.0, 0.0, power * series)


@inline
def tanh(x: Vector) -> Vector:
    """With relative accuracy. Padé's eʳ = (even + odd)/(even − odd) shares the one division."""
    size = where_less(full_like(x, 20.0), absolute(x), 20.0, absolute(x))
    n, power = _nearest_power(size * (2 / math.log(2)))
    rest = (size + size) - n * math.log(2)  # as n makes this inexact, the result stops needing it
    square = rest * rest
    even = polynomial(square, for_precision(x, fits.PADE_EVEN_64, fits.PADE_EVEN_32))
    odd = rest * polynomial(square, for_precision(x, fits.PADE_ODD_64, fits.PADE_ODD_32))
    above, below = even + odd, even - odd
    return copy_sign(((power - 1.0) * above + (odd + odd)) / (power * above + below), x)


@inline
def normal(t: Vector) -> tuple[Vector, Vector]:
    """Φ(t) and φ(t), the standard normal distribution and its density."""
    bell = decay(-0.5 * t * t)
    place = 4.0 / (4.0 + absolute(t)) - 0.75
    tail = bell * polynomial(place, for_precision(t, fits.TAIL_64, fits.TAIL_32))
    return where_less(t, 0.0, tail, 1.0 - tail), _DENSITY_AT_ZERO * bell


@inline
def centred_normal(t: Vector) -> tuple[Vector, Vector]:
    """erf(t/√2), with relative accuracy, and its derivative."""
    below, density = normal(t)
    near_zero = t * polynomial(t * t, for_precision(t, fits.ERF_64, fits.ERF_32))
    return where_less(absolute(t), 0.5, near_zero, 2.0 * below - 1.0), 2.0 * density


@inline
def arcsine(x: Vector) -> Vector:
    """With relative accuracy, for |x| ≤ 1."""
    size = absolute(x)
    square = where_less(size, 0.5, x * x, 0.5 - 0.5 * size)
    series = polynomial(square, for_precision(x, fits.ARCSINE_64, fits.ARCSINE_32))
    far = math.pi / 2 - 2.0 * square_root(square) * series
    return where_less(size, 0.5, x * series, where_less(x, 0.0, 0.0 - far, far))


@inline
def table_cubic(table: Array, row: Vector, u: Vector) -> Vector:
    """The cubics in u whose coefficients, from the constant up, are these rows. Float64 only."""
    constant, a, b, c = table_rows(table, row)
    return ((c * u + b) * u + a) * u + constant
