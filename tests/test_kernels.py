"""The circle's Numba kernels against NumPy."""

import gc
import re
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectralflow as sf
import spectralflow_kernels
from cases import TWO_PI, displacement
from spectralflow.arrays import padded
from spectralflow.checks import UserFunction
from spectralflow.schemes import SCHEMES
from spectralflow.torus import sampling, sums
from spectralflow.torus.relu import relu_feature
from spectralflow_kernels import runge_kutta, series
from spectralflow_kernels.collector import no_collection

SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("reach", [1e-8, 4, 1e3, 1e8])
def test_cosine_and_sine(reach):
    x = np.linspace(-reach, reach, 16_000)
    cosines, sines = np.empty((2, len(x)))
    series.phases(x, cosines, sines)
    assert_allclose(cosines, np.cos(x), rtol=0, atol=6e-16)
    assert_allclose(sines, np.sin(x), rtol=0, atol=6e-16)


def test_cosine_and_sine_of_non_finite_angles_are_nan():
    cosines, sines = np.empty((2, 16))
    series.phases(padded(np.array([np.nan, np.inf, -np.inf])), cosines, sines)
    assert np.isnan([cosines[:3], sines[:3]]).all()


@given(SEEDS, st.sampled_from([1, 2, 15, 16, 17, 97, 30_011]), st.integers(0, 40))
def test_fourier_sums_and_series(seed, m, band):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(0, 5, m), rng.dirichlet(np.ones(m))
    waves = np.exp(-1j * np.outer(np.arange(band + 1), points))
    assert_allclose(
        sums.fourier_sums(points, weights, (band,)), waves @ weights / TWO_PI, atol=1e-14
    )
    modes = rng.normal(size=band + 1) + 1j * rng.normal(size=band + 1)
    expected = 2 * (modes @ waves.conj()).real - modes[0].real
    assert_allclose(sums.sum_series(modes, points), expected, rtol=0, atol=2e-12)


def kinked(d):
    return np.exp(-abs(d)), -np.sign(d) * np.exp(-abs(d))


def relu_kernel(d):
    gap = np.pi - abs(d)
    return (np.sin(abs(d)) + gap * np.cos(d)) / (4 * np.pi), -gap * np.sin(d) / (4 * np.pi)


def relu_ridge(d):
    return np.maximum(np.cos(d), 0), -np.sin(d) * (np.cos(d) > 0)


TABULATED = sampling.even_function(UserFunction("K", lambda d: kinked(d)[0]), sf.Torus(1))


@pytest.mark.parametrize(
    ("profile", "twin", "tolerance"),
    [
        (TABULATED, kinked, 1e-10),
        (relu_feature(), relu_ridge, 1e-13),
        (relu_feature().autocorrelation, relu_kernel, 1e-13),
    ],
)
@given(seed=SEEDS, n=st.sampled_from([1, 5, 64, 401]), m=st.sampled_from([1, 3, 16, 503]))
def test_pair_sums(profile, twin, tolerance, seed, n, m):
    rng = np.random.default_rng(seed)
    points, sources, weights = rng.normal(0, 9, n), rng.normal(0, 9, m), rng.dirichlet(np.ones(m))
    for at in points, sources:
        expected = [part @ weights for part in twin(displacement(at, sources))]
        assert_allclose(profile.pair_sums(at, sources, weights), expected, rtol=0, atol=tolerance)
    if twin is not relu_ridge:
        assert_allclose(profile.mutual_sums(sources, weights), expected, rtol=0, atol=tolerance)


def test_pair_sums_agree_on_the_cell_at_the_very_edge():
    """The cell is found by integers, and the place within it by floats."""
    cell = TWO_PI / len(TABULATED.pieces)
    points = (np.array([[5], [-700], [9000]]) - 2.0**-30) * cell + 5e-16 * np.arange(-40, 40)
    found = TABULATED.pair_sums(points.ravel(), np.zeros(1), np.ones(1))
    expected = kinked(displacement(points.ravel(), np.zeros(1))[:, 0])
    assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("was_enabled", [True, False])
def test_a_pause_leaves_the_collector_as_it_was(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(KeyboardInterrupt), no_collection():
            raise KeyboardInterrupt
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_a_pause_that_begins_as_another_ends_leaves_the_collector_on(monkeypatch):
    def off_until_just_now():
        gc.enable()  # as another thread does
        return False

    try:
        with monkeypatch.context() as patch:
            patch.setattr(gc, "isenabled", off_until_just_now)
            with no_collection():
                pass
        assert gc.isenabled()
    finally:
        gc.enable()


def test_pair_sums_pass_on_nan_and_stay_in_the_table():
    values, _ = TABULATED.pair_sums(np.array([np.nan, np.inf, 1e300, 1]), np.zeros(1), np.ones(1))
    assert np.isnan(values[:2]).all()
    assert values[3] == pytest.approx(np.exp(-1))


@given(SEEDS)
def test_stage_and_error_kernels(seed):
    work = np.random.default_rng(seed).normal(size=(9, 48))
    tableau, error_weights, *_ = SCHEMES["tsit5"]
    for stage, row in enumerate(tableau):
        runge_kutta.combine(work, tableau, stage, 0.3)
        assert_allclose(work[-1], work[0] + 0.3 * row @ work[1:7], rtol=0, atol=1e-13)
    allowed = 1e-3 + 1e-2 * np.maximum(abs(work[0]), abs(work[-1]))
    expected = np.max(abs(0.3 * error_weights @ work[1:8]) / allowed)
    assert runge_kutta.error_ratio(work, error_weights, 0.3, 1e-2, 1e-3, None) == pytest.approx(
        expected
    )
    work[3, seed % 48] = np.nan
    assert np.isnan(runge_kutta.error_ratio(work, error_weights, 0.3, 1e-2, 1e-3, None))


def test_no_tuple_method_hides_a_field_which_a_warm_cache_would_not_show():
    folder = Path(spectralflow_kernels.__file__).parent
    source = "".join(path.read_text() for path in folder.glob("*.py"))
    methods = set(re.findall(r'tuple_method\("(\w+)"\)', source))
    bodies = re.findall(r"\(NamedTuple\):\n((?:    .*\n|\n)*)", source)
    fields = set(re.findall(r"^    (\w+): ", "".join(bodies), re.MULTILINE))
    assert "rate" in methods
    assert "rtol" in fields
    assert not methods & fields


def test_a_users_own_compiled_tuples_keep_their_fields():
    point = namedtuple("Point", "at rate")(1.0, 2)
    assert numba.njit(lambda p: p.at + p.rate)(point) == 3
