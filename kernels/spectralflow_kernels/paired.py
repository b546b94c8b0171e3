"""Neurons made of two half-neurons, which lie in neighbouring lanes of a layer."""

from typing import Any, NamedTuple

from .activations import Cos, Pair
from .jit import FloatArray, kernel
from .simd import Vector, item, join_pairs, split_pairs


class Waves(NamedTuple):
    """cos z in the first lane and sin z in the second, where both lanes have the same z."""

    cos: Any = Cos()
    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        damping, _ = self.cos.prepare(variance)
        return damping, damping

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        damping = split_pairs(first)[0]
        cosine, sine = self.cos.evaluate(split_pairs(z)[0], damping, damping)
        return join_pairs(cosine, sine), join_pairs(0.0 - sine, cosine)


class Product(NamedTuple):
    """Half of σ₁(z₁)·σ₂(z₂) in each lane. A lane's slope is that of the whole, in its own z."""

    left: Any
    right: Any
    variance: float = 0.0

    def prepare(self, variance: Vector) -> Pair:
        shared = split_pairs(variance)[0]
        left = self.left.prepare(shared + self.left.variance)
        right = self.right.prepare(shared + self.right.variance)
        return join_pairs(left[0], right[0]), join_pairs(left[1], right[1])

    def evaluate(self, z: Vector, first: Vector, second: Vector) -> Pair:
        arguments, firsts, seconds = split_pairs(z), split_pairs(first), split_pairs(second)
        left, left_slope = self.left.evaluate(arguments[0], firsts[0], seconds[0])
        right, right_slope = self.right.evaluate(arguments[1], firsts[1], seconds[1])
        half = 0.5 * left * right
        return join_pairs(half, half), join_pairs(left_slope * right, left * right_slope)


@kernel
def copy_to_halves(w: FloatArray, links: FloatArray, halves: FloatArray) -> None:
    """Each row of `links` is a place in the state and a place among the half-neurons."""
    for i in range(links.shape[0]):
        halves[links[i, 1]] = w[links[i, 0]]


@kernel
def add_from_halves(parts: FloatArray, links: FloatArray, gradient: FloatArray) -> None:
    """Sum the rows of the halves' gradient, which is on the clock of twice as many neurons."""
    for i in range(links.shape[0]):
        gradient[links[i, 0]] = 0.0
    for part in range(parts.shape[0]):
        for i in range(links.shape[0]):
            gradient[links[i, 0]] += 0.5 * item(parts, part * parts.shape[1] + links[i, 1])
