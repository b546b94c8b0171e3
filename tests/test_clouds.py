"""Particles on tori, with every term, against the spectral solution."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectralflow as sf
from cases import ANGLES, relu_flow, von_mises, wide_flow
from spectralflow.clouds import CloudSystem
from spectralflow.torus.particle_system import ParticleSystem
from torus_twins import ALL_TERMS, DOMAINS, bumpy, full_flow, probes

COUNTS = {1: 64, 2: 1501, 3: 8000}


@pytest.mark.parametrize("terms", [*ALL_TERMS[:3], {"reaction": 1, "birth_death": 2}], ids=str)
@pytest.mark.parametrize("dim", DOMAINS)
def test_even_particles_converge_spectrally(dim, terms):
    flow, options = full_flow(dim, **terms), {"dt": 0.05, "save_at": [0, 0.3]}
    grid = sf.solve(flow, sf.Spectral(33), 0.3, **options)
    cloud = sf.solve(flow, sf.Particles(COUNTS[dim]), 0.3, **options)
    assert sf.compare(grid, cloud).function.max() < 1e-5 * sf.compare(*grid).function[0]
    for member in "mass", "energy", "dissipation":
        assert_allclose(getattr(cloud, member), getattr(grid, member), rtol=1e-5)
    assert np.all((cloud.particles >= 0) & (cloud.particles <= DOMAINS[dim].lengths))


@pytest.mark.parametrize("terms", ALL_TERMS[3:], ids=str)
@pytest.mark.parametrize("dim", [1, 2])
def test_noisy_particles_follow_the_diffusion(dim, terms):
    terms, options = terms | {"diffusion": 0.4}, {"dt": 0.02, "save_at": [0.6]}
    flow, m = full_flow(dim, sf.GaussianKernel(1.2), **terms), 20_000
    method = sf.SmoothedParticles(m, smoothing=0.15) if len(terms) > 1 else sf.Particles(m)
    grid, cloud = (sf.solve(flow, each, 0.6, **options) for each in (sf.Spectral(), method))
    k = np.array([(1, -1, 1), (0, 1, 2), (1, 0, 1)])[:, -dim:]
    gaps = np.abs(cloud.coefficients(k) / cloud.mass - grid.coefficients(k) / grid.mass)
    assert gaps.max() * DOMAINS[dim].volume < 2.5 / m**0.5
    assert cloud.mass == pytest.approx(grid.mass, rel=0.01)
    assert cloud.stats["stepper"] == "euler"


@pytest.mark.parametrize("dim", DOMAINS)
def test_free_particles_spread_as_the_heat_kernel(dim):
    domain, m = DOMAINS[dim], 20_000
    start = sf.Samples(np.tile(domain.lengths / 2, (m, 1)))
    flow = sf.KernelFlow(None, None, start, domain=domain, diffusion=0.1)
    runs = [sf.solve(flow, sf.Particles(seed=s), 0.5, dt=0.2, save_at=[0.5]) for s in (0, 0, 1)]
    assert_allclose(runs[0][0].particles.var(axis=0), 0.1, rtol=4 * (2 / m) ** 0.5)
    assert_array_equal(runs[0].particles, runs[1].particles)
    assert not np.allclose(runs[0].particles, runs[2].particles)


def test_the_entropy_in_birth_death_flattens_a_density():
    flow = sf.KernelFlow(None, None, von_mises(1), diffusion=0.01, birth_death=100)
    grid = sf.solve(flow, sf.Spectral(), 1)
    cloud = sf.solve(flow, sf.SmoothedParticles(20_000, smoothing=0.1), 1, dt=0.02)
    assert grid[-1].order_parameter() < 0.2
    assert cloud[-1].order_parameter() == pytest.approx(grid[-1].order_parameter(), abs=0.005)
    assert cloud[-1].energy == pytest.approx(grid[-1].energy, rel=1e-3)


@pytest.mark.parametrize("dim", [1, 2])
def test_smoothed_particles_differ_by_the_square_of_the_smoothing(dim):
    flow = full_flow(dim, birth_death=1)
    grid = sf.solve(flow, sf.Spectral(), 1, save_at=[0.999, 1])
    clouds = [
        sf.solve(flow, sf.SmoothedParticles(COUNTS[dim], smoothing=h), 1, save_at=grid.t)
        for h in (0.1, 0.05)
    ]
    coarse, fine = (sf.compare(grid, cloud).function[-1] for cloud in clouds)
    assert coarse / fine == pytest.approx(4, abs=0.1)
    assert -1000 * np.diff(clouds[0].energy) == pytest.approx(clouds[0].dissipation.mean(), 1e-4)


@pytest.mark.parametrize("dim", [2, 3])
def test_random_particles_have_the_initial_density(dim):
    domain, m, k = DOMAINS[dim], 200_000, np.array([(1, -1, 1), (0, 1, 2), (0, 0, 1)])[:, -dim:]
    flow = sf.KernelFlow(None, None, bumpy(domain, 0.6), domain=domain)
    grid, cloud = (sf.solve(flow, each, 0) for each in (sf.Spectral(), sf.Particles(m, seed=1)))
    assert np.abs(cloud.coefficients(k) - grid.coefficients(k)).max() * domain.volume < 3 / m**0.5


def test_smoothed_particles_take_a_singular_kernel():
    plane = DOMAINS[2]
    coulomb = sf.Kernel.from_multiplier(lambda k: 35 / np.sum(k**2, axis=1))
    flow = sf.KernelFlow(coulomb, None, bumpy(plane), domain=plane)
    grid, cloud = (
        sf.solve(flow, m, 1)[-1] for m in (sf.Spectral(), sf.SmoothedParticles(900, smoothing=0.2))
    )
    assert_allclose(cloud.density(probes(plane)), grid.density(probes(plane)), rtol=0.02)


@pytest.mark.parametrize("make", [relu_flow, wide_flow])
def test_a_rough_potential_on_the_circle(make):
    flow = make(potential=lambda w: 0.1 * np.abs(np.sin(w / 2)) ** 3, birth_death=1)
    grid, cloud = (sf.solve(flow, m, 1, dt=0.02) for m in (sf.Spectral(301), sf.Particles(400)))
    assert cloud.stats["path"] == "pairs"
    assert_allclose(cloud.function(ANGLES), grid.function(ANGLES), atol=1e-5)
    assert_allclose(cloud.dissipation, grid.dissipation, rtol=1e-3)


@pytest.mark.parametrize("terms", [{"diffusion": 1e-3}, {"birth_death": 1}], ids=str)
@pytest.mark.parametrize("dim", DOMAINS)
def test_a_step_that_is_too_long_fails(dim, terms):
    with pytest.raises(sf.SolveError, match="dt=100 is too large"):
        sf.solve(full_flow(dim, **terms), sf.Particles(200), 1e4, dt=100)


def test_point_particles_have_no_entropy():
    with pytest.raises(ValueError, match="no entropy; use SmoothedParticles"):
        sf.solve(full_flow(1, diffusion=1, birth_death=1), sf.Particles(9), 1, dt=0.1)
    with pytest.raises(ValueError, match="give a dt"):
        sf.solve(full_flow(1, diffusion=1), sf.Particles(9), 1)
    run = sf.solve(full_flow(1, diffusion=1), sf.Particles(9), 1, dt=0.1)
    with pytest.raises(ValueError, match="no entropy"):
        _ = run.energy
    assert "energy" not in run.to_xarray()


def _plane_target(w):
    return (1 + 0.5 * np.sin(w[:, 0]) * np.cos(2 * np.pi * w[:, 1] / 3)) / (6 * np.pi)


_POINTS = np.random.default_rng(0).uniform(0, 3, (37, 3))
SMALL_FLOWS = {
    "circle": (sf.GaussianFeature(1), sf.Samples(_POINTS[:9, 0]), sf.Torus(1, length=3)),
    "rough": (sf.Kernel.from_displacement(lambda d: np.exp(-abs(d))), None, sf.Torus(1, length=3)),
    "plane": (sf.GaussianFeature(1), _plane_target, sf.Torus(2, length=(2 * np.pi, 3))),
    "box": (sf.GaussianKernel(1), sf.Samples(_POINTS[:9]), sf.Torus(3, length=3)),
    "space": (sf.GaussianKernel(1), sf.Samples(_POINTS[:9] + 1), sf.Euclidean(3)),
}


@pytest.mark.parametrize("name", SMALL_FLOWS)
@pytest.mark.parametrize(
    "terms", [{"diffusion": 0.01}, {"birth_death": 1, "reaction": 0.5}], ids=str
)
def test_compiled_steps_are_those_from_python(monkeypatch, name, terms):
    kernel, target, domain = SMALL_FLOWS[name]
    start = sf.Samples(_POINTS[:, : domain.dim])
    flow = sf.KernelFlow(kernel, target, start, domain=domain, **terms)
    run = partial(sf.solve, flow, sf.Particles(), 1, dt=0.02, save_at=[0.33, 1])
    compiled = run()
    dynamics = flow.discretise(sf.Particles(), compiled._checkpoint.stepping, 0).dynamics
    assert isinstance(dynamics, tuple) or (name == "rough" and "reaction" in terms)
    monkeypatch.setattr(ParticleSystem, "_compile_whole", lambda _: False)
    monkeypatch.setattr(CloudSystem, "_compile", lambda *_: None)
    expected = run()
    assert_allclose(compiled.particles, expected.particles, rtol=0, atol=1e-12)
    assert_allclose(compiled.weights, expected.weights, rtol=1e-12)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("terms", [{}, {"birth_death": 1}], ids=str)
def test_compiled_particles_stop_at_a_stable_rest_only(dim, terms):
    def run(start, t_end):
        flow = sf.KernelFlow(
            None,
            initial=sf.Samples(np.full((3, dim), start)),
            domain=sf.Torus(dim),
            potential=lambda w: np.cos(w.reshape(len(w), -1)).sum(axis=1),
            **terms,
        )
        return sf.solve(flow, sf.Particles(), t_end, dt=0.1, until_steady=1e-6)

    settled = run(2.0, 25)
    assert settled.stats["stopped"] == "steady"
    assert_allclose(settled[-1].particles, np.pi, atol=1e-5)
    with pytest.warns(RuntimeWarning, match="unstable state"):
        assert run(0.0, 1).stats["stopped"] is None
