"""Learning as a gradient flow of a probability density.

State the flow once, choose a discretisation, and get the same kind of solution back.
"""

from spectralflow_kernels.collector import no_collection as _no_collection

with _no_collection():
    from . import frequency, plot
    from .activations import Activation, SmoothedReLU
    from .comparison import Comparison, compare
    from .data import Data, Samples, Stream
    from .domains import Euclidean, Torus
    from .errors import Interrupted, SolveError
    from .features import Feature, GaussianFeature, RidgeFeature
    from .ground.objective import GroundState
    from .interactions import EnergyKernel, GaussianKernel, Kernel
    from .kernel_flow import KernelFlow
    from .losses import Loss
    from .methods import Particles, SmoothedParticles, Spectral
    from .network.deep import Autoencoder, Deep, DeepFeatures
    from .network.fourier_features import FourierFeatures
    from .network.models import IntegralTransform, Neuron, RandomFeatures, TwoLayer
    from .network.product_features import ProductFeatures
    from .network.resnet import ResidualFeatures, ResNet
    from .network.teacher import Teacher
    from .network_flow import NetworkFlow
    from .parabolic.model import DeepBSDE
    from .parabolic.objective import ParabolicPDE
    from .solution import Solution
    from .solving import resume, solve
    from .storage.loading import load
    from .sweeping import sweep

__all__ = [
    "Activation",
    "Autoencoder",
    "Comparison",
    "Data",
    "Deep",
    "DeepBSDE",
    "DeepFeatures",
    "EnergyKernel",
    "Euclidean",
    "Feature",
    "FourierFeatures",
    "GaussianFeature",
    "GaussianKernel",
    "GroundState",
    "IntegralTransform",
    "Interrupted",
    "Kernel",
    "KernelFlow",
    "Loss",
    "NetworkFlow",
    "Neuron",
    "ParabolicPDE",
    "Particles",
    "ProductFeatures",
    "RandomFeatures",
    "ResNet",
    "ResidualFeatures",
    "RidgeFeature",
    "Samples",
    "SmoothedParticles",
    "SmoothedReLU",
    "Solution",
    "SolveError",
    "Spectral",
    "Stream",
    "Teacher",
    "Torus",
    "TwoLayer",
    "compare",
    "frequency",
    "load",
    "plot",
    "resume",
    "solve",
    "sweep",
]
