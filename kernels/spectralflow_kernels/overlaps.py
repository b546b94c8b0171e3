"""From a student's neurons to the layer that gives its exact risk against a teacher, and back.

That layer has the weights ũ = u/stretch and s(u)·a, always in float64. For ReLU the stretch and
s(u) are both ‖u‖; for erf they are √(1 + ‖u‖²) and 1.
"""

import math
from typing import NamedTuple

from .jit import Array, FloatArray, inline, kernel
from .runs import neuron_start
from .simd import item, line_lanes


class Student(NamedTuple):
    is_relu: bool
    neurons: int
    rows: int  # of its panels
    scale: float
    bare: bool  # leave a out of b's gradient


@inline
def _sizes(student: Student, w: FloatArray, start: int, dim: int) -> tuple[float, float]:
    """s(u), and 1/stretch."""
    square = 0.0 if student.is_relu else 1.0
    for j in range(dim):
        entry = 0.0 + item(w, start + j * line_lanes(w))
        square += entry * entry
    stretch = math.sqrt(square)
    return stretch if student.is_relu else 1.0, 1e300 if stretch < 1e-300 else 1 / stretch


@kernel
def shrink(student: Student, w: FloatArray, layer: Array, points: Array, weights: Array) -> None:
    """Write the layer, and in the first rows of the others its neurons as weighted samples.

    The weights are for a mean over all their rows.
    """
    dim, outputs, lanes = points.shape[1], weights.shape[1], line_lanes(w)
    for k in range(student.neurons):
        start, own = neuron_start(w, student.rows, k), neuron_start(layer, dim + outputs, k)
        size, inverse = _sizes(student, w, start, dim)
        for j in range(dim):
            layer[own + j * line_lanes(layer)] = points[k, j] = inverse * item(w, start + j * lanes)
        for c in range(outputs):
            outer = student.scale * size * item(w, start + (dim + c) * lanes)
            layer[own + (dim + c) * line_lanes(layer)] = outer
            weights[k, c] = outer * (len(weights) / student.neurons)


@kernel
def unshrink(
    student: Student, w: FloatArray, points: Array, weights: Array, overlaps: Array, parts: Array,
    gradient: FloatArray, own_energy: float,
) -> float:  # fmt: skip
    """Write the student's gradient from the rows of the layer's, which this adds up in place.

    Returns the risk, from the teacher's own energy and the layer's outputs at the points.
    """
    dim, outputs, lanes, step = points.shape[1], weights.shape[1], line_lanes(w), line_lanes(parts)
    summed, risk = parts[0], 0.0
    for part in range(1, len(parts)):
        for i in range(len(summed)):
            summed[i] += parts[part, i]
    for k in range(student.neurons):
        start, own = neuron_start(w, student.rows, k), neuron_start(summed, dim + outputs, k)
        size, inverse = _sizes(student, w, start, dim)
        factor, along = inverse * (student.scale * size if student.bare else 1.0), 0.0
        for j in range(dim):
            along -= factor * item(summed, own + j * step) * points[k, j]
        for c in range(outputs):
            outer = student.scale * item(summed, own + (dim + c) * step)
            gradient[start + (dim + c) * lanes] = size * outer
            if student.is_relu:
                along += outer if student.bare else outer * item(w, start + (dim + c) * lanes)
        for j in range(dim):
            gradient[start + j * lanes] = (
                factor * item(summed, own + j * step) + along * points[k, j]
            )
    for k in range(len(weights)):
        for c in range(outputs):
            risk += overlaps[k, c] * weights[k, c] * (0.5 if k < student.neurons else 1.0)
    risk = risk / len(weights) + own_energy
    return 0.0 if risk < 0 else risk
