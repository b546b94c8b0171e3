"""Kernels and densities in each form that users have them, and bad input."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectralflow as sf
from cases import (
    ANGLES,
    ATTRACTION,
    CIRCLE,
    LOOPS,
    TWO_PI,
    box,
    even_grid,
    gaussian,
    target_151,
    von_mises,
    wide_flow,
)

GAUSSIAN = sf.GaussianFeature(1)
FLOW, METHOD = LOOPS["banded"]
K = np.arange(1.0, 9)


def final_density(*arguments, **options):
    return sf.solve(sf.KernelFlow(*arguments, **options), METHOD, 4, dt=0.5)[-1].density(ANGLES)


@pytest.mark.parametrize(
    "kernel",
    [
        sf.Feature(lambda d: gaussian(d)[0]),
        sf.GaussianKernel(1) / math.sqrt(8 * math.pi),
        sf.Kernel.from_displacement(lambda d: gaussian(d, 2**0.5)[0] / math.sqrt(8 * math.pi)),
        sf.Kernel.from_multiplier(lambda k: np.exp(-(k**2) / 2) / 2),
        sum([0.25 * GAUSSIAN, 0.75 * GAUSSIAN]),
        np.float64(3) * GAUSSIAN - GAUSSIAN * 2,
    ],
    ids=repr,
)
def test_each_form_of_a_kernel_gives_the_same_flow(kernel):
    assert_allclose(final_density(kernel, target_151), final_density(GAUSSIAN, target_151), 1e-12)


@pytest.mark.parametrize("activation", ["relu", lambda z: np.maximum(z, 0)])
def test_the_relu_spectrum(activation):
    expected = np.zeros(8)
    expected[0], expected[1::2] = 1 / 16, 1 / (np.pi * (K[1::2] ** 2 - 1)) ** 2
    rates = sf.KernelFlow(sf.RidgeFeature(activation)).decay_rates(K)
    assert_allclose(rates / K**2, expected, rtol=1e-9, atol=1e-20)


def test_without_a_feature_the_function_is_the_convolution():
    state = sf.solve(sf.KernelFlow(ATTRACTION, initial=target_151), METHOD, 0)[0]
    assert_allclose(state.function(ANGLES), -0.1 * np.sin(ANGLES), atol=1e-15)


@pytest.mark.parametrize("k", [767, 768, 1536, 3000, 12_288])
def test_a_high_frequency_is_not_aliased(k):
    flow = sf.KernelFlow(GAUSSIAN, lambda w: (1 + 0.5 * np.cos(k * w)) / TWO_PI)
    assert_allclose(
        flow.target_density(ANGLES), (1 + 0.5 * np.cos(k * ANGLES)) / TWO_PI, atol=1e-10
    )


@pytest.mark.parametrize(
    ("target", "tolerance"),
    [
        (target_151(even_grid(7)), 1e-13),
        (list(target_151(even_grid(64))), 1e-13),
        (pd.DataFrame({"rho": target_151(even_grid(64))}), 1e-13),
        (target_151(even_grid(128))[::2], 1e-13),
        (target_151(even_grid(64)).astype(np.float32), 1e-7),
        (lambda w: target_151(w).astype(np.float32), 1e-7),
        (lambda w: target_151(w)[:, None], 1e-13),
        (lambda w: pd.Series(target_151(w)), 1e-13),
    ],
)
def test_each_form_of_a_density_gives_the_same_flow(target, tolerance):
    assert_allclose(final_density(GAUSSIAN, target), final_density(GAUSSIAN, target_151), tolerance)


def test_a_scalar_result_and_rounding_size_negatives_are_accepted():
    uniform = final_density(GAUSSIAN, target_151, lambda w: 1 / TWO_PI)
    assert_array_equal(uniform, final_density(GAUSSIAN, target_151))
    flow = sf.KernelFlow(GAUSSIAN, lambda w: (1 + np.cos(w)) / TWO_PI - 1e-17)
    assert flow.target_density(np.pi) == pytest.approx(0, abs=1e-15)


def test_a_discontinuous_target():
    w = np.linspace(1, 2, 2001)
    expected = np.trapezoid(gaussian(np.subtract.outer(ANGLES, w))[0], w)
    assert_allclose(sf.KernelFlow(GAUSSIAN, box).target_function(ANGLES), expected, atol=1e-5)


def test_data_as_users_have_it():
    x, y = np.arange(6), np.array([0, 1, 0, 0, 1, 0])
    clean = final_density(GAUSSIAN, sf.Data(x * 1.0, y * 1.0), von_mises(0.1))
    frame = pd.DataFrame({"x": x, "y": y}, index=x[::-1])
    for data in (list(x), list(y)), (frame[["x"]], frame["y"]), (x, y[:, None] > 0):
        assert_array_equal(final_density(GAUSSIAN, sf.Data(*data), von_mises(0.1)), clean)


def test_nothing_that_the_user_holds_is_shared():
    points, times = np.array([1.0, 2.0, 9.0]), np.array([0.0, 1.0])
    flow = wide_flow(initial=sf.Samples(points), domain=CIRCLE)
    first = sf.solve(flow, sf.Particles(), 1, save_at=times)
    assert_array_equal(points, [1, 2, 9])
    kept = first.particles
    for array in points, times, first.t, first[0].particles, first[0].weights:
        array[:] = 0
    sf.resume(first, 5)
    assert_array_equal(first.particles, kept)
    assert_array_equal(sf.solve(flow, sf.Particles(), 1, save_at=[0, 1]).particles, kept)


def flow_to(target, **options):
    return lambda: sf.KernelFlow(GAUSSIAN, target, **options)


def solving(method=METHOD, t_end=1, **options):
    return lambda: sf.solve(FLOW, method, t_end, **options)


REFUSALS = {
    "target must be finite, but is nan": flow_to(lambda w: np.sqrt(w - 1)),
    r"target\[1\] is inf": flow_to([0.1, np.inf]),
    "target is a density and must not be negative": flow_to(lambda w: (1 + 2 * np.sin(w)) / TWO_PI),
    r"initial must have mass 1.*6\.283.*divide": flow_to(None, initial=np.ones(8)),
    "target must have positive mass": flow_to(lambda w: 0),
    "target must be periodic": flow_to(lambda w: w / (2 * np.pi**2)),
    "endpoint=False": flow_to(target_151(np.linspace(0, TWO_PI, 64))),
    "target must return shape": flow_to(lambda w: np.ones(3)),
    "target must be real": flow_to(lambda w: np.exp(1j * w)),
    "target has masked entries": flow_to(np.ma.masked_equal([1.0, 2.0], 2)),
    r"solution\[-1\]": lambda: wide_flow(initial=sf.solve(FLOW, METHOD, 0)),
    "Samples need a domain": flow_to(sf.Samples([1, 2])),
    r"shape \(n,\) on Torus": flow_to(sf.Data(np.ones((3, 2)), np.ones(3))),
    "leave inputs out": flow_to(sf.Data([1], [1]), inputs=[1]),
    r"inputs\[0\] is nan": flow_to(target_151, inputs=[np.nan]),
    "need a feature": lambda: sf.KernelFlow(ATTRACTION, sf.Data([1], [1])),
    "from_displacement": lambda: sf.KernelFlow(np.cos),
    r"y\[1\] is nan": lambda: sf.Data([1, 2], [1, np.nan]),
    "x has 2 rows but y has 1": lambda: sf.Data([1, 2], [1]),
    "x must be real": lambda: sf.Data(["a"], [1]),
    "target must have mass 1.*not 2": flow_to(sf.Samples([1, 2], [1, 1]), domain=CIRCLE),
    "reaction must be at least 0": flow_to(None, reaction=-1),
    "squared loss only": flow_to(sf.Data([1], [1], loss="logistic")),
    "for a NetworkFlow only": solving(dt=0.1, batch=3),
    "weights must not be negative": lambda: sf.Samples([1, 2], [2, -1]),
    "kernel must be even": lambda: sf.KernelFlow(sf.Kernel.from_displacement(np.sin)),
    "kernel must be finite": lambda: sf.KernelFlow(
        sf.Kernel.from_displacement(lambda d: 1 / abs(d))
    ),
    "multiplier must be finite": lambda: sf.KernelFlow(
        sf.Kernel.from_multiplier(lambda k: 1 / (k - 2))
    ),
    "feature must be periodic": lambda: sf.KernelFlow(sf.Feature(lambda d: d)),
    "h must be greater than 0": lambda: sf.GaussianFeature(0),
    "h is too small": lambda: sf.KernelFlow(sf.GaussianFeature(1e-9)),
    "activation must be one of": lambda: sf.RidgeFeature("rleu"),
    "factor must be finite": lambda: np.nan * GAUSSIAN,
    "m must be at least 1": lambda: sf.Particles(0),
    "modes must be a whole number": lambda: sf.Spectral(10.5),
    "smoothing must be greater than 0": lambda: sf.SmoothedParticles(3, smoothing=0),
    "sampling must be": lambda: sf.Particles(3, sampling="sobol"),
    "number of particles, is needed": solving(sf.Particles()),
    "method must be": solving(sf.Spectral),
    "t_end must be finite": solving(t_end=np.inf),
    "t_end must be at least 0": solving(t_end=-1),
    "dt must be finite": solving(dt=np.nan),
    "dt must be greater than 0": solving(dt=0),
    "over 1e14 steps": solving(dt=1e-300),
    "give it a dt": solving(stepper="rk4"),
    "stepper must be one of": solving(stepper="rk5"),
    "save_at must increase, but 0.2 follows 0.5": solving(save_at=[0.5, 0.2]),
    "save_at must increase, but 0.5 follows 0.5": solving(save_at=[0.5, 0.5]),
    "between 0 and t_end": solving(save_at=[0, 2]),
    "callback must be a function": solving(callback=3),
    "particles would need .* GB": solving(sf.Particles(10**12)),
    "modes on Torus.* would need .* GB": solving(sf.Spectral(10**12)),
    "save_at would need .* GB": solving(t_end=1e12, save_at=range(10**12)),
    "states would need .* GB": solving(sf.Particles(10**6), save_at=np.linspace(0, 1, 10**6)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_by_name(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()


def test_a_function_of_one_number_gets_a_hint():
    with pytest.raises(TypeError) as caught:
        sf.KernelFlow(GAUSSIAN, lambda w: (1 + math.sin(w)) / TWO_PI)
    assert "np.vectorize" in caught.value.__notes__[0]
