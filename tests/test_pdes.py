"""Parabolic PDEs by Deep BSDE, against a NumPy twin, finite differences and exact solutions."""

import pickle

import numpy as np
import pytest
from scipy import stats

import spectralflow as sf
from spectralflow.parabolic import objective
from spectralflow.randomness import BATCHES, Draws, new_key
from spectralflow.threads import at_most
from spectralflow_kernels.normals import normals

MATRIX = np.array([[1.0, 0.3], [0.2, 0.7], [-0.4, 0.1]])


def terminal(x):
    return np.sin(x).sum(axis=1)


def source(t, x, u, z):
    return np.cos(t + u) * z[:, 0] - 0.5 * (z * z).sum(axis=1) + x[:, 1] * np.sin(u)


def sampler(rng, n):
    return 1 + rng.standard_normal((n, 3))


def pde(terminal=terminal, source=source, **options):
    usual = {"start": sampler, "horizon": 0.5, "evaluation_size": 50}
    return sf.ParabolicPDE(terminal, source, **usual | options)


def flow(problem=None, activation="tanh", steps=4, **options):
    return sf.NetworkFlow(sf.DeepBSDE(steps, activation), problem or pde(), **options)


def train(flow, iterations=20, m=11, dt=0.05, **options):
    return sf.solve(flow, sf.Particles(m), iterations * dt, dt=dt, **{"stepper": "adam"} | options)


def random_parameters(flow):
    rng = np.random.default_rng(1)
    return {name: rng.normal(size=p.shape) for name, p in train(flow, 0)[0].parameters.items()}


def test_the_increments_are_independent_normals_however_they_are_cut():
    whole, pieces = np.empty((2, 3, 20_001, 5)), np.empty((3, 7, 5))
    for key, out in enumerate(whole):
        normals(key * 2**60 + 7, 0, out, 0, 20_001)
    assert stats.kstest(whole.ravel(), "norm").pvalue > 1e-3
    assert stats.kurtosis(whole.ravel()) == pytest.approx(0, abs=0.03)
    columns = whole.transpose(0, 1, 3, 2).reshape(30, -1)
    for values in columns, columns**2:
        assert np.abs(np.corrcoef(values) - np.eye(30)).max() < 0.035
    for first, last in (0, 4), (4, 7):
        normals(7, 12, pieces, first, last)
    np.testing.assert_array_equal(pieces, whole[0, :, 12:19])


@pytest.mark.parametrize(
    ("sigma", "as_matrices"),
    [
        (0.7, lambda t, x: 0.7 * np.eye(3)),
        ([1, 2, 0], lambda t, x: np.diag([1.0, 2, 0])),
        (MATRIX, lambda t, x: MATRIX),
        (lambda t, x: 1 + t, lambda t, x: (1 + t) * np.eye(3)),
        (lambda t, x: t * MATRIX, lambda t, x: t * MATRIX),
        (lambda t, x: np.cos(x[:, 0]), lambda t, x: np.cos(x[:, :1, None]) * np.eye(3)),
        (lambda t, x: 0.3 * x, lambda t, x: 0.3 * x[:, None] * np.eye(3)),
        (lambda t, x: np.cos(x)[..., None] * MATRIX, lambda t, x: np.cos(x)[..., None] * MATRIX),
    ],
)
@pytest.mark.parametrize("drift", [[0.1, 0, -1], lambda t, x: t - x])
@pytest.mark.parametrize("n", [3, 50])
def test_the_risk_is_that_of_a_plain_recursion(sigma, as_matrices, drift, n):
    problem = pde(sigma=sigma, drift=drift, evaluation_size=n)
    state = flow(problem).state(random_parameters(flow(problem)))
    rng, dt = np.random.default_rng(objective._EVALUATION_SEED), 0.5 / 4
    dw = np.empty((4, n, problem.outputs))
    normals(new_key(rng), 0, dw, 0, n)
    mu = drift if callable(drift) else lambda t, x: np.array(drift)
    x, earlier = sampler(rng, n), None
    y = state.function(x)
    for t, kick in zip(dt * np.arange(4), dt**0.5 * dw, strict=True):
        h = source(t, x, y, z := state.z(t, x))
        y = y - dt * (h if earlier is None else (3 * h - earlier) / 2) + (z * kick).sum(axis=1)
        kicked, earlier = x + (as_matrices(t, x) @ kick[..., None])[..., 0], h
        x = kicked + dt * (mu(t, x) + mu(t + dt, kicked + dt * mu(t, x))) / 2
    assert state.risk == pytest.approx(np.mean((y - terminal(x)) ** 2), rel=1e-11)


@pytest.mark.parametrize(
    ("problem", "activation"),
    [
        (lambda: pde(sigma=MATRIX), "tanh"),
        (lambda: pde(source=None), "tanh"),
        (lambda: pde(start=np.ones(19), evaluation_size=203), "gelu"),
        (lambda: pde(source=lambda t, x, u, z: np.sin(u)), sf.Activation(np.sin, np.cos)),
        (
            lambda: pde(source=lambda t, x, u, z: (z * z).sum(axis=1), evaluation_size=50_001),
            "tanh",
        ),
        (lambda: pde(np.sin, lambda t, x, u, z: t * z * np.cos(u + x), start=0.3), "tanh"),
    ],
)
def test_the_gradient_matches_finite_differences(problem, activation):
    own = flow(problem(), activation)
    parameters, rng = random_parameters(own), np.random.default_rng(2)
    for name, gradient in own.state(parameters).gradient.items():
        change = 1e-5 * rng.normal(size=gradient.shape)
        above, below = (
            own.state(parameters | {name: parameters[name] + step}).risk
            for step in (change, -change)
        )
        assert (above - below) / 2 == pytest.approx(np.sum(gradient * change), rel=1e-5, abs=1e-15)


@pytest.mark.parametrize(("slope", "n", "limit"), [(0, 100, 1e-6), (2, 50_000, 0.03)])
def test_euler_follows_the_gradient_on_the_continuous_clock(monkeypatch, slope, n, limit):
    """On the same paths, only the random directions for ∂h/∂z are left to average out."""
    problem = pde(source=lambda t, x, u, z: u + slope * z[:, 0], evaluation_size=n)
    start = random_parameters(flow(problem))
    start["a0"] = 20 * np.sign(start["bias0"])  # a large miss, so that the term in h is large
    run = train(flow(problem, initial=start), 1, dt=1e-3, stepper="euler", batch=n)
    monkeypatch.setattr(objective, "_EVALUATION_SEED", Draws(0, BATCHES).at(0))
    for name, gradient in run[0].gradient.items():
        expected = -(11 if name.endswith("0") else 44) * gradient
        velocity = (run[-1].parameters[name] - start[name]) / 1e-3
        assert np.linalg.norm(velocity - expected) < limit * np.linalg.norm(expected)


def test_a_call_option_has_black_and_scholes_price_and_hedge():
    rate, volatility = 0.05, 0.2
    problem = sf.ParabolicPDE(
        lambda x: np.maximum(x - 100, 0),
        lambda t, x, u, z: -rate * u,
        start=100,
        horizon=1,
        sigma=lambda t, x: volatility * x,
        drift=lambda t, x: rate * x,
    )
    rough = train(flow(problem, steps=20), 400, dt=0.1)[-1]
    state = train(flow(problem, steps=20, initial=rough), 200, dt=0.005, batch=500)[-1]
    delta = stats.norm.cdf(0.35)
    price = 100 * (delta - np.exp(-rate) * stats.norm.cdf(0.15))
    assert state.value == pytest.approx(price, rel=0.01)
    assert state.z(0, 100) == pytest.approx(volatility * 100 * delta, rel=0.03)


@pytest.mark.parametrize(("size", "offset", "length"), [(1e-12, 0, 1e-6), (1e9, 1e12, 1e5)])
def test_training_is_the_same_in_any_units(size, offset, length):
    scaled = pde(
        lambda x: offset + size * terminal(x / length),
        lambda t, x, u, z: size * source(t, x / length, (u - offset) / size, z / size),
        start=lambda rng, n: length * sampler(rng, n),
        sigma=length,
    )
    usual, other, x = train(flow())[-1], train(flow(scaled))[-1], np.eye(3)
    np.testing.assert_allclose(
        (other.function(length * x) - offset) / size, usual.function(x), atol=1e-4
    )
    assert other.risk / size**2 == pytest.approx(usual.risk, rel=1e-4)


def test_the_start_allows_for_the_source_and_a_stiff_drift():
    constant = pde(lambda x: 2, lambda t, x, u, z: 100, start=[0, 0])
    assert train(flow(constant)).value == pytest.approx(52)
    stiff = pde(lambda x: x**2, None, start=1, drift=lambda t, x: -200 * x, sigma=20)
    assert train(flow(stiff, steps=400), 0)[0].value == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize("strike", [1.8, 2.0, 2.2, 9])
def test_a_rare_payoff_is_not_taken_for_a_blow_up(strike):
    rare = pde(lambda x: x > strike, None, start=0, evaluation_size=20_000)
    assert train(flow(rare), 0).risk == pytest.approx(stats.norm.sf(strike * 2**0.5), abs=1.5e-3)


def test_a_source_may_keep_its_arguments():
    cache = [None, None]

    def plain(t, x, u, z):
        return terminal(x)

    def caching(t, x, u, z):
        if not np.array_equal(x, cache[0]):
            cache[:] = x, terminal(x)
        return cache[1]

    expected, found = (train(flow(pde(source=h)))[-1] for h in (plain, caching))
    np.testing.assert_array_equal(found.parameters["a"], expected.parameters["a"])
    assert not expected._pde._source._keeps


def test_an_argument_that_only_a_rare_branch_needs_is_given():
    def rare(t, x, u, z):
        return t * u if np.abs(z).max() > 20 else 0.0

    def plain(t, x, u, z):
        return t * u * (np.abs(z).max() > 20)

    large = random_parameters(flow())
    large["a"] *= 1000
    risks = [flow(pde(source=h)).state(large).risk for h in (rare, plain, None)]
    assert risks[0] == risks[1] != risks[2]


def test_a_rare_branch_trains_as_if_it_were_usual():
    def rare(t, x, u, z):
        return x[:, 0] * z[:, 1] * (np.abs(u) > 30) if np.abs(u).max() > 30 else 0 * u

    def plain(t, x, u, z):
        return x[:, 0] * z[:, 1] * (np.abs(u) > 30)

    large = random_parameters(flow())
    large["a"] *= 300
    ends = [train(flow(pde(source=h), initial=large))[-1].parameters for h in (rare, plain, None)]
    np.testing.assert_equal(ends[0], ends[1])
    assert not np.allclose(ends[0]["b"], ends[2]["b"])


@pytest.mark.parametrize(("d", "m", "n"), [(2, 1, 1), (8, 16, 96), (19, 35, 203), (40, 9, 1301)])
def test_the_precisions_and_the_threads_agree(d, m, n):
    problem = pde(start=lambda rng, n: rng.normal(size=(n, d)), evaluation_size=n)
    start = train(flow(problem), 3, m)[-1]
    parameters, rng = start.parameters, np.random.default_rng(objective._EVALUATION_SEED)
    dw = np.empty((4, n, d))
    normals(new_key(rng), 0, dw, 0, n)
    x, earlier = rng.normal(size=(n, d)), None
    y = start.function(x)
    for t, kick in zip(np.arange(4) / 8, dw / 8**0.5, strict=True):
        h = source(t, x, y, z := start.z(t, x))
        y = y - (h if earlier is None else (3 * h - earlier) / 2) / 8 + (z * kick).sum(axis=1)
        x, earlier = x + kick, h
    assert start.risk == pytest.approx(np.mean((y - terminal(x)) ** 2), rel=1e-11)

    def step(dtype=np.float64):
        run = train(
            flow(problem, initial=start), 1, m, dt=0.01, stepper="euler", batch=n, dtype=dtype
        )
        return np.concatenate([(run[-1].parameters[k] - p).ravel() for k, p in parameters.items()])

    with at_most(1):
        expected = step()
    np.testing.assert_array_equal(step(), expected)
    np.testing.assert_allclose(step(np.float32), expected, atol=1e-6 + 1e-4 * abs(expected).max())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_runs_are_saved_pickled_resumed_and_compared(tmp_path, dtype):
    whole, half = (train(flow(), count, dtype=dtype) for count in (20, 10))
    half.save(path := tmp_path / "run.nc")
    loaded, x = sf.load(path), np.eye(3)
    np.testing.assert_array_equal(loaded.z(0.3, x), half.z(0.3, x))
    np.testing.assert_array_equal(loaded.function(x), half.function(x))
    assert "ParabolicPDE(terminal, source" in repr(loaded)
    assert repr(sf.compare(loaded, half))
    for resumed in sf.resume(path, 1, flow=flow()), sf.resume(pickle.loads(pickle.dumps(half)), 1):
        np.testing.assert_equal(resumed[-1].parameters, whole[-1].parameters)
    with pytest.raises(ValueError, match="files hold no code"):
        sf.resume(path, 1)
    with pytest.raises(ValueError, match="does not match"):
        sf.load(path, flow=flow(pde(source=None)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_adam_in_place_is_adam_step_by_step(dtype):
    own = flow(rates={"b": 0.3, "bias": 0})
    at_once = train(own, 40, dtype=dtype, save_at=[2])
    by_steps = train(own, 40, dtype=dtype, save_at=0.05 * np.arange(41))
    np.testing.assert_equal(at_once[-1].parameters, by_steps[-1].parameters)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terminal": lambda x: x}, "terminal must return shape"),
        ({"terminal": lambda x: np.log(x[:, 0])}, "terminal must be finite"),
        ({"source": lambda t, x, u, z: z}, "source must return shape"),
        ({"source": lambda t, x, u, z: np.sqrt(u)}, "source must be finite"),
        ({"sigma": np.eye(2)}, "sigma must be"),
        ({"sigma": lambda t, x: np.sqrt(x)}, r"sigma\(t, x\) must be finite"),
        ({"drift": [1, 2]}, "drift must be"),
        ({"drift": lambda t, x: x[:, :2]}, "drift must be"),
        ({"drift": lambda t, x: x[:2]}, "drift must return shape"),
        ({"start": np.eye(3)}, "start must be one point"),
        ({"start": lambda rng, n: np.ones((5, 3))}, r"start\(rng, n\) must return"),
        ({"start": lambda rng, n: np.full((n, 3), np.nan)}, "start must be finite"),
        ({"horizon": 0}, "horizon"),
        ({"evaluation_size": 10**13}, "evaluation_size would need"),
    ],
)
def test_a_bad_problem_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        pde(**options)


def test_what_does_not_apply_is_refused():
    run, x = train(flow(pde(start=[1, 2, 3]))), np.eye(3)
    for call, message in [
        (lambda: run.function(x), "nothing was learnt there"),
        (lambda: run.z(0.6, x), "at most the horizon"),
        (lambda: train(flow()).value, "start is a sampler"),
        (lambda: run.tangent_kernel(x), "no labels"),
        (lambda: run.first_variation(), "no first_variation"),
        (lambda: sf.frequency.filtering(run), "needs labels"),
        (lambda: sf.DeepBSDE(4, "tanh").function(run[-1].parameters, x), "flow.state"),
        (lambda: train(sf.NetworkFlow(sf.TwoLayer("tanh"), pde())), "needs the model sf.DeepBSDE"),
        (lambda: train(flow(sf.Data(x, x))), "needs the objective sf.ParabolicPDE"),
        (lambda: train(flow(test=pde())), "leave test out"),
        (lambda: train(flow(), batch=10**13), "GB of memory"),
        (lambda: sf.solve(flow(), sf.SmoothedParticles(8, smoothing=1), 1, dt=1), "use Particles"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("stepper", ["euler", "adam"])
def test_divergence_raises(stepper):
    with pytest.raises(sf.SolveError, match="dt") as caught:
        train(flow(), dt=300, stepper=stepper)
    assert len(caught.value.solution)


def test_a_source_that_fails_during_training_is_named():
    problem = pde(source=lambda t, x, u, z: np.sqrt(0.5 - z[:, 0] ** 2))
    with pytest.raises(sf.SolveError, match="source is nan at t ="):
        train(flow(problem), 200, dt=0.3)


STIFF = {
    "drift": ({"terminal": lambda x: x**2, "drift": lambda t, x: -30 * x}, 1 / 60),
    "growth": (
        {"terminal": lambda x: 1 + np.sin(x), "source": lambda t, x, u, z: 6 * u},
        np.exp(6),
    ),
    "damping": ({"terminal": np.cos, "source": lambda t, x, u, z: -12 * u}, np.exp(-12.5)),
}


@pytest.mark.parametrize("name", STIFF)
def test_a_stiff_problem_is_refused_or_right(name):
    terms, exact = STIFF[name]
    pde = sf.ParabolicPDE(**terms, start=0.0, horizon=1)

    def value(steps):
        flow = sf.NetworkFlow(sf.DeepBSDE(steps, "tanh"), pde)
        return sf.solve(flow, sf.Particles(8), 9, dt=0.03, stepper="adam", save_at=[9])[0].value

    with pytest.raises(ValueError, match=r"at least \d+ steps"):
        value(20)
    assert value(160) == pytest.approx(exact, rel=0.05)
