"""Recorded steps: the same bits as steps from Python, however the threads share them."""

import tracemalloc
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import spectralflow as sf
from network_twins import QUARTIC, problem
from spectralflow import threads
from spectralflow.network import descent, dual, feature_table, gram, leaping, steppers
from spectralflow.programs import JOIN, Program
from spectralflow_kernels import runge_kutta
from spectralflow_kernels.stack import scale_and_add
from test_layer import check_against_twin as check_layer
from test_representations import check_against_twin as check_features


@contextmanager
def thread_count(count):
    token = threads._available.set(count)
    with pytest.MonkeyPatch.context() as patch:
        for module in "layer", "stack":
            patch.setattr(f"spectralflow.network.{module}.THREADS", count)
        try:
            yield
        finally:
            threads._available.reset(token)


# name: the model and (d, m, n, outputs)
CASES = {
    "one thread": (sf.TwoLayer("tanh"), (2, 5, 30, 1)),
    "relu by neurons": (sf.TwoLayer("relu"), (10, 763, 101, 1)),
    "tanh by neurons": (sf.TwoLayer("tanh"), (10, 763, 131, 3)),
    "by samples": (sf.TwoLayer("gelu"), (10, 301, 611, 1)),
    "waves by neurons": (sf.FourierFeatures(train_inner=True), (6, 381, 70, 1)),
    "products by neurons": (sf.ProductFeatures("relu", "tanh", train_inner=True), (6, 381, 70, 2)),
    "products by samples": (sf.ProductFeatures("relu", "tanh", train_inner=True), (3, 40, 700, 1)),
    "gram": (sf.RandomFeatures("tanh"), (5, 601, 500, 1)),
    "dual": (sf.FourierFeatures(), (5, 301, 403, 2)),
    "table": (sf.FourierFeatures(), (5, 201, 350, 2)),
    "transform by neurons": (sf.IntegralTransform("tanh"), (10, 763, 131, 1)),
    "transform by samples": (sf.IntegralTransform("tanh"), (10, 301, 611, 1)),
    "chain": (sf.ResNet(3, "tanh"), (5, 77, 211, 1)),
}
STEPS = {
    "euler": {"stepper": "euler"},
    "rk4": {"stepper": "rk4"},
    "adam": {"stepper": "adam"},
    "batches": {"stepper": "rk4", "batch": 29},
    "adam on batches": {"stepper": "adam", "batch": 29, "dtype": "float32"},
}


def flow_of(name, **options):
    model, size = CASES[name]
    return sf.NetworkFlow(model, sf.Data(*problem(*size)[1:]), **options), sf.Particles(size[1])


def end_of(flow, method, **options):
    cursor = sf.solve(flow, method, 0.2, dt=0.01, save_at=[0.2], **options)._checkpoint.cursor
    return cursor.rows, cursor.clock


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("name", CASES)
def test_leaps_are_the_steps_one_by_one(monkeypatch, name, steps, count):
    check_leaps(monkeypatch, flow_of(name, weight_decay=0.1 * (steps != "adam")), steps, count)


@pytest.mark.parametrize("name", ["one thread", "tanh by neurons", "by samples", "gram", "chain"])
@pytest.mark.parametrize(
    ("sphere", "diffusion", "steps"),
    [(True, 0, steps) for steps in STEPS] + [(True, 0.01, "euler"), (False, 0.01, "batches")],
)
def test_leaps_with_noise_and_on_the_sphere(monkeypatch, name, sphere, diffusion, steps):
    check_leaps(monkeypatch, flow_of(name, sphere=sphere, diffusion=diffusion), steps, 2)


@pytest.mark.parametrize("steps", ["euler", "rk4", "adam"])
@pytest.mark.parametrize("m", [5, 301])
def test_leaps_against_a_teacher(monkeypatch, steps, m):
    teacher = sf.Teacher("relu", a=np.ones(3), b=np.eye(3))
    flow = sf.NetworkFlow(sf.TwoLayer("relu", bias=False), teacher, weight_decay=0.1)
    check_leaps(monkeypatch, (flow, sf.Particles(m)), steps, 2)


@pytest.mark.parametrize("steps", ["rk4", "adam", "batches"])
def test_leaps_with_a_users_activation(monkeypatch, steps):
    model, data = sf.TwoLayer(sf.Activation(np.sin, np.cos)), sf.Data(*problem(3, 40, 700)[1:])
    check_leaps(monkeypatch, (sf.NetworkFlow(model, data), sf.Particles(40)), steps, 2)


def check_leaps(monkeypatch, flow_and_method, steps, count):
    run = partial(end_of, *flow_and_method, **STEPS[steps])
    taken, take = [], leaping.Leaps.take
    monkeypatch.setattr(leaping.Leaps, "take", lambda *given: taken.append(1) or take(*given))
    with thread_count(count):
        rows, clock = run()
        assert taken
        for kind in descent.Descent, steppers.Adam:
            monkeypatch.setattr(kind, "can_leap", False)
        expected = run()
    assert_array_equal(rows, expected[0])
    assert_allclose(clock, expected[1], rtol=1e-13)
    with thread_count(1):
        assert_allclose(rows[0], run()[0][0], atol=1e-3 if "dtype" in STEPS[steps] else 1e-9)


@pytest.mark.parametrize(
    ("name", "sphere"),
    [(name, False) for name, (model, _) in CASES.items() if model.is_gradient_flow]
    + [("tanh by neurons", True), ("chain", True)],
)
def test_a_recorded_adaptive_step_is_the_stages_one_by_one(monkeypatch, name, sphere):
    def run():
        flow, method = flow_of(name, weight_decay=0.1, sphere=sphere)
        solution = sf.solve(flow, method, 0.3, save_at=[0.1, 0.3], rtol=1e-4)
        return solution.parameters, solution._checkpoint.cursor.clock

    if CASES[name][0].has_kink:
        monkeypatch.setattr(CASES[name][0], "has_kink", False)  # so short a run meets few
    with thread_count(2):
        with monkeypatch.context() as patch:
            patch.setattr(runge_kutta, "combine", partial(only_evaluates, runge_kutta.combine))
            parameters, clock = run()
        monkeypatch.setattr(descent.Descent, "can_leap", False)
        expected = run()
    assert_equal(parameters, expected[0])
    assert_allclose(clock, expected[1], rtol=1e-13)


def only_evaluates(combine, work, tableau, stage, dt):
    assert dt == 0
    combine(work, tableau, stage, dt)


@pytest.mark.parametrize("name", CASES)
def test_the_cases_share_their_work_as_they_are_named(name):
    flow, method = flow_of(name)
    with thread_count(2):
        stepping = sf.solve(flow, method, 0, dt=1)._checkpoint.stepping
        system = flow.discretise(method, stepping, 0)
    recipe = system.dynamics._recorded.recipe
    script = recipe.script(system.start)
    assert max(map(len, script)) == (1 if name == "one thread" else 2)
    assert ("by neurons" in name) == (recipe.shares is not None and len(recipe.shares[0]) == 2)
    assert (name == "dual") == isinstance(system.dynamics, dual.DualDescent)
    assert (name == "gram") == isinstance(system.dynamics._stored, gram.Gram)
    assert (name == "table") == isinstance(system.dynamics._stored, feature_table.FeatureTable)


@pytest.mark.parametrize("name", ["relu", "gelu"])
@pytest.mark.parametrize("size", [(1, 1, 1, 1), (3, 2001, 333, 1), (300, 50, 700, 3)], ids=str)
@pytest.mark.parametrize("batch", [None, 37])
def test_a_users_loss_gives_the_run_of_the_named_one(name, size, batch):
    parameters, x, y = problem(*size)
    own = sf.Loss(lambda f, y: ((f - y) ** 2).reshape(len(f), -1).sum(axis=1) / 2, np.subtract)
    flows = (
        sf.NetworkFlow(sf.TwoLayer(name), sf.Data(x, y, loss=loss), initial=parameters)
        for loss in (own, "squared")
    )
    with thread_count(3):
        found, expected = (end_of(f, sf.Particles(), stepper="euler", batch=batch) for f in flows)
    assert_allclose(found[0], expected[0], rtol=0, atol=1e-13)
    assert_allclose(found[1], expected[1], rtol=1e-13)


def test_busy_helpers_change_nothing():
    run = partial(end_of, *flow_of("tanh by neurons"))
    with thread_count(2):
        expected = run()
        with threads.free_team(1).in_use:
            assert_equal(run(), expected)


@pytest.mark.parametrize("name", ["relu", "tanh", "gelu"])
@pytest.mark.parametrize("size", [(10, 763, 101, 1), (10, 763, 131, 3), (499, 127, 49, 1)], ids=str)
def test_shared_neurons_against_the_twin(name, size):
    with thread_count(2):
        check_layer(name, size)
        check_layer(name, size, "logistic", bias=False)


@pytest.mark.parametrize("name", ["by samples", "gram", "dual", "chain"])
def test_a_leap_fails_where_the_steps_would(monkeypatch, name):
    def failure():
        with pytest.raises(sf.SolveError, match="too large") as caught:
            sf.solve(*flow_of(name), 1000 * dt, dt=dt, stepper="euler", save_at=[0, 1000 * dt])
        return str(caught.value)

    for dt in 2.0 ** np.arange(0, 12, 0.25):  # just too large, so that some steps pass
        try:
            sf.solve(*flow_of(name), 100 * dt, dt=dt, stepper="euler", save_at=[0])
        except sf.SolveError:
            break
    message = failure()
    monkeypatch.setattr(descent.Descent, "can_leap", False)
    assert failure() == message


def test_a_join_orders_the_threads():
    a, b = np.ones(50_000), np.ones(50_000)
    double = [partial(scale_and_add, own, 2.0, own, False) for own in (a, b)]
    cross = [
        partial(scale_and_add, a[:9], 0.0, b[-9:], True),
        partial(scale_and_add, b[:9], 1.0, a[-9:], True),
    ]
    with thread_count(2):
        assert not Program([double, *JOIN, cross]).run(30).any()
    assert_array_equal(a, 2.0**30)
    assert_array_equal(b[:9], 31 * 2.0**30)


@pytest.mark.parametrize("kind", ["relu", "own", "fourier", "relu tanh"])
@pytest.mark.parametrize(
    "size", [(1, 1, 2, 1), (3, 8, 19, 8), (3, 33, 97, 9), (2, 601, 2003, 1)], ids=str
)
def test_the_gram_matrix_against_the_twin(monkeypatch, kind, size):
    monkeypatch.delattr(feature_table, "FeatureTable")
    check_features(kind, False, size)


def test_a_start_with_huge_weights_that_cancel_is_not_taken_for_instability():
    x = np.linspace(-1, 1, 60)
    model, data = sf.RandomFeatures("tanh"), sf.Data(x, np.sin(12 * x))
    flow = sf.NetworkFlow(model, data)
    far = sf.solve(flow, sf.Particles(40), 1e19, stepper="exact")[-1]
    assert np.abs(far.parameters["a"]).max() > 1e6
    run = sf.solve(sf.NetworkFlow(model, data, initial=far), sf.Particles(), 100, dt=0.1)
    assert_allclose(run[-1].function(x), far.function(x), atol=1e-6)


@pytest.mark.parametrize("size", [1e6, 1e8])
def test_one_huge_sample_that_is_fitted_is_not_taken_for_instability(size):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.sin(x[:, 0])
    x[5] *= size
    model, data = sf.RandomFeatures("relu"), sf.Data(x, y)
    fitted = sf.solve(sf.NetworkFlow(model, data), sf.Particles(40), 1e6, stepper="exact")[-1]
    features = np.maximum(x @ fitted.parameters["b"].T + fitted.parameters["bias"], 0)
    dt = features.size / np.linalg.norm(features, 2) ** 2  # half of the longest that is stable
    run = partial(sf.solve, sf.NetworkFlow(model, data, initial=fitted), sf.Particles(), 1000 * dt)
    assert_allclose(run(dt=dt, stepper="euler")[-1].risk, fitted.risk, rtol=1e-9)
    with pytest.raises(sf.SolveError, match="too large"):
        run(dt=2.2 * dt, stepper="euler")


@pytest.mark.parametrize("loss", ["squared", "logistic", QUARTIC], ids=str)
def test_a_resumed_run_takes_its_frozen_weights_from_where_it_stopped(loss):
    seeds = iter([0, 0, 1])

    def initial(rng, m):
        return {"b": np.random.default_rng(next(seeds)).normal(size=(m, 3))}

    data = sf.Data(*problem(3, 1, 30, 1)[1:], loss=loss)
    run = partial(sf.solve, sf.NetworkFlow(sf.RandomFeatures("tanh"), data, initial=initial))
    whole, part = run(sf.Particles(9), 2, dt=0.1), run(sf.Particles(9), 1, dt=0.1)
    assert_equal(sf.resume(part, 2)[-1].parameters, whole[-1].parameters)


def test_millions_of_tiny_steps_take_little_memory():
    flow = sf.NetworkFlow(sf.RandomFeatures("tanh"), sf.Data(*problem(2, 4, 30, 1)[1:]))
    run = partial(sf.solve, flow, sf.Particles(4), dt=0.01, stepper="euler", save_at=[0])
    run(1)
    tracemalloc.start()
    try:
        run(3e4)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_stream_may_have_fewer_label_columns_than_outputs():
    _, x, y = problem(3, 9, 20)
    loss = sf.Loss(
        lambda f, y: (f.sum(axis=1) - y) ** 2 / 2,
        lambda f, y: np.repeat((f.sum(axis=1) - y)[:, None], 3, axis=1),
        outputs=3,
    )
    stream = sf.Stream(lambda rng, n: (np.resize(x, (n, 3)), np.resize(y, n)), loss=loss)
    found, expected = (
        end_of(sf.NetworkFlow(sf.TwoLayer("tanh"), own), sf.Particles(9), batch=20)[0]
        for own in (stream, sf.Data(x, y, loss=loss))
    )
    assert_allclose(found, expected, rtol=0, atol=1e-14)
