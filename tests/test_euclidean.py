"""Flows between point clouds, against dense NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, hyp1f1, kv

import spectralflow as sf
from spectralflow.euclidean import sums
from spectralflow_kernels.radial import Gaussian

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 2)), RANDOM.normal(1, 0.5, (41, 2))
GAUSSIAN = sf.GaussianKernel(1.0)


def multiquadric(r):
    return (1 + r * r) ** -0.5


def multiquadric_slope(r):
    return -r * (1 + r * r) ** -1.5


def bell(r):
    return np.exp(-r * r / 2)


# name: the kernel, K(r) and K′(r)
KERNELS = {
    "gaussian": (GAUSSIAN, bell, lambda r: -r * bell(r)),
    "energy": (sf.EnergyKernel(), np.negative, lambda r: -np.ones_like(r)),
    "radial": (
        sf.Kernel.radial(multiquadric, multiquadric_slope),
        multiquadric,
        multiquadric_slope,
    ),
    "sum": (
        2 * GAUSSIAN + sf.EnergyKernel(),
        lambda r: 2 * bell(r) - r,
        lambda r: -2 * r * bell(r) - 1,
    ),
}


def between(kernel, x=X, y=Y, weights=None, **options):
    target, domain = None if y is None else sf.Samples(y), sf.Euclidean(np.shape(x)[1])
    return sf.KernelFlow(kernel, target, sf.Samples(x, weights), domain=domain, **options)


def dense(name, x, sources, weights):
    gaps = x[:, None] - sources
    r = np.linalg.norm(gaps, axis=2)
    slopes = np.where(r > 0, KERNELS[name][2](r) / np.where(r > 0, r, 1), 0)
    return KERNELS[name][1](r) @ weights, np.einsum("ij,j,ijc->ic", slopes, weights, gaps)


@pytest.mark.parametrize("name", KERNELS)
@given(st.sampled_from([1, 2, 3, 7, 13, 16]), st.integers(1, 120), st.integers(1, 220))
def test_one_step_against_the_dense_sums(name, dim, m, n):
    rng = np.random.default_rng([dim, m, n])
    x, y, weights = rng.normal(size=(m, dim)), rng.normal(size=(n, dim)), rng.dirichlet([9] * m)
    x[-1], y[-1] = x[0], x[0]
    flow = between(KERNELS[name][0], x, y, weights, reaction=0.5, birth_death=2)
    first, last = sf.solve(flow, sf.Particles(), 1e-3, dt=1e-3, stepper="euler", save_at=[0, 1e-3])
    signed, everyone = np.append(weights, np.full(n, -1 / n)), np.concatenate([x, y])
    mu, slopes = dense(name, x, everyone, signed)
    assert_allclose((last.particles - first.particles).reshape(m, dim), -1e-3 * slopes, atol=1e-13)
    growth = -0.5 * mu - 2 * (mu - weights @ mu)
    assert_allclose(last.weights / weights - 1, 1e-3 * growth, atol=1e-13)
    assert first.risk == pytest.approx(
        signed @ dense(name, everyone, everyone, signed)[0] / 2, abs=1e-11
    )
    assert_allclose(first.function(y), dense(name, y, x, weights)[0], atol=1e-11)


@pytest.mark.parametrize("kernel", [GAUSSIAN, 2 * sf.EnergyKernel(), GAUSSIAN + sf.EnergyKernel()])
@given(st.sampled_from([1, 2, 17]), st.integers(1, 70), st.integers(1, 70))
def test_small_clouds_move_as_they_would_under_a_flat_potential(kernel, dim, m, n):
    """The first are compiled whole, and the second stepped from Python."""
    rng = np.random.default_rng([dim, m, n])
    x, y = rng.normal(0, 0.5, (m, dim)) + 100, rng.normal(0, 0.5, (n, dim)) + 100
    runs = [
        sf.solve(between(kernel, x, y, potential=potential), sf.Particles(), 0.03, dt=0.01)
        for potential in (None, (lambda w: 0.0, np.zeros_like))
    ]
    assert_array_equal(runs[0].particles, runs[1].particles)


@given(st.sampled_from([16, 21]), st.integers(1, 150), st.sampled_from([0, 1, 1e6]))
def test_gaussian_sums_in_many_dimensions_keep_their_accuracy_off_the_origin(dim, m, shift):
    rng = np.random.default_rng([dim, m])
    x, y, weights = rng.normal(0, 0.4, (m, dim)), rng.normal(0, 0.4, (99, dim)), rng.random(99)
    x[m // 2 :] += shift
    y[60:] += shift
    found = sums.pair_sums(Gaussian(-1.0), x, y, weights, y[:, :0])[:, 0]
    assert_allclose(found, bell(np.linalg.norm(x[:, None] - y, axis=2)) @ weights, 2e-14)


@given(st.sampled_from([1, 3, 9, 17]), st.integers(1, 500), st.integers(0, 17))
def test_a_cloud_acts_on_itself_by_symmetry(dim, m, columns):
    rng = np.random.default_rng([dim, m])
    x, weights, carried = rng.normal(size=(m, dim)), rng.random(m), rng.random((m, columns))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sums, "_WORTH_SYMMETRY", 0)
        patch.setattr(sums, "_BLOCK_SECONDS", 1e-6)
        found = sums.pair_sums(Gaussian(-1.0), x, x, weights, carried)
    matrix = bell(np.linalg.norm(x[:, None] - x, axis=2)) * weights
    assert_allclose(found, matrix @ np.column_stack([np.ones(m), -np.ones(m), -carried]), 1e-13)


@pytest.mark.parametrize("dim", [1, 2, 10, 300])
def test_smoothed_kernels_against_closed_forms(dim):
    r, h, origin = np.array([0, 1e-4, 0.1, 1, 50, 1e6]), 0.3, np.zeros((1, dim))
    x = np.outer(r, np.eye(dim)[0])
    size = h * 2**0.5 * np.exp(gammaln((dim + 1) / 2) - gammaln(dim / 2))
    gaussian = (1 + h * h) ** (-dim / 2) * np.exp(-(r**2) / (2 + 2 * h * h))
    for kernel, expected in [
        (GAUSSIAN, gaussian),
        (sf.Kernel.radial(*KERNELS["gaussian"][1:]), gaussian),
        (sf.EnergyKernel(), -size * hyp1f1(-0.5, dim / 2, -(r**2) / (2 * h * h))),
    ]:
        state = sf.solve(between(kernel, origin, None), sf.SmoothedParticles(smoothing=h), 0)[0]
        assert_allclose(state.function(x), expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("method", [sf.Particles(), sf.SmoothedParticles(smoothing=0.3)], ids=repr)
@pytest.mark.parametrize("name", KERNELS)
def test_the_energy_falls_by_the_dissipation(name, method):
    flow = between(
        KERNELS[name][0], potential=lambda x: np.sum(x**4, axis=1) / 9, reaction=0.3, birth_death=1
    )
    run = sf.solve(flow, method, 2e-4, dt=1e-4, save_at=[0, 1e-4, 2e-4])
    assert (run.energy[0] - run.energy[2]) / 2e-4 == pytest.approx(run[1].dissipation, rel=1e-5)


def test_a_potential_with_or_without_its_gradient():
    def bowl(x):
        return np.sum(x * x, axis=1) / 2

    for potential in bowl, (bowl, lambda x: x):
        run = sf.solve(between(None, y=None, potential=potential), sf.Particles(), 2)
        assert_allclose(run[-1].particles, X * np.exp(-2), atol=1e-9)
    settled = sf.solve(between(GAUSSIAN, potential=bowl), sf.Particles(), 1e4, until_steady=1e-6)
    assert settled.stats["stopped"] == "steady"


def test_langevin_particles_reach_the_gibbs_variance():
    flow = between(
        None, np.zeros((20_000, 3)), None, potential=lambda x: np.sum(x * x, axis=1), diffusion=0.5
    )
    end = sf.solve(flow, sf.Particles(), 3, dt=0.01, save_at=[3])[0]
    assert_allclose(end.particles.var(axis=0), 0.25, rtol=0.05)
    with pytest.raises(sf.SolveError, match=r"dt=1\.5 is too large"):
        sf.solve(flow, sf.Particles(), 30, dt=1.5)


def test_birth_death_with_entropy_moves_mass_between_wells():
    def wells(x):
        return np.minimum(8 * (x - 3) ** 2, 8 * (x + 3) ** 2 + 1)

    start = RANDOM.normal(size=(600, 1)) / 4 + np.resize([[3], [-3]], (600, 1))
    flow = between(None, start, None, potential=wells, diffusion=1, birth_death=3)
    end = sf.solve(flow, sf.SmoothedParticles(smoothing=0.1), 1.5, dt=0.005, save_at=[1.5])[0]
    assert end.weights[end.particles > 0].sum() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.05)


def test_the_density_and_entropy_of_one_gaussian():
    flow = between(GAUSSIAN, [[1, 2, 3]], None, diffusion=2)
    state = sf.solve(flow, sf.SmoothedParticles(smoothing=0.5), 0, dt=1)[0]
    assert state.density([1, 2, 4]) == pytest.approx(np.exp(-2) / (np.pi / 2) ** 1.5)
    assert state.entropy == pytest.approx(-1.5 * np.log(np.pi * np.e / 2))
    assert state.energy == pytest.approx(1.5**-1.5 / 2 + 2 * state.entropy)


@pytest.mark.parametrize("name", KERNELS)
def test_far_from_the_origin_nothing_changes(name):
    near, far = (
        sf.solve(between(KERNELS[name][0], X + shift, Y + shift), sf.Particles(), 1, dt=0.05)
        for shift in (0, 1e8)
    )
    assert_allclose(far.particles - 1e8, near.particles, atol=1e-5)
    assert_allclose(far.risk, near.risk, atol=1e-7)
    same = sf.solve(between(KERNELS[name][0], X + 1e8, X[::-1] + 1e8), sf.Particles(), 0, dt=1)
    assert 0 <= same.risk[0] < 1e-15


def test_a_singular_kernel_leaves_out_a_particles_own_term():
    coulomb = sf.Kernel.radial(lambda r: -np.log(r), lambda r: -1 / r)
    run = sf.solve(between(coulomb, [[0, 0], [0, 1]], None), sf.Particles(), 4)
    assert np.ptp(run[-1].particles) == pytest.approx(3, rel=1e-8)  # r² = 1 + 2t


def test_a_kernel_that_oscillates_too_fast_is_not_guessed():
    waves = sf.Kernel.radial(np.cos, lambda r: -np.sin(r))
    near = sf.solve(between(waves, [[0.0]], None), sf.Particles(), 0)[0]
    assert near.function(20.0) == pytest.approx(np.cos(20), abs=1e-7)
    with pytest.raises(sf.SolveError, match="not finite"):
        sf.solve(between(waves, [[0.0], [1e4]], None), sf.Particles(), 1)


def test_a_kinked_potential_asks_for_a_step_and_then_runs():
    flow = between(GAUSSIAN, X[:, :1], None, potential=(np.abs, np.sign))
    with pytest.raises(sf.SolveError, match=r"stalled.*a fixed dt"):
        sf.solve(flow, sf.Particles(), 10)
    assert np.abs(sf.solve(flow, sf.Particles(), 10, dt=0.01)[-1].particles).max() < 0.02


def test_a_removable_singularity_takes_its_limit():
    kernel = sf.Kernel.radial(lambda r: r * kv(1, r), lambda r: -r * kv(0, r))
    assert sf.solve(between(kernel, [[0.0]], None), sf.Particles(), 0).risk == pytest.approx(0.5)


def test_sparse_particles_do_not_guess_their_entropy():
    flow = between(None, RANDOM.normal(size=(200, 10)), None, diffusion=1, birth_death=1)
    for sparse in flow, sf.KernelFlow(None, domain=sf.Torus(2), diffusion=1, birth_death=1):
        with pytest.raises(sf.SolveError, match="overlap too little"):
            sf.solve(sparse, sf.SmoothedParticles(200, smoothing=0.1), 1, dt=0.01)


def test_memory_is_linear_in_the_points():
    flow = between(GAUSSIAN, RANDOM.normal(size=(10_000, 2)), None)
    sf.solve(between(GAUSSIAN), sf.Particles(), 1, dt=1, stepper="euler")
    tracemalloc.start()
    sf.solve(flow, sf.Particles(), 1, dt=1, stepper="euler", save_at=[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000 * 100


def test_inputs_as_users_have_them_and_continuation():
    clean = sf.solve(between(GAUSSIAN), sf.Particles(), 2, dt=0.25, save_at=[1, 2])
    messy = between(GAUSSIAN, pd.DataFrame(X), np.asfortranarray(Y).tolist())
    assert_array_equal(
        sf.solve(messy, sf.Particles(30), 2, dt=0.25)[-1].particles, clean[-1].particles
    )
    rest = sf.solve(
        sf.KernelFlow(GAUSSIAN, sf.Samples(Y), clean[0], domain=sf.Euclidean(2)),
        sf.Particles(),
        1,
        dt=0.25,
    )
    assert_allclose(rest[-1].particles, clean[-1].particles, atol=1e-14)
    drawn = sf.solve(between(GAUSSIAN), sf.Particles(99, seed=1), 0)[0].particles
    assert np.isin(drawn, X).all()


def test_comparing_clouds():
    for x, exact in (X, np.nan), (X[:, :1], 3):
        shift = np.array([3, 4])[: x.shape[1]]
        found = sf.compare(
            *(sf.solve(between(GAUSSIAN, z, None), sf.Particles(), 0) for z in (x, x + shift))
        )
        assert_allclose([found.wasserstein, found.marginals], [[exact], [np.linalg.norm(shift)]])


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_plots_and_frequencies(dim, tmp_path):
    flow = between(GAUSSIAN, *RANDOM.normal(size=(2, 50, dim)))
    run = sf.solve(flow, sf.SmoothedParticles(smoothing=0.3), 1, save_at=[0, 1])
    assert sf.plot.particles(run, over=run)
    assert sf.frequency.filtering(run).error.shape == (2, 2)
    drawn = sf.plot.density(run)[0]
    if dim > 1:
        left, right, low, high = drawn.get_extent()
        assert drawn.get_array().mean() * (right - left) * (high - low) == pytest.approx(1, 1e-3)
        sf.plot.animate(run).save(tmp_path / "cloud.gif", writer="pillow", dpi=30)
    if dim < 3:
        assert sf.plot.function(run)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.solve(between(GAUSSIAN), sf.Spectral(), 1), "needs a Torus.*use Particles"),
        (lambda: sf.solve(between(sf.EnergyKernel()), sf.Particles(), 1), r"such as dt=0\.0"),
        (lambda: sf.solve(between(GAUSSIAN), sf.Particles(9), 1), "30 points, not 9"),
        (lambda: sf.solve(between(GAUSSIAN), sf.Particles(10**12, seed=0), 1), "GB of memory"),
        (lambda: between(sf.GaussianFeature(1)), "is for a Torus"),
        (lambda: between(sf.Kernel.radial(bell, bell)), "derivative does not match"),
        (lambda: between(GAUSSIAN, y=Y[:, 0]), r"target must have shape \(n, 2\)"),
        (lambda: between(GAUSSIAN, weights=np.ones(30)), "mass 1"),
        (lambda: between(GAUSSIAN, potential=lambda x: x), "potential must return shape"),
        (lambda: between(GAUSSIAN, potential=lambda x: np.log(x[:, 0])), "must be finite"),
        (lambda: between(None, potential=(lambda x: x[:, 0], lambda x: x)), "does not match"),
        (lambda: between(GAUSSIAN).decay_rates(1), "needs a Torus"),
        (lambda: sf.KernelFlow(GAUSSIAN, domain=sf.Euclidean(2)), "initial must be sf.Samples"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("name", KERNELS)
def test_a_step_that_is_too_long_fails(name):
    with pytest.raises(sf.SolveError, match="dt=300 is too large"):
        sf.solve(between(KERNELS[name][0]), sf.Particles(), 3e4, dt=300)
