"""Plots of a solution. Each draws on `ax`, or on a new figure, and returns its artists."""

from .circle import density, function, particles
from .frequencies import frequency_map, frequency_principle
from .history import risk

__all__ = ["density", "frequency_map", "frequency_principle", "function", "particles", "risk"]
