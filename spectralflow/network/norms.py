"""The norms that bound the generalisation gap of one layer (section 6)."""

import numpy as np

from ..activations import ACTIVATIONS, SmoothedReLU
from ..arrays import Array, FloatArray
from ..errors import Undefined
from .layout import Parameters
from .models import Model, TwoLayer
from .problem import Problem


def rkhs_norm(problem: Problem, parameters: Parameters) -> float:
    model, structure = problem.model, problem.structure
    layers = sum("a" in part.shapes for part in structure.parts)
    if not model.outer or layers > 1 or structure.layers(model.outer[0]):
        raise _undefined("rkhs_norm", "one layer with outer weights", model)
    squares = sum(_rows(parameters[name]) ** 2 for name in model.outer)
    return model.scale * float(np.sqrt(np.sum(squares, axis=1).mean()))


def barron_norm(problem: Problem, parameters: Parameters, smoothing: float) -> float:
    model = problem.model
    if not (isinstance(model, TwoLayer) and parameters.keys() <= {"a", "b", "bias", "u"}):
        raise _undefined("barron_norm", "one layer of neurons a·σ(b·x + bias)", model)
    inner = np.hstack([_rows(parameters[name]) for name in ("b", "bias") if name in parameters])
    # The mean of |z| = 2·max(z, 0) − z over a smoothed particle.
    lengths = 2 * SmoothedReLU(smoothing)(inner) - inner if smoothing else np.abs(inner)
    # Only ReLU's value is bounded by its argument alone, and only there can a and b trade size.
    constant = model.activation is not ACTIVATIONS["relu"]
    outer = np.linalg.norm(_rows(parameters["a"]), axis=1)
    return model.scale * float(np.mean(outer * (lengths.sum(axis=1) + constant)))


def _rows(parameter: FloatArray) -> Array:
    return parameter.reshape(len(parameter), -1).astype(np.float64, copy=False)


def _undefined(name: str, meant_for: str, model: Model) -> Undefined:
    return Undefined(
        f"{name} is for {meant_for}, such as TwoLayer or RandomFeatures, not {model!r}; "
        "compute a norm of your own from `parameters`"
    )
