"""A function over a grid of parameters and seeds, gathered into one Dataset."""

from .call import sweep

__all__ = ["sweep"]
