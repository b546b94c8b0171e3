"""Bad input to a network flow."""

import numpy as np
import pytest

import spectralflow as sf
from network_twins import DATA, PLAIN_RELU, RELU, START, TANH, TEACHER, X, Y, tanh_neuron


def flow_with(model=TANH, objective=DATA, **options):
    return lambda: sf.NetworkFlow(model, objective, **options)


def solving(method=None, model=TANH, objective=DATA, solver=None, **options):
    return lambda: sf.solve(
        sf.NetworkFlow(model, objective, **options), method or sf.Particles(4), 1, **solver or {}
    )


def wrong_neuron(gradient):
    return sf.Neuron(lambda x, w: np.sin(x @ w.T), gradient, 3)


REFUSALS = {
    r"x\[1, 0\] is nan": lambda: sf.Data([[1, 1], [np.nan, 1]], [1, 1]),
    "logistic loss needs labels": lambda: sf.Data(X, np.arange(20), loss="logistic"),
    "softmax loss needs labels": lambda: sf.Data(X, Y, loss="softmax"),
    "each row of y": lambda: sf.Data(X, np.ones((20, 2)), loss="softmax"),
    "classes in y would need": lambda: sf.Data([1], [1e14], loss="softmax"),
    "loss must be one of": lambda: sf.Data(X, Y, loss="mse"),
    "loss's derivative does not match": lambda: sf.Data(
        X, Y, loss=sf.Loss(lambda f, y: (f - y) ** 2, np.subtract)
    ),
    "loss must return shape": lambda: sf.Data(X, X, loss=sf.Loss(np.multiply, lambda f, y: y)),
    "activation's derivative does not match": lambda: sf.Activation(np.sin, np.sin),
    r"Activation\(value, derivative\)": lambda: sf.TwoLayer(np.tanh),
    "it gives 1 where finite differences give 0": lambda: sf.Activation(
        lambda z: np.clip(z, 0, 6), lambda z: z > 0
    ),
    "derivative does not match": lambda: sf.Data(
        X, np.sign(Y - 0.5), loss=sf.Loss(lambda f, y: np.maximum(0, 1 - f * y), lambda f, y: -y)
    ),
    "not text; number classes": lambda: sf.Data([1, 2], ["cat", "dog"]),
    "in test, the logistic": flow_with(
        objective=sf.Data(X, Y, loss="logistic"), test=sf.Data(X, 9 * Y)
    ),
    "model must be": flow_with("relu"),
    "objective must be": flow_with(objective=(X, Y)),
    r"test has \(inputs, outputs\) = \(2, 1\)": flow_with(test=sf.Data(X[:, :2], Y)),
    "test has the loss": flow_with(test=sf.Data(X, Y, loss="logistic")),
    "class 2, but the model has only 2": flow_with(
        objective=sf.Data(X, Y > 0.5, loss="softmax"), test=sf.Data(X[:1], [2])
    ),
    r"initial\['b'\] must have shape \(m, 3\)": flow_with(initial={"b": np.ones((3, 4))}),
    "one row for each neuron": flow_with(initial={"a": [1, 2], "bias": [1, 2, 3]}),
    "this model's parameters are": flow_with(initial={"w": 1}),
    r"rates names \['b'\]": flow_with(sf.RandomFeatures("relu"), rates={"b": 1}),
    "diffusion must be at least 0": flow_with(diffusion=-1),
    "has one output": flow_with(sf.IntegralTransform("relu"), sf.Data(X, X)),
    "must return n = 2 rows": lambda: sf.Stream(lambda rng, n: (X, Y)),
    "must have norm 1": solving(sf.Particles(), initial=START, sphere=True),
    "initial has 12 neurons, not 4": solving(initial=START),
    "m must be even": solving(sf.Particles(3), symmetric=True),
    "must return m = 4 rows": solving(initial=lambda rng, m: {"a": [1]}),
    "Spectral cannot hold": solving(sf.Spectral()),
    "neurons would need .* GB": solving(sf.Particles(10**12)),
    "means nothing with noise": solving(solver={"batch": 4}),
    "Adam has no Langevin": solving(solver={"dt": 0.1, "stepper": "adam"}, diffusion=1),
    "dtype must be": solving(solver={"dtype": np.float16}),
    "too large for float32": solving(objective=sf.Data(1e60 * X, Y), solver={"dtype": "float32"}),
    r"bias=False.*Stream\(teacher.sample\)": solving(model=RELU, objective=TEACHER),
    "has no batches": solving(model=PLAIN_RELU, objective=TEACHER, solver={"dt": 1, "batch": 3}),
    "gradient must return shape": solving(model=wrong_neuron(lambda x, w: np.cos(x @ w.T))),
    "gradient does not match": solving(
        model=wrong_neuron(lambda x, w: np.cos(x @ w.T)[..., None] * w)
    ),
    "cannot be smoothed": solving(sf.SmoothedParticles(3, smoothing=1), tanh_neuron()),
    r"x must have shape \(n, 3\)": lambda: TANH.function(START, X[:, :2]),
    r"lacks \['bias'\]": lambda: TANH.function({"a": START["a"], "b": START["b"]}, X),
    "for the solution of a KernelFlow": lambda: sf.plot.density(solving()()),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_by_name(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()


@pytest.mark.parametrize(
    ("value", "derivative"),
    [
        (lambda z: np.clip(z, 0, 6), lambda z: (z > 0) & (z < 6)),
        (lambda z: np.tanh(z.astype(np.float32)), lambda z: 1 - np.tanh(z) ** 2),
        (lambda z: np.log(1 + np.exp(z)), lambda z: 1 / (1 + np.exp(-z))),
        (lambda z: np.exp(-z * z), lambda z: -2 * z * np.exp(-z * z)),
        (lambda z: np.sin(300 * z), lambda z: 300 * np.cos(300 * z)),
        (np.exp, np.exp),
        (lambda z: z, lambda z: 1),
    ],
)
def test_right_derivatives_are_accepted_and_doubled_ones_are_not(value, derivative):
    assert sf.Activation(value, derivative)(0.5) == pytest.approx(value(np.array(0.5)))
    with pytest.raises(ValueError, match="does not match"):
        sf.Activation(value, lambda z: 2 * derivative(z))
