"""Learning as a gradient flow of a probability density.

State the flow once, choose a discretisation, and get the same kind of solution back.
"""

from . import plot
from .comparison import Comparison, compare
from .data import Data, Samples
from .domains import Torus
from .errors import Interrupted, SolveError
from .interactions import Feature, GaussianFeature, GaussianKernel, Kernel, RidgeFeature
from .kernel_flow import KernelFlow
from .methods import Particles, SmoothedParticles, Spectral
from .solution import Solution
from .solving import resume, solve

__all__ = [
    "Comparison",
    "Data",
    "Feature",
    "GaussianFeature",
    "GaussianKernel",
    "Interrupted",
    "Kernel",
    "KernelFlow",
    "Particles",
    "RidgeFeature",
    "Samples",
    "SmoothedParticles",
    "Solution",
    "SolveError",
    "Spectral",
    "Torus",
    "compare",
    "plot",
    "resume",
    "solve",
]
