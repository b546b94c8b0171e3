"""Plots of a solution. Each draws on `ax`, or on a new figure, and returns its artists."""

from .frequencies import frequency_map, frequency_principle
from .history import risk
from .states import animate, density, function, particles

__all__ = [
    "animate",
    "density",
    "frequency_map",
    "frequency_principle",
    "function",
    "particles",
    "risk",
]
