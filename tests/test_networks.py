"""Network flows: their options, steppers, randomness and diagnostics."""

import pickle
from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.stats import chisquare

import spectralflow as sf
from cases import python
from network_twins import (
    DATA,
    PLAIN_RELU,
    QUARTIC,
    RELU,
    START,
    TANH,
    TEACHER,
    X,
    Y,
    assert_same,
    layer,
    measured_velocity,
    problem,
    tanh_neuron,
)
from spectralflow.network.batches import Epochs
from spectralflow.randomness import BATCHES, Draws


def sampler(rng, n):
    x = rng.normal(size=(n, 3))
    return x, np.sin(x[:, 0])


RUNS = {
    "adaptive": (sf.NetworkFlow(TANH, DATA), {}),
    "rk4": (sf.NetworkFlow(RELU, DATA, sphere=True), {"dt": 0.07}),
    "float32": (sf.NetworkFlow(TANH, DATA), {"dtype": np.float32}),
    "batches": (sf.NetworkFlow(RELU, DATA), {"dt": 0.07, "batch": 6}),
    "batched rk4": (sf.NetworkFlow(RELU, DATA), {"dt": 0.07, "batch": 6, "stepper": "rk4"}),
    "stream": (sf.NetworkFlow(sf.IntegralTransform("relu"), sf.Stream(sampler)), {"dt": 0.07}),
    "noise": (sf.NetworkFlow(TANH, DATA, diffusion=1e-3, weight_decay=0.01), {"dt": 0.07}),
    "adam": (sf.NetworkFlow(RELU, DATA), {"dt": 0.07, "stepper": "adam", "batch": 7}),
    "teacher": (sf.NetworkFlow(PLAIN_RELU, TEACHER), {}),
    "neuron": (sf.NetworkFlow(tanh_neuron(), sf.Data(X, Y, loss=QUARTIC)), {}),
    "features": (sf.NetworkFlow(sf.RandomFeatures("relu"), DATA), {}),
}


@pytest.mark.parametrize(("flow", "options"), RUNS.values(), ids=RUNS)
def test_pickled_pieces_with_saves_equal_one_run(flow, options):
    method, times = sf.Particles(11, seed=4), np.linspace(0.05, 5, 100)
    whole = sf.solve(flow, method, 5, save_at=[0, 5], **options)
    pieces = sf.solve(flow, method, times[0], **options)
    for t in times[1:]:
        pieces = sf.resume(
            pickle.loads(pickle.dumps(pieces)) if t == times[50] else pieces, t, save_at=[t]
        )
    assert_same(pieces[-1].parameters, whole[-1].parameters, 0)
    assert whole.risk[1] < whole.risk[0]
    other = sf.solve(flow, sf.Particles(11, seed=5), 5, save_at=[5], **options)
    assert sf.compare(whole, other).function[0] > 1e-5


def test_the_stepper_follows_the_flow():
    chosen = {
        name: sf.solve(flow, sf.Particles(3), 0, **options).stats["stepper"]
        for name, (flow, options) in RUNS.items()
    }
    assert [chosen[name] for name in ("adaptive", "rk4", "batches", "stream", "noise")] == [
        "tsit5",
        "rk4",
        "euler",
        "euler",
        "euler",
    ]


def test_random_features_follow_the_exact_linear_flow():
    flow = sf.NetworkFlow(sf.RandomFeatures("relu"), DATA)
    run = sf.solve(flow, sf.Particles(50), 30, save_at=[0, 30])
    b, bias = run[0].parameters["b"], run[0].parameters["bias"]
    features = np.maximum(X @ b.T + bias, 0)
    kernel = features @ features.T / 50
    assert_allclose(run[1].function(X), Y - expm(-30 * kernel / len(X)) @ Y, atol=1e-8)
    assert_allclose(run[1].tangent_kernel(X), kernel, atol=1e-13)
    assert_array_equal(run[1].parameters["b"], b)


def test_a_large_scale_from_a_symmetric_start_is_lazy():
    def gap_to_linear(scale):
        flow = sf.NetworkFlow(sf.TwoLayer("tanh", scale=scale), DATA, symmetric=True)
        run = sf.solve(flow, sf.Particles(40), 3 / scale**2, save_at=[0, 3 / scale**2])
        assert abs(run[0].function(X)).max() < 1e-14 * scale
        linear = Y - expm(-run.t[1] * run[0].tangent_kernel(X) / len(X)) @ Y
        return abs(run[1].function(X) - linear).max()

    assert gap_to_linear(100) < gap_to_linear(1) / 1000


def test_rates_and_decay():
    rates = {"a": 3.0, "b": 0.5, "bias": 0.0}
    flow = sf.NetworkFlow(TANH, DATA, initial=START, rates=rates, weight_decay=0.2)
    state, velocity = measured_velocity(flow)
    plain = layer("tanh", START, X, Y)[2]
    assert_same(
        velocity, {key: rates[key] * (plain[key] - 0.2 * START[key]) for key in START}, 1e-12
    )
    squares = np.sum(START["a"] ** 2) + np.sum(START["b"] ** 2)
    assert state.energy == pytest.approx(state.risk + 0.1 * squares / 12)


@pytest.mark.parametrize("options", [{"dt": 0.5}, {}, {"dt": 0.1, "stepper": "adam"}])
def test_inner_weights_stay_on_the_sphere(options):
    run = sf.solve(sf.NetworkFlow(TANH, DATA, sphere=True), sf.Particles(13), 20, **options)
    assert_allclose(np.linalg.norm(run.parameters["b"], axis=2), 1, rtol=1e-15)
    assert abs(run[-1].parameters["b"] - run[0].parameters["b"]).max() > 0.05


def test_langevin_noise_reaches_the_gibbs_variance():
    """With no signal each weight is an Ornstein-Uhlenbeck process."""
    model = sf.TwoLayer("tanh", scale=1e-9)
    flow = sf.NetworkFlow(
        model,
        DATA,
        initial={"a": 0, "b": 0, "bias": 5},
        rates={"a": 2, "bias": 0},
        weight_decay=1,
        diffusion=0.3,
    )
    run = sf.solve(flow, sf.Particles(10_000), 5, dt=0.02, save_at=[0.01, 0.25, 5])
    for name, rate in ("a", 2), ("b", 1):
        variances = run.parameters[name].reshape(3, -1).var(axis=1)
        assert_allclose(variances, 0.3 * (1 - np.exp(-2 * rate * run.t)), rtol=0.06)
    assert np.all(run.parameters["bias"] == 5)


def test_noise_on_the_sphere_is_brownian_motion():
    flow = sf.NetworkFlow(
        sf.TwoLayer("tanh", scale=1e-9),
        DATA,
        initial={"b": np.tile([1, 0, 0], (10_000, 1))},
        sphere=True,
        diffusion=0.5,
    )
    final = sf.solve(flow, sf.Particles(), 1, dt=0.01, save_at=[1])[0]
    assert final.parameters["b"][:, 0].mean() == pytest.approx(np.exp(-1), abs=0.02)


def test_each_epoch_sees_every_sample_once():
    seen = []
    loss = sf.Loss(lambda f, y: (f - y) ** 2 / 2, lambda f, y: seen.append(y) or f - y)
    flow = sf.NetworkFlow(TANH, sf.Data(X, Y, loss=loss))
    seen.clear()
    sf.solve(flow, sf.Particles(3), 0.8, dt=0.1, batch=5, save_at=[0.8])
    seen = [labels for labels in seen if len(labels) == 5]
    first, second = np.concatenate(seen[:4]), np.concatenate(seen[4:8])
    assert sorted(first) == sorted(second) == sorted(Y)
    assert not np.array_equal(first, second)


def test_every_order_of_an_epoch_is_equally_likely():
    x = np.arange(4.0)[:, None]
    epochs, orders = Epochs(x, -x, 2, Draws(0, BATCHES)), Counter()
    for epoch in range(4800):
        halves = [epochs.load(2 * epoch + half) or epochs.x[:, 0].tolist() for half in range(2)]
        orders[*halves[0], *halves[1]] += 1
    assert np.array_equal(epochs.labels, -epochs.x)
    assert set(orders) == set(permutations(range(4)))
    assert chisquare(list(orders.values())).pvalue > 0.01


def test_adam_as_published():
    flow = sf.NetworkFlow(TANH, DATA, initial=START, rates={"a": 0.5})
    parameters = dict(START)
    first, second = (dict.fromkeys(START, 0.0) for _ in range(2))
    for step in range(1, 31):
        for key, slope in layer("tanh", parameters, X, Y)[2].items():
            first[key], second[key] = (
                0.9 * first[key] + 0.1 * slope,
                0.999 * second[key] + 0.001 * slope**2,
            )
            move = first[key] / (1 - 0.9**step) / (np.sqrt(second[key] / (1 - 0.999**step)) + 1e-8)
            parameters[key] = parameters[key] + 0.01 * (0.5 if key == "a" else 1) * move
    assert_same(
        sf.solve(flow, sf.Particles(), 0.3, dt=0.01, stepper="adam")[-1].parameters,
        parameters,
        1e-12,
    )


@pytest.mark.parametrize("stepper", ["euler", "adam"])
def test_the_trajectory_is_pytorchs(stepper):
    torch = pytest.importorskip("torch")
    tensors = {key: torch.tensor(values, requires_grad=True) for key, values in START.items()}
    dt, m = 0.05, 12
    if stepper == "euler":
        optimiser = torch.optim.SGD(tensors.values(), lr=m * dt)
    else:
        optimiser = torch.optim.Adam(tensors.values(), lr=dt, eps=1e-8 / m)
    for _ in range(100):
        optimiser.zero_grad()
        f = torch.relu(torch.tensor(X) @ tensors["b"].T + tensors["bias"]) @ tensors["a"] / m
        (((f - torch.tensor(Y)) ** 2).mean() / 2).backward()
        optimiser.step()
    run = sf.solve(
        sf.NetworkFlow(RELU, DATA, initial=START), sf.Particles(), 5, dt=dt, stepper=stepper
    )
    assert_same(run[-1].parameters, {key: t.detach().numpy() for key, t in tensors.items()}, 1e-10)


@pytest.mark.parametrize(
    "flow",
    [
        sf.NetworkFlow(sf.TwoLayer("gelu", scale=2), sf.Data(X, Y > 0.5, loss="logistic")),
        sf.NetworkFlow(TANH, sf.Data(X, (3 * Y).astype(int), loss="softmax")),
        sf.NetworkFlow(PLAIN_RELU, TEACHER),
    ],
    ids=repr,
)
def test_first_variation_is_the_effect_of_one_more_neuron(flow):
    state = sf.solve(flow, sf.Particles(7), 0, dt=1)[0]
    probes = sf.solve(flow, sf.Particles(3, seed=1), 0, dt=1)[0].parameters

    def risk_with(k, mass):
        both = {
            key: np.concatenate([own, probes[key][k : k + 1]])
            for key, own in state.parameters.items()
        }
        both["a"] = (both["a"].T * np.append(np.full(7, 8 / 7), 8 * mass)).T
        return flow.state(both).risk

    expected = [(risk_with(k, 1e-5) - risk_with(k, -1e-5)) / 2e-5 for k in range(3)]
    assert_allclose(state.first_variation(probes), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "outputs", "options"),
    [
        (sf.TwoLayer("tanh", scale=2), 1, {"rates": {"a": 0.3, "b": 2}}),
        (sf.TwoLayer("relu", bias=False), 2, {"sphere": True}),
        (sf.IntegralTransform("erf"), 1, {"initial": {"a": 0.5, "u": 0.3}}),
        (tanh_neuron(2), 2, {"sphere": True}),
    ],
    ids=repr,
)
def test_tangent_kernel_gives_the_velocity_of_the_function(model, outputs, options):
    _, x, y = problem(3, 1, 9, outputs)
    flow, h = sf.NetworkFlow(model, sf.Data(x, y), **options), 1e-4
    method = (
        sf.Particles(300)
        if isinstance(model, sf.Neuron)
        else sf.SmoothedParticles(300, smoothing=0.2)
    )
    run = sf.solve(flow, method, 2 * h, dt=h, save_at=[0, h, 2 * h])
    kernel = run[1].tangent_kernel(X, x).reshape(20, 9, outputs, outputs)
    expected = -np.einsum("ijce,je->ic", kernel, (run[1].function(x) - y).reshape(9, -1)) / 9
    measured = (run[2].function(X) - run[0].function(X)) / (2 * h)
    assert_allclose(measured.reshape(20, -1), expected, atol=1e-7)


def test_a_student_equal_to_its_teacher_is_at_rest():
    run = sf.solve(
        sf.NetworkFlow(PLAIN_RELU, TEACHER, initial=TEACHER.parameters), sf.Particles(), 10
    )
    assert 0 <= run.risk.min() <= run.risk.max() < 1e-15
    assert_same(run[-1].parameters, TEACHER.parameters, 1e-8)


def test_section_5_3_with_a_teacher_matches_many_samples():
    model, start = sf.IntegralTransform("relu", bias=False), {"b": START["b"], "a": 0.5, "u": 0.2}
    objectives = TEACHER, sf.Data(*TEACHER.sample(np.random.default_rng(0), 10**6))
    exact, sampled = (
        measured_velocity(sf.NetworkFlow(model, o, initial=start))[1] for o in objectives
    )
    assert_same(exact, sampled, 4e-3)


def test_a_classifier_learns_and_its_test_set_shares_the_loss():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    classes = (x[:, 0] > 0).astype(int) + (x[:, 1] > 0)
    test = sf.Data(x[classes < 2], classes[classes < 2])
    flow = sf.NetworkFlow(RELU, sf.Data(x, classes, loss="softmax"), test=test)
    run = sf.solve(flow, sf.Particles(64), 20, dt=0.1, stepper="adam", batch=50)
    assert np.mean(run[-1].function(x).argmax(axis=1) == classes) > 0.95
    assert run.test_risk[0] == pytest.approx(np.log(3), rel=0.3)
    assert len(sf.plot.risk(run)) == 2


def test_shapes_and_inputs_as_users_have_them():
    def final(x, y, **options):
        return sf.solve(sf.NetworkFlow(TANH, sf.Data(x, y, **options)), sf.Particles(5), 1, dt=0.5)[
            -1
        ]

    clean = final(X, Y)
    for x, y in (
        (X.tolist(), list(Y)),
        (pd.DataFrame(X), pd.Series(Y)),
        (np.asfortranarray(X), Y[:, None]),
    ):
        assert_array_equal(final(x, y).function(x), clean.function(X))
    signs, bits = (final(X, y, loss="logistic").risk for y in (np.sign(Y - 0.5), Y > 0.5))
    assert signs == bits
    assert clean.function(X[0]) == clean.function(X)[0]
    assert clean.function(X[:0]).shape == (0,)
    assert final(X[:, 0], Y).function([1, 2, 3]).shape == (3,)
    assert_array_equal(TANH.function(clean.parameters, X), clean.function(X))
    before = clean.function(X)
    clean.parameters["a"][:] = 0
    assert_array_equal(clean.function(X), before)


def test_a_state_or_a_law_starts_a_flow():
    run = sf.solve(sf.NetworkFlow(TANH, DATA), sf.Particles(9), 2, dt=0.5, save_at=[1, 2])
    later = sf.solve(sf.NetworkFlow(TANH, DATA, initial=run[0]), sf.Particles(), 1, dt=0.5)
    assert_same(later[-1].parameters, run[1].parameters, 0)
    flow = sf.NetworkFlow(TANH, DATA, initial=lambda rng, m: {"a": rng.uniform(2, 3, m)})
    assert sf.solve(flow, sf.Particles(9), 0)[0].parameters["a"].min() > 2


@pytest.mark.parametrize("name", [name for name in RUNS if name != "adam"])
@pytest.mark.parametrize("dt", [300, 1e200])
def test_a_diverging_run_fails_with_the_part_done(name, dt):
    flow, options = RUNS[name]
    with pytest.raises(sf.SolveError, match="too large") as caught:
        sf.solve(flow, sf.Particles(11), 200 * dt, **options | {"dt": dt})
    assert caught.value.solution.t[0] == 0
    assert np.isfinite(caught.value.solution.risk).all()


def test_a_classifier_that_diverges_on_batches_fails():
    flow = sf.NetworkFlow(RELU, sf.Data(30 * X, (3 * Y).astype(int), loss="softmax"))
    with pytest.raises(sf.SolveError, match="too large"):
        sf.solve(flow, sf.Particles(50), 300, dt=1, batch=10)


def test_an_outlier_in_a_batch_is_no_divergence():
    x, y = np.resize(X, (2000, 3)), np.where(np.arange(2000) == 1, 100.0, 0.1)
    run = sf.solve(sf.NetworkFlow(TANH, sf.Data(x, y)), sf.Particles(9), 2, dt=1e-3, batch=1)
    assert run.stats["steps"] == 2000


def test_a_loss_with_a_kink_trains_with_a_step_and_stalls_without():
    absolute = sf.Loss(lambda f, y: abs(f - y), lambda f, y: np.sign(f - y))
    flow = sf.NetworkFlow(TANH, sf.Data(X, Y, loss=absolute))
    run = sf.solve(flow, sf.Particles(20), 30, dt=0.02)
    assert run.risk[-1] < run.risk[0] / 2
    with pytest.raises(sf.SolveError, match="stalled") as caught:
        sf.solve(flow, sf.Particles(20), 30)
    assert caught.value.solution.stats["steps"] < 1000


@pytest.mark.parametrize(("x", "y"), [(30 * X, Y), (X / 20, 300 * Y), (X, 300 * Y)])
def test_relu_on_data_asks_for_a_step_that_works(x, y):
    flow = sf.NetworkFlow(RELU, sf.Data(x, y))
    with pytest.raises(ValueError, match="kink") as caught:
        sf.solve(flow, sf.Particles(50), 1)
    dt = float(str(caught.value).split("dt=")[1].split(",")[0])
    assert np.all(np.diff(sf.solve(flow, sf.Particles(50), 1000 * dt, dt=dt).risk) < 0)


def test_a_failing_sampler_loses_nothing():
    calls = iter(range(100))

    def tiring(rng, n):
        return np.full((n, 3), 1.0 if next(calls) < 20 else np.nan), np.ones(n)

    with pytest.raises(ValueError, match="sampler's x must be finite") as caught:
        sf.solve(
            sf.NetworkFlow(TANH, sf.Stream(tiring)), sf.Particles(3), 9, dt=0.1, save_at=[0, 1, 9]
        )
    assert caught.value.solution.t.tolist() == [0, 1]


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_memory_is_far_below_samples_times_neurons(activation):
    code = f"""
        import psutil
        x = np.random.default_rng(0).normal(size=(10_000, 10))
        flow = sf.NetworkFlow(sf.TwoLayer({activation!r}), sf.Data(x, x[:, 0]))
        sizes, process = [], psutil.Process()
        for m in 10, 50_000:
            watch = lambda state: sizes.append(process.memory_info().rss)
            sf.solve(flow, sf.Particles(m), 1, dt=1, stepper="euler", save_at=[1], callback=watch)
        print(sizes[-1] - sizes[0])
    """
    assert int(python(code, NUMBA_NUM_THREADS="2")) < 100e6  # the matrix would take 4 GB
