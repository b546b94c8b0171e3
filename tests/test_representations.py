"""Fourier and product features, and stored feature tables, against NumPy twins."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectralflow as sf
from network_twins import ACTIVATIONS, DATA, LOSSES, TEACHER, X, Y, measured_velocity, problem
from spectralflow import threads
from spectralflow.network import feature_table, symmetric
from test_layer import check_finite_differences

KINDS = ["fourier", "relu tanh", "smoothed cos", "own tanh"]
BOTH = pytest.mark.parametrize("trained", [False, True], ids=["fixed", "trained"])


def model_of(kind, trained=False, **options):
    if kind == "fourier":
        return sf.FourierFeatures(0.8, train_inner=trained, **options)
    factors = [ACTIVATIONS[name][0] for name in kind.split()]
    if len(factors) == 1:
        return sf.RandomFeatures(*factors, **options)
    return sf.ProductFeatures(*factors, train_inner=trained, **options)


def start_of(kind, d, m, n, outputs):
    (one, x, y), (two, _, _) = (problem(d, m, n, outputs, seed) for seed in (0, 1))
    if kind == "fourier":
        return {"omega": one["b"], "cosine": one["a"], "sine": two["a"]}, x, y
    if " " not in kind:
        return one, x, y
    inner = {name + i: own[name] for i, own in (("1", one), ("2", two)) for name in ("b", "bias")}
    return inner | {"a": one["a"]}, x, y


def features(kind, p, x):
    """The (n, m) matrix that multiplies each outer parameter."""
    if kind == "fourier":
        waves = np.exp(1j * x @ p["omega"].T)
        return {"cosine": waves.real, "sine": waves.imag}
    factors = zip(kind.split(), "12" if " " in kind else [""], strict=True)
    values = [ACTIVATIONS[name][1](x @ p["b" + i].T + p.get("bias" + i, 0)) for name, i in factors]
    return {"a": np.prod(values, axis=0)}


def neurons(kind, p, x):
    """φ(x, wₖ), with shape (n, m, outputs)."""
    matrices = features(kind, p, x).items()
    return sum(phi[..., None] * p[name].reshape(phi.shape[1], -1) for name, phi in matrices)


def check_against_twin(kind, trained, size, loss="squared", dtype=np.float64):
    start, x, y = start_of(kind, *size)
    model = model_of(kind, trained, scale=0.7)
    flow = sf.NetworkFlow(model, sf.Data(x, y, loss=loss), initial=start)
    state, velocity = measured_velocity(flow, dtype=dtype)
    phi = 0.7 * neurons(kind, start, x)
    f, tolerance = phi.mean(axis=1), 1e-11 if dtype is np.float64 else 2e-4
    losses, slopes = LOSSES[loss](f, y.reshape(f.shape))
    assert_allclose(state.function(x), f.reshape(y.shape), rtol=0, atol=tolerance)
    assert_allclose(model.function(start, x), f.reshape(y.shape), rtol=0, atol=1e-11)
    assert state.risk == pytest.approx(losses.sum() / len(x), abs=tolerance)
    variation = np.einsum("ikc,ic->k", phi, slopes) / len(x)
    assert_allclose(state.first_variation(), variation, rtol=0, atol=tolerance)
    few = {name: values[:3] for name, values in start.items()}
    assert_allclose(state.first_variation(few), variation[:3], rtol=0, atol=tolerance)
    for name, matrix in features(kind, start, x).items():
        expected = (-0.7 / len(x) * matrix.T @ slopes).reshape(start[name].shape)
        assert_allclose(velocity.pop(name), expected, rtol=0, atol=tolerance)
    assert trained or not any(values.any() for values in velocity.values())


SIZES = [(1, 1, 1, 1), (7, 37, 53, 1), (13, 101, 211, 17), (250, 9, 97, 2), (3, 20_011, 31, 1)]


@BOTH
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_values_and_outer_velocity(kind, trained, size):
    check_against_twin(kind, trained, size)


@pytest.mark.parametrize("kind", ["relu", "own"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_stored_ridge_features(kind, size):
    check_against_twin(kind, False, size)


@BOTH
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("size", SIZES[1:3], ids=str)
def test_single_precision(kind, trained, size):
    check_against_twin(kind, trained, size, dtype=np.float32)


@BOTH
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_every_loss(loss, trained):
    check_against_twin("fourier", trained, (3, 11, 29, 4), loss)
    check_against_twin("relu tanh", trained, (3, 11, 29, 2 if loss == "softmax" else 1), loss)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_table_swept_in_many_rounds(monkeypatch, outputs):
    monkeypatch.setattr(threads, "LONGEST_TASK", 2e-5)
    check_against_twin("fourier", False, (5, 257, 1201 + outputs, outputs))


@pytest.mark.parametrize("kind", ["relu", "fourier", "own tanh"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_a_table_too_large_to_store_gives_the_same_run(monkeypatch, kind, smoothing):
    method = sf.SmoothedParticles(20, smoothing=smoothing) if smoothing else sf.Particles(20)
    flow = sf.NetworkFlow(model_of(kind), DATA, weight_decay=0.01)
    stored = sf.solve(flow, method, 5, dt=0.25)[-1].function(X)
    monkeypatch.setattr(feature_table, "LARGEST_BYTES", 0)
    monkeypatch.setattr(symmetric, "LARGEST_SIZE", 0)
    monkeypatch.delattr(feature_table, "sweep_table")
    assert_allclose(sf.solve(flow, method, 5, dt=0.25)[-1].function(X), stored, atol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("smoothing", "outputs"), [(0, 1), (0, 3), (0.3, 1)])
def test_velocity_descends_the_energy(kind, smoothing, outputs):
    data = sf.Data(*problem(3, 1, 17, outputs)[1:])
    flow = sf.NetworkFlow(model_of(kind, True, scale=1.5), data, weight_decay=0.1)
    check_finite_differences(flow, 5, smoothing)


def test_a_product_without_biases():
    flow = sf.NetworkFlow(model_of("relu tanh", True, bias=False), DATA)
    check_finite_differences(flow)
    state = sf.solve(flow, sf.Particles(5), 0, dt=1)[0]
    assert_allclose(state.function(X), neurons("relu tanh", state.parameters, X).mean(axis=(1, 2)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_smoothed_neuron_is_the_mean_of_a_cloud(kind):
    one, rng, count = start_of(kind, 3, 1, 1, 1)[0], np.random.default_rng(0), 200_000
    cloud = {name: p + 0.4 * rng.normal(size=(count, *p.shape[1:])) for name, p in one.items()}
    values = neurons(kind, cloud, X[:6])[..., 0]
    smoothed = sf.NetworkFlow(model_of(kind), DATA).state(one, smoothing=0.4).function(X[:6])
    assert np.all(abs(smoothed - values.mean(axis=1)) < 4 * values.std(axis=1) / count**0.5)


@BOTH
@pytest.mark.parametrize("kind", ["fourier", "smoothed cos"])
@pytest.mark.parametrize("sphere", [False, True])
def test_the_tangent_kernel_gives_the_change_in_f(kind, trained, sphere):
    _, x, y = problem(3, 1, 9, 2)
    model = model_of(kind, trained, scale=1.3)
    flow = sf.NetworkFlow(model, sf.Data(x, y), rates={model.outer[0]: 2}, sphere=sphere)
    run = sf.solve(flow, sf.Particles(6), 1e-7, dt=1e-7, save_at=[0, 1e-7])
    expected = -np.einsum("ijce,je->ic", run[0].tangent_kernel(X, x), run[0].function(x) - y) / 9
    assert_allclose((run[1].function(X) - run[0].function(X)) / 1e-7, expected, atol=1e-5)


def test_the_fourier_kernel_tends_to_the_gaussian():
    flow = sf.NetworkFlow(sf.FourierFeatures(2), DATA)
    kernel = sf.solve(flow, sf.Particles(40_000), 0)[0].tangent_kernel(X)
    gaussian = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 8)
    assert_allclose(kernel, gaussian, atol=4 / np.sqrt(2 * 40_000))
    assert_allclose(np.diag(kernel), 1, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_symmetric_start_on_the_sphere_from_a_stream(kind):
    stream = sf.Stream(TEACHER.sample, evaluation_size=500)
    flow = sf.NetworkFlow(model_of(kind, True), stream, symmetric=True, sphere=True)
    run = sf.solve(flow, sf.Particles(40), 20, dt=0.2)
    assert_allclose(run[0].function(X), 0, atol=1e-14)
    assert run.risk[-1] < 0.3 * run.risk[0]
    for name in ["omega"] if kind == "fourier" else ["b1", "b2"]:
        assert_allclose(np.linalg.norm(run[-1].parameters[name], axis=1), 1)


@pytest.mark.parametrize(
    ("kind", "trained"), [("relu", False), *((k, t) for k in KINDS[::3] for t in (False, True))]
)
def test_files_pickles_and_resuming(tmp_path, kind, trained):
    flow = sf.NetworkFlow(model_of(kind, trained), DATA, sphere=True)
    whole, half = (sf.solve(flow, sf.Particles(30), t, dt=0.25) for t in (4, 2))
    half.save(path := tmp_path / "half.npz")
    assert_allclose(sf.load(path)[-1].function(X), half[-1].function(X), atol=1e-9)
    resumed = sf.resume(path, t_end=4, flow=flow)
    assert_array_equal(resumed[-1].function(X), whole[-1].function(X))
    assert pickle.loads(pickle.dumps(whole))[-1].risk == whole[-1].risk
    assert repr(sf.load(path).flow.model).startswith(type(flow.model).__name__)


def test_refusals():
    with pytest.raises(ValueError, match="bandwidth"):
        sf.FourierFeatures(0)
    with pytest.raises(ValueError, match="activation must be one of"):
        sf.ProductFeatures("relu", "swish")
    with pytest.raises(ValueError, match=r"this model trains \['cosine', 'sine'\]"):
        sf.NetworkFlow(sf.FourierFeatures(), DATA, rates={"omega": 1})
    with pytest.raises(ValueError, match="needs a student like TwoLayer"):
        sf.solve(sf.NetworkFlow(sf.FourierFeatures(), TEACHER), sf.Particles(4), 1)
    with pytest.raises(ValueError, match="kink"):
        sf.solve(sf.NetworkFlow(model_of("relu tanh", True), sf.Data(X, Y)), sf.Particles(4), 1)
