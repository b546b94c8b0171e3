"""Slow, obvious NumPy versions of the network's mathematics."""

import numpy as np
from scipy.special import erf, expit, log_softmax, ndtr

import spectralflow as sf


def bell(z):
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


# Each with the activation as the library takes it, its value and its derivative.
ACTIVATIONS = {
    "relu": ("relu", lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "smoothed": (
        sf.SmoothedReLU(0.4),
        lambda z: z * ndtr(z / 0.4) + 0.4 * bell(z / 0.4),
        lambda z: ndtr(z / 0.4),
    ),
    "tanh": ("tanh", np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": ("sigmoid", expit, lambda z: expit(z) * expit(-z)),
    "erf": ("erf", lambda z: erf(z / np.sqrt(2)), lambda z: 2 * bell(z)),
    "gelu": ("gelu", lambda z: z * ndtr(z), lambda z: ndtr(z) + z * bell(z)),
    "cos": ("cos", np.cos, lambda z: -np.sin(z)),
    "own": (sf.Activation(np.sin, np.cos), np.sin, np.cos),
}

QUARTIC = sf.Loss(
    lambda f, y: ((f - y) ** 4).reshape(len(f), -1).sum(axis=1) / 4, lambda f, y: (f - y) ** 3
)

# From outputs and labels, both (n, c), to the losses and their derivatives.
LOSSES = {
    "squared": lambda f, y: ((f - y) ** 2 / 2, f - y),
    "logistic": lambda f, y: (np.logaddexp(0, f) - y * f, expit(f) - y),
    "softmax": lambda f, y: (-y * log_softmax(f, axis=1), np.exp(log_softmax(f, axis=1)) - y),
    QUARTIC: lambda f, y: ((f - y) ** 4 / 4, (f - y) ** 3),
}


def problem(d, m, n, outputs=1, seed=0):
    """Parameters, inputs, and labels that suit every loss."""
    rng = np.random.default_rng(seed)
    parameters = {
        "b": rng.normal(size=(m, d)) / np.sqrt(d),
        "bias": rng.normal(size=m),
        "a": rng.normal(size=(m, outputs) if outputs > 1 else m),
    }
    y = rng.dirichlet(np.ones(outputs), n) if outputs > 1 else rng.random(n)
    return parameters, rng.normal(size=(n, d)), y


def layer(name, parameters, x, y, loss="squared", scale=1.0):
    """The outputs, the risk and the velocity."""
    _, value, slope = ACTIVATIONS[name]
    z = x @ parameters["b"].T + parameters.get("bias", 0)
    a = parameters["a"].reshape(len(parameters["a"]), -1)
    f = scale * value(z) @ a / len(a)
    losses, cotangents = LOSSES[loss](f, y.reshape(f.shape))
    deltas = -scale / len(x) * (cotangents @ a.T) * slope(z)
    outer = -scale / len(x) * value(z).T @ cotangents
    velocity = {"a": outer.reshape(parameters["a"].shape), "b": deltas.T @ x, "bias": deltas.sum(0)}
    return f.reshape(y.shape), losses.sum() / len(x), {key: velocity[key] for key in parameters}


def measured_velocity(flow, method=None, dt=2.0**-6, **options):
    """The first state, and the velocity from one Euler step."""
    run = sf.solve(
        flow, method or sf.Particles(), dt, dt=dt, stepper="euler", save_at=[0, dt], **options
    )
    return run[0], {name: (values[1] - values[0]) / dt for name, values in run.parameters.items()}


def assert_same(first, second, atol):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=atol, err_msg=name)


def tanh_neuron(outputs=1):
    """`TwoLayer("tanh")` as a general neuron, with w = (b, bias, a) in three dimensions."""

    def value(x, w):
        result = np.tanh(x @ w[:, :3].T + w[:, 3])[..., None] * w[:, 4:]
        return result if outputs > 1 else result[..., 0]

    def gradient(x, w):
        hidden = np.tanh(x @ w[:, :3].T + w[:, 3])[..., None, None]
        inner = (1 - hidden**2) * w[:, 4:, None] * np.c_[x, np.ones(len(x))][:, None, None]
        result = np.concatenate([inner, hidden * np.eye(outputs)], axis=-1)
        return result if outputs > 1 else result[:, :, 0]

    return sf.Neuron(value, gradient, 4 + outputs)


# A small problem that several files share.
START, X, Y = problem(3, 12, 20)
DATA, TANH, RELU = sf.Data(X, Y), sf.TwoLayer("tanh"), sf.TwoLayer("relu")
TEACHER = sf.Teacher("relu", [1, -2], [[1, 0, 0], [0.5, 0.5, 1]])
PLAIN_RELU = sf.TwoLayer("relu", bias=False)
