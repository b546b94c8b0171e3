"""Activations, each averaged over a normal perturbation of its argument: E σ(z + ξ).

An activation is a NamedTuple, so that kernels are compiled and cached for its type. It has

- `evaluate(z, first, second)`, which gives the value and the derivative;
- `prepare(variance)`, which turns the variance of ξ into those two constants. Without it,
  both are the variance;
- `bend(z, first, second)`, the second derivative. Without it, that is a central difference;
- `slope_from(value)`, if the value tells the derivative. Then a layer need not store that.
"""

import math
from typing import Any, NamedTuple

from . import approximations as fits
from .elementary import arcsine, centred_normal, cos_sin, decay, normal, table_cubic, tanh
from .jit import FloatArray, inline, kernel, tuple_method
from .simd import (
    Vector,
    absolute,
    for_precision,
    full_like,
    largest,
    line_lanes,
    load_lines,
    nearest_integer,
    square_root,
    store,
    where_less,
)

Pair = tuple[Vector, Vector]


def _variance_twice(self: Any, variance: Vector) -> Pair:
    return variance, variance


def _slope_difference(self: Any, z: Vector, first: Vector, second: Vector) -> Vector:
    step = for_precision(z, 2.0**-17, 2.0**-8)
    above, below = self.evaluate(z + step, first, second), self.evaluate(z - step, first, second)
    return (above[1] - below[1]) * (0.5 / step)


def _store_slope(self: Any, slopes: FloatArray, place: int, slope: Vector) -> None:
    store(slopes, place, slope)


def _store_nothing(self: Any, slopes: FloatArray, place: int, slope: Vector) -> None:
    pass


def _stored_slope(self: Any, value: Vector, slopes: Vector) -> Vector:
    return slopes


def _derived_slope(self: Any, value: Vector, slopes: Vector) -> Vector:
    return self.slope_from(value)


def derives_slope(kind: type) -> bool:
    return hasattr(kind, "slope_from")


tuple_method("slope_from")(lambda self, value: self.instance_class.slope_from)
tuple_method("keep_slope")(
    lambda self, slopes, place, slope: (
        _store_nothing if derives_slope(self.instance_class) else _store_slope
    )
)
tuple_method("kept_slope")(
    lambda self, value, slopes: (
        _derived_slope if derives_slope(self.instance_class) else _stored_slope
    )
)
tuple_method("bend")(
    lambda self, z, first, second: getattr(self.instance_class, "bend", _slope_difference)
)
tuple_method("evaluate")(lambda self, z, first, second: self.instance_class.evaluate)
tuple_method("prepare")(
    lambda self, variance: getattr(self.instance_class, "prepare", _variance_twice)
)


class Identity(NamedTuple):
    """Leaves the argument for Python to activate."""

    variance: float = 0.0  # of the activation's own smoothing, which adds to the particles'

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        return z, full_like(z, 1.0)


class Relu(NamedTuple):
    """Never smoothed. Its derivative at 0 is 0."""

    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        # Adding 0 keeps LLVM from using a masked store, which is very slow on AMD processors.
        return where_less(z, 0.0, 0.0, z) + 0.0, self.slope_from(z)

    def slope_from(self, value: Vector) -> Vector:
        return where_less(full_like(value, 0.0), value, 1.0, 0.0)


class SmoothRelu(NamedTuple):
    """z·Φ(z/s) + s·φ(z/s), the paper's (85)."""

    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        width = square_root(variance)
        return where_less(width, 1e-30, 1e30, 1.0 / width), width

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        below, density = normal(z * first)
        return z * below + second * density, below

    def bend(self, z: Vector, first: Vector, second: Vector) -> Vector:
        return first * normal(z * first)[1]


class Tanh(NamedTuple):
    """Never smoothed."""

    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        value = tanh(z)
        return value, self.slope_from(value)

    def slope_from(self, value: Vector) -> Vector:
        return 1.0 - value * value

    def bend(self, z: Vector, first: Vector, second: Vector) -> Vector:
        value = tanh(z)
        return 2.0 * value * (value * value - 1.0)


@inline
def _tanh_by_quadrature(z: Vector, width: Vector, rule: Any) -> Pair:
    """The mean of tanh(z ± δ) is T(1 − t²)/(1 − T²t²), with T = tanh z and t = tanh δ."""
    centre = tanh(z)
    value = slope = full_like(z, 0.0)
    for j in range(len(rule)):
        t = tanh(rule[j][0] * width)
        product = centre * centre * (t * t)
        inverse = 1.0 / (1.0 - product)
        term = rule[j][1] * (1.0 - t * t) * inverse
        value += term
        slope += term * (1.0 + product) * inverse
    return centre * value, (1.0 - centre * centre) * slope


@inline
def _smooth_tanh(z: Vector, variance: Vector, width: Vector) -> Pair:
    """Gauss-Hermite quadrature for small widths, where it is quicker.

    Beyond them: tanh is a mixture of error functions, and each of those smooths in closed form.
    """
    if largest(width) <= for_precision(z, fits.NARROW_64, fits.NARROW_32):
        return _tanh_by_quadrature(
            z, width, for_precision(z, fits.NARROW_RULE_64, fits.NARROW_RULE_32)
        )
    if largest(width) <= for_precision(z, fits.MIDDLE_64, fits.MIDDLE_32):
        return _tanh_by_quadrature(
            z, width, for_precision(z, fits.MIDDLE_RULE_64, fits.MIDDLE_RULE_32)
        )
    variances = for_precision(z, fits.TANH_VARIANCES_64, fits.TANH_VARIANCES_32)
    weights = for_precision(z, fits.TANH_WEIGHTS_64, fits.TANH_WEIGHTS_32)
    value = slope = full_like(z, 0.0)
    for j in range(len(weights)):
        inverse = 1.0 / square_root(variance + variances[j])
        below, density = normal(z * inverse)
        value += weights[j] * (below - 0.5)
        slope += weights[j] * inverse * density
    return 2.0 * value, 2.0 * slope


class SmoothTanh(NamedTuple):
    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        return variance, square_root(variance)

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        return _smooth_tanh(z, first, second)


class Sigmoid(NamedTuple):
    """Never smoothed."""

    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        small = decay(0.0 - absolute(z))
        upper = 1.0 / (1.0 + small)
        return where_less(z, 0.0, small * upper, upper), small * upper * upper


class SmoothSigmoid(NamedTuple):
    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        return 0.25 * variance, 0.5 * square_root(variance)

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        value, slope = _smooth_tanh(0.5 * z, first, second)
        return 0.5 + 0.5 * value, 0.25 * slope


class Erf(NamedTuple):
    """erf(z/√2)."""

    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        return 1.0 / square_root(1.0 + variance), variance

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        value, slope = centred_normal(z * first)
        return value, slope * first


class Gelu(NamedTuple):
    """z·Φ(z)."""

    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        inverse = 1.0 / square_root(1.0 + variance)
        return inverse, variance * inverse

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        t = z * first
        below, density = normal(t)
        return z * below + second * density, below + first * first * t * density


@inline
def _within_one(x: Vector) -> Vector:
    return where_less(x, -1.0, -1.0, where_less(1.0 - x, 0.0, 1.0, x))


class Cos(NamedTuple):
    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        damping = decay(-0.5 * variance)
        return damping, 0.0 - damping

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        cosine, sine = cos_sin(z)  # which can leave [−1, 1] once z is too large to have a phase
        return first * _within_one(cosine), second * _within_one(sine)


class ReluOverlap(NamedTuple):
    """E relu(u·x)·relu(v·x) for standard normal x and unit vectors with u·v = z."""

    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        z = _within_one(z)
        slope = 0.25 + arcsine(z) * (0.5 / math.pi)
        return square_root((1.0 - z) * (1.0 + z)) * (0.5 / math.pi) + z * slope, slope


class ErfOverlap(NamedTuple):
    """The same for `Erf`, with z = u·v/√((1 + ‖u‖²)(1 + ‖v‖²)): Saad and Solla's formula."""

    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        z = _within_one(z)
        return arcsine(z) * (2 / math.pi), (2 / math.pi) / square_root((1.0 - z) * (1.0 + z))


class Interpolated(NamedTuple):
    """Cubics on equal cells around 0, whose number is a power of two. Float64, and never smoothed.

    The first and last cell must be NaN, which is then the result beyond them too. Each cubic starts
    at the end that is nearer to 0, so that a tiny z keeps its digits.
    """

    values: FloatArray
    slopes: FloatArray
    cells_per_unit: float
    variance: float = 0.0

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        half = self.values.shape[0] // 2
        place = z * self.cells_per_unit
        place = where_less(absolute(place), half - 1.0, place, 0.0 - half)
        cell = nearest_integer(place - 0.5)
        row, u = cell + half, where_less(cell, 0.0, cell + 1.0 - place, place - cell)
        return table_cubic(self.values, row, u), table_cubic(self.slopes, row, u)


class Forms(NamedTuple):
    """An activation for point particles and for smoothed ones, which may be the same."""

    plain: Any
    smoothed: Any
    has_kink: bool = False
    smoothing_cost: float = 1.0  # the smoothed form's time over the plain one's


NAMED = {
    "relu": Forms(Relu(), SmoothRelu(), has_kink=True),
    "tanh": Forms(Tanh(), SmoothTanh(), smoothing_cost=10),
    "sigmoid": Forms(Sigmoid(), SmoothSigmoid(), smoothing_cost=10),
    "erf": Forms(Erf(), Erf()),
    "gelu": Forms(Gelu(), Gelu()),
    "cos": Forms(Cos(), Cos()),
}


@kernel
def activate(activation: Any, z: FloatArray, variance: FloatArray, slopes: FloatArray) -> None:
    """Replace z by its activation. The arrays are padded to whole pairs of cache lines."""
    for i in range(0, z.size, 2 * line_lanes(z)):
        first, second = activation.prepare(load_lines(variance, i, 2) + activation.variance)
        value, slope = activation.evaluate(load_lines(z, i, 2), first, second)
        store(z, i, value)
        store(slopes, i, slope)
