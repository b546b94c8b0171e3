"""Elementary functions of vectors. Numba's own stay scalar, and so several times slower.

Each is good to a few units of rounding, relative to 1 unless it says more, and passes NaN on.
"""

import math

from . import approximations as fits
from .jit import Array, inline
from .simd import (
    Vector,
    absolute,
    for_precision,
    full_like,
    nearest_integer,
    polynomial,
    power_of_two,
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
def _split_exponent(x: Vector) -> tuple[Vector, Vector]:
    """(p, r) with eˣ = p·eʳ and |r| ≤ log(2)/2, for moderate x."""
    whole = for_precision(x, 1.5 * 2.0**52, 1.5 * 2.0**23)  # adding it rounds to an integer
    n = (x * (1 / math.log(2)) + whole) - whole
    return power_of_two(n), x - n * fits.LOG_TWO[0] - n * fits.LOG_TWO[1]


@inline
def decay(x: Vector) -> Vector:
    """eˣ for x ≤ 0, with relative accuracy. It is 0 well before products with it go subnormal."""
    power, rest = _split_exponent(x)
    series = polynomial(rest, for_precision(x, fits.EXP_64, fits.EXP_32))
    return where_less(x, for_precision(x, -300.0, -40.0), 0.0, power * series)


@inline
def halvings(x: Vector) -> Vector:
    """2ˣ for float64 x ≤ 0, in fewer and shorter chains of products than `decay`."""
    n = nearest_integer(x)
    rest = x - n
    square = rest * rest
    series = polynomial(square, fits.POWER_EVEN_64) + rest * polynomial(square, fits.POWER_ODD_64)
    return where_less(x, -450.0, 0.0, power_of_two(n) * series)


@inline
def tanh(x: Vector) -> Vector:
    """With relative accuracy. Padé's eʳ = (even + odd)/(even − odd) shares the one division."""
    twice = x + x
    twice = where_less(twice, -40.0, -40.0, twice)
    power, rest = _split_exponent(where_less(full_like(x, 40.0), twice, 40.0, twice))
    square = rest * rest
    even = polynomial(square, for_precision(x, fits.PADE_EVEN_64, fits.PADE_EVEN_32))
    odd = rest * polynomial(square, for_precision(x, fits.PADE_ODD_64, fits.PADE_ODD_32))
    above, below = even + odd, even - odd
    return ((power - 1.0) * above + (odd + odd)) / (power * above + below)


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
