"""The exponential integrator, growth rates and steady states."""

import decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import i0

import spectralflow as sf
from cases import ANGLES, ATTRACTION, von_mises
from spectralflow_kernels import exponential
from stored_runs import SOME, network
from torus_twins import DOMAINS, bumpy, full_flow, probes


def kuramoto(coupling=4.0, start=None, **options):
    return sf.KernelFlow(coupling * ATTRACTION, None, start, **{"diffusion": 1.0} | options)


def test_the_phi_functions_against_long_arithmetic():
    z = -np.append(np.geomspace(1e-12, 1e9, 60), [0.999, 1, 1.001, 2.001])
    phis = np.zeros((exponential.PHI_ROWS, z.size))
    exponential.prepare_phis(z, 1.0, phis)
    with decimal.localcontext(prec=80):
        for row, share in (0, 2), (4, 1):
            x = np.array([decimal.Decimal(value) / share for value in z])
            exact = [np.array([value.exp() for value in x])]
            for factorial in 1, 1, 2:
                exact.append((exact[-1] - 1 / decimal.Decimal(factorial)) / x)
            assert_allclose(phis[row : row + 4], np.array(exact, float), rtol=3e-15, atol=1e-100)


@pytest.mark.parametrize("dim", DOMAINS)
def test_the_heat_equation_takes_one_exact_step(dim):
    domain, x = DOMAINS[dim], probes(DOMAINS[dim])
    flow = sf.KernelFlow(None, None, bumpy(domain), domain=domain, diffusion=0.3)
    run = sf.solve(flow, sf.Spectral(33), 2, dt=2, save_at=[0, 2])
    k = np.array([(1, -1, 1), (0, 1, 2)])[:, -dim:]
    rates = 0.3 * np.sum((2 * np.pi * k / domain.lengths) ** 2, axis=1)
    assert_allclose(run[1].coefficients(k) / run[0].coefficients(k), np.exp(-2 * rates), 1e-13)
    assert_allclose(flow.decay_rates(k), rates)
    assert run.stats["stepper"] == "etdrk4"
    assert run[1].density(x).min() > 0


def test_the_default_stepper_and_that_all_agree():
    flow = kuramoto(start=von_mises(0.5))
    for method, options, stepper in [
        (sf.Spectral(41), {"dt": 0.002}, "rk4"),
        (sf.Spectral(101), {"dt": 0.002}, "etdrk4"),
        (sf.Spectral(), {"dt": 0.002}, "etdrk4"),
        (sf.Spectral(41), {"stepper": "tsit5"}, "tsit5"),
    ]:
        run, usual = sf.solve(flow, method, 2, **options), sf.solve(flow, sf.Spectral(), 2)
        assert (run.stats["stepper"], usual.stats["stepper"]) == (stepper, "etdrk4")
        assert_allclose(run.density(ANGLES), usual.density(ANGLES), atol=2e-9)


def test_the_step_does_not_shrink_with_the_grid():
    flow = kuramoto(start=von_mises(0.5))
    steps = [sf.solve(flow, sf.Spectral(modes), 20).stats["steps"] for modes in (65, 8193)]
    assert steps[1] <= 1.05 * steps[0] < 3000


@pytest.mark.parametrize("stepper", ["etdrk4", "rk4", "euler"])
@pytest.mark.parametrize("dt", [0.7, 1, 2, 5, 50])
def test_a_step_that_is_too_long_fails(dt, stepper):
    with pytest.raises(sf.SolveError, match="dt"):
        sf.solve(kuramoto(12, von_mises(0.5)), sf.Spectral(65), 500, dt=dt, stepper=stepper)


@pytest.mark.parametrize("terms", [{}, {"birth_death": 2}])
@pytest.mark.parametrize("dim", DOMAINS)
def test_small_waves_grow_at_the_linear_rates(dim, terms):
    domain = DOMAINS[dim]
    kernel = -domain.volume / 4 * sf.GaussianKernel(0.7)
    flow = sf.KernelFlow(kernel, domain=domain, diffusion=0.2, **terms)
    k = np.array([(1, -1, 1), (0, 1, 2), (0, 0, 1)])[:, -dim:]
    first, last = sf.solve(flow.perturbed(1e-7), sf.Spectral(21), 1, dt=0.01, save_at=[0, 1])
    measured = np.log(last.order_parameter(k) / first.order_parameter(k))
    assert_allclose(measured, flow.growth_rates(k), atol=1e-5)
    every = np.indices([9] * dim).reshape(dim, -1).T - 4
    fastest, rate = flow.fastest_growth()
    assert rate == flow.growth_rates(fastest) == flow.growth_rates(every[every.any(axis=1)]).max()


def test_a_perturbation_reaches_the_fastest_mode():
    flow = sf.KernelFlow(sf.Kernel.from_displacement(lambda d: -np.cos(30 * d)), diffusion=0.1)
    assert flow.fastest_growth() == (30, pytest.approx(360))
    assert sf.solve(flow.perturbed(), sf.Spectral(), 0)[0].order_parameter(30) > 1e-5


def test_a_run_stops_at_a_steady_state_and_continues_from_it():
    run = sf.solve(kuramoto().perturbed(), sf.Spectral(), 1e6, until_steady=True)
    assert (run.stats["stopped"], run.t[-1] < 200) == ("steady", True)
    assert run[-1].order_parameter() == pytest.approx(0.831462024754, abs=1e-8)
    assert run[-1].dissipation < 1e-12
    assert sf.resume(run, until_steady=True) is run
    back = sf.solve(kuramoto(1.5, run[-1]), sf.Spectral(), 1e6, until_steady=1e-11)
    assert (back.stats["stopped"], back[-1].order_parameter() < 1e-10) == ("steady", True)


def two_bumps(w):
    return np.exp(np.cos(2 * w)) / (2 * np.pi * i0(1))


TWO_MODES = sf.Kernel.from_displacement(lambda d: -4 * np.cos(d) - 4 * np.cos(2 * d))


@pytest.mark.parametrize(
    ("flow", "method"),
    [
        (kuramoto(2.01), sf.Spectral()),
        (kuramoto(diffusion=0), sf.Spectral()),
        (sf.KernelFlow(0.00525 * TWO_MODES - 1000 * ATTRACTION, diffusion=0.01), sf.Spectral()),
        (kuramoto(diffusion=0), sf.Particles(2)),
        (sf.KernelFlow(TWO_MODES, None, two_bumps, diffusion=1), sf.Spectral()),
        (sf.KernelFlow(-99 * sf.GaussianKernel(1), domain=DOMAINS[2], diffusion=1), sf.Spectral()),
    ],
    ids=repr,
)
def test_an_unstable_rest_is_not_a_steady_state(flow, method):
    with pytest.warns(RuntimeWarning, match="unstable.*perturbed"):
        run = sf.solve(flow, method, 4, until_steady=1e-5)
    assert (run.stats["stopped"], run.t[-1]) == (None, 4)


@pytest.mark.parametrize(
    ("flow", "method"),
    [
        (kuramoto(1.99), sf.Spectral()),
        (kuramoto(start=von_mises(1), diffusion=0), sf.Particles(40, seed=0)),
        (full_flow(2, diffusion=0.3, birth_death=1), sf.Spectral()),
        (full_flow(1, diffusion=0.3, reaction=1), sf.Spectral()),
    ],
    ids=repr,
)
def test_a_stable_rest_is_one(flow, method):
    run = sf.solve(flow, method, 1e4, until_steady=True)
    assert (run.stats["stopped"], run[-1].dissipation < 1e-12) == ("steady", True)
    unbroken = sf.solve(flow, method, run.t[-1], save_at=run.t)
    assert_array_equal(run.energy, unbroken.energy)


@pytest.mark.parametrize("unit", [1e-8, 1e3])
def test_a_steady_state_does_not_depend_on_the_unit_of_time(unit):
    flow = kuramoto(3 * unit, diffusion=unit).perturbed()
    run = sf.solve(flow, sf.Spectral(), 1e3 / unit, until_steady=True)
    assert run.stats["stopped"] == "steady"
    assert run[-1].order_parameter() == pytest.approx(0.72415872, abs=1e-7)


def test_a_slow_escape_ends_at_the_stable_state():
    run = sf.solve(kuramoto(2.01).perturbed(), sf.Spectral(), 1e4, until_steady=1e-4)
    assert (run.stats["stopped"], run[-1].order_parameter() > 0.05) == ("steady", True)


@pytest.mark.parametrize("dim", [1, 2])
def test_ornstein_uhlenbeck_on_a_wide_box(dim):
    def normal(x, centre, variance):
        squares = np.sum((x.reshape(len(x), -1) - centre) ** 2, axis=1)
        return np.exp(-squares / (2 * variance)) / (2 * np.pi * variance) ** (dim / 2)

    box = sf.Torus(dim, 12)
    flow = sf.KernelFlow(
        None,
        initial=lambda x: normal(x, 6.5, 0.25),
        domain=box,
        potential=lambda x: np.sum((x.reshape(len(x), -1) - 6) ** 2, axis=1) / 2,
        diffusion=0.4,
    )
    run, x = sf.solve(flow, sf.Spectral(), 0.5, rtol=1e-7, save_at=[0.499, 0.5]), box.grid(40)
    exact = normal(x, 6 + 0.5 * np.exp(-0.5), 0.4 - 0.15 * np.exp(-1))
    assert_allclose(run[-1].density(x), exact, atol=1e-8)
    assert -1000 * np.diff(run.energy)[0] == pytest.approx(run.dissipation.mean(), rel=1e-5)


def test_a_kink_that_holds_mass_is_not_taken_for_resolved():
    flow = sf.KernelFlow(None, potential=lambda w: np.abs(w - np.pi), diffusion=1)
    with pytest.raises(sf.SolveError, match="too sharp"):
        sf.solve(flow, sf.Spectral(), 1, dt=0.1)
    end = sf.solve(flow, sf.Spectral(1001), 30, dt=0.1)[-1]
    assert end.density(2.0) == pytest.approx(np.exp(2 - np.pi) / (2 - 2 * np.exp(-np.pi)), 1e-4)


def test_what_cannot_come_to_rest_says_so():
    with pytest.raises(ValueError, match="never come to rest"):
        sf.solve(kuramoto(), SOME, 1, dt=0.1, until_steady=True)
    with pytest.raises(ValueError, match="for a KernelFlow"):
        sf.solve(network(), SOME, 1, until_steady=True)
