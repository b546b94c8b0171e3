"""Layers in a row: compositions, ResNets and Pontryagin's principle, against NumPy twins."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import spectralflow as sf
from network_twins import ACTIVATIONS, DATA, LOSSES, X, Y, assert_same, measured_velocity, problem
from spectralflow import threads
from spectralflow.network import stack

V = np.random.default_rng(0).normal(size=(6, 4)) / 2


def first_state(model, data=DATA, m=9, **options):
    return sf.solve(sf.NetworkFlow(model, data, **options), sf.Particles(m), 0, dt=1)[0]


def twin(model, name, parameters, x, y, loss="squared"):
    """The states, the co-states, the outputs and the velocity, by the textbook recursions."""
    _, value, slope = ACTIVATIONS[name]
    residual, y = isinstance(model, sf.ResNet), y.reshape(len(y), -1)
    if residual:
        layers = [{key: p[i] for key, p in parameters.items()} for i in range(model.depth)]
        size, scales = parameters["b"].shape[2], [model.scale / model.depth] * model.depth
        lifting = model.lifting if np.ndim(model.lifting) else np.eye(size, x.shape[1] + 1)
        sums = np.array([np.arange(size) % y.shape[1] == j for j in range(y.shape[1])])
        states, readout = [np.c_[x, np.ones(len(x))] @ lifting.T], model.readout
        readout = sums if readout is None else readout
    else:
        numbers = [str(i + 1) for i in range(len(model.sizes) + 1)]
        layers = [{k[:-1]: p for k, p in parameters.items() if k[-1] == i} for i in numbers]
        states, readout, scales = [x], np.eye(y.shape[1]), [1] * len(model.sizes) + [model.scale]
    m, arguments = len(layers[0]["b"]), []
    for p, scale in zip(layers, scales, strict=True):
        arguments.append(states[-1] @ p["b"].T + p.get("bias", 0))
        change = scale * value(arguments[-1]) @ p["a"].reshape(m, -1) / m
        states.append(states[-1] + change if residual else change)
    f = states[-1] @ readout.T
    costates, velocities = [LOSSES[loss](f, y)[1] @ readout], []
    for p, scale, z, h in reversed(list(zip(layers, scales, states, arguments, strict=False))):
        deltas = scale * costates[0] @ p["a"].reshape(m, -1).T * slope(h)
        outer = (scale * value(h).T @ costates[0]).reshape(p["a"].shape)
        velocities.insert(0, {"a": outer, "b": deltas.T @ z, "bias": deltas.sum(axis=0)})
        costates.insert(0, deltas @ p["b"] / m + (costates[0] if residual else 0))
    velocity = {
        key: np.array([v[key] for v in velocities]) * model.depth
        if residual
        else velocities[int(key[-1]) - 1][key[:-1]]
        for key in parameters
    }
    return (
        states,
        costates,
        f,
        {k: -v / len(x) * (k not in model.frozen) for k, v in velocity.items()},
    )


MODELS = {
    "resnet": lambda own: sf.ResNet(4, own),
    "lifted": lambda own: sf.ResNet(1, own, lifting=19, bias=True, scale=0.7),
    "features": lambda own: sf.ResidualFeatures(3, own, bias=True),
    "deep": lambda own: sf.Deep([1, 13], own, scale=0.7),
    "fixed": lambda own: sf.DeepFeatures(5, own, bias=False),
}


def check_against_twin(model, name, size, loss="squared", dtype=np.float64):
    _, x, y = problem(*size)
    data = sf.Data(x, y, loss=loss)
    drawn = first_state(model, data, size[1]).parameters
    rng = np.random.default_rng(1)
    start = {k: p if p.any() else rng.normal(size=p.shape) for k, p in drawn.items()}
    flow = sf.NetworkFlow(model, data, initial=start)
    state, velocity = measured_velocity(flow, dt=2.0**-12, dtype=dtype)
    _, _, f, expected = twin(model, name, start, x, y, loss)
    single = dtype is np.float32
    assert_allclose(state.function(x), f.reshape(y.shape), rtol=0, atol=1e-4 if single else 1e-12)
    assert_same(velocity, expected, atol=5e-3 if single else 1e-10)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("name", ["tanh", "relu", "own"])
@pytest.mark.parametrize("size", [(1, 1, 1, 1), (3, 37, 101, 3), (11, 70, 600, 1)], ids=str)
def test_against_the_twin(kind, name, size):
    check_against_twin(MODELS[kind](ACTIVATIONS[name][0]), name, size)


@pytest.mark.parametrize("kind", ["resnet", "deep"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_losses_and_precisions(kind, loss, dtype):
    check_against_twin(MODELS[kind]("tanh"), "tanh", (5, 41, 130, 4), loss, dtype)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("kept", ["none", "streamed", "cached"])
def test_many_batches_and_rounds(monkeypatch, kind, kept):
    if kept != "cached":
        monkeypatch.setattr(stack, "_CACHED_BYTES", 0)
    if kept == "streamed":
        monkeypatch.setattr(stack, "_STREAMED_ROWS", 0)
    monkeypatch.setattr(stack, "_TAPE_BYTES", 1)
    monkeypatch.setattr(threads, "LONGEST_TASK", 5e-5)
    check_against_twin(MODELS[kind]("tanh"), "tanh", (4, 33, 771 + len(kept), 2))


def test_inputs_wider_than_one_block_of_columns():
    check_against_twin(sf.ResNet(2, "tanh", scale=0.1), "tanh", (250, 9, 50, 1))
    check_against_twin(sf.Deep(260, "tanh"), "tanh", (250, 9, 50, 1))


@pytest.mark.parametrize("depth", [1, 5])
def test_states_and_costates_along_depth(monkeypatch, depth):
    monkeypatch.setattr(stack, "_TAPE_BYTES", 1)
    model = sf.ResNet(depth, "tanh", lifting=V, readout=np.arange(6) / 6)
    _, x, y = problem(3, 1, 500)
    state = first_state(model)
    for data, arguments in (DATA, ()), (sf.Data(x, y), (sf.Data(x, y),)):
        states, costates, f, _ = twin(model, "tanh", state.parameters, data.x, data.y)
        assert_allclose(state.states(*[part.x for part in arguments]), states, atol=1e-13)
        assert_allclose(state.costates(*arguments), costates, atol=1e-13)
    assert_allclose(state.states(x[0]), np.array(states)[:, 0], atol=1e-13)
    assert_allclose(model.function(state.parameters, pd.DataFrame(x)), f[:, 0], atol=1e-13)


def test_the_hamiltonian_is_the_costate_times_the_velocity():
    state = first_state(sf.ResNet(5, "tanh", bias=True, scale=2))
    velocities = 5 * np.diff(state.states(), axis=0)
    expected = (state.costates()[1:] * velocities).sum(axis=2).mean(axis=1)
    assert_allclose(state.hamiltonian, expected, rtol=1e-11)


@pytest.mark.parametrize("model", [sf.ResNet(3, "tanh"), sf.Deep([2, 2], "tanh")], ids=repr)
def test_first_variation_is_the_gain_from_a_little_mass(model):
    state, probes = first_state(model, m=7), first_state(model, m=2).parameters
    flow, residual = sf.NetworkFlow(model, DATA), isinstance(model, sf.ResNet)

    def risk(layer, k, mass):
        """All the probes join with no weight, but for one."""
        joined = {}
        for key, own in state.parameters.items():
            new = probes[key].copy()
            if key[0] == "a":
                weights = np.zeros(new.shape)
                if residual or key == f"a{layer + 1}":
                    weights[(layer, k) if residual else k] = mass
                own, new = own * 9 / 7, 9 * weights * new
            joined[key] = np.concatenate([own, new], axis=int(residual))
        return flow.state(joined).risk

    slopes = [[(risk(i, k, 1e-6) - risk(i, k, -1e-6)) / 2e-6 for k in range(2)] for i in range(3)]
    assert_allclose(
        state.first_variation(probes), np.array(slopes) * (3 if residual else 1), 1e-6, 1e-8
    )


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("sphere", [False, True])
def test_the_tangent_kernel_gives_the_outputs_velocity(kind, sphere):
    _, x, y = problem(3, 1, 10, 2)
    flow = sf.NetworkFlow(MODELS[kind]("tanh"), sf.Data(x, y), sphere=sphere)
    run = sf.solve(flow, sf.Particles(9), 2e-6, dt=1e-6, save_at=[0, 1e-6, 2e-6])
    before, _, after = run.function(X[:4])
    kernel, residuals = run[1].tangent_kernel(X[:4], x), run[1].function(x) - y
    expected = -np.einsum("ijce,je->ic", kernel, residuals) / len(x)
    assert_allclose((after - before) / 2e-6, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("kind", [sf.ResNet, sf.ResidualFeatures])
@pytest.mark.parametrize("decay", [0, 0.3])
def test_pontryagin_residual_against_a_search(kind, decay):
    state = first_state(
        kind(2, "tanh"), m=3, initial={"a": X[:3, :1] * np.ones(4)}, weight_decay=decay
    )
    extra, own, free = np.eye(2, 4), state.parameters, kind is sf.ResNet
    for i, (z, p) in enumerate(zip(state.states(), state.costates()[1:], strict=False)):

        def cost(a, b, z=z, p=p):
            return np.mean(p @ a * np.tanh(z @ b)) + decay / 2 * (a @ a + free * b @ b)

        radius = np.inf if decay else 1 + np.linalg.norm(own["a"][i], axis=1).max()
        within = {"type": "ineq", "fun": lambda a, radius=radius: min(radius, 1e3) ** 2 - a @ a}
        least = [
            minimize(cost, np.zeros(4), (b,), constraints=within, tol=1e-10).fun
            for b in [*own["b"][i], *extra]
        ]
        present = np.mean([cost(a, b) for a, b in zip(own["a"][i], own["b"][i], strict=True)])
        for given, count in (None, 3), (extra, 5):
            expected = present - (min(least[:count]) if free else np.mean(least[:3]))
            assert state.pontryagin_residual(given)[i] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n", [20, 500])
def test_the_proximal_step_minimises_each_neurons_cost(monkeypatch, n):
    monkeypatch.setattr(stack, "_TAPE_BYTES", 1)
    data, dt, rates = sf.Data(*problem(3, 1, n)[1:]), 0.04, np.repeat([1, 0.5], 4)
    flow = sf.NetworkFlow(sf.ResNet(2, "tanh"), data, weight_decay=0.2, rates={"b": 0.5})
    run = sf.solve(flow, sf.Particles(3), dt, dt=dt, stepper="proximal", save_at=[0, dt])
    before, after = np.concatenate([run.parameters["a"], run.parameters["b"]], axis=-1)
    states, costates = run[0].states(), run[0].costates()
    for i, k in np.ndindex(2, 3):

        def cost(w, i=i, k=k):
            hamiltonian = np.mean(costates[i + 1] @ w[:4] * np.tanh(states[i] @ w[4:]))
            return hamiltonian + 0.1 * w @ w + np.sum((w - before[i, k]) ** 2 / rates) / (2 * dt)

        assert_allclose(after[i, k], minimize(cost, before[i, k], tol=1e-10).x, atol=1e-6)
    euler = sf.solve(flow, sf.Particles(3), dt, dt=dt, stepper="euler")
    assert np.abs(euler[-1].parameters["a"] - after[..., :4]).max() > 1e-4


@pytest.mark.parametrize(
    "model", [sf.ResNet(3, "relu"), sf.TwoLayer("relu"), sf.Deep(2, "tanh")], ids=repr
)
@pytest.mark.parametrize("batch", [None, 10])
def test_successive_approximations_follow_the_flow(model, batch):
    flow = sf.NetworkFlow(model, DATA)
    proximal, euler = (
        sf.solve(flow, sf.Particles(30), 4, dt=0.01, stepper=name, batch=batch)
        for name in ("proximal", "euler")
    )
    assert proximal.risk[-1] == pytest.approx(euler.risk[-1], rel=0.02)
    assert proximal.risk[-1] < 0.7 * proximal.risk[0]


@pytest.mark.parametrize("stepper", ["proximal", "euler", "rk4"])
def test_a_step_far_too_long_fails(stepper):
    with pytest.raises(sf.SolveError, match="dt") as caught:
        sf.solve(
            sf.NetworkFlow(sf.ResNet(3, "tanh"), DATA), sf.Particles(9), 500, dt=5, stepper=stepper
        )
    assert np.isfinite([state.risk for state in caught.value.solution]).all()


def test_one_layers_neurons_start_every_layer():
    own = {"a": X[:5, :1] * np.ones(4), "b": np.ones((5, 4))}
    for initial in own, lambda rng, m: own:
        parameters = first_state(sf.ResNet(3, "tanh"), m=5, initial=initial).parameters
        assert_same(parameters, {name: np.stack([p] * 3) for name, p in own.items()}, 0)


def test_a_compositions_default_start_has_a_limit_that_is_not_zero():
    model, data = sf.Autoencoder(2, "tanh"), sf.Data(X, X)
    narrow, wide = (first_state(model, data, m).encode(X) for m in (10_000, 40_000))
    assert np.abs(narrow - wide).max() < 0.1 * np.abs(wide).max()


def test_encoder_and_decoder_make_the_function():
    flow = sf.NetworkFlow(sf.Autoencoder(1, "tanh", scale=2), sf.Data(X, X))
    run = sf.solve(flow, sf.Particles(20), 3, save_at=[0, 3])
    assert run.encode(X).shape == (2, len(X))
    assert_allclose(run[-1].decode(run[-1].encode(X)), run[-1].function(X), atol=1e-14)
    assert_allclose(run[-1].decode(run[-1].encode(X[0])), run[-1].function(X[0]), atol=1e-14)


def test_a_symmetric_composition_starts_at_zero():
    assert (
        np.abs(first_state(sf.Deep([2, 3], "tanh"), m=8, symmetric=True).function(X)).max() < 1e-15
    )


def test_memory_does_not_grow_with_samples_times_depth():
    x = np.random.default_rng(0).normal(size=(50_000, 1))
    for loss in "squared", list(LOSSES)[-1]:
        flow = sf.NetworkFlow(sf.ResNet(200, "relu"), sf.Data(x, x, loss=loss))
        sf.solve(flow, sf.Particles(2), 0, dt=1e-3, batch=5)[0].function(x[:5])
        tracemalloc.start()
        assert sf.solve(flow, sf.Particles(2), 0, dt=1e-3)[0].risk > 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * 200 * x.size * 2 / 3  # a third of the states alone


def solve(model, data=DATA, method=None, stepper="euler", **options):
    flow = sf.NetworkFlow(model, data, **options)
    return sf.solve(flow, method or sf.Particles(5), 0.01, dt=0.01, stepper=stepper)


RESNET, DEEP = sf.ResNet(3, "tanh"), sf.Deep([2], "tanh")
REFUSED = {
    "rank-deficient: it has rank 3": lambda: sf.ResNet(2, "tanh", lifting=V[:, [0, 1, 2, 1]]),
    "rank-deficient: it has rank 2": lambda: sf.ResNet(2, "tanh", lifting=V[:2]),
    r"d \+ 1 = 4 columns": lambda: solve(sf.ResNet(2, "tanh", lifting=V[:, :3])),
    "but lifting gives it 3": lambda: solve(sf.ResNet(2, "tanh", lifting=3)),
    "lifting must be a matrix": lambda: sf.ResNet(2, "tanh", lifting=[1, 2]),
    "lifting must be finite": lambda: sf.ResNet(2, "tanh", lifting=V * np.nan),
    "too few for 6 outputs": lambda: solve(
        sf.ResNet(2, "tanh", lifting=4), sf.Data(X, np.c_[X, X])
    ),
    r"readout must have shape .*\(1, 6\)": lambda: solve(
        sf.ResNet(2, "tanh", lifting=V, readout=Y)
    ),
    "depth must be at least 1": lambda: sf.ResNet(0, "tanh"),
    "depth=.* GB": lambda: sf.ResNet(10**12, "tanh"),
    "neurons would need": lambda: solve(sf.Deep(10**12, "tanh")),
    "each of sizes": lambda: sf.Deep([3, 0], "tanh"),
    "sizes is empty": lambda: sf.Deep([], "tanh"),
    r"'b2'\] must have shape \(m, 2\)": lambda: solve(DEEP, initial={"b2": np.ones((5, 3))}),
    r"'a'\] must have shape \(3, m, 4\)": lambda: solve(RESNET, initial={"a": np.ones((2, 5, 4))}),
    "one row for each neuron": lambda: solve(DEEP, initial={"b1": X[:5], "a2": Y[:6]}),
    "SmoothedReLU": lambda: solve(RESNET, method=sf.SmoothedParticles(5, smoothing=0.1)),
    "sphere": lambda: solve(RESNET, stepper="proximal", sphere=True),
    "needs a gradient flow": lambda: solve(sf.IntegralTransform("tanh"), stepper="proximal"),
    "exact risk needs a student": lambda: solve(DEEP, sf.Teacher("relu", [1], [[1, 0]])),
    "do not tell its numbers": lambda: RESNET.function(solve(RESNET)[0].parameters, X),
    r"z must have shape \(n, 2\)": lambda: solve(sf.Autoencoder(2, "tanh"))[0].decode(X),
    "data must be": lambda: solve(RESNET)[0].costates(X),
    "y must have 1 columns": lambda: solve(RESNET)[0].costates(sf.Data(X, X)),
    r"b must have shape \(n, 4\)": lambda: solve(RESNET)[0].pontryagin_residual(X),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_by_name(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSED[message]()


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "relu", "gelu"])
def test_the_signal_survives_many_layers(name):
    chain = first_state(sf.Deep([6] * 8, name), m=2000).function(X)
    assert 1e-4 < chain.std() < 10


def test_a_rest_with_frozen_outer_weights_has_a_small_residual():
    flow = sf.NetworkFlow(sf.ResNet(2, "tanh"), DATA, rates={"a": 0}, weight_decay=1)
    residuals = sf.solve(flow, sf.Particles(3), 60, save_at=[0, 60]).pontryagin_residual()
    assert residuals[1].max() < 1e-6 < 0.1 < residuals[0].min()
