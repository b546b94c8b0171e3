"""Particles against sums over pairs, exact solutions and the spectral method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, vonmises

import spectralflow as sf
from cases import (
    ANGLES,
    CIRCLE,
    TWO_PI,
    box,
    displacement,
    even_grid,
    gaussian,
    relu_flow,
    target_151,
    velocity,
    von_mises,
    wide_flow,
)
from spectralflow.torus import forces

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0, TWO_PI, 11), RNG.normal(0.3, 0.1, 11)
REPULSION = sf.Kernel.from_displacement(lambda d: -abs(d))


def lopsided(d):
    return np.exp(np.sin(d) + 0.5 * np.cos(2 * d))


FEATURES = {
    "gaussian": (sf.GaussianFeature(1), gaussian),
    "narrow": (sf.GaussianFeature(0.05), lambda d: gaussian(d, 0.05)),
    "lopsided": (
        sf.Feature(lopsided),
        lambda d: (lopsided(d), lopsided(d) * (np.cos(d) - np.sin(2 * d))),
    ),
    "tanh": (
        sf.RidgeFeature("tanh"),
        lambda d: (np.tanh(np.cos(d)), -np.sin(d) / np.cosh(np.cos(d)) ** 2),
    ),
    "relu": (
        sf.RidgeFeature("relu"),
        lambda d: (np.maximum(np.cos(d), 0), -np.sin(d) * (np.cos(d) > 0)),
    ),
    "kinked": (
        sf.Feature(lambda d: abs(d) * (2 + np.sin(d))),
        lambda d: (abs(d) * (2 + np.sin(d)), np.sign(d) * (2 + np.sin(d)) + abs(d) * np.cos(d)),
    ),
}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("m", [1, 37, 60_001])
def test_velocity_on_data_is_the_gradient_of_the_risk(name, m):
    feature, twin = FEATURES[name]
    flow = sf.KernelFlow(feature, sf.Data(X, Y), von_mises(1))
    points, weights, measured = velocity(flow, sf.Particles(m, seed=1), 2.0**-10)
    values, slopes = twin(displacement(X, points))
    assert_allclose(measured, (values @ weights - Y) @ slopes / len(X), rtol=0, atol=1e-9)
    state = sf.solve(flow, sf.Particles(m, seed=1), 0)[0]
    assert_allclose(state.function(X), values @ weights, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", ["gaussian", "lopsided", "tanh"])
def test_evenly_spaced_inputs_give_the_population_flow(name):
    flows = [sf.KernelFlow(FEATURES[name][0], target_151, inputs=x) for x in (None, even_grid(200))]
    for method in sf.Spectral(), sf.Particles(64):
        population, empirical = (sf.solve(flow, method, 3, dt=0.01) for flow in flows)
        assert sf.compare(population, empirical).function.max() < 1e-12
        assert_allclose(empirical.test_risk, population.risk, rtol=1e-8)
        assert population.test_risk is None


@pytest.mark.parametrize("h", [0.3, 0.02])
def test_smoothed_relu_is_a_smooth_feature(h):
    """Blurring the particles is blurring the feature, whose series is known."""
    k = np.arange(2, int(10 / h), 2)
    terms = 2 * (k % 4 - 1) / (np.pi * (k**2 - 1)) * np.exp(-(h**2) * k**2 / 2)

    def blurred(d):
        return 1 / np.pi + np.cos(d) * np.exp(-(h**2) / 2) / 2 + np.cos(np.outer(d, k)) @ terms

    smoothed = sf.KernelFlow(sf.RidgeFeature("relu"), sf.Data(X, Y))
    points = sf.KernelFlow(sf.Feature(blurred), sf.Data(X, Y))
    first = sf.solve(smoothed, sf.SmoothedParticles(30, smoothing=h), 2, dt=0.1)
    second = sf.solve(points, sf.Particles(30), 2, dt=0.1)
    assert_allclose(first.particles[1:], second.particles[1:], atol=1e-11)
    assert_allclose(first.risk, second.risk, rtol=1e-10)


def test_smoothed_density_is_a_mixture_of_gaussians():
    state = sf.solve(wide_flow(), sf.SmoothedParticles(7, smoothing=0.1), 5)[-1]
    bumps = gaussian(displacement(ANGLES, state.particles), 0.1 * np.sqrt(2))[0]
    assert_allclose(state.density(ANGLES), bumps @ state.weights / (0.1 * TWO_PI**0.5), atol=1e-13)


@pytest.mark.parametrize("activation", ["relu", lambda z: np.maximum(z, 0)])
def test_relu_particles_converge_to_the_spectral_solution(activation):
    flow = sf.KernelFlow(sf.RidgeFeature(activation), target_151)
    grid = sf.solve(flow, sf.Spectral(), 50, save_at=[50])
    clouds = [sf.solve(flow, sf.Particles(m), 50, save_at=[50]) for m in (64, 256)]
    coarse, fine = (sf.compare(grid, cloud).function[0] for cloud in clouds)
    assert fine < min(coarse / 12, 1e-5)
    assert clouds[1].risk[0] == pytest.approx(grid.risk[0], rel=1e-3)


@pytest.mark.parametrize("m", [1, 17, 100])
@pytest.mark.parametrize("length", [TWO_PI, 3.0])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_rough_velocity_equals_the_dense_sums(monkeypatch, m, length, is_compiled):
    monkeypatch.setattr(forces, "_WORTH_PYTHON", float(is_compiled))
    rng, scale, dt = np.random.default_rng(m), TWO_PI / length, 2.0**-8
    points, weights, targets = rng.uniform(0.1, 2.9, m), rng.dirichlet(np.ones(m)), X / scale
    flow = sf.KernelFlow(
        sf.Kernel.from_displacement(lambda d: np.exp(-abs(d))),
        sf.Samples(targets),
        sf.Samples(points, weights),
        potential=lambda w: np.sin(scale * w),
        domain=sf.Torus(1, length),
    )

    def pushes(sources):
        gaps = displacement(scale * points, scale * sources) / scale
        return np.sign(gaps) * np.exp(-abs(gaps))

    expected = (
        pushes(points) @ weights - pushes(targets).mean(axis=1) - scale * np.cos(scale * points)
    )
    assert_allclose(velocity(flow, sf.Particles(), dt)[2], expected, rtol=0, atol=1e-9)
    with pytest.raises(sf.SolveError, match="unstable"):
        sf.solve(flow, sf.Particles(), 1e32, dt=1e30)


def test_two_repelling_particles_part_at_unit_speed():
    flow = sf.KernelFlow(REPULSION, initial=sf.Samples([1, 1.5]), domain=CIRCLE)
    assert_allclose(sf.solve(flow, sf.Particles(), 1)[-1].particles, [0.5, 2], atol=1e-9)


@pytest.mark.parametrize("kernel", [REPULSION, sf.RidgeFeature("relu"), sf.GaussianFeature(1)])
@pytest.mark.parametrize("points", [[2.0], [2.0, 2.0, 2.0], [0.0, np.pi], 1e6 + X])
def test_a_cloud_on_its_target_stays_there_with_no_risk(kernel, points):
    cloud = sf.Samples(points)
    run = sf.solve(sf.KernelFlow(kernel, cloud, cloud, domain=CIRCLE), sf.Particles(), 1, dt=0.1)
    assert_allclose(np.exp(1j * run[-1].particles), np.exp(1j * np.array(points)), atol=1e-9)
    assert 0 <= run.risk.min() <= run.risk.max() < 1e-14


def test_chatter_on_kinks_is_no_failure():
    kernel = sf.Kernel.from_displacement(abs)
    flow = sf.KernelFlow(kernel, initial=sf.Samples([1, 1.33, 1.71]), domain=CIRCLE)
    assert np.ptp(sf.solve(flow, sf.Particles(), 20, dt=0.01)[-1].particles) < 0.02
    run = sf.solve(
        sf.KernelFlow(sf.RidgeFeature("relu"), sf.Data(X, Y)), sf.Particles(40), 500, dt=0.1
    )
    assert run.risk[-1] < run.risk[0]


@pytest.mark.parametrize(
    "kernel",
    [sf.Kernel.from_multiplier(lambda k: 1 / k), sf.Kernel.from_displacement(lambda d: abs(d) < 1)],
)
def test_singular_kernels_need_smoothing(kernel):
    flow = sf.KernelFlow(kernel, target_151)
    with pytest.raises(ValueError, match="SmoothedParticles"):
        sf.solve(flow, sf.Particles(20), 1)
    run = sf.solve(flow, sf.SmoothedParticles(20, smoothing=0.3), 1)
    assert run.risk[-1] < run.risk[0]


def test_grid_particles_carry_the_initial_density():
    state = sf.solve(wide_flow(initial=box), sf.Particles(100), 0)[0]
    assert_allclose(state.particles, even_grid(100))
    assert_allclose(state.weights, box(even_grid(100)) / box(even_grid(100)).sum(), atol=1e-15)
    with pytest.raises(ValueError, match="misses the initial density"):
        sf.solve(wide_flow(initial=box), sf.Particles(3), 0)


def test_random_particles_follow_the_density_and_the_seed():
    def draws(**options):
        flow = wide_flow(initial=von_mises(3, np.pi))
        return sf.solve(flow, sf.Particles(20_000, **options), 0)[0].particles

    assert kstest(draws(seed=5), vonmises(3, loc=np.pi).cdf).pvalue > 0.01
    assert_array_equal(draws(sampling="random"), draws(seed=0))
    assert not np.array_equal(draws(seed=1), draws(seed=0))


@pytest.mark.parametrize("make", [wide_flow, relu_flow])
def test_the_order_of_given_points_does_not_matter(make):
    weights, order = RNG.dirichlet(np.ones(11)), RNG.permutation(11)

    def final(index):
        flow = make(initial=sf.Samples(X[index], weights[index]), domain=CIRCLE)
        return sf.solve(flow, sf.Particles(), 10, dt=0.5)[-1].particles

    assert_allclose(final(order), final(slice(None))[order], atol=1e-13)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sf.Spectral(), sf.Spectral()),
        (sf.Spectral(), sf.Particles(128)),
        (sf.Particles(40), sf.Particles()),
        (sf.SmoothedParticles(40, smoothing=0.2), sf.SmoothedParticles(smoothing=0.2)),
    ],
)
def test_a_state_starts_a_new_flow(first, second):
    whole = sf.solve(wide_flow(), first, 20, save_at=[10, 20])
    later = sf.solve(wide_flow(initial=whole[0]), second, 10)
    assert sf.compare(whole[1], later[-1]).function[0] < 1e-10
