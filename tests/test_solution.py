"""Reading a solution: its members, diagnostics, comparison and plots."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import i0, i1, iv

import spectralflow as sf
from cases import (
    ANGLES,
    CIRCLE,
    LOOPS,
    TWO_PI,
    displacement,
    even_grid,
    gaussian,
    target_151,
    von_mises,
    wide_flow,
)

TIMES = [0, 0.1 * 3, 10, 100]
GRID = sf.solve(wide_flow(), sf.Spectral(), 100, save_at=TIMES)
CLOUD = sf.solve(wide_flow(), sf.Particles(64), 100, save_at=TIMES)


def state_of(initial, method=None, **options):
    return sf.solve(wide_flow(initial=initial, **options), method or sf.Spectral(), 0)[0]


def atoms(points, weights=None):
    return state_of(sf.Samples(points, weights), sf.Particles(), domain=CIRCLE)


def test_time_is_the_first_axis_and_a_state_has_none():
    assert GRID.function(ANGLES).shape == GRID.density(ANGLES).shape == (4, 37)
    assert CLOUD.particles.shape == CLOUD.weights.shape == (4, 64)
    assert GRID.function(1.0).shape == GRID.risk.shape == GRID.energy.shape == (4,)
    assert GRID.at(0.3) is GRID[1]
    assert_array_equal(GRID[1:3].risk, GRID.risk[1:3])
    assert isinstance(GRID[-1].function(1), float)
    assert {"risk", "density", "stats"} <= set(dir(GRID))
    assert "4 times from 0 to 100" in repr(GRID)


def test_missing_members_name_the_remedy():
    with pytest.raises(ValueError, match="nearest is 10"):
        GRID.at(12)
    with pytest.raises(ValueError, match="SmoothedParticles"):
        CLOUD.density(ANGLES)
    with pytest.raises(AttributeError, match="solve with Particles"):
        _ = GRID.particles


@pytest.mark.parametrize(("flow", "method"), LOOPS.values(), ids=LOOPS)
def test_risk_is_half_the_mean_square_error(flow, method):
    run, x = sf.solve(flow, method, 10, save_at=[0, 10]), even_grid(20_001)
    errors = run.function(x) - flow.target_function(x)
    assert_allclose(run.risk, np.mean(errors**2, axis=1) / 2, rtol=1e-6)
    spectrum = abs(np.fft.rfft(errors, norm="forward"))[:, :6]
    assert_allclose(run.frequency_error(range(6)), spectrum, atol=1e-8)
    assert_allclose(run.mass, 1, rtol=0, atol=1e-14)


def test_function_is_the_integral_of_the_feature():
    w = even_grid(256)
    expected = TWO_PI * gaussian(displacement(ANGLES, w))[0] @ GRID[-1].density(w) / 256
    assert_allclose(GRID[-1].function(ANGLES), expected, rtol=1e-13)


def test_diagnostics_of_a_von_mises_density():
    flow = sf.KernelFlow(sf.GaussianFeature(1), von_mises(1, 0.7), von_mises(2, 0.7))
    state, k = sf.solve(flow, sf.Spectral(), 0)[0], np.array([-2, 0, 1, 5])
    assert_allclose(
        state.coefficients(k), iv(k, 2) / i0(2) * np.exp(-0.7j * k) / TWO_PI, atol=1e-15
    )
    assert state.min_density == pytest.approx(np.exp(-2) / (TWO_PI * i0(2)), rel=1e-9)
    assert state.l2_norm == pytest.approx(np.sqrt(i0(4) / TWO_PI) / i0(2), rel=1e-13)
    assert state.relative_entropy == pytest.approx(i1(2) / i0(2) + np.log(i0(1) / i0(2)), rel=1e-12)
    coarse = sf.solve(flow, sf.Spectral(33), 0)[0]
    assert coarse.tail == pytest.approx(iv(14, 2) / i0(2), rel=1e-3)


def test_relative_entropy_to_a_target_far_below_rounding():
    state = sf.solve(sf.KernelFlow(sf.GaussianFeature(1), von_mises(50)), sf.Spectral(), 0)[0]
    assert state.relative_entropy == pytest.approx(np.log(i0(50)), rel=1e-12)


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_wasserstein_is_the_best_matching(seed, m):
    a, b = np.random.default_rng(seed).uniform(-3, 9, (2, m))
    costs = displacement(a, b) ** 2
    best = min(costs[range(m), order].mean() for order in itertools.permutations(range(m)))
    assert sf.compare(atoms(a), atoms(b)).wasserstein[0] == pytest.approx(np.sqrt(best), rel=1e-9)


def test_wasserstein_in_closed_form():
    def distance(a, b):
        return sf.compare(a, b).wasserstein[0]

    assert distance(atoms(even_grid(8) + 1), GRID[0]) == pytest.approx(TWO_PI / 8 / 12**0.5, 1e-12)
    assert distance(atoms([0.1, 6], [0.25, 0.75]), atoms([0.1])) == pytest.approx(
        0.75**0.5 * (TWO_PI - 5.9)
    )
    assert distance(*(state_of(von_mises(50, c)) for c in (0.2, -0.3))) == pytest.approx(0.5, 1e-7)
    wavy = state_of(lambda w: (1 + 1e-3 * np.cos(2 * w)) / TWO_PI)
    assert distance(wavy, GRID[0]) == pytest.approx(1e-3 / 8**0.5, rel=1e-6)
    assert not sf.compare(CLOUD, CLOUD).wasserstein.any()


@pytest.mark.parametrize("gap", [1e-3, 1e-7])
def test_wasserstein_between_nearly_equal_clouds(gap):
    points = np.append(np.random.default_rng(0).uniform(0, 6, 200), TWO_PI - gap / 2)
    found = sf.compare(atoms(points), atoms(points + gap)).wasserstein[0]
    assert found**2 == pytest.approx(gap**2, rel=1e-6, abs=1e-16)  # the levels' rounding


def test_compare_transports_nothing_until_asked(monkeypatch):
    monkeypatch.delattr("spectralflow.torus.state.wasserstein")
    assert np.isfinite(sf.compare(GRID, CLOUD).function).all()


@pytest.mark.parametrize(
    "method", [sf.Spectral(), sf.Particles(32), sf.SmoothedParticles(32, smoothing=0.2)]
)
@pytest.mark.parametrize(
    "x", [1.5, [], np.arange(33.0), np.linspace(-7, 40, 20_001)], ids=["one", "none", "33", "many"]
)
def test_members_over_many_times_are_those_of_each_state(method, x):
    flow = sf.KernelFlow(
        sf.GaussianFeature(0.2),
        lambda w: (1 + 0.9 * np.sin(TWO_PI * w / 3)) / 3,
        domain=sf.Torus(1, length=3),
    )
    solution = sf.solve(flow, method, 10)
    for name in ["function"] + ["density"] * (type(method) is not sf.Particles):
        each = np.array([getattr(state, name)(x) for state in solution])
        assert_allclose(getattr(solution, name)(x), each, rtol=0, atol=1e-13, strict=True)


@pytest.mark.parametrize("model", [sf.TwoLayer("tanh"), sf.RandomFeatures("tanh")])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_networks_function_over_time_is_that_of_each_state(model, outputs):
    x, y = np.split(np.random.default_rng(0).normal(size=(50, 2 + outputs)), [2], axis=1)
    solution = sf.solve(sf.NetworkFlow(model, sf.Data(x, y)), sf.Particles(20), 1, dt=0.1)
    for points in x, x[0]:
        each = np.array([state.function(points) for state in solution])
        assert_allclose(solution.function(points), each, rtol=0, atol=1e-13, strict=True)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(("n", "dtype"), [(1, np.float64), (333, np.float64), (333, np.float32)])
def test_states_dealt_to_threads_give_the_same_bits(activation, n, dtype):
    x = np.random.default_rng(0).normal(size=(333, 2))
    flow = sf.NetworkFlow(sf.TwoLayer(activation), sf.Data(x, np.sin(x[:, 0])))
    run = sf.solve(flow, sf.Particles(99), 2, dt=0.1, dtype=dtype)
    np.testing.assert_array_equal(run.function(x[:n]), [state.function(x[:n]) for state in run])


def test_compare_uses_shared_times():
    other = sf.solve(wide_flow(), sf.Particles(8), 10, save_at=[0.3, 5, 10])
    gap, x = sf.compare(GRID, other), even_grid(64)
    assert_allclose(gap.t, [0.3, 10])
    assert gap.function[1] == pytest.approx(np.std(GRID[2].function(x) - other[2].function(x)))
    assert len(repr(gap).splitlines()) == 3
    with pytest.raises(ValueError, match="same save_at"):
        sf.compare(GRID, sf.solve(wide_flow(), sf.Particles(8), 1, save_at=[1]))


def test_plots_draw_the_solution_on_the_given_axes():
    _, axes = plt.subplots(5)
    (line,) = sf.plot.risk(GRID, ax=axes[0])
    assert_array_equal(line.get_ydata(), GRID.risk)
    curve, target = sf.plot.function(CLOUD, t=10, ax=axes[1])
    assert_array_equal(curve.get_ydata(), CLOUD.at(10).function(curve.get_xdata()))
    *curves, target = sf.plot.density(GRID, ax=axes[2])
    assert len(curves) == 4
    assert_allclose(target.get_ydata(), target_151(target.get_xdata()))
    dots, _ = sf.plot.particles(CLOUD, GRID, ax=axes[3])
    assert_allclose(dots.get_ydata(), GRID[-1].density(dots.get_xdata()), rtol=0.02)
    low, predicted, high, _ = sf.plot.frequency_principle(GRID, ax=axes[4])
    assert (low.get_label(), high.get_label()) == ("$k$ = 1", "$k$ = 3")
    assert_allclose(
        predicted.get_ydata(), np.exp(-predicted.get_xdata() * np.exp(-0.5) / (4 * np.pi))
    )
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in axes)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    "plot", ["risk", "function", "density", "particles", "frequency_principle"]
)
@pytest.mark.parametrize("t_end", [0, 50])
def test_every_plot_renders_a_run_on_data(plot, t_end):
    x = np.random.default_rng(0).uniform(0, TWO_PI, 20)
    flow = sf.KernelFlow(sf.GaussianFeature(1), sf.Data(x, 0.3 + 0.1 * np.sin(x)))
    run = sf.solve(flow, sf.SmoothedParticles(200, smoothing=0.2, seed=0), t_end)
    figure = getattr(sf.plot, plot)(run)[0].figure
    figure.canvas.draw()
    assert np.ptp(np.asarray(figure.canvas.buffer_rgba())) > 0
