"""The spectral method against direct convolutions, and its handling of resolution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectralflow as sf
from cases import (
    ANGLES,
    ATTRACTION,
    CIRCLE,
    TWO_PI,
    box,
    even_grid,
    gaussian,
    relu_flow,
    target_151,
    von_mises,
    wide_flow,
)
from spectralflow.torus import fft_dynamics, spectral_system


@pytest.fixture(params=["banded", "fft", "two grids"])
def path(request, monkeypatch):
    monkeypatch.setattr(spectral_system, "prefers_band", lambda *_: request.param == "banded")
    if request.param == "two grids":
        monkeypatch.setattr(fft_dynamics, "_WORTH_TWO_THREADS", 0)
    return "banded" if request.param == "banded" else "fft"


def both_signs(modes):
    return np.concatenate([modes[:0:-1].conj(), modes])


def rates(flow, modes, dt):
    run = sf.solve(flow, sf.Spectral(modes), dt, dt=dt, stepper="euler", save_at=[0, dt])
    before, after = run.coefficients(np.arange(modes // 2 + 2))
    return run, before, (after - before) / dt


# 33 and 1025 modes use the least grid, on which one alias has to be removed.
@pytest.mark.parametrize("modes", [3, 8, 9, 33, 101, 102, 1025])
@pytest.mark.parametrize("band", [1, 3, 5, 10**6])
@pytest.mark.parametrize("reaction", [0, 0.7])
def test_rate_equals_a_direct_galerkin_convolution(path, modes, band, reaction):
    last, rng = (modes - 1) // 2, np.random.default_rng(modes)
    k = np.arange(last + 1)
    start = np.append(1, 0.004 * np.exp(1j * TWO_PI * rng.random(last))) / TWO_PI

    def multiplier(k):
        return (k <= band) / (1 + k) ** 2

    values = np.fft.irfft(start, 4 * modes, norm="forward")
    flow = sf.KernelFlow(sf.Kernel.from_multiplier(multiplier), initial=values, reaction=reaction)
    run, before, rate = rates(flow, modes, 0.125)
    flux = np.convolve(both_signs(start), both_signs(1j * k * multiplier(k) * start))
    assert run.stats["path"] == path
    source = np.convolve(both_signs(start), both_signs(multiplier(k) * start))
    kept = slice(2 * last, 3 * last + 1)
    assert_allclose(rate[k], 1j * k * flux[kept] - reaction * source[kept], rtol=0, atol=1e-15)
    assert not before[last + 1 :].any()
    assert not rate[last + 1 :].any()


@pytest.mark.parametrize(("h", "modes"), [(1.0, 41), (0.06, 601)])
def test_empirical_rate_equals_a_product_in_real_space(path, h, modes):
    rng = np.random.default_rng(0)
    x, y, w = rng.uniform(0, TWO_PI, 7), rng.normal(0.3, 0.1, 7), even_grid(2048)
    density = von_mises(1, 2)(w)
    values, slopes = gaussian(np.subtract.outer(x, w), h)
    residuals = TWO_PI * (values * density).mean(axis=1) - y
    flux = np.fft.rfft(density * (residuals @ -slopes) / len(x), norm="forward")
    flow = sf.KernelFlow(sf.GaussianFeature(h), sf.Data(x, y), von_mises(1, 2))
    run, _, rate = rates(flow, modes, 2.0**-10)
    k = np.arange(modes // 2 + 1)
    assert_allclose(rate[k], 1j * k * flux[k], rtol=0, atol=1e-12)
    assert run.risk[0] == pytest.approx(np.mean(residuals**2) / 2, rel=1e-12)


def test_every_path_gives_the_reference_error(path):
    solution = sf.solve(wide_flow(), sf.Spectral(101), 100, save_at=[100])
    assert 2 * solution.risk[0] == pytest.approx(6.05883448e-5, rel=1e-8)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_scaling_the_kernel_scales_time(path, factor):
    flow = sf.KernelFlow(factor * sf.GaussianFeature(1), target_151)
    scaled = sf.solve(flow, sf.Spectral(65), 10 / factor)[-1]
    plain = sf.solve(wide_flow(), sf.Spectral(65), 10)[-1]
    assert_allclose(scaled.density(ANGLES), plain.density(ANGLES), rtol=1e-9)


def test_path_follows_the_bandwidth():
    assert sf.solve(wide_flow(), sf.Spectral(1025), 0).stats["path"] == "banded"
    assert sf.solve(relu_flow(), sf.Spectral(1025), 0).stats["path"] == "fft"


@given(st.floats(0, TWO_PI), st.floats(0.4, 1.5))
def test_shifting_the_problem_shifts_the_solution(shift, h):
    def final(by):
        flow = sf.KernelFlow(sf.GaussianFeature(h), lambda w: target_151(w - by), von_mises(1, by))
        return sf.solve(flow, sf.Spectral(), 5, save_at=[5])[0].density(ANGLES + by)

    assert_allclose(final(shift), final(0), rtol=0, atol=1e-9)


def test_resolution_follows_the_tolerance_and_the_density():
    flow = sf.KernelFlow(ATTRACTION, initial=von_mises(0.5))
    early, late = (sf.solve(flow, sf.Spectral(), t) for t in (1, 6))
    loose = sf.solve(flow, sf.Spectral(), 6, rtol=1e-4)
    assert early.stats["modes"] < loose.stats["modes"] < late.stats["modes"]
    assert late.tail.max() <= late.stats["peak_tail"] <= 1.1e-9


@pytest.mark.parametrize("k", [16, 40, 150])
def test_refinement_is_not_fooled_by_a_sparse_spectrum(k):
    flow = sf.KernelFlow(sf.GaussianFeature(1 / k), lambda w: (1 + 0.7 * np.sin(k * w)) / TWO_PI)
    automatic, ample = (sf.solve(flow, sf.Spectral(n), 30)[-1] for n in (None, 100 * k))
    assert_allclose(automatic.density(ANGLES), ample.density(ANGLES), rtol=0, atol=1e-8)


@pytest.mark.parametrize(("modes", "message"), [(None, "16,385 modes"), (101, "101 modes")])
def test_a_collapsing_density_fails_with_the_good_part(modes, message):
    flow = sf.KernelFlow(ATTRACTION, initial=von_mises(0.5))
    with pytest.raises(sf.SolveError, match=f"{message}.*Particles") as caught:
        sf.solve(flow, sf.Spectral(modes), 100, save_at=[0, 1, 2, 100])
    assert caught.value.solution.t.tolist() == [0, 1, 2]
    assert caught.value.solution.min_density.min() > 0


@pytest.mark.parametrize("modes", [None, 101, 1001])
@pytest.mark.parametrize(
    "initial", [box, box(even_grid(5000)) / box(even_grid(5000)).mean() / TWO_PI]
)
def test_a_box_is_refused(modes, initial):
    with pytest.raises(sf.SolveError, match=r"initial density.*Particles") as caught:
        sf.solve(wide_flow(initial=initial), sf.Spectral(modes), 1)
    assert len(caught.value.solution) == 0


@pytest.mark.parametrize("h", [1, 0.5])
def test_refinement_does_not_chase_the_noise_of_error_control(h):
    flow = sf.KernelFlow(sf.GaussianFeature(h), von_mises(5))
    grid, cloud = (
        sf.solve(flow, method, 1e4)[-1] for method in (sf.Spectral(), sf.Particles(2**14))
    )
    assert grid.risk == pytest.approx(cloud.risk, rel=1e-3)


def test_a_target_beyond_the_modes_is_refused():
    flow = sf.KernelFlow(sf.GaussianFeature(0.03), lambda w: (1 + np.sin(60 * w)) / TWO_PI)
    with pytest.raises(sf.SolveError, match="not resolved by 101 modes"):
        sf.solve(flow, sf.Spectral(101), 1)


def test_points_have_no_spectral_start():
    with pytest.raises(ValueError, match="use Particles"):
        sf.solve(wide_flow(initial=sf.Samples([1, 2]), domain=CIRCLE), sf.Spectral(), 1)


def test_an_unstable_rest_is_told_by_its_rate_and_left_by_a_perturbation():
    flow = sf.KernelFlow(ATTRACTION)
    assert_allclose(flow.decay_rates([0, 1, 2]), [0, -0.5, 0], atol=1e-15)
    assert not sf.solve(flow, sf.Spectral(), 100).coefficients(1).any()
    run = sf.solve(flow.perturbed(1e-4, seed=1), sf.Spectral(), 6)
    assert abs(run[0].density(even_grid(4096)) * TWO_PI - 1).max() == pytest.approx(1e-4)
    assert abs(run[-1].coefficients(1) / run[0].coefficients(1)) == pytest.approx(np.exp(3), 1e-4)
