"""Ground states, against grids, quadrature and exact values."""

import pickle

import numpy as np
import pytest
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal

import spectralflow as sf
from spectralflow.ground.exponent import Exponent, Moves
from spectralflow.threads import at_most

TANH = sf.TwoLayer("tanh")
TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])


def quartic(x):
    return x**4


def train(objective, *, model=TANH, t_end=20, method=None, **options):
    options = {"dt": 0.02, "stepper": "adam", "save_at": [0, t_end]} | options
    return sf.solve(sf.NetworkFlow(model, objective), method or sf.Particles(32), t_end, **options)


def on_grid(potential, low, high, c=1.0):
    x, h = np.linspace(low, high, 6001, retstep=True)
    bands = 2 * c / h**2 + potential(x), np.full(len(x) - 1, -c / h**2)
    energies, waves = eigh_tridiagonal(*bands, select="i", select_range=(0, 0))
    return energies[0], x, np.abs(waves[:, 0]) / h**0.5


@pytest.mark.parametrize(
    ("potential", "low", "high", "c"),
    [
        (lambda x: (x - 300) ** 4 - 50, 295, 305, 1),
        (lambda x: 1e18 * x**4, -5e-3, 5e-3, 1),
        (lambda x: 1e-30 * x**4, -5e5, 5e5, 1),
        (lambda x: abs(x - 40), 36, 44, 0.01),
        (lambda x: (x * x - 1) ** 2, -5, 5, 1),
        (lambda x: ((x - 7) ** 2 - 6) ** 2, 1, 13, 1),
        (lambda x: (x * x - 4) ** 2 + 0.5 * x, -6, 6, 1),
        (lambda x: np.minimum(9 * x * x, (x - 30) ** 2 + 1), -8, 40, 1),
    ],
    ids=["off-centre", "narrow", "wide", "cusp", "shallow", "deep", "tilted", "hidden"],
)
def test_the_defaults_find_the_energy_and_the_wave_function(potential, low, high, c):
    exact, x, wave = on_grid(potential, low, high, c)
    state = train(sf.GroundState(potential, 1, c=c))[-1]
    assert abs(state.risk - exact) < 0.004 * (exact - potential(x).min())
    assert np.sum((state.function(x) - wave) ** 2) < 0.03**2 * np.sum(wave**2)
    cumulative = np.cumsum(wave**2) / np.sum(wave**2)
    ranks = np.interp(np.sort(state.sample(20_000)), x, cumulative)
    assert np.abs(ranks - np.linspace(0, 1, len(ranks))).max() < 0.03


def test_a_turned_anisotropic_potential():
    widths = np.array([0.05, 20])
    objective = sf.GroundState(lambda x: (((x - 9) @ TURN) ** 4 / widths**6).sum(axis=1), 2)
    state = train(objective)[-1]
    assert state.risk == pytest.approx(1.0603620905 * np.sum(widths**-2.0), rel=0.003)
    spread = ((state.sample(20_000) - 9) @ TURN).std(axis=0)
    np.testing.assert_allclose(spread, 0.6017 * widths, rtol=0.1)


def leaning_wells(x):
    """Mirror images, whose axes differ, in a turned frame."""
    u, v = (x @ TURN).T
    return (u * u - 3) ** 2 + 4 * (v - 0.3 * u * u) ** 2


def local_energy_by_differences(state, potential, x, c, h=1e-3):
    shifts, wave = h * np.eye(x.shape[1]), state.function(x)
    change = sum(state.function(x + s) + state.function(x - s) - 2 * wave for s in shifts)
    return potential(x) - c * change / h**2 / wave


@pytest.mark.parametrize(
    ("model", "smoothing"),
    [
        (sf.TwoLayer("tanh", scale=3), 0),
        (sf.TwoLayer("tanh", bias=False), 0),
        (sf.TwoLayer("gelu"), 0),
        (sf.TwoLayer(sf.SmoothedReLU(0.5)), 0),
        (sf.TwoLayer(sf.Activation(np.sin, np.cos)), 0),
        (sf.TwoLayer("relu"), 0.3),
        (sf.ResNet(2, "tanh"), 0),
    ],
    ids=repr,
)
def test_the_local_energy_is_that_of_the_wave_function(model, smoothing):
    method = sf.SmoothedParticles(13, smoothing=smoothing) if smoothing else sf.Particles(13)
    objective = sf.GroundState(leaning_wells, 2, c=0.7, evaluation_size=1000)
    state = train(objective, model=model, method=method, t_end=0.2)[-1]
    x = np.random.default_rng(0).normal(size=(37, 2))
    expected = local_energy_by_differences(state, leaning_wells, x, 0.7)
    np.testing.assert_allclose(state.local_energy(x), expected, rtol=1e-3, atol=1e-3)


def test_the_local_energy_in_many_dimensions():
    def potential(x):
        return (x**4).sum(axis=1)

    objective = sf.GroundState(potential, 15, width=np.linspace(0.5, 0.7, 15), evaluation_size=1000)
    state = train(objective, t_end=0.2, method=sf.Particles(50))[-1]
    x = state.sample(9)
    expected = local_energy_by_differences(state, potential, x, 1)
    np.testing.assert_allclose(state.local_energy(x), expected, rtol=1e-4)


def four_wells(x):
    return ((x[:, :2] @ TURN) ** 2 - 4) ** 2 @ np.ones(2) + (x[:, 2:] ** 2).sum(axis=1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("potential", "dim", "width", "model", "m", "n"),
    [
        (quartic, 1, 1, TANH, 1, 2),
        (lambda x: quartic(x).sum(axis=1), 17, 1, sf.TwoLayer("tanh", bias=False), 37, 333),
        (four_wells, 3, None, sf.TwoLayer("gelu", scale=2), 11, 131),
    ],
)
def test_one_layer_walks_as_any_network_does(potential, dim, width, model, m, n, dtype):
    """The sums over neurons, against differences of the network and its own pullback."""
    objective, rng = sf.GroundState(potential, dim, width=width), np.random.default_rng(0)
    state = train(objective, model=model, method=sf.Particles(m), t_end=0, save_at=[0])[0]
    parameters = state.parameters | {"a": rng.normal(size=m)}
    start, cotangents = objective._envelope.draw(rng, n), rng.normal(size=n)

    def walk(make, dtype, threads):
        network = state._problem.network(m, np.dtype(dtype), 0.0)
        w, z = network.packing.pack(parameters), start.astype(dtype)
        with at_most(threads):
            exponent = make(network, objective._envelope, 1.0)
            exponent.move(w, z, Moves(5, 0, 19))
            sums, x = exponent.survey(w, z, Moves(5, 19, 1))
            gradient = network.packing.unpack(exponent.pullback(w, z, cotangents).sum(axis=0))
        return z, *sums, x, *gradient.values()

    single = dtype == np.float32
    expected = walk(Exponent, dtype, 1)
    assert np.mean(expected[0] != start) > 0.9
    for threads in 1, 2:
        found = walk(lambda *given: Exponent.of(*given, walkers=n), dtype, threads)
        for index, (one, other) in enumerate(zip(found, expected, strict=True)):
            by_differences = index in (2, 3)
            error = (3e-2 if single else 1e-5) if by_differences else (1e-4 if single else 1e-12)
            np.testing.assert_allclose(one, other, rtol=0, atol=error * np.abs(other).max())


def test_a_potential_that_fails_during_training_is_named():
    calls = []

    def failing(x):
        calls.append(len(x) == 77)
        return np.where((sum(calls) > 5) & (x > 0), np.nan, x**4)

    with pytest.raises(ValueError, match="potential must be finite, but is nan at"):
        train(sf.GroundState(failing, 1), batch=77)


def test_euler_follows_the_gradient_of_the_energy_by_quadrature():
    m, rng = 4, np.random.default_rng(1)
    start = {"a": 3 * rng.normal(size=m), "b": rng.normal(size=(m, 2)), "bias": rng.normal(size=m)}
    objective = sf.GroundState(leaning_wells, 2, evaluation_size=1000)
    flow = sf.NetworkFlow(TANH, objective, initial=start)
    x = np.mgrid[-7:7:0.1, -7:7:0.1].reshape(2, -1).T

    def energy(parameters):
        wave = flow.state(parameters).function
        slopes = [(wave(x + s) - wave(x - s)) / 2e-4 for s in 1e-4 * np.eye(2)]
        squares = wave(x) ** 2
        return (np.sum(np.square(slopes)) + leaning_wells(x) @ squares) / squares.sum()

    end = sf.solve(flow, sf.Particles(), 2e-6, dt=1e-7, batch=30_000, save_at=[2e-6])[0].parameters
    for name, values in start.items():
        velocity = (end[name] - values) / 2e-6
        step = 1e-4 * velocity / np.linalg.norm(velocity)
        slope = (
            energy(start | {name: values + step}) - energy(start | {name: values - step})
        ) / 2e-4
        assert -m * slope == pytest.approx(np.linalg.norm(velocity), rel=0.03)
    state = flow.state(start)
    assert abs(state.risk - energy(start)) < 4 * state.risk_error < 2
    by_a = -(end["a"] - start["a"]) / 2e-6 * start["a"]
    fine = sf.NetworkFlow(TANH, sf.GroundState(leaning_wells, 2)).state(start)
    np.testing.assert_allclose(fine.first_variation(), by_a, atol=0.1 * np.abs(by_a).max())


@pytest.mark.parametrize("options", [{}, {"stepper": "euler", "dtype": np.float32}], ids=str)
def test_saving_and_resuming_change_nothing(options, tmp_path):
    objective = sf.GroundState(lambda x: (x * x - 4) ** 2, 1, evaluation_size=2000)
    whole = train(objective, t_end=1, **options)
    train(objective, t_end=0.51, save_at=[0.013, 0.51], **options).save(path := tmp_path / "run.nc")
    resumed = sf.resume(path, 1, flow=pickle.loads(pickle.dumps(whole.flow)), save_at=[1])
    np.testing.assert_array_equal(resumed[-1].parameters["b"], whole[-1].parameters["b"])
    assert resumed[-1].risk == whole[-1].risk
    loaded = sf.load(path)  # which has no potential
    assert loaded[-1].risk_error == resumed[1].risk_error
    assert loaded[-1].function(2.0) == resumed[1].function(2.0)
    np.testing.assert_array_equal(loaded[-1].sample(5), resumed[1].sample(5))
    assert "GroundState" in repr(loaded)
    other = sf.GroundState(lambda x: (x * x - 5) ** 2, 1, evaluation_size=2000)
    with pytest.raises(ValueError, match="does not match"):
        sf.resume(path, 1, flow=sf.NetworkFlow(TANH, other))


def test_single_precision_and_noise():
    flow = sf.NetworkFlow(TANH, sf.GroundState(quartic, 1), diffusion=1e-6)
    solution = sf.solve(flow, sf.Particles(32), 300, dt=0.5, dtype=np.float32, save_at=[300])
    assert solution[-1].risk == pytest.approx(1.06036, rel=0.005)


def test_compare_gives_the_distance_between_wave_functions():
    flows = (sf.NetworkFlow(TANH, sf.GroundState(quartic, 1, centre=at, width=1)) for at in (0, 1))
    first, second = (flow.state({"a": 0, "b": 1, "bias": 0}) for flow in flows)
    exact = np.sqrt(2 - 2 * np.exp(-1 / 8))
    assert sf.compare(first, second).function[0] == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(
    ("potential", "dim", "message"),
    [
        (lambda x: 0.0, 1, "confining"),
        (lambda x: x, 1, "confining"),
        (lambda x: -x * x, 1, "confining"),
        (np.cos, 1, "confining"),
        (lambda x: x * x - 1e-4 * x**4, 1, "confining"),
        (lambda x: 9 * (1 - np.exp(-x)) ** 2, 1, "confining"),
        (lambda x: (x @ TURN[0]) ** 2, 2, "confining"),
        (np.sqrt, 1, "finite"),
        (lambda x: np.where(abs(x) < 1, 0, np.inf), 1, "finite"),
        (lambda x: x * x, 2, "shape"),
    ],
)
def test_a_bad_potential_is_refused_by_name(potential, dim, message):
    with pytest.raises(ValueError, match=f"potential must .*{message}"):
        sf.GroundState(potential, dim)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 0}, "dim"),
        ({"dim": 10**7}, "memory"),
        ({"c": 0}, "c must"),
        ({"width": -1}, "width"),
        ({"width": [1, 2]}, "width"),
        ({"centre": 1}, "centre"),
        ({"potential": np.cos, "width": 1}, "confining"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        sf.GroundState(**{"potential": quartic, "dim": 1} | options)


def test_what_cannot_serve_is_refused():
    objective = sf.GroundState(quartic, 1)
    for activation in "relu", sf.Activation(np.abs, np.sign):
        with pytest.raises(ValueError, match="kink"):
            train(objective, model=sf.TwoLayer(activation))
    for batch in 1, 10**12:
        with pytest.raises(ValueError, match="batch"):
            train(objective, batch=batch)
    with pytest.raises(ValueError, match="leave test out"):
        sf.solve(sf.NetworkFlow(TANH, objective, test=objective), sf.Particles(4), 1, dt=0.1)
    with pytest.raises(ValueError, match="no target"):
        sf.frequency.spectrum(train(objective, t_end=0.1))


def test_a_kink_too_sharp_to_sample_has_no_error_bar():
    flow = sf.NetworkFlow(sf.TwoLayer(sf.SmoothedReLU(1e-9)), sf.GroundState(quartic, 1))
    with pytest.warns(RuntimeWarning, match="cannot resolve"):
        assert flow.state({"a": -1, "b": 1, "bias": 0}).risk_error == np.inf


@pytest.mark.parametrize(("stepper", "dt"), [("euler", 10), ("euler", 1e9), ("adam", 1e3)])
def test_divergence_raises(stepper, dt):
    with pytest.raises(sf.SolveError, match="unstable"):
        train(sf.GroundState(quartic, 1), t_end=200 * dt, dt=dt, stepper=stepper)


@pytest.mark.parametrize(
    "potential",
    [
        lambda x: 100 * np.cos(np.pi * x) + (x / 8) ** 8,
        lambda x: 20 * np.cos(np.pi * x) + (x / 6) ** 4,
        lambda x: 20 * np.cos(np.pi * x) + (x / 12) ** 20,
        lambda x: np.exp(-x) + x,
        lambda x: (x * x - 2) ** 2 + 0.3 * x,
    ],
)
def test_the_lowest_of_many_wells_is_found(potential):
    x, spacing = np.linspace(-16, 16, 8001, retstep=True)
    bands = np.minimum(potential(x), 1e6) + 2 / spacing**2, np.full(8000, -1 / spacing**2)
    (exact,) = eigvalsh_tridiagonal(*bands, select="i", select_range=(0, 0))
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), sf.GroundState(potential, 1))
    (state,) = sf.solve(flow, sf.Particles(32), 30, dt=0.02, stepper="adam", save_at=[30])
    assert state.risk == pytest.approx(exact, rel=0.005)


def test_a_repulsive_singularity_is_still_confining():
    """Hooke's atom in the electrons' relative coordinate, whose energy is 5/4."""
    atom = sf.GroundState(lambda x: (x * x).sum(1) / 16 + 1 / np.linalg.norm(x, axis=1), 3)
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), atom)
    (state,) = sf.solve(flow, sf.Particles(32), 10, dt=0.02, stepper="adam", save_at=[10])
    assert state.risk == pytest.approx(1.25, rel=0.01)
