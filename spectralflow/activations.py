"""Activation functions, shared by networks and by `RidgeFeature`."""

import functools
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from spectralflow_kernels import activations as compiled

from .arrays import FloatArray, aligned_zeros, round_up
from .checks import UserFunction, check_derivative, number, real_array
from .storable import Storable
from .tabulation import Table, interpolate, tabulate

_PAD = 32  # two cache lines of float32
_QUADRATURE_ERROR = 1e-9
_NODE_COUNTS = (4, 8, 16, 32, 64, 128, 256)
_PROBES = np.sinh(np.linspace(-4, 4, 401)) + 0.0123  # dense near 0, and out to ±27
# Kept apart, so that using an activation changes neither its pickle nor a sweep's fingerprint.
_interpolated: "WeakKeyDictionary[Activation, tuple[bytes, Any]]" = WeakKeyDictionary()


class Activation(Storable):
    """Your own activation: two NumPy functions that act on each entry of an array."""

    has_kink = False
    _uncompared = ("table",)

    def __init__(self, value: Callable[..., Any], derivative: Callable[..., Any]) -> None:
        self._value = UserFunction("the activation", value)
        self._derivative = UserFunction("the activation's derivative", derivative)
        z = _PROBES
        slopes, _ = self._derivative(z), self._value(z)
        check_derivative(
            self._derivative.name, lambda step: self._value(z + step), slopes, self._value.rounding
        )
        slopes = self._derivative(np.linspace(-8, 8, 2**16))
        self.has_kink = bool(np.abs(np.diff(slopes)).max() > 0.01 * np.abs(slopes).max())
        self._nodes_for: dict[int, int] = {}

    @functools.cached_property
    def _table(self) -> Table:
        """What evaluates a loaded solution."""
        try:
            return tabulate(self._at, 20, self._value.rounding)
        except (ArithmeticError, ValueError):  # as from math.exp, far beyond the usual arguments
            return tabulate(self._at, 4, self._value.rounding)

    def _settings(self) -> dict[str, Any] | str:
        names = "value", "derivative", "table"
        own = {name: getattr(self, f"_{name}") for name in names}
        return own | {"has_kink": self.has_kink, "rounding": self._value.rounding}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "Activation":
        loaded = cls.__new__(cls)
        loaded._value = UserFunction("the activation", settings["value"])
        loaded._derivative = UserFunction("the activation's derivative", settings["derivative"])
        loaded._value.rounding, loaded.has_kink = settings["rounding"], settings["has_kink"]
        loaded._table, loaded._nodes_for = settings["table"], {}
        return loaded

    def kernel(self, smoothed: bool) -> Any:
        """The compiled form. `Identity` means that `apply` must be called instead."""
        return compiled.Identity()

    def interpolated(self) -> Any:
        """A compiled form that is NaN wherever it would not be accurate, if that is seldom."""
        if type(self) is not Activation or self.has_kink:
            return None
        probed = np.array(self._at(_PROBES)).tobytes()  # in case a global of the user's has changed
        if _interpolated.get(self, (None,))[0] != probed:
            _interpolated[self] = probed, interpolate(self._at, self._value.rounding)
        return _interpolated[self][1]

    def seconds(self, smoothed: bool) -> float:
        """Roughly how long one value takes."""
        return 6e-7 if smoothed else 2e-8

    def apply(self, z: FloatArray, variance: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        """E σ(z + ξ) and its derivative, for normal ξ whose variance broadcasts against z."""
        if variance is None:
            return self._at(z)
        width = np.sqrt(variance)
        return self._quadrature(z, width, self._node_count(float(width.max())))

    def _at(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self._value.is_absent and np.isfinite(both := self._table(z)).all():
            return both
        value, slope = (f.unchecked(z.ravel()) for f in (self._value, self._derivative))
        return value.reshape(z.shape), slope.reshape(z.shape)

    def _quadrature(self, z: FloatArray, width: Any, count: int) -> tuple[FloatArray, FloatArray]:
        value, slope = np.zeros((2, *z.shape))
        for node, weight in zip(*_gauss_hermite(count), strict=True):
            own_value, own_slope = self._at(z + node * width)
            value += weight * own_value
            slope += weight * own_slope
        return value, slope

    def _node_count(self, width: float) -> int:
        """The fewest Gauss-Hermite nodes that have converged, for widths up to this one."""
        level = int(np.ceil(4 * np.log2(max(width, 1e-3))))
        if level not in self._nodes_for:
            bound = 2 ** (level / 4)
            z = np.linspace(-1, 1, 401) * (4 + 3 * bound)
            exact, size = self._quadrature(z, bound, 400), np.abs(self._at(z)).max()
            for count in _NODE_COUNTS:
                error = np.abs(np.subtract(self._quadrature(z, bound, count), exact)).max()
                if error <= max(_QUADRATURE_ERROR, self._value.rounding) * size:
                    self._nodes_for[level] = count
                    break
            else:
                raise ValueError(
                    f"Gauss-Hermite quadrature cannot smooth {self!r} over the width smoothing·‖x‖ "
                    f"= {width:.3g}: it has a kink, or varies too fast. Use a named activation, "
                    "a smaller smoothing or smaller inputs, or Particles."
                )
        return self._nodes_for[level]

    def __call__(self, z: ArrayLike) -> Any:
        return self.apply(real_array("z", z), None)[0][()]

    def derivative(self, z: ArrayLike) -> Any:
        """σ′(z). Calling the activation itself gives σ(z)."""
        return self.apply(real_array("z", z), None)[1][()]

    def __repr__(self) -> str:
        return f"Activation({self._value!r}, {self._derivative!r})"


@functools.cache
def _gauss_hermite(count: int) -> tuple[FloatArray, FloatArray]:
    from scipy.special import roots_hermitenorm

    nodes, weights = roots_hermitenorm(count)
    matter = weights > 1e-30
    return nodes[matter], weights[matter] / weights.sum()


class CompiledActivation(Activation):
    def __init__(self, name: str, forms: Any) -> None:
        """`forms` may also be one compiled activation, for smoothed particles and others alike."""
        self.name = name
        self._forms = forms if isinstance(forms, compiled.Forms) else compiled.Forms(forms, forms)
        self.has_kink = self._forms.has_kink

    def kernel(self, smoothed: bool) -> Any:
        return self._forms.smoothed if smoothed else self._forms.plain

    def seconds(self, smoothed: bool) -> float:
        return 2e-9 * (self._forms.smoothing_cost if smoothed else 1)

    def apply(self, z: FloatArray, variance: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        values, variances, slopes = aligned_zeros(3, round_up(z.size, _PAD), dtype=z.dtype)
        values[: z.size] = z.ravel()
        if variance is not None:
            variances[: z.size].reshape(z.shape)[...] = variance
        compiled.activate(self.kernel(variance is not None), values, variances, slopes)
        return values[: z.size].reshape(z.shape), slopes[: z.size].reshape(z.shape)

    def _settings(self) -> dict[str, Any] | str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """So that an unpickled flow still matches its file."""
        return isinstance(other, CompiledActivation) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return repr(self.name)


class SmoothedReLU(CompiledActivation):
    """σₕ(z) = z·Φ(z/h) + h·φ(z/h), the paper's (85)."""

    def __init__(self, h: float) -> None:
        self.h = number("h", h, above=0)
        super().__init__("smoothed ReLU", compiled.SmoothRelu(self.h**2))

    def _settings(self) -> dict[str, Any]:
        return {"h": self.h}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> "SmoothedReLU":
        return cls(**settings)

    def __repr__(self) -> str:
        return f"SmoothedReLU(h={self.h:g})"


ACTIVATIONS = {name: CompiledActivation(name, forms) for name, forms in compiled.NAMED.items()}


def as_activation(given: "str | Activation") -> Activation:
    if isinstance(given, Activation):
        return given
    if isinstance(given, str) and given in ACTIVATIONS:
        return ACTIVATIONS[given]
    raise (ValueError if isinstance(given, str) else TypeError)(
        f"activation must be one of {list(ACTIVATIONS)}, sf.SmoothedReLU(h) or "
        f"sf.Activation(value, derivative), not {given!r}"
    )
