"""Steps in the samples' space, and on the signs of ReLU features, against plain descent."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import spectralflow as sf
from network_twins import LOSSES, QUARTIC, problem
from spectralflow import threads
from spectralflow.network import relu_signs, symmetric
from spectralflow.network.dual import DualDescent
from test_guards import check as check_guards
from test_guards import outcome
from test_programs import thread_count
from test_representations import features, model_of, start_of


def dynamics_of(run):
    return run.flow.discretise(run.method, run._checkpoint.stepping, 0).dynamics


def descended(phi, a, y, m, steps, dt, loss="squared", decay=0.0):
    """Euler's steps on the weights themselves, in the precision of `phi`; and the last energy."""
    a, y = a.reshape(len(a), -1).astype(phi.dtype), y.reshape(len(y), -1)
    for _ in range(steps):
        a = a - dt * (phi.T @ LOSSES[loss](phi @ a / m, y)[1] / len(y) + decay * a)
    return a, LOSSES[loss](phi @ a / m, y)[0].sum() / len(y) + decay / 2 * (a * a).sum() / m


def check_descent(kind, size, loss="squared", decay=0.0, bias=True, dtype=np.float64):
    start, x, y = start_of(kind, *size)
    model = model_of(kind, scale=0.7, **{} if bias else {"bias": False})
    start = {name: values for name, values in start.items() if bias or name != "bias"}
    rates = dict.fromkeys(model.outer, 2.0)
    data = sf.Data(x, y, loss=loss)
    flow = sf.NetworkFlow(model, data, initial=start, weight_decay=decay, rates=rates)
    run = sf.solve(flow, sf.Particles(), 1, dt=0.1, stepper="euler", save_at=[0, 1], dtype=dtype)
    phi = 0.7 * np.hstack(list(features(kind, start, x).values()))
    first, last = (np.concatenate([p[n] for n in model.outer]) for p in (start, run[1].parameters))
    expected, energy = descended(phi, first, y, size[1], 10, 0.2, loss, decay)
    tolerance = 1e-12 if dtype is np.float64 else 2e-5
    assert_allclose(last, expected.reshape(last.shape), rtol=0, atol=tolerance)
    assert run._checkpoint.cursor.clock[-2] == pytest.approx(energy, abs=tolerance)  # the lowest
    assert_equal(run[0].parameters, {name: p.astype(dtype) for name, p in start.items()})
    for name in model.frozen:
        assert_equal(run[1].parameters.get(name), run[0].parameters.get(name))
    return dynamics_of(run)


@pytest.mark.parametrize("decay", [0, 0.3])
@pytest.mark.parametrize("kind", ["relu", "own", "fourier", "relu tanh"])
@pytest.mark.parametrize(
    "size", [(1, 2, 1, 1), (3, 21, 16, 1), (2, 47, 9, 11), (3, 1101, 851, 1)], ids=str
)
def test_steps_in_the_samples_space(kind, size, decay):
    with thread_count(3):
        assert isinstance(check_descent(kind, size, decay=decay), DualDescent)


@pytest.mark.parametrize(("loss", "outputs"), [("logistic", 1), ("logistic", 2), ("softmax", 3)])
def test_classifiers_step_in_the_samples_space(loss, outputs):
    assert isinstance(check_descent("fourier", (3, 30, 37, outputs), loss, 0.1), DualDescent)


@pytest.mark.parametrize(
    ("flow_options", "options"),
    [
        ({"rates": {"sine": 2}}, {}),
        ({"diffusion": 0.1}, {}),
        ({}, {"dt": None}),
        ({}, {"stepper": "adam"}),
        ({}, {"batch": 5}),
        ({}, {"dtype": "float32"}),
    ],
    ids=str,
)
def test_other_runs_step_in_the_weights(flow_options, options):
    flow = sf.NetworkFlow(sf.FourierFeatures(), sf.Data(*problem(2, 1, 9)[1:]), **flow_options)
    run = sf.solve(flow, sf.Particles(20), 0.2, **{"dt": 0.1} | options)
    assert not isinstance(dynamics_of(run), DualDescent)


def test_a_loss_in_python_steps_in_the_weights():
    assert not isinstance(check_descent("fourier", (3, 30, 9, 1), QUARTIC), DualDescent)


def test_the_samples_space_rounds_little_where_labels_cannot_be_fitted():
    """The features have a numerical rank of about 10, so α grows with each step."""
    x, y = np.linspace(-1, 1, 16), np.random.default_rng(0).normal(size=16)
    flow, steps = sf.NetworkFlow(sf.RandomFeatures("tanh"), sf.Data(x, y)), 100_000
    run = sf.solve(flow, sf.Particles(24), steps, dt=1, stepper="euler", save_at=[0, steps])
    assert isinstance(dynamics_of(run), DualDescent)
    phi = features("tanh", run[0].parameters, x[:, None])["a"].astype(np.longdouble)
    expected = descended(phi, np.zeros(24), y, 24, steps, 1.0)[0][:, 0]
    assert_allclose(run[1].function(x), phi @ expected / 24, rtol=0, atol=1e-16 * steps)


@pytest.mark.parametrize("stepper", ["euler", "rk4"])
def test_saving_and_resuming_leave_the_samples_steps_alone(tmp_path, stepper):
    start, x, y = start_of("fourier", 3, 400, 601, 1)
    flow = sf.NetworkFlow(sf.FourierFeatures(), sf.Data(x, y), initial=start, weight_decay=0.01)
    run = partial(sf.solve, flow, sf.Particles(), dt=0.1, stepper=stepper)
    whole = run(3, save_at=[3])[-1].parameters
    assert_equal(run(3, callback=lambda state: False)[-1].parameters, whole)
    run(1.25).save(tmp_path / "part.nc")
    assert_equal(sf.resume(tmp_path / "part.nc", 3)[-1].parameters, whole)


def test_a_file_that_holds_weights_alone_goes_on_in_the_samples_space():
    file = Path(__file__).parent / "files" / "few_samples.nc"
    model, x = sf.RandomFeatures(sf.Activation(np.sin, np.cos)), np.linspace(-1, 1, 7)
    flow = sf.NetworkFlow(model, sf.Data(x, x * x), weight_decay=0.1)
    resumed, fresh = sf.resume(file, 2, flow=flow), sf.solve(flow, sf.Particles(12), 2, dt=0.1)
    assert isinstance(dynamics_of(resumed), DualDescent)
    assert_allclose(resumed[-1].parameters["a"], fresh[-1].parameters["a"], rtol=0, atol=1e-14)


@pytest.fixture
def by_signs(monkeypatch):
    monkeypatch.setattr(symmetric, "LARGEST_SIZE", 0)
    monkeypatch.setattr(relu_signs, "CACHED_BYTES", 0)
    monkeypatch.setattr(relu_signs, "LARGEST_BYTES", 2**22)
    monkeypatch.setattr(relu_signs, "_FEWEST", 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "size", [(1, 1, 1, 1), (7, 48, 97, 1), (8, 4201, 49, 1), (33, 501, 2203, 1)], ids=str
)
def test_steps_on_the_signs(by_signs, size, bias, dtype):
    dynamics = check_descent("relu", size, "logistic", 0.1, bias, dtype)
    assert isinstance(dynamics._stored, relu_signs.ReluSigns)


def test_signs_in_many_rounds(by_signs, monkeypatch):
    monkeypatch.setattr(threads, "LONGEST_TASK", 5e-6)
    with thread_count(3):
        assert isinstance(check_descent("relu", (5, 703, 511, 1))._stored, relu_signs.ReluSigns)


def test_a_run_on_the_signs_resumes_to_the_last_bit(by_signs):
    flow = sf.NetworkFlow(sf.RandomFeatures("relu"), sf.Data(*problem(3, 1, 700)[1:]))
    run = partial(sf.solve, flow, sf.Particles(601), dt=0.1)
    assert_equal(sf.resume(run(1.25), 3)[-1].parameters, run(3, save_at=[3])[-1].parameters)


def test_signs_are_kept_of_a_table_beyond_the_caches():
    assert isinstance(check_descent("relu", (3, 2100, 2100, 1))._stored, relu_signs.ReluSigns)


def check_between_guards(kind, size):
    _, x, y = problem(*size)
    flow = sf.NetworkFlow(model_of(kind), sf.Data(x, y), weight_decay=0.1)
    check_guards(partial(outcome, flow, sf.Particles(size[1]), x))


@pytest.mark.parametrize("kind", ["tanh", "fourier", "relu tanh"])
@pytest.mark.parametrize("size", [(1, 2, 1, 1), (2, 33, 17, 3), (3, 17, 530, 1)], ids=str)
def test_gram_matrices_between_guards(kind, size):
    check_between_guards(kind, size)


@pytest.mark.parametrize("size", [(1, 1, 1, 1), (8, 49, 47, 1)], ids=str)
def test_signs_between_guards(by_signs, size):
    check_between_guards("relu", size)
