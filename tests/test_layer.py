"""The layer's kernels against their NumPy twin, and every gradient against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectralflow as sf
from network_twins import (
    ACTIVATIONS,
    LOSSES,
    QUARTIC,
    assert_same,
    layer,
    measured_velocity,
    problem,
    tanh_neuron,
)
from spectralflow import threads
from spectralflow.activations import as_activation
from spectralflow.network.chain import Chain
from spectralflow.network.layout import Layout
from spectralflow.network.packing import Packing

# (d, m, n, outputs): single items, primes, several chunks of columns, threads, and recomputing.
SIZES = [
    (1, 1, 1, 1),
    (1, 1, 1, 2),
    (7, 37, 53, 1),
    (13, 101, 211, 17),
    (240, 9, 97, 1),
    (499, 67, 397, 1),
    (499, 19, 101, 3),
    (10, 1009, 607, 1),
    (3, 40_009, 31, 1),
    (3, 40_009, 31, 2),
]


def check_against_twin(name, size, loss="squared", dtype=np.float64, bias=True, seed=0):
    parameters, x, y = problem(*size, seed)
    if not bias:
        del parameters["bias"]
    model = sf.TwoLayer(ACTIVATIONS[name][0], bias=bias, scale=0.7)
    flow = sf.NetworkFlow(model, sf.Data(x, y, loss=loss), initial=parameters)
    state, velocity = measured_velocity(flow, dtype=dtype)
    outputs, risk, expected = layer(name, parameters, x, y, loss, 0.7)
    tolerance = 1e-12 if dtype is np.float64 else 1e-4
    assert_same(velocity, expected, tolerance)
    assert_allclose(state.function(x), outputs, rtol=0, atol=tolerance)
    assert state.risk == pytest.approx(risk, abs=tolerance)
    assert state.function(x).dtype == dtype


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_activation_and_size(name, size):
    check_against_twin(name, size)


@pytest.mark.parametrize("name", ["relu", "tanh", "own"])
@pytest.mark.parametrize("size", [*SIZES[:7], (3, 70_001, 5, 2)], ids=str)
def test_single_precision(name, size):
    check_against_twin(name, size, dtype=np.float32)


@given(
    st.sampled_from(["relu", "tanh"]),
    st.tuples(st.integers(1, 40), st.integers(1, 70), st.integers(1, 300), st.integers(1, 14)),
    st.sampled_from(["squared", "logistic", QUARTIC]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_random_sizes(name, size, loss, bias, seed):
    check_against_twin(name, size, loss, bias=bias, seed=seed)
    check_against_twin(name, (*size[:3], 1), loss, bias=bias, seed=seed)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("size", [(7, 37, 53, 4), (3, 40_009, 31, 2)], ids=str)
def test_every_loss(loss, size):
    check_against_twin("tanh", size, loss)


@pytest.mark.parametrize("name", ["relu", "tanh"])
def test_work_cut_into_many_rounds(monkeypatch, name):
    monkeypatch.setattr(threads, "LONGEST_TASK", 2e-5)
    check_against_twin(name, (11, 257, 1201, 1))
    check_against_twin(name, (2, 20_011, 1999, 1))


@pytest.mark.parametrize("name", ["relu", "tanh", "own"])
@pytest.mark.parametrize("size", SIZES[1::2], ids=str)
def test_pullback_to_the_inputs(name, size):
    parameters, x, y = problem(*size)
    d, m, n, outputs = size
    packing = Packing.of(Layout({"b": (d,), "bias": (), "a": (outputs,)}, m, np.dtype(float)))
    chain, cotangents = (
        Chain(as_activation(ACTIVATIONS[name][0]), packing, [1.0], ()),
        y.reshape(n, -1),
    )
    paths = chain.paths(packing.pack(parameters), x, cotangents)
    pulled = np.concatenate([costates[0] * (m / n) for _, _, costates in paths])
    slopes = ACTIVATIONS[name][2](x @ parameters["b"].T + parameters["bias"])
    expected = (cotangents @ parameters["a"].reshape(m, -1).T * slopes) @ parameters["b"] / n
    assert_allclose(pulled, expected, rtol=1e-12, atol=1e-12)


def check_finite_differences(flow, m=5, smoothing=0.0):
    method = sf.SmoothedParticles(m, smoothing=smoothing) if smoothing else sf.Particles(m)
    state, velocity = measured_velocity(flow, method)
    for name, values in state.parameters.items():
        direction = np.random.default_rng(1).normal(size=values.shape)
        up, down = (
            flow.state(
                state.parameters | {name: values + step * direction}, smoothing=smoothing
            ).energy
            for step in (1e-6, -1e-6)
        )
        assert np.sum(velocity[name] * direction) == pytest.approx(
            -m * (up - down) / 2e-6, abs=2e-8
        )


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("smoothing", [0, 0.3])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_velocity_descends_the_energy(name, smoothing, loss):
    _, x, y = problem(3, 1, 17, 2 if loss in ("softmax", QUARTIC) else 1)
    model = sf.TwoLayer(ACTIVATIONS[name][0], scale=1.5)
    check_finite_differences(
        sf.NetworkFlow(model, sf.Data(x, y, loss=loss), weight_decay=0.1), 5, smoothing
    )


@pytest.mark.parametrize("name", ["relu", "erf"])
@pytest.mark.parametrize(("d", "m", "outputs"), [(1, 1, 1), (4, 11, 1), (4, 11, 3)])
def test_teacher_gradient(name, d, m, outputs):
    parameters, _, _ = problem(d, 3, 1, outputs)
    teacher = sf.Teacher(name, parameters["a"], parameters["b"])
    check_finite_differences(sf.NetworkFlow(sf.TwoLayer(name, bias=False, scale=1.5), teacher), m)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_general_neuron_equals_the_layer(outputs):
    parameters, x, y = problem(3, 301, 409, outputs)
    rows = np.c_[tuple(parameters.values())]
    flow = sf.NetworkFlow(tanh_neuron(outputs), sf.Data(x, y), initial={"w": rows})
    state, velocity = measured_velocity(flow)
    f, _, expected = layer("tanh", parameters, x, y)
    assert_allclose(velocity["w"], np.c_[tuple(expected.values())], rtol=0, atol=1e-12)
    assert_allclose(flow.model.function({"w": rows}, x), f, rtol=0, atol=1e-13)
    twin = sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x, y)).state(parameters)
    assert_allclose(state.first_variation(), twin.first_variation(), atol=1e-13)
    assert_allclose(
        state.tangent_kernel(x[:3], x[:5]), twin.tangent_kernel(x[:3], x[:5]), atol=1e-13
    )


def test_smoothing_with_no_bias_at_the_origin():
    flow = sf.NetworkFlow(sf.TwoLayer("relu", bias=False), sf.Data([[0, 0], [1, 2]], [1, 1]))
    run = sf.solve(flow, sf.SmoothedParticles(9, smoothing=0.2), 1)
    assert not run.function([0, 0]).any()
    assert run.risk[-1] < run.risk[0]


@pytest.mark.parametrize("name", ["relu", "tanh"])
@pytest.mark.parametrize("size", [(1, 1, 1), (5, 1013, 307)], ids=str)
def test_section_5_3(name, size):
    parameters, x, y = problem(*size)
    u = np.random.default_rng(1).normal(size=(size[1], size[0] + 1))
    flow = sf.NetworkFlow(sf.IntegralTransform(name), sf.Data(x, y), initial=parameters | {"u": u})
    state, velocity = measured_velocity(flow)
    a, plain = parameters["a"], layer(name, parameters, x, y)[2]
    g, q = -plain["a"], -np.c_[plain["b"], plain["bias"]] / a[:, None]
    moved = -(u * g[:, None] + a[:, None] * q)
    assert_same(velocity, {"b": moved[:, :-1], "bias": moved[:, -1], "a": -g, "u": -q}, 1e-12)

    up, down = (
        flow.state(
            {key: values + step * velocity[key] for key, values in state.parameters.items()}
        ).risk
        for step in (1e-7, -1e-7)
    )
    identity = -np.mean(g**2 + a**2 * (q**2).sum(axis=1) + a * g * (u * q).sum(axis=1))
    assert (up - down) / 2e-7 == pytest.approx(identity, rel=1e-6)


@pytest.mark.parametrize("stretch", [1, 40])  # within the table, and far beyond it
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_large_layer_interpolates_a_users_activation(monkeypatch, stretch, outputs):
    monkeypatch.setattr(threads, "LONGEST_TASK", 4e-3)
    parameters, x, y = problem(3, 300, 2000, outputs)
    x[-7] *= stretch
    sizes = []
    counted = sf.Activation(lambda z: sizes.append(z.size) or np.sin(z), np.cos)
    flow = sf.NetworkFlow(sf.TwoLayer(counted), sf.Data(x, y), initial=parameters)
    state, velocity = measured_velocity(flow)
    f, _, expected = layer("own", parameters, x, y)
    assert_same(velocity, expected, atol=1e-12)
    assert sum(sizes) < 300 * 2000 * 2  # what the two sweeps would take in Python
    assert_allclose(state.function(x), f, rtol=0, atol=1e-13)


@pytest.mark.parametrize("stretch", [1, 40])
@pytest.mark.parametrize("options", [{"dt": 0.01}, {"dt": 0.01, "stepper": "adam", "batch": 8}, {}])
def test_a_small_run_on_a_users_activation_is_that_on_the_named_one(stretch, options):
    (parameters, x, y), calls = problem(3, 10, 30), []
    x[-7] *= stretch
    own = sf.Activation(lambda z: calls.append(1) or np.tanh(z), lambda z: 1 - np.tanh(z) ** 2)
    found, expected = (
        sf.solve(
            sf.NetworkFlow(model, sf.Data(x, y), initial=parameters), sf.Particles(), 2, **options
        )
        for model in (sf.TwoLayer(own), sf.TwoLayer("tanh"))
    )
    assert_same(found[-1].parameters, expected[-1].parameters, atol=1e-9)
    assert (len(calls) < 20) == (stretch == 1)


@pytest.mark.parametrize("size", [1e-6, 1e-12, 1e-30])
def test_tiny_weights_keep_their_digits_under_a_users_activation(size):
    parameters, x, y = problem(3, 10, 30)
    start = {name: size * values for name, values in parameters.items()}
    found, expected = (
        measured_velocity(sf.NetworkFlow(sf.TwoLayer(own), sf.Data(x, y), initial=start))[1]
        for own in (sf.Activation(np.tanh, lambda z: 1 - np.tanh(z) ** 2), "tanh")
    )
    assert_same(found, expected, atol=1e-10 * size)


def test_a_run_follows_a_callback_that_changes_the_users_activation():
    (parameters, x, y), sharpness = problem(3, 10, 30), [1.0]

    def solve(initial, t_end, **options):
        own = sf.Activation(
            lambda z: np.sin(sharpness[0] * z), lambda z: sharpness[0] * np.cos(sharpness[0] * z)
        )
        flow = sf.NetworkFlow(sf.TwoLayer(own), sf.Data(x, y), initial=initial)
        return sf.solve(flow, sf.Particles(), t_end, dt=1 / 64, stepper="euler", **options)

    def sharpen(state):
        sharpness[0] = 0.9 if state.t >= 0.5 else 1.0

    # The slope for the step after a callback was found before it.
    run = solve(parameters, 1, save_at=[0.5, 0.5 + 1 / 64, 1], callback=sharpen)
    rest = solve(run[1].parameters, 0.5 - 1 / 64)
    assert_same(run[-1].parameters, rest[-1].parameters, atol=1e-12)


def test_an_interpolated_activation_follows_a_change_in_the_users_function():
    (parameters, x, _), factor = problem(3, 300, 500), [1.0]
    model = sf.TwoLayer(sf.Activation(lambda z: factor[0] * np.sin(z), np.cos))
    before = model.function(parameters, x)
    factor[0] = 2.0
    assert_allclose(model.function(parameters, x), 2 * before, rtol=0, atol=1e-13)
