"""The reaction term of a kernel flow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spectralflow as sf
from cases import ANGLES, TWO_PI, even_grid, target_151, von_mises

METHODS = [
    sf.Spectral(),
    sf.Spectral(2001),
    sf.Particles(9),
    sf.Particles(10**5, seed=0),
    sf.SmoothedParticles(9, smoothing=0.3),
]


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_mass_grows_logistically_under_a_constant_kernel(method):
    kernel = sf.Kernel.from_displacement(lambda d: 1.0)
    flow = sf.KernelFlow(kernel, [3 / TWO_PI], lambda w: 0.5 * von_mises(1)(w), reaction=0.4)
    run = sf.solve(flow, method, 5)
    assert_allclose(run.mass, 3 / (1 + 5 * np.exp(-1.2 * run.t)), rtol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "inputs", "m", "tolerance"),
    [
        (sf.GaussianFeature(0.7), None, 128, 1e-9),
        (sf.GaussianFeature(0.7), [0.3, 2, 2.2, 5], 128, 1e-9),
        (sf.GaussianFeature(0.7), None, 50_000, 1e-9),
        (sf.RidgeFeature("relu"), None, 1024, 2e-6),
        (sf.RidgeFeature(lambda z: np.maximum(z, 0) ** 3), even_grid(50), 256, 1e-6),
    ],
    ids=repr,
)
def test_particles_agree_with_the_spectral_solution(kernel, inputs, m, tolerance):
    flow = sf.KernelFlow(kernel, lambda w: 2 * target_151(w), inputs=inputs, reaction=1.5)
    grid, cloud = (
        sf.solve(flow, method, 5, save_at=[0, 5]) for method in (sf.Spectral(1001), sf.Particles(m))
    )
    assert_allclose(cloud.function(ANGLES), grid.function(ANGLES), rtol=0, atol=tolerance)
    assert grid.mass[1] > 1.1


def test_decay_rates_include_the_reaction():
    flow = sf.KernelFlow(
        sf.GaussianFeature(1), lambda w: (1 + 1e-5 * np.sin(2 * w)) / TWO_PI, reaction=3
    )
    first, last = sf.solve(flow, sf.Spectral(), 10, save_at=[0, 10]).frequency_error(2)
    assert np.log(first / last) / 10 == pytest.approx(flow.decay_rates(2), rel=1e-6)
