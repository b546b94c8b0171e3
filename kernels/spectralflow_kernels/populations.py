"""Growth and noise for weighted particles, around any compiled motion or called from Python."""

import math
from typing import Any, NamedTuple

from .jit import Array, kernel, tuple_method
from .normals import fill_normals, subkey
from .runge_kutta import overshoots
from .simd import BLOCK, any_less, full_like, item, load, store, total, where_less

tuple_method("chemical_into")(lambda self, out: self.instance_class.chemical_into)


class Growth(NamedTuple):
    """The state ends with the factors that the `first` weights have grown by."""

    speed: float  # the factor of −μ
    birth_share: float
    first: Array
    weights: Array  # scratch, for the present ones


@kernel
def reweigh(growth: Growth, factors: Array) -> None:
    for i in range(0, factors.size, BLOCK):
        store(growth.weights, i, load(growth.first, i, BLOCK) * load(factors, i, BLOCK))


@kernel
def grow(growth: Growth, factors: Array, chemical: Array) -> bool:
    """Turn μ into the rates of the factors. False if a step has overshot to a negative one."""
    summed = mass = full_like(load(factors, 0, BLOCK), 0.0)
    is_sound = True
    for i in range(0, factors.size, BLOCK):
        summed += load(growth.weights, i, BLOCK) * load(chemical, i, BLOCK)
        mass += load(growth.weights, i, BLOCK)
        is_sound &= not any_less(load(factors, i, BLOCK), -1e-6)
    level = growth.birth_share * total(summed) / total(mass) if growth.birth_share else 0.0
    for i in range(0, factors.size, BLOCK):
        rate = growth.speed * (level - load(chemical, i, BLOCK)) * load(factors, i, BLOCK)
        store(chemical, i, where_less(0.0 - load(growth.first, i, BLOCK), 0.0, rate, 0.0))
    return is_sound


class Growing(NamedTuple):
    """`motion` reads `growth.weights`, and its `chemical_into` gives μ from its last `rate`."""

    motion: Any
    growth: Growth

    def rate(self, y: Array, out: Array) -> float:
        split = y.size - self.growth.first.size
        reweigh(self.growth, y[split:])
        energy: float = self.motion.rate(y[:split], out[:split])
        self.motion.chemical_into(out[split:])
        return energy if grow(self.growth, y[split:], out[split:]) else math.inf

    def tail(self, y: Array) -> float:
        return 0.0


class Noise(NamedTuple):
    key: int
    variances: Array  # in unit time, for each axis
    kicks: Array  # scratch, with a row for each axis


@kernel
def shake(noise: Noise, y: Array, steps: float, dt: float) -> None:
    """Add the noise of the step that has this number and length."""
    kicks, size = noise.kicks, noise.kicks.shape[1]
    fill_normals(subkey(noise.key, int(steps)), 0, kicks, 0, kicks.size)
    for axis in range(len(kicks)):
        spread = math.sqrt(dt * item(noise.variances, axis))
        for i in range(axis * size, (axis + 1) * size, BLOCK):
            store(y, i, load(y, i, BLOCK) + spread * load(kicks, i, BLOCK))


class Noisy(NamedTuple):
    motion: Any
    noise: Noise

    def rate(self, y: Array, out: Array) -> float:
        energy: float = self.motion.rate(y, out)
        return energy

    def tail(self, y: Array) -> float:
        return 0.0

    def settle(self, y: Array, steps: float, dt: float) -> None:
        if dt:
            shake(self.noise, y, steps, dt)

    def overshoots(self, work: Array, dt: float, noise: float) -> bool:
        return overshoots(work, dt, noise)
