"""The spectral method on tori of any dimension and size, with every term."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import i0

import spectralflow as sf
from spectralflow.terms import Terms
from spectralflow.torus import grid_rows, lifting, spectra, spectral_system, sums
from spectralflow_kernels import lifts
from torus_twins import ALL_TERMS, DOMAINS, bumpy, dense_solution, full_flow, probes, wave

PLANE, GAUSSIAN = DOMAINS[2], sf.GaussianKernel(1.2)
MODES = {1: (26,), 2: (12, 19), 3: (7, 9, 10)}


@pytest.fixture(params=[("banded", 1), ("banded", 3), ("fft", 1), ("fft", 2)], ids=str)
def path(request, monkeypatch):
    kind, threads = request.param
    monkeypatch.setattr(spectral_system, "prefers_band", lambda *_: kind == "banded")
    monkeypatch.setattr(spectral_system, "TAIL_LIMIT", 0.5)  # the twin needs few modes
    monkeypatch.setattr(lifting, "available", lambda: threads)
    monkeypatch.setattr(lifting, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(grid_rows, "_BLOCK_POINTS", 200)


@pytest.mark.parametrize("terms", ALL_TERMS, ids=str)
@pytest.mark.parametrize("dim", DOMAINS)
def test_against_a_dense_galerkin_solver(dim, terms, path):
    def multiplier(k):
        return DOMAINS[dim].volume / (3 + np.sum(k.reshape(len(k), -1) ** 2, axis=1))

    flow = full_flow(dim, sf.Kernel.from_multiplier(multiplier), **terms)
    state = sf.solve(flow, sf.Spectral(MODES[dim]), 0.2, rtol=1e-11, atol=1e-15, save_at=[0.2])[0]
    lasts, x = [(count - 1) // 2 for count in MODES[dim]], probes(DOMAINS[dim])
    has_logarithm = "diffusion" in terms and len(terms) > 1  # which both sides alias
    expected = dense_solution(dim, lasts, multiplier, 0.2, **terms)(x)
    assert_allclose(state.density(x), expected, 1e-6 if has_logarithm else 1e-10)
    if "reaction" not in terms:
        assert state.mass == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("terms", ALL_TERMS, ids=str)
@pytest.mark.parametrize("dim", [1, 2])
def test_the_energy_falls_by_the_dissipation(dim, terms):
    run = sf.solve(full_flow(dim, **terms), sf.Spectral(), 0.501, save_at=[0.499, 0.5, 0.501])
    assert (run.energy[0] - run.energy[2]) / 0.002 == pytest.approx(run[1].dissipation, rel=1e-5)


@pytest.mark.parametrize("axis", range(3))
def test_a_flow_along_one_axis_is_the_circles_and_refines_only_there(axis):
    def flow(domain, along):
        def start(x):
            return (1 + 0.5 * np.cos(2 * np.pi * along(x) / 5)) / domain.volume

        kernel = sf.Kernel.from_displacement(lambda d: -np.cos(2 * np.pi * along(d) / 5))
        return sf.KernelFlow(kernel, None, start, domain=domain, diffusion=0.05, birth_death=0.3)

    box = sf.Torus(3, np.roll([5, 2, 3], axis))
    thick = sf.solve(flow(box, lambda x: x[:, axis]), sf.Spectral(), 3, rtol=1e-7)
    thin = sf.solve(flow(DOMAINS[1], lambda x: x), sf.Spectral(), 3)
    x = probes(box)
    assert_allclose(6 * thick.density(x), thin.density(x[:, axis]), atol=1e-6)
    modes = np.roll(thick.stats["modes"], -axis)
    assert modes[0] > modes[1] == modes[2] == 17


@pytest.mark.parametrize("dim", DOMAINS)
def test_each_form_of_the_gaussian_kernel(dim):
    domain, images = DOMAINS[dim], np.arange(-2, 3)

    def periodised(d):
        shifted = d.reshape(len(d), -1, 1) + np.outer(domain.lengths, images)
        return np.exp(-(shifted**2) / (2 * 1.2**2)).sum(axis=2).prod(axis=1)

    def multiplier(k):
        squares = np.sum(k.reshape(len(k), -1) ** 2, axis=1)
        return (2 * np.pi * 1.2**2) ** (dim / 2) * np.exp(-(1.2**2) * squares / 2)

    kernels = [
        GAUSSIAN,
        sf.Kernel.from_displacement(periodised),
        sf.Kernel.from_multiplier(multiplier),
        domain.volume / (np.pi * 1.2**2 / 2) ** (dim / 2) * sf.GaussianFeature(1.2),
    ]
    x, one = probes(domain), sf.Samples(np.zeros((1, dim)))
    for kernel in kernels:
        found = sf.KernelFlow(kernel, one, domain=domain).target_function(x)
        assert_allclose(
            found,
            periodised((x + domain.lengths / 2) % domain.lengths - domain.lengths / 2),
            atol=1e-12,
        )


def test_a_radial_kernel_on_a_torus_uses_the_nearest_image():
    kernel = sf.Kernel.radial(lambda r: np.exp(-8 * r * r), lambda r: -16 * r * np.exp(-8 * r * r))
    rates = [
        sf.KernelFlow(k, domain=PLANE).decay_rates([3, -2])
        for k in (kernel, sf.GaussianKernel(0.25))
    ]
    assert rates[0] == pytest.approx(rates[1], rel=1e-12)
    assert_allclose(
        sf.KernelFlow(sf.EnergyKernel()).decay_rates([1, 2, 3]),
        [2 / np.pi, 0, 2 / np.pi],
        atol=1e-9,
    )


@pytest.mark.parametrize("shape", [(5, 7), (12, 18), (6, 9)])
def test_values_on_a_grid_are_the_function(shape):
    values = bumpy(PLANE)(PLANE.grid(shape)).reshape(shape)
    for given_values in values, values.tolist(), np.asfortranarray(values):
        flow = sf.KernelFlow(GAUSSIAN, given_values, domain=PLANE)
        assert_allclose(flow.target_density(probes(PLANE)), bumpy(PLANE)(probes(PLANE)), 1e-13)


def test_rough_values_and_functions_keep_their_low_modes():
    square, values = sf.Torus(2, 4), np.zeros((64, 64))
    values[16:48, 16:48] = 1 / 4
    for target, centre in (
        (values, 2 - 1 / 32),
        (lambda x: np.all((x >= 1) & (x < 3), axis=1) / 4, 2),
    ):
        flow = sf.KernelFlow(
            sf.Kernel.from_displacement(wave(square, (0, 1, 1))), target, domain=square
        )
        assert flow.target_function([centre] * 2) == pytest.approx((2 / np.pi) ** 2, rel=2e-3)
        assert sf.solve(flow, sf.Spectral(), 0.1).risk[-1] > 0


def test_the_diagnostics_of_a_known_density():
    def start(x):
        return np.exp(np.cos(2 * np.pi * x[:, 0] / 5 - 1)) / (35 * i0(1))

    flow = sf.KernelFlow(GAUSSIAN, bumpy(PLANE), start, domain=PLANE)
    state, x = sf.solve(flow, sf.Spectral(), 0)[0], PLANE.grid(50)
    rho, target = start(x), bumpy(PLANE)(x)
    assert_allclose(
        [state.mass, state.min_density, state.l2_norm, state.entropy, state.relative_entropy],
        [
            1,
            np.exp(-1) / (35 * i0(1)),
            np.sqrt(35 * np.mean(rho**2)),
            35 * np.mean(rho * np.log(rho)),
            35 * np.mean(rho * np.log(rho / target)),
        ],
        rtol=1e-5,
    )
    k = np.array([[1, 0], [-2, 0], [0, 0], [1, -1]])
    waves = np.exp(-2j * np.pi * (k / PLANE.lengths) @ x.T)
    assert_allclose(state.coefficients(k), waves @ rho / len(x), atol=1e-12)
    assert state.order_parameter([1, 0]) == pytest.approx(0.4463899659)
    gap = state.function(x) - flow.target_function(x)
    assert state.risk == pytest.approx(35 * np.mean(gap * (rho - target)) / 2)
    assert_allclose(state.frequency_error(k), np.abs(waves @ gap) / len(x), atol=1e-12)


@given(st.lists(st.integers(0, 5), min_size=2, max_size=3), st.integers(1, 40))
def test_scattered_sums_against_the_direct_ones(bands, n):
    rng, bands = np.random.default_rng(n), tuple(bands)
    points, weights = rng.normal(0, 9, (n, len(bands))), rng.random(n)
    k = np.stack(np.broadcast_arrays(*spectra.wavenumbers(bands)), axis=-1)
    box = sums.fourier_sums(points, weights, bands)
    assert_allclose(
        box, np.exp(-1j * k @ points.T) @ weights / (2 * np.pi) ** len(bands), atol=1e-13
    )
    terms = (box * (1 + (k[..., -1] > 0))).ravel() @ np.exp(
        1j * k.reshape(-1, len(bands)) @ points.T
    )
    assert_allclose(sums.sum_series(box, points), terms.real, atol=1e-11)


def test_data_on_a_plane_descends_as_particles_do():
    x = probes(PLANE, 40)
    data = sf.Data(x, 0.2 + 0.1 * wave(PLANE, (0, 1, 1))(x))
    flow = sf.KernelFlow(sf.GaussianFeature(1.5), data, domain=PLANE, birth_death=1)
    grid, cloud = (
        sf.solve(flow, m, 10, save_at=[0, 10]) for m in (sf.Spectral(), sf.Particles(1500))
    )
    assert grid.risk[-1] < 0.8 * grid.risk[0]
    assert grid.risk[-1] == pytest.approx(np.mean((grid[-1].function(x) - data.y) ** 2) / 2)
    assert sf.compare(grid, cloud).function.max() < 1e-8


def test_samples_as_a_target_wrap_and_states_continue():
    points = probes(PLANE)
    runs = [
        sf.solve(
            sf.KernelFlow(GAUSSIAN, sf.Samples(x), domain=PLANE), sf.Spectral(), 2, save_at=[1, 2]
        )
        for x in (points, points % PLANE.lengths)
    ]
    assert sf.compare(*runs).function.max() < 1e-13
    rest = sf.KernelFlow(GAUSSIAN, sf.Samples(points), runs[0][0], domain=PLANE)
    assert sf.compare(sf.solve(rest, sf.Spectral(), 1)[-1], runs[0][-1]).function < 1e-9
    assert sf.KernelFlow(GAUSSIAN, initial=runs[0][0]).domain == PLANE


def test_marginal_distances():
    def at(*points):
        flow = sf.KernelFlow(GAUSSIAN, None, sf.Samples(points), domain=PLANE)
        return sf.solve(flow, sf.Particles(), 0)

    found = sf.compare(at([0.5, 1]), at([4.5, 3]))
    assert_allclose([found.marginals, found.wasserstein], [[np.hypot(1, 2)], [np.nan]])
    assert "nan" not in repr(found)
    uniform = sf.solve(sf.KernelFlow(GAUSSIAN, domain=PLANE), sf.Spectral(), 0)
    assert_allclose(sf.compare(uniform, at([1, 1])).marginals, np.hypot(5, 7) / 12**0.5)


def test_frequencies_on_a_plane_are_lengths_of_wave_vectors():
    flow = sf.KernelFlow(sf.GaussianFeature(1), bumpy(PLANE, 1e-4), domain=PLANE)
    periods = np.array([[-1, 1], [1, 2]])
    for method in sf.Spectral(), sf.Particles(900):
        errors = sf.frequency.spectrum(sf.solve(flow, method, 3000))
        assert_allclose(errors.k, np.linalg.norm(2 * np.pi * periods / PLANE.lengths, axis=1))
        expected = np.exp(-np.outer(errors.t, flow.decay_rates(periods)))
        assert_allclose(errors.predicted, expected, atol=1e-7)
        assert_allclose(errors.error, expected, atol=1e-4)
    diffusing = sf.solve(full_flow(2, diffusion=0.1), sf.Spectral(), 1)
    assert sf.frequency.spectrum(diffusing).predicted is None
    assert sf.frequency.filtering(diffusing).predicted is None


@pytest.mark.parametrize("dim", DOMAINS)
def test_plots_show_the_values_in_place(dim):
    domain, flow = DOMAINS[dim], full_flow(dim)
    grid, cloud = (
        sf.solve(flow, m, 0.1, save_at=[0, 0.1]) for m in (sf.Spectral(), sf.Particles(99))
    )
    assert sf.plot.particles(cloud, over=grid)[0].axes.get_xlim() == (0, domain.lengths[0])
    for member in "density", "function":
        drawn = getattr(sf.plot, member)(grid, t=0.1)[0]
        if dim == 1:
            assert_array_equal(drawn.get_ydata(), getattr(grid[-1], member)(drawn.get_xdata()))
            continue
        image = drawn.get_array()
        place = domain.lengths[:2] * (np.array([30, 7]) + 0.5) / image.shape[::-1]
        column = [[*place, z][:dim] for z in np.arange(40) / 8]
        depth = 5 if dim == 3 and member == "density" else 1
        assert image[7, 30] == pytest.approx(depth * getattr(grid[-1], member)(column).mean())


def test_an_animation_has_a_frame_for_each_time(tmp_path):
    from PIL import Image

    flow, times = full_flow(2), [0, 0.5, 1]
    grid, cloud = (sf.solve(flow, m, 1, save_at=times) for m in (sf.Spectral(), sf.Particles(99)))
    for shown in [grid], [cloud, grid]:
        sf.plot.animate(*shown).save(tmp_path / "flow.gif", writer="pillow", dpi=30)
        with Image.open(tmp_path / "flow.gif") as film:
            assert film.n_frames == 3


def on_plane(*arguments, **options):
    return sf.KernelFlow(*arguments, domain=PLANE, **options)


COULOMB = sf.Kernel.from_multiplier(lambda k: 1 / np.sum(k**2, axis=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.Torus(4), r"up to 3 dimensions.*Euclidean\(4\)"),
        (lambda: sf.Torus(2, [1, 2, 3]), "one number or 2"),
        (lambda: sf.Torus(2, [1, 0]), "length must be greater than 0"),
        (lambda: on_plane(GAUSSIAN, diffusion=-1), "ill-posed.*attracting kernel"),
        (lambda: on_plane(GAUSSIAN, birth_death=np.nan), "birth_death must be finite"),
        (lambda: on_plane(sf.Kernel.from_displacement(wave(PLANE, (0, 1, 1), 1))), "must be even"),
        (lambda: on_plane(sf.Kernel.from_multiplier(lambda k: np.exp(k[:, 0] / 99))), "be even"),
        (lambda: on_plane(sf.Kernel.from_displacement(np.cos)), r"must return shape \(1000,\)"),
        (lambda: on_plane(sf.RidgeFeature("relu")), "for the circle"),
        (lambda: on_plane(None, potential=lambda x: x[:, 1] ** 2), "potential must be periodic"),
        (lambda: on_plane(None, potential=3), "potential must be a function"),
        (lambda: on_plane(GAUSSIAN, lambda x: 1.0), "mass 1 unless reaction is on, not 35"),
        (lambda: on_plane(GAUSSIAN, bumpy(PLANE, 2)), r"negative.*at w = \("),
        (lambda: on_plane(GAUSSIAN, np.ones(9)), "for points, use sf.Samples"),
        (lambda: on_plane(GAUSSIAN, sf.Samples([1, 2, 3])), r"shape \(n, 2\)"),
        (lambda: on_plane(None, sf.solve(full_flow(1), sf.Spectral(), 0)[0]), "state of Torus.1"),
        (lambda: on_plane(GAUSSIAN).decay_rates([1, 2, 3]), r"k must have shape \(n, 2\)"),
        (lambda: sf.solve(on_plane(GAUSSIAN), sf.Spectral([9, 9, 9]), 1), "one number or 2"),
        (lambda: sf.solve(full_flow(3), sf.Spectral(10**6), 1), "GB of memory"),
        (lambda: sf.solve(on_plane(COULOMB), sf.Spectral(1027), 1), "at most 1,025"),
        (lambda: sf.solve(on_plane(COULOMB), sf.Particles(9), 1), "SmoothedParticles"),
        (lambda: sf.solve(on_plane(GAUSSIAN), sf.Particles(9), 1, stepper="etdrk4"), "Spectral"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("dim", [2, 3])
def test_instability_and_collapse_are_errors(dim):
    with pytest.raises(sf.SolveError, match="dt"):
        sf.solve(full_flow(dim), sf.Spectral(33), 1000, dt=50)
    collapsing = full_flow(dim, -DOMAINS[dim].volume * GAUSSIAN)
    with pytest.raises(sf.SolveError, match="not resolved by 21 modes"):
        sf.solve(collapsing, sf.Spectral(21), 100)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 18, 32, 60, 150])
@pytest.mark.parametrize(("band", "last"), [(0, 0), (4, 3), (11, 6)])
def test_column_transforms_against_their_matrices(size, band, last):
    """The smaller grids alias."""
    k, axis = np.arange(-band, band + 1), lifting._axis(size)
    lift = lifting._lift((band, last), [1, size], fields=1)
    rows = lifting._convolution(last, 0, PLANE, Terms(0, 0, 0), (0, 0))
    share = lifts.Share(lifting._axis(1), axis, lift, lift, lift, rows)
    box = np.random.default_rng(size).normal(size=len(k) * lift.length)
    back = np.empty_like(box)
    lifts.lifted_products(share, lifts.MIDDLE_UP + lifts.MIDDLE_DOWN, (0, 1), box, box, back)
    waves = np.exp(2j * np.pi / size * np.outer(axis.points, k))
    values = waves @ box.view(complex).reshape(len(k), -1)
    assert_allclose(lift.rows[0].view(complex)[:, : last + 1], values, atol=1e-12)
    assert_allclose(back.view(complex), (waves.conj().T @ values).ravel(), atol=1e-10)
