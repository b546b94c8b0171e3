"""One run of each kind that a file must hold. Flows are made anew, as in a new process."""

import numpy as np

import spectralflow as sf
from cases import ATTRACTION, CIRCLE, box, relu_flow, von_mises, wide_flow
from torus_twins import full_flow

X = np.sin(np.arange(360.0) ** 2).reshape(120, 3)
Y = np.sin(2 * X[:, 0]) + X[:, 1]
CLASSES = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)


def softplus(slope=1.0):
    return sf.Activation(lambda z: slope * np.logaddexp(0, z), lambda z: slope / (1 + np.exp(-z)))


def cosh_loss(shift=0.0):
    return sf.Loss(lambda f, y: np.log(np.cosh(f - y)) + shift, lambda f, y: np.tanh(f - y))


def wave_neuron(speed=1.0):
    def value(x, w):
        return np.sin(speed * x @ w.T)

    return sf.Neuron(value, lambda x, w: speed * np.cos(speed * x @ w.T)[..., None] * x[:, None], 3)


def sampler(rng, n):
    x = rng.normal(size=(n, 3))
    return x, np.tanh(x[:, 0])


def law(spread=1.0):
    return lambda rng, m: {"a": spread * rng.normal(size=m)}


def network(model=None, objective=None, **options):
    return sf.NetworkFlow(model or sf.TwoLayer("tanh"), objective or sf.Data(X, Y), **options)


def own_loss(shift=0.0):
    loss = cosh_loss(shift)
    return network(objective=sf.Data(X, Y, loss=loss), test=sf.Data(X[:9], Y[:9], loss=loss))


def bowl(depth=1.0):
    return lambda x: depth * np.sum(x * x, axis=1)


def in_space(kernel, **options):
    target, start = sf.Samples(X[:50] + 1), sf.Samples(X[50:])
    return sf.KernelFlow(kernel, target, start, domain=sf.Euclidean(3), **options)


def ground_state():
    return network(objective=sf.GroundState(bowl(), 3, evaluation_size=1000))


def pde():
    problem = sf.ParabolicPDE(
        bowl(),
        lambda t, x, u, z: np.sin(u),
        start=lambda rng, n: rng.normal(size=(n, 3)),
        horizon=0.5,
        evaluation_size=50,
    )
    return network(sf.DeepBSDE(3, "tanh"), problem)


def continued():
    earlier = sf.solve(wide_flow(), sf.SmoothedParticles(20, smoothing=0.3), 5)
    return wide_flow(initial=earlier[-1])


SOME, EVEN, STEP = sf.Particles(21, seed=2), sf.Particles(20), {"dt": 0.05}
ADAM = STEP | {"stepper": "adam"}

# name: (a function that makes the flow, the method, the options of solve)
SELF_CONTAINED = {
    "spectral": (wide_flow, sf.Spectral(102), STEP),
    "refining": (lambda: sf.KernelFlow(3 * ATTRACTION, None, von_mises(1)), sf.Spectral(), {}),
    "relu": (relu_flow, sf.Spectral(201), {}),
    "pairs": (relu_flow, sf.Particles(21), {}),
    "sum": (
        lambda: sf.KernelFlow(sf.GaussianKernel(1) - 2 * sf.GaussianFeature(2)).perturbed(),
        sf.Spectral(),
        {},
    ),
    "feature": (
        lambda: sf.KernelFlow(sf.Feature(lambda d: np.exp(np.sin(d))), von_mises(9), inputs=Y),
        sf.SmoothedParticles(30, smoothing=0.2),
        {},
    ),
    "data": (
        lambda: sf.KernelFlow(sf.RidgeFeature("tanh"), sf.Data(X[:, 0], Y), reaction=1),
        SOME,
        {},
    ),
    "samples": (
        lambda: sf.KernelFlow(sf.GaussianKernel(1), box, sf.Samples(Y), domain=CIRCLE),
        sf.Particles(),
        STEP,
    ),
    "continued": (continued, sf.SmoothedParticles(smoothing=0.3), {}),
    "plane": (lambda: full_flow(2, diffusion=0.05, birth_death=1), sf.Spectral(), {"rtol": 1e-6}),
    "box": (lambda: full_flow(3, diffusion=0.1), sf.Spectral((9, 11, 12)), {"dt": 0.2}),
    "langevin": (
        lambda: full_flow(2, diffusion=0.1, reaction=1),
        sf.SmoothedParticles(41, smoothing=0.7),
        STEP,
    ),
    "space": (
        lambda: in_space(sf.GaussianKernel(1) + sf.EnergyKernel(), birth_death=1),
        SOME,
        STEP,
    ),
    "radial": (
        lambda: in_space(sf.Kernel.radial(lambda r: 1 / (1 + r), lambda r: -1 / (1 + r) ** 2)),
        sf.SmoothedParticles(smoothing=0.2),
        {},
    ),
    "network": (lambda: network(test=sf.Data(X[:7], Y[:7]), weight_decay=0.1), SOME, {}),
    "adam": (
        lambda: network(sf.TwoLayer("relu"), sf.Data(X, CLASSES, loss="softmax")),
        SOME,
        {"dt": 0.05, "stepper": "adam", "batch": 16, "dtype": "float32"},
    ),
    "noisy": (
        lambda: network(
            sf.TwoLayer(sf.SmoothedReLU(0.2), bias=False, scale=2),
            initial={"a": 1},
            symmetric=True,
            sphere=True,
            rates={"b": 2},
            diffusion=0.01,
        ),
        sf.SmoothedParticles(10, smoothing=0.1),
        STEP,
    ),
    "features": (lambda: network(sf.RandomFeatures("cos"), sf.Data(X[:, 0], Y)), SOME, {}),
    "transform": (lambda: network(sf.IntegralTransform("erf")), SOME, STEP),
    "teacher": (
        lambda: network(sf.TwoLayer("erf", bias=False), sf.Teacher("erf", Y[:2], X[:2])),
        SOME,
        {},
    ),
    "resnet": (
        lambda: network(sf.ResNet(3, "tanh", lifting=np.tri(5, 4) / 2, readout=Y[:5] / 2)),
        SOME,
        {"dt": 0.01, "stepper": "proximal"},
    ),
    "residual": (lambda: network(sf.ResidualFeatures(2, "erf", lifting=6, bias=True)), SOME, {}),
    "deep": (lambda: network(sf.Deep([1, 4], "tanh"), sphere=True), SOME, STEP),
    "deep features": (lambda: network(sf.DeepFeatures(2, "tanh"), symmetric=True), EVEN, {}),
    "autoencoder": (lambda: network(sf.Autoencoder(2, "relu"), sf.Data(X, X)), SOME, STEP),
    "fourier": (lambda: network(sf.FourierFeatures(0.8)), SOME, {}),
    "free fourier": (lambda: network(sf.FourierFeatures(train_inner=True)), SOME, STEP),
    "product": (lambda: network(sf.ProductFeatures("relu", "tanh")), SOME, STEP),
    "free product": (
        lambda: network(sf.ProductFeatures("tanh", "erf", train_inner=True)),
        SOME,
        {},
    ),
    "exact": (lambda: network(sf.RandomFeatures("relu")), SOME, {"stepper": "exact"}),
}
WITH_FUNCTIONS = {
    "stream": (lambda: network(objective=sf.Stream(sampler, evaluation_size=99)), SOME, STEP),
    "law": (lambda: network(initial=law()), SOME, {}),
    "activation": (lambda: network(sf.TwoLayer(softplus())), SOME, {}),
    "loss": (own_loss, SOME, {}),
    "potential": (lambda: in_space(None, potential=bowl(), diffusion=0.1), SOME, STEP),
    "neuron": (lambda: network(wave_neuron()), SOME, {}),
    "ground state": (ground_state, SOME, ADAM | {"batch": 50}),
    "pde": (pde, SOME, ADAM),
}
RUNS = SELF_CONTAINED | WITH_FUNCTIONS
TIMES = [0, 0.31, 0.7, 1.3]


def run(name, times=TIMES, **more):
    make, method, options = RUNS[name]
    return sf.solve(make(), method, times[-1], save_at=times, **options, **more)


def points(name):
    flow = RUNS[name][0]()
    dim = flow.domain.dim if isinstance(flow, sf.KernelFlow) else 1 if name == "features" else 3
    return X[:5, :dim]
