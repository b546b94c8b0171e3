"""The vectorised activations against SciPy, plain and smoothed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad_vec

import spectralflow as sf
from network_twins import ACTIVATIONS, bell
from spectralflow.activations import CompiledActivation, as_activation
from spectralflow_kernels.activations import ErfOverlap, ReluOverlap

SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 2001), np.linspace(0, 45, 20_001)])
Z = np.concatenate([SIZES, -SIZES])
every_precision = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@every_precision
@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "own"])
def test_values_and_derivatives_over_the_whole_range(name, dtype):
    given, value, slope = ACTIVATIONS[name]
    z = Z.astype(dtype)
    computed, exact = as_activation(given).apply(z, None), z.astype(float)
    eps = np.finfo(dtype).eps
    for result, expected in zip(computed, (value(exact), slope(exact)), strict=True):
        assert result.dtype == dtype
        size = np.maximum(1, abs(exact if name == "cos" else expected))
        assert np.max(abs(result - expected) / size) < 4 * eps
    if name in ("tanh", "erf"):
        assert_allclose(computed[0], value(exact), rtol=6 * eps)
    if name == "cos":
        assert np.abs(computed).max() <= 1


@every_precision
@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "own"])
def test_infinities_and_nan(name, dtype):
    given, value, _ = ACTIVATIONS[name]
    z = np.array([np.inf, -np.inf, np.nan], dtype)
    with np.errstate(invalid="ignore"):
        assert_array_equal(as_activation(given).apply(z, None)[0], value(z))


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("width", [0, 1e-3, 0.2, 0.42, 0.45, 0.84, 2, 8])
def test_smoothing_against_adaptive_quadrature(name, width):
    given, value, slope = ACTIVATIONS[name]
    z = np.array([-7, -1.3, 0.02, 0.6, 11])
    expected = quad_vec(
        lambda xi: bell(xi) * np.array([value(z + width * xi), slope(z + width * xi)]),
        -10, 10, epsabs=1e-14, epsrel=1e-14, points=-z / width if width > 0.01 else None,
    )[0]  # fmt: skip
    computed = as_activation(given).apply(z, np.array(width**2.0))
    assert_allclose(computed, expected, rtol=0, atol=2e-9 if name == "own" else 1e-12)
    single = as_activation(given).apply(z.astype(np.float32), np.array(width**2.0))
    assert_allclose(single, expected, rtol=1e-6, atol=2e-6)


def test_quadrature_that_cannot_converge_is_refused():
    leaky = sf.Activation(lambda z: np.maximum(z, 0.1 * z), lambda z: np.where(z > 0, 1, 0.1))
    assert leaky.has_kink
    with pytest.raises(ValueError, match="cannot smooth"):
        leaky.apply(np.zeros(3), np.array(0.1))


def test_overlaps_of_gaussian_inputs():
    z = np.linspace(-1, 1, 20_001)
    angle = np.arccos(z)
    expected = np.array([np.sin(angle) + (np.pi - angle) * z, np.pi - angle]) / (2 * np.pi)
    assert_allclose(CompiledActivation("", ReluOverlap()).apply(z, None), expected, atol=4e-16)
    assert_allclose(CompiledActivation("", ErfOverlap())(z), 2 / np.pi * np.arcsin(z), rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tanh_is_odd_and_never_leaves_its_range(dtype):
    z = np.linspace(0, 25, 100_001, dtype=dtype)
    values, slopes = as_activation("tanh").apply(z, None)
    assert_array_equal(as_activation("tanh").apply(-z, None)[0], -values)
    assert values.max() == 1
    assert slopes.min() == 0
