"""Frequency analysis, against direct sums and dense kernels."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import softmax

import spectralflow as sf
from cases import (
    ANGLES,
    ATTRACTION,
    TWO_PI,
    displacement,
    even_grid,
    von_mises,
    wide_flow,
)
from spectralflow.frequency import FrequencyErrors, filtering, linearised, spectrum
from spectralflow.frequency.filters import low_pass
from spectralflow_validation.paper import narrow_flow, target_151
from stored_runs import CLASSES, RUNS, SOME, X, Y, network, run, wave_neuron

TIMES = [0, 1, 10, 100, 1000]
RANDOM = np.random.default_rng(0)


def sines(x):
    return np.sin(x) + 2 * np.sin(3 * x) + 3 * np.sin(5 * x)


def fit(x, y, t_end=0.5):
    return sf.solve(network(objective=sf.Data(x, y)), SOME, t_end, save_at=np.unique([0, t_end]))


@pytest.mark.parametrize("method", [sf.Spectral(), sf.Particles(128)], ids=repr)
def test_the_papers_two_cases(method):
    wide, narrow = (spectrum(sf.solve(flow, method, 1e4)) for flow in (wide_flow(), narrow_flow()))
    assert (wide.k.tolist(), wide.low_first, narrow.low_first) == ([1, 3], True, False)
    assert wide.verdict.startswith("Low frequencies came first: k = 1 converged at t = 49")
    assert "did not come first: k = 5" in repr(narrow)
    for h, errors in (1, wide), (0.2, narrow):
        rates = (h * errors.k) ** 2 * np.exp(-((h * errors.k) ** 2) / 2) / (4 * np.pi)
        assert_allclose(errors.predicted, np.exp(-np.outer(errors.t, rates)), atol=1e-9)
        assert_allclose(errors.predicted_time_to_converge, np.log(10) / rates, rtol=1e-6)


def test_the_error_is_complex_and_relative_to_the_target():
    flow = sf.KernelFlow(sf.GaussianFeature(1), von_mises(1, np.pi / 2), von_mises(1))
    solution = sf.solve(flow, sf.Spectral(), 1)
    assert_allclose(spectrum(solution, [2, -1]).error[0], [np.sqrt(2), 2])
    assert_allclose(spectrum(solution, [1, 2], relative_to="start").error[0], 1)


@pytest.mark.parametrize("inputs", [None, 6 * np.sin(np.arange(9.0))])
@pytest.mark.parametrize("reaction", [0, 1.5])
@pytest.mark.parametrize("method", [sf.Spectral(), sf.Particles(7, seed=1)], ids=repr)
def test_the_prediction_is_that_of_the_dense_kernel_155(method, reaction, inputs):
    def feature(d):
        return np.exp(np.sin(d) + 0.3 * np.cos(2 * d))

    flow = sf.KernelFlow(
        sf.Feature(feature), target_151, von_mises(2, 1), reaction=reaction, inputs=inputs
    )
    solution = sf.solve(flow, method, 100, save_at=TIMES[:4])
    if isinstance(method, sf.Spectral):
        w, weights = even_grid(200), von_mises(2, 1)(even_grid(200)) * TWO_PI / 200
    else:
        w, weights = solution[0].particles, solution[0].weights
    x = even_grid(100) if inputs is None else inputs
    d = displacement(x, w)
    values, slopes = feature(d), feature(d) * (np.cos(d) - 0.6 * np.sin(2 * d))
    kernel = ((slopes * weights) @ slopes.T + reaction * (values * weights) @ values.T) / len(x)
    first = solution[0].function(x) - flow.target_function(x)
    expected = [expm(-t * kernel) @ first for t in solution.t] + flow.target_function(x)
    assert_allclose(linearised(solution, x), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "method"),
    [
        (sf.RidgeFeature("relu"), sf.Spectral(201)),
        (sf.GaussianKernel(0.5) + 0.01 * ATTRACTION, sf.Spectral()),
        (sf.GaussianFeature(0.7), sf.SmoothedParticles(64, smoothing=0.4)),
    ],
    ids=repr,
)
def test_a_small_error_follows_the_prediction(kernel, method):
    def target(w):
        return von_mises(1)(w) * (1 + 1e-5 * np.sin(w) + 1e-5 * np.sin(2 * w))

    start = sf.solve(sf.KernelFlow(kernel, None, von_mises(1)), method, 0)[0]
    flow = sf.KernelFlow(
        kernel, lambda w: start.density(w) + target(w) - von_mises(1)(w), von_mises(1)
    )
    solution = sf.solve(flow, method, 100, save_at=TIMES[:4], atol=1e-15)
    f = solution.function(ANGLES)
    assert np.abs(linearised(solution, ANGLES) - f).max() < 1e-3 * np.abs(f[-1] - f[0]).max()
    errors = spectrum(solution, [1, 2], relative_to="start")
    assert_allclose(errors.predicted, errors.error, atol=1e-3)


@pytest.mark.parametrize(
    "flow",
    [
        network(),
        network(sf.TwoLayer("relu"), sf.Data(X, X**2), sphere=True, rates={"a": 3, "bias": 0}),
        network(sf.RandomFeatures("cos")),
        network(sf.IntegralTransform("erf"), initial={"a": 1, "u": 0.1}),
        network(wave_neuron()),
    ],
    ids=repr,
)
def test_a_networks_prediction_is_that_of_its_dense_tangent_kernel(flow):
    solution = sf.solve(flow, SOME, 300, dt=0.1, save_at=[0, 1, 30, 300], stepper="euler")
    y, first = flow.objective.y, solution[0].function(X)
    kernel = solution[0].tangent_kernel(X)
    kernel = kernel if y.ndim == 1 else kernel.swapaxes(1, 2).reshape(y.size, y.size)
    expected = [expm(-t * kernel / len(X)) @ (first - y).ravel() + y.ravel() for t in solution.t]
    assert_allclose(linearised(solution, X).reshape(4, -1), expected, atol=2e-6)
    assert_allclose(linearised(solution, X[3]), linearised(solution, X)[:, 3], atol=1e-6)


def test_a_classifiers_prediction_and_probabilities():
    flow = network(objective=sf.Data(X, CLASSES, loss="softmax"))
    solution = sf.solve(flow, SOME, 100, save_at=TIMES[:4])
    kernel, labels = solution[0].tangent_kernel(X) / len(X), np.eye(3)[CLASSES]

    def rate(t, f):
        return -np.einsum("ijce,je->ic", kernel, softmax(f.reshape(-1, 3), 1) - labels).ravel()

    exact = solve_ivp(rate, (0, 100), solution[0].function(X).ravel(), t_eval=TIMES[:4], rtol=1e-8)
    assert_allclose(linearised(solution, X).reshape(4, -1), exact.y.T, atol=1e-3)

    k, centred = np.array([1.0, 4.5]), X - X.mean(axis=0)
    waves = np.exp(-1j * np.outer(k, centred @ np.linalg.svd(centred)[2][0]))
    waves -= waves.mean(axis=1, keepdims=True)
    gaps = waves @ (softmax(solution.function(X), 2) - labels)
    expected = np.linalg.norm(gaps, axis=2) / np.linalg.norm(waves @ labels, axis=1)
    assert_allclose(spectrum(solution, k).error, expected, rtol=1e-9)


def test_an_even_grid_gives_the_discrete_fourier_transform():
    x = even_grid(64)
    solution = fit(x, y := 1 + sines(x))
    gaps, target = np.abs(np.fft.rfft(solution.function(x) - y)), np.abs(np.fft.rfft(y))
    assert_allclose(spectrum(solution, [0, 1, 3, 5]).error, (gaps / target)[:, [0, 1, 3, 5]])


@pytest.mark.parametrize(
    "x",
    [
        even_grid(32),
        np.linspace(-np.pi, np.pi, 201),
        np.linspace(-10, 10, 600),
        RANDOM.uniform(100, 107, 60),
        RANDOM.normal(0, 2, 5000),
    ],
    ids=len,
)
def test_the_targets_frequencies_are_found_on_any_points(x):
    assert_allclose(spectrum(fit(x, 50 + sines(x), 0)).k, [1, 3, 5], atol=1e-4)
    noisy = sines(x) + 0.2 * np.random.default_rng(1).normal(size=len(x))
    assert_allclose(spectrum(fit(x, noisy, 0)).k, [1, 3, 5], atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_trend_or_sampling_noise_is_not_taken_for_frequencies(seed):
    rng = np.random.default_rng(seed)
    even, uneven, z = np.linspace(-1, 1, 200), rng.uniform(-1, 1, 200), rng.normal(size=(1000, 10))
    for x, y in (even, np.exp(even)), (uneven, np.exp(uneven)), (z, z[:, 0]):
        assert len(spectrum(fit(x, y, 0)).k) == 1
    assert len(spectrum(fit(even, np.exp(-200 * even**2), 0)).k) >= 4


def test_a_frequency_that_converged_before_the_first_save_is_ranked():
    errors = spectrum(sf.solve(narrow_flow(), sf.Spectral(), 1e4, save_at=[100, 1e3, 1e4]))
    assert "did not come first: k = 5 converged by t = 100" in errors.verdict


def test_one_frequency_does_not_leak_into_another():
    x = RANDOM.uniform(0, 7, 40)
    start = {"a": [1], "b": [[1]], "bias": [-np.pi / 2]}  # f = sin x
    flow = network(sf.TwoLayer("cos"), sf.Data(x, sines(x)), initial=start)
    assert_allclose(spectrum(sf.solve(flow, sf.Particles(), 0)).error, [[0, 1, 1]], atol=1e-6)


def test_a_direction_and_other_data():
    x = RANDOM.normal(size=(3000, 3)) * [1, 1, 5]
    errors = spectrum(fit(X, Y), direction=[0, 7, 0], data=sf.Data(x, sines(x[:, 1])))
    assert_allclose(errors.k, [1, 3, 5], atol=1e-4)
    assert errors.method == "Fourier sums along a projection"


def test_data_on_the_circle_has_whole_frequencies():
    x = RANDOM.uniform(0, TWO_PI, 50)
    flow = sf.KernelFlow(sf.GaussianFeature(1), sf.Data(x, wide_flow().target_function(x)))
    errors = spectrum(sf.solve(flow, sf.Spectral(), 1e4))
    assert (errors.k.tolist(), errors.low_first) == ([1, 3], True)


def test_filtering_against_the_dense_matrix():
    solution = fit(X + 100, X**2)
    weights = np.exp(-np.sum((X[:, None] - X) ** 2, axis=2) / (2 * 0.4**2))

    def norms(values):
        values = values - values.mean(axis=0)
        low = weights @ values / weights.sum(axis=1, keepdims=True)
        return np.array([np.linalg.norm(low), np.linalg.norm(values - low)])

    errors = filtering(solution, 0.4)
    for found, outputs in (
        (errors.error, solution.function(X + 100)),
        (errors.predicted, linearised(solution, X + 100)),
    ):
        assert_allclose(found, [norms(f - X**2) / norms(X**2) for f in outputs], rtol=1e-9)
    weights **= (0.4 / filtering(solution).width) ** 2
    assert_allclose(norms(X**2)[1] / np.linalg.norm(X**2 - np.mean(X**2, axis=0)), 0.5, atol=0.02)


def test_filtering_wraps_around_the_circle():
    errors = filtering(sf.solve(wide_flow(), sf.Spectral(), 1e4), 0.7)
    turned = sf.KernelFlow(sf.GaussianFeature(1), lambda w: target_151(w + np.pi / 2))
    assert_allclose(
        filtering(sf.solve(turned, sf.Spectral(), 1e4), 0.7).error, errors.error, 0, 1e-6
    )
    assert errors.low_first


def test_filtering_forms_no_square_matrix():
    x = RANDOM.uniform(-1, 1, (20_000, 2))
    low_pass(x[:9], x[:9], 0.1, None)
    tracemalloc.start()
    low = low_pass(x, x, 0.1, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(x) ** 2 / 20
    weights = np.exp(-np.sum((x[-9:, None] - x) ** 2, axis=2) / 0.02)
    assert_allclose(low[-9:], weights @ x / weights.sum(axis=1, keepdims=True), atol=1e-12)


@pytest.mark.parametrize(
    ("curves", "low_first", "words"),
    [
        ([[1, 0.01, 0.5, 0.01], [1, 1, 0.01, 0.01]], False, "k = 2 converged at t = 1.5"),
        ([[1, 0.01, 0.01, 0.01], [1, 1, 1, 1]], True, "k = 2 not by t = 3"),
        ([[1, 1, 1, 0.5], [1, 1, 1, 1]], None, "Run for longer"),
        ([[1, 1e-9, 0, 0], [1, 1e-2, 0, 0]], None, "together"),
        ([[1, 1, 0, 0], [0, 0, 0, 0]], None, "fewer than two"),
    ],
)
def test_verdicts(curves, low_first, words):
    errors = FrequencyErrors(np.arange(4.0), np.transpose(curves), None, 0.1, "", np.array([1, 2]))
    assert errors.low_first is low_first
    assert words in errors.verdict


NO_TARGET = {"sum", "refining", "potential", "ground state", "pde"}


@pytest.mark.parametrize("name", sorted(RUNS.keys() - NO_TARGET))
def test_every_kind_of_solution_is_analysed_and_drawn(name):
    solution = run(name)
    for errors in spectrum(solution), filtering(solution):
        is_predicted = name not in ("adam", "plane", "box", "langevin", "space", "radial")
        assert (errors.predicted is not None) == is_predicted
        if is_predicted:
            assert_allclose(errors.predicted[0], errors.error[0], rtol=1e-9)
        assert_array_equal(errors.to_xarray().error, errors.error)
        assert_array_equal(sf.plot.frequency_principle(errors)[0].get_ydata(), errors.error[:, 0])
        assert sf.plot.frequency_map(errors)[0].get_array().shape == errors.error.T.shape


def test_with_no_target_errors_are_relative_to_the_start():
    flow = sf.KernelFlow(ATTRACTION).perturbed(1e-6)
    errors = spectrum(sf.solve(flow, sf.Spectral(), 4))
    assert_allclose(errors.predicted[:, 0], np.exp(errors.t / 2), rtol=1e-6)


GRID, NET = sf.solve(wide_flow(), sf.Spectral(), 1), fit(X, Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spectrum(GRID, [2]), "nothing at frequency 2"),
        (lambda: spectrum(GRID, [1.5]), "whole numbers"),
        (lambda: spectrum(GRID, [np.nan]), "k must be finite"),
        (lambda: spectrum(GRID, threshold=1), "below 1"),
        (lambda: spectrum(GRID, relative_to="end"), "relative_to"),
        (lambda: spectrum(GRID, direction=[1]), "one direction"),
        (lambda: spectrum(GRID[0]), "result of sf.solve"),
        (lambda: spectrum(NET, direction=[1, 0]), "3 entries"),
        (lambda: spectrum(NET, direction=[0, 0, 0]), "do not vary"),
        (lambda: spectrum(NET, data=(X, Y)), r"sf\.Data"),
        (lambda: spectrum(NET, data=sf.Data(X, X)), "1 outputs"),
        (lambda: spectrum(NET, data=sf.Data(X, 0 * Y)), "constant"),
        (lambda: spectrum(NET, data=sf.Data(0 * X, Y)), "same point"),
        (lambda: filtering(NET, data=sf.Data(X, 0 * Y)), "constant"),
        (lambda: filtering(NET, 1e-4), "no high part"),
        (lambda: filtering(NET, 1e9), "no low part"),
        (lambda: sf.plot.frequency_map(GRID[:1]), "two saved times"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("dim", [1, 2])
def test_filtering_over_a_whole_torus_equals_that_on_its_grid(dim):
    def target(w):
        w = w.reshape(len(w), -1)
        return (1 + 0.4 * np.sin(w[:, -1]) + 0.4 * np.cos(4 * w[:, 0])) / (2 * np.pi) ** dim

    flow = sf.KernelFlow(sf.GaussianFeature(0.2), target, domain=sf.Torus(dim))
    run, x = (
        sf.solve(flow, sf.Spectral(), 3, save_at=[0, 1, 3]),
        flow.domain.grid(2048 // 32 ** (dim - 1)),
    )
    whole = sf.frequency.filtering(run)
    summed = sf.frequency.filtering(run, data=sf.Data(x, flow.target_function(x)))
    assert whole.width == pytest.approx(summed.width)
    np.testing.assert_allclose(whole.error, summed.error, atol=1e-9)
    np.testing.assert_allclose(whole.predicted, summed.predicted, atol=1e-9)
