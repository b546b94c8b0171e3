"""The forward process dX = μ·dt + Σ·dW, by Euler-Maruyama steps with Heun's rule for μ."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spectralflow_kernels import paths
from spectralflow_kernels.normals import normals

from ..arrays import Array, FloatArray
from ..checks import UserFunction, drop_column_axis, real_array
from ..data import rows
from ..threads import share

Coefficient = ArrayLike | Callable[..., Any]

_NO_FRAMING = paths.Framing(np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0, 0)))


def _stated(name: str, given: Coefficient) -> Array | UserFunction:
    return UserFunction(name, given) if callable(given) else real_array(name, given)


class Diffusion:
    """Nothing here calls a user's function until it is needed, since a file holds none."""

    def __init__(self, start: Coefficient, drift: Coefficient, sigma: Coefficient) -> None:
        self.start, self.drift = _stated("start", start), _stated("drift", drift)
        self.sigma = _stated("sigma", sigma)
        if isinstance(self.start, np.ndarray) and (self.start.ndim > 1 or not self.start.size):
            raise ValueError(
                f"start must be one point of shape (d,), or a function start(rng, n) that draws "
                f"n of them, not an array of shape {self.start.shape}"
            )

    def _drawn(self, rng: np.random.Generator, n: int) -> Array:
        if isinstance(self.start, np.ndarray):
            return self.start.reshape(1, -1).repeat(n, axis=0)
        points = rows("the result of start", self.start.function(rng, n))
        if len(points) != n:
            raise ValueError(f"start(rng, n) must return n = {n} points, not {len(points)}")
        return points.reshape(n, -1)

    def starts(self, rng: np.random.Generator, n: int) -> Array:
        if (points := self._drawn(rng, n)).shape[1] != self.dim:
            raise ValueError(f"start must return shape {n, self.dim}, not {points.shape}")
        return points

    @cached_property
    def dim(self) -> int:
        return int(self._drawn(np.random.default_rng(0), 2).shape[1])

    @cached_property
    def _forms(self) -> dict[str, tuple[bool, tuple[int, ...]]]:
        """Whether each coefficient differs between paths, and its shape for one path."""
        d, forms = self.dim, {}
        x = self.starts(np.random.default_rng(0), 3 if d == 2 else 2)  # so that n is not d
        for name, kinds in ("drift", " or (d,)"), ("sigma", ", (d,) or (d, k)"):
            given = getattr(self, name)
            is_function = isinstance(given, UserFunction)
            shape = (_called(given, 0.0, x) if is_function else given).shape
            varies = is_function and shape[:1] == (len(x),)
            own = shape[varies:]
            is_matrix = name == "sigma" and len(own) == 2 and own[0] == d and own[1] > 0
            if own not in ((), (1,), (d,)) and not is_matrix:
                each = f", perhaps for each of the n = {len(x)} points" * is_function
                raise ValueError(
                    f"{name} must be a number{kinds} with d = {d}{each}, not of shape {shape}"
                )
            forms[name] = varies, own
        return forms

    @property
    def noises(self) -> int:
        """How many Brownian motions there are."""
        own = self._forms["sigma"][1]
        return own[1] if len(own) == 2 else self.dim

    def at(self, name: str, t: float, x: Array) -> Array:
        """A coefficient, with a first axis that fits the paths."""
        values, (varies, own) = getattr(self, name), self._forms[name]
        if isinstance(values, UserFunction):
            values, wanted = _called(values, t, x), (len(x),) * varies + own
            if values.shape != wanted:
                raise ValueError(f"{name} must return shape {wanted} here, not {values.shape}")
        return np.asarray(values).reshape(-1, *(own or (1,)))

    def walk(
        self, key: int, before: int, t: float, dt: float, starts: Array, x: Array,
        draws: FloatArray, framing: paths.Framing = _NO_FRAMING, *, only_ends: bool = False,
    ) -> None:  # fmt: skip
        """Fill `x`, and `draws` with ΔW/√dt, for this key's paths from number `before` on.

        With `only_ends`, all but `x[-1]` may be left out.
        """
        drift, sigma, root = self.drift, self.sigma, math.sqrt(dt)
        over_paths = partial(share, size=x.shape[1], seconds=7e-10 * draws.size, unit=2)
        if isinstance(drift, np.ndarray) and isinstance(sigma, np.ndarray) and sigma.ndim < 2:
            shift, scale = np.empty((2, self.dim))
            shift[:], scale[:] = dt * drift, root * sigma
            x = x[-2:] if only_ends else x
            x[(-1 - len(draws)) % len(x)] = starts
            over_paths(paths.diffuse, key, before, shift, scale, draws, x, framing)
            return
        over_paths(normals, key, before, draws)
        x[0] = starts
        for step, kicks in enumerate(np.multiply(draws, root, dtype=np.float64)):
            now, here = t + step * dt, x[step]
            sigma = self.at("sigma", now, here)
            if sigma.ndim == 2:
                moves = sigma * kicks
            elif len(sigma) == 1:
                moves = kicks @ sigma[0].T
            else:
                moves = np.einsum("nij,nj->ni", sigma, kicks)
            there, pull = np.add(here, moves, out=x[step + 1]), self.at("drift", now, here)
            there += dt * pull
            if isinstance(drift, UserFunction):
                there += dt / 2 * (self.at("drift", now + dt, there) - pull)
        if len(framing.out):
            over_paths(paths.standardise, framing, x)


def _called(function: UserFunction, t: float, x: Array) -> Array:
    time: Any = np.float64(t)
    result = function.raw(time, drop_column_axis(x))
    try:
        return real_array(f"{function.name}(t, x)", result)
    except ValueError as error:
        raise ValueError(
            f"{str(error).partition(';')[0]}, at t = {t:.4g}, where x runs from {x.min():.4g} to "
            f"{x.max():.4g}. Steps can overshoot a boundary, so define it there too."
        ) from None
