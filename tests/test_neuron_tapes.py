"""A user's `Neuron` gives what its NumPy functions give, whether or not they can be traced."""

import numba
import numpy as np
import pytest
import scipy.special

import spectralflow as sf
from spectralflow.network import neurons, tape
from spectralflow.network.layout import Layout
from spectralflow_kernels.losses import GIVEN, SQUARED

RNG = np.random.default_rng(0)
MIX, DENSE = RNG.normal(size=(3, 2)), RNG.normal(size=(99, 99))


def traced(function, x, w):
    layout = Layout({"w": w.shape[1:]}, len(w), w.dtype)
    return tape.trace(function, None, (), x.shape[1], 1, layout), layout


def mean_on_tape(function, x, w):
    """With no check, and no second try in NumPy."""
    own, layout = traced(function, x, w)
    return tape.Runner(own, layout, 1, 1.0).run(layout.pack({"w": w}), x, GIVEN, x[:0])[1][:, 0]


def wave(x, w):
    return np.sin(x @ w.T)


def wave_gradient(x, w):
    return np.cos(x @ w.T)[..., None] * x[:, None]


def bump(x, w):
    return np.exp(-((x[:, None] - w) ** 2).mean(axis=2))


def bump_gradient(x, w):
    return 2 / w.shape[1] * (x[:, None] - w) * bump(x, w)[..., None]


def kink(x, w):
    return w[:, 0] * np.maximum(np.einsum("id,kd->ik", x, w[:, 1:]), 0)


def kink_gradient(x, w):
    z = x.dot(w[:, 1:].T)[..., None]
    return np.concatenate([z.clip(0, None), np.where(z > 0, w[:, :1], 0) * x[:, None]], axis=-1)


def pair(x, w):
    return np.tanh(x @ w[:, 2:].T)[..., None] * w[:, :2]


def pair_gradient(x, w):
    value = np.tanh(x @ w[:, 2:].T)
    gradient = np.zeros_like(value, shape=(len(x), len(w), 2, w.shape[1]))
    gradient[..., 0, 0] = gradient[..., 1, 1] = value
    gradient[..., 2:] = np.einsum("ik,kc,id->ikcd", 1 - value**2, w[:, :2], x)
    return gradient


def line(x, w):
    return np.log1p(np.exp(np.outer(x, w[:, 0]) + w[:, 1]))


def line_gradient(x, w):
    slope = scipy.special.expit(x[:, None] * w[:, 0] + w[:, 1])
    return np.stack([slope * x[:, None], slope], axis=2)


def bowl(x, w):
    return ((x[:, None] - w[:, :-1]) ** 2).sum(axis=2) / 20 + w[:, -1]


def bowl_gradient(x, w):
    return np.dstack([(w[:, :-1] - x[:, None]) / 10, np.ones((len(x), len(w)))])


def ratio(x, w):
    return np.cos(x[:, None] * w).sum(axis=2) / (1 + x[:, :1] ** 2)


def ratio_gradient(x, w):
    return -np.sin(x[:, None] * w) * x[:, None] / (1 + x[:, :1, None] ** 2)


NEURONS = {  # the functions, and the numbers of inputs, parameters and outputs
    "wave": (wave, wave_gradient, 10, 10, 1),
    "bump": (bump, bump_gradient, 3, 3, 1),
    "wide bump": (bump, bump_gradient, 100, 100, 1),
    "kink": (kink, kink_gradient, 4, 5, 1),
    "two outputs": (pair, pair_gradient, 3, 5, 2),
    "bowl": (bowl, bowl_gradient, 2, 3, 1),
    "nothing shared": (ratio, ratio_gradient, 6, 6, 1),
    "one input": (line, line_gradient, 1, 2, 1),
}


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(neurons, "_WORTH_A_TAPE", 0)


@pytest.mark.parametrize("name", NEURONS)
@pytest.mark.parametrize(("n", "m"), [(1, 1), (3, 129), (301, 37), (150, 300)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_step_is_that_of_the_functions(always, name, n, m, dtype):
    value, gradient, d, size, outputs = NEURONS[name]
    rng, rows = np.random.default_rng(n), []
    x, w = rng.normal(size=(n, d)).squeeze(1 if d == 1 else ()), rng.normal(size=(m, size)) / 2
    y = rng.normal(size=(n, outputs))

    def counted(function):
        def call(x, w):
            rows.extend([len(x) * len(w)] if isinstance(x, np.ndarray) else [])
            return function(x, w)

        return call

    model = sf.Neuron(counted(value), counted(gradient), size, scale=3)
    flow = sf.NetworkFlow(model, sf.Data(x, y), initial={"w": w})
    run = sf.solve(
        flow, sf.Particles(), 0.01, dt=0.01, stepper="euler", save_at=[0, 0.01], dtype=dtype
    )
    values = 3 * value(x, w).reshape(n, m, outputs)
    residuals = values.mean(axis=1) - y
    pulled = (
        3 * np.einsum("ic,ikcp->kp", residuals, gradient(x, w).reshape(n, m, outputs, size)) / n
    )
    tolerance = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(run[1].parameters["w"], w - 0.01 * pulled, 0, tolerance)
    variation = np.einsum("ic,ikc->k", residuals, values) / n
    np.testing.assert_allclose(run[0].first_variation(), variation, 0, 30 * tolerance)
    assert max(rows) <= 16 * 16  # NumPy saw only the checks


SPECIAL = [
    0,
    5e-324,
    1e-310,
    1e-17,
    0.5,
    1,
    2,
    20,
    300,
    709.7,
    710.2,
    745,
    1e8,
    1e15,
    1e300,
    1.7e308,
]
NUMBERS = np.concatenate([SPECIAL, [np.inf, np.nan], np.exp(RNG.uniform(-8, 6, 500))])
UNARY = "sqrt absolute sign negative square reciprocal exp expm1 log log1p sin cos tanh cosh"
OF_ONE = {name: getattr(np, name) for name in UNARY.split()}
OF_ONE |= {name: getattr(scipy.special, name) for name in ("erf", "expit")}
OF_ONE |= {f"power {p}": lambda z, p=p: z**p for p in (0, 1, 3, 6, -2, 0.5, -0.5, 1.7)}
BINARY = (
    "add subtract multiply divide maximum minimum less less_equal greater_equal equal not_equal"
)


def on_tape(function, x, w):
    """For one neuron, so that nothing is added up."""
    return mean_on_tape(function, x[:, None], np.full((32, 1), float(w)))


@pytest.mark.parametrize("name", OF_ONE)
def test_functions_match_numpy_over_all_floats(name):
    x, function = np.concatenate([NUMBERS, -NUMBERS]), OF_ONE[name]
    with np.errstate(all="ignore"):
        wanted = function(x)
        scales = np.where(np.abs(wanted) > 1e300, 2.0**-6, 1)  # for the sum over the neurons
        found = np.empty_like(x)
        for scale in 1, 2.0**-6:
            own = on_tape(lambda x, w: function(x)[:, None] * w.T, x, scale) / scale
            found[scales == scale] = own[scales == scale]
    compared = ~np.isinf(x) if "power" in name else slice(None)  # (−∞)^1.7 is NaN, and so retried
    floor = 4e-16 if name in ("sin", "cos") else 1e-307
    rtol = 2e-14 if name == "power 1.7" else 2e-15
    np.testing.assert_allclose(found[compared], wanted[compared], rtol, floor)


@pytest.mark.parametrize("name", BINARY.split())
@pytest.mark.parametrize("w", [0.0, -2.0, np.inf, -np.inf, np.nan])
def test_pairs_match_numpy_with_nan_and_infinity(name, w):
    x, function = np.array([0, -2, 3, np.inf, -np.inf, np.nan]), getattr(np, name)
    with np.errstate(all="ignore"):
        found = on_tape(lambda x, w: function(x[:, None], w.T), x, w)
        np.testing.assert_array_equal(found, function(x, w))


def in_place(x, w):
    z = x @ w.T
    view = z[:]
    view *= 2
    z += 1
    return view


X, W = RNG.normal(size=(250, 3)), RNG.normal(size=(150, 3))
TRACED = {
    "in place": in_place,
    "constants": lambda x, w: np.tanh(x @ MIX) @ (w @ MIX).T + np.ones((len(x), len(w))),
    "norm": lambda x, w: np.linalg.norm(x[:, None] - w, axis=-1),
    "ellipsis": lambda x, w: np.einsum("...d,...d->...", x[:, None], w),
    "vector": lambda x, w: (x[:, None] * w) @ [1, 2, 3] + MIX[:, 0] @ w.T,
    "truths": lambda x, w: ((x @ w.T > 0) + (x[:, :1] < 1) & ~(w[:, 0] >= 0)).astype(float),
    "count": lambda x, w: (x[:, None] > w).sum(axis=2) / 2,
    "extremes": lambda x, w: (x[:, None] * w).max(2) - np.min(x[:, None] + w, axis=-1),
    "product": lambda x, w: np.prod(np.cos(x[:, None] * w), axis=2),
    "softplus": lambda x, w: np.logaddexp(0, 50 * x @ w.T),
    "large angles": lambda x, w: np.sin(1e13 * x[:, :1] * w[:, 0]),
    "no neuron": lambda x, w: np.broadcast_to(x[:, :1], (len(x), len(w))),
    "hidden NaN": lambda x, w: np.where(x @ w.T > 0, np.sqrt(x @ w.T), 0),
}
UNTRACED = {
    "unknown": lambda x, w: np.arctan(x @ w.T),
    "branch": lambda x, w: x @ w.T if x.max() < 99 else 0,
    "conversion": lambda x, w: np.asarray(x) @ w.T,
    "rounding": lambda x, w: (x[:, :1] * w[:, 0]).astype(np.float32),
    "complex": lambda x, w: np.exp(1j * x @ w.T).real,
    "mask": lambda x, w: (z := x @ w.T) + 0 * z[z > 0].sum(),
    "other samples": lambda x, w: x @ w.T / np.maximum(np.abs(x).max(), 2),
    "other neurons": lambda x, w: x @ (w - w.mean(axis=0)).T,
    "slow": lambda x, w: x @ DENSE[:3] @ DENSE @ DENSE[:, :3] @ w.T,
}
SHAPED = {
    "size": lambda x, w: x @ w.T / len(w),
    "position": lambda x, w: x @ w.T + np.arange(len(w)),
    "type": lambda x, w: x @ w.T * (2 if isinstance(x, np.ndarray) else 1),
}


@pytest.mark.parametrize("name", [*TRACED, *UNTRACED, *SHAPED])
def test_any_function_gives_its_own_result(name):
    function = (TRACED | UNTRACED | SHAPED)[name]
    with np.errstate(all="ignore"):
        wanted = function(X, W).astype(float).mean(axis=1)
    assert (traced(function, X, W)[0] is None) == (name in UNTRACED)
    with sf.threads.at_most(1):
        found = sf.Neuron(function, function, 3).function({"w": W}, X)
    np.testing.assert_allclose(found, wanted, 0, 1e-13 * abs(wanted).max())
    if name in TRACED:
        assert np.array_equal(found, mean_on_tape(function, X, W))


def test_a_change_that_reaches_few_samples_is_seen_at_once():
    limit = np.array(99.0)
    model = sf.Neuron(lambda x, w: np.minimum(x @ w.T, limit), wave, 3)
    for value in 99, (X @ W.T).max() - 0.5, 99:
        limit[...] = value
        wanted = np.minimum(X @ W.T, value).mean(axis=1)
        np.testing.assert_allclose(model.function({"w": W}, X), wanted, 0, 1e-14)


def test_overflow_is_as_in_numpy():
    model = sf.Neuron(lambda x, w: np.exp(x @ w.T), wave, 3)
    x = np.vstack([X, 1e3 * W[-1]])
    found = model.function({"w": W}, x)
    assert np.isposinf(found[-1])
    assert np.isfinite(found[:-1]).all()


def test_a_run_does_not_depend_on_what_was_traced_before(monkeypatch):
    flow = sf.NetworkFlow(sf.Neuron(bump, bump_gradient, 3), sf.Data(X, X[:, 0]), initial={"w": W})
    whole = sf.solve(flow, sf.Particles(), 4, dt=1, save_at=[2, 4])
    part = sf.solve(flow, sf.Particles(), 2, dt=1, save_at=[2])
    monkeypatch.setattr(tape, "_MOST_REMEMBERED", 0)
    assert np.array_equal(sf.resume(part, 4, save_at=[4]).parameters["w"], whole.parameters["w"])


MOVES = [
    *(np.add, np.subtract, np.multiply, np.multiply, np.maximum),
    lambda a, b: a / (2 + b * b),
    lambda a, b: np.exp(-a * a) * b,
    lambda a, b: np.sin(a) + np.tanh(b),
    lambda a, b: np.where(a > 0.123, b, 0.5),
    lambda a, b: (a * b).sum(axis=2, keepdims=True) / 3,
    lambda a, b: ((a - b) ** 2).sum(axis=2, keepdims=True) / 9,
]


@pytest.mark.parametrize("seed", range(60))
def test_random_arithmetic_shares_its_registers_safely(monkeypatch, seed):
    """The two functions have terms in common, though one is not the other's derivative."""
    monkeypatch.setattr(tape, "_INSTRUCTIONS_PER_ENTRY", 10**6)
    monkeypatch.setattr(tape, "_CACHED_FLOATS", 2**30 * (seed % 3))
    size, outputs = 2 + seed % 6, 2

    def terms(x, w):
        rng, found = (
            np.random.default_rng(seed),
            [x[:, None], w[None], x[:, None, :1], w[None, :, :1]],
        )
        for _ in range(14):
            a, b = (found[i] for i in rng.integers(len(found), size=2))
            found.append(MOVES[rng.integers(len(MOVES))](a, b))
        chosen = [found[i] for i in rng.integers(len(found), size=2 * outputs)]
        return np.stack([np.broadcast_to(own, (len(x), len(w), size)) for own in chosen], axis=2)

    def value(x, w):
        return terms(x, w)[:, :, :outputs, 0]

    def gradient(x, w):
        return terms(x, w)[:, :, outputs:]

    rng = np.random.default_rng(seed)
    x, w, y = (rng.uniform(-1, 1, shape) for shape in ((71, size), (45, size), (71, outputs)))
    layout = Layout({"w": (size,)}, len(w), w.dtype)
    both = tape.trace(value, gradient, (size,), size, outputs, layout)
    risk, f, parts = tape.Runner(both, layout, outputs, 1.0).run(
        layout.pack({"w": w}), x, SQUARED, y
    )
    residuals = value(x, w).mean(axis=1) - y
    pulled = np.einsum("ic,ikcp->kp", residuals, gradient(x, w)) / len(x)
    np.testing.assert_allclose(f - y, residuals, 1e-12, 1e-13)
    np.testing.assert_allclose(risk, np.sum(residuals**2) / (2 * len(x)), 1e-12)
    np.testing.assert_allclose(layout.matrix(parts.sum(axis=0), "w"), pulled, 1e-12, 1e-13)


def descended(value, gradient, w, dt, batches, slope=lambda f, y: f - y):
    """Euler's steps in NumPy, for one output."""
    for x, y in batches:
        slopes = slope(value(x, w).mean(axis=1), y)
        w = w - dt * np.einsum("i,ikp->kp", slopes, gradient(x, w)) / len(x)
    return w


def euler(flow, steps, dt=0.125, **options):
    options = {"save_at": [steps * dt]} | options
    return sf.solve(flow, sf.Particles(seed=0), steps * dt, dt=dt, stepper="euler", **options)


def tunable(setting):
    """A wave, which cannot be traced once `setting` says so."""

    def value(x, w):
        return np.sin(setting["k"] * (np.asarray(x) if setting.get("opaque") else x) @ w.T)

    def gradient(x, w):
        return setting["k"] * wave_gradient(x, setting["k"] * w)

    return value, gradient


def test_a_run_calls_the_functions_only_at_its_start():
    calls = []

    def value(x, w):
        calls.append(x)
        return bump(x, w)

    flow = sf.NetworkFlow(sf.Neuron(value, bump_gradient, 3), sf.Data(X, X[:, 0]), initial={"w": W})
    counts = []
    for steps in 3, 90:
        calls.clear()
        found = euler(flow, steps)[0].parameters["w"]
        counts.append(len(calls))
    assert counts[0] == counts[1]
    wanted = descended(bump, bump_gradient, W, 0.125, [(X, X[:, 0])] * 90)
    np.testing.assert_allclose(found, wanted, 0, 1e-13)


@pytest.mark.parametrize("change", [{"k": 1.001}, {"k": 1.001, "opaque": True}])
@pytest.mark.parametrize("at", [3, 200])
def test_a_callbacks_change_is_seen_by_the_next_gradient(change, at):
    setting, y = {"k": 1.0}, np.sin(X[:, 0])

    def callback(state):
        setting.update(change if state.t >= at / 64 else {})

    def batches():
        for step in range(at + 30):
            setting["k"] = 1.001 if step > at else 1.0  # the slope at `at` was already known
            yield X, y

    flow = sf.NetworkFlow(sf.Neuron(*tunable(setting), 3), sf.Data(X, y), initial={"w": W})
    found = euler(flow, at + 30, 1 / 64, callback=callback)[0].parameters["w"]
    wanted = descended(*tunable(setting), W, 1 / 64, batches())
    np.testing.assert_allclose(found, wanted, 0, 1e-13)


def test_a_samplers_change_is_seen_in_the_same_step():
    setting, drawn = {"k": 1.0}, []

    def sampler(rng, n):
        x = rng.normal(size=(n, 3))
        setting["k"] = 1 + x[0, 0] / 10
        drawn.append((x, x[:, 0]))
        return drawn[-1]

    def batches():
        for x, y in [batch for batch in drawn if len(batch[0]) == 99][:9]:
            setting["k"] = 1 + x[0, 0] / 10
            yield x, y

    flow = sf.NetworkFlow(sf.Neuron(*tunable(setting), 3), sf.Stream(sampler), initial={"w": W})
    found = euler(flow, 9, batch=99)[0].parameters["w"]
    np.testing.assert_allclose(found, descended(*tunable(setting), W, 0.125, batches()), 0, 1e-13)


def overflowing(x, w):
    """Its tape overflows where w₀ > 2, since that multiplies the two large factors first."""
    power = 200 + 200 * np.tanh(99 * (w[:, 0] - 2))
    large, small = np.exp(power + 0 * x[:, :1]), np.exp(-power)
    return x @ w.T * large * small * large * small


@pytest.mark.parametrize("stepper", ["euler", "rk4", "adam"])
def test_steps_whose_tape_overflows_are_taken_in_numpy(stepper):
    def gradient(x, w):
        return x[:, None] + 0 * w

    def solve(value, **options):
        start = {"w": np.clip(W, -1, 1)}
        flow = sf.NetworkFlow(sf.Neuron(value, gradient, 3), sf.Data(X, 3 * X[:, 0]), initial=start)
        return sf.solve(flow, sf.Particles(), 4, dt=0.125, stepper=stepper, **options)[-1]

    found = solve(overflowing, save_at=[4]).parameters["w"]
    assert np.isnan(mean_on_tape(overflowing, X, found)).all()
    wanted = solve(lambda x, w: overflowing(np.asarray(x), w), save_at=[4]).parameters["w"]
    np.testing.assert_allclose(found, wanted, 0, 1e-12)
    assert np.array_equal(found, solve(overflowing, save_at=np.arange(33) / 8).parameters["w"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dt": 0.125},
        {"dt": 0.125, "stepper": "euler", "batch": 33},
        {"dt": 0.125, "stepper": "adam", "dtype": np.float32},
    ],
)
def test_saves_callbacks_and_resuming_leave_the_bits_alone(options):
    flow = sf.NetworkFlow(sf.Neuron(bump, bump_gradient, 3), sf.Data(X, X[:, 0]), initial={"w": W})
    method = sf.Particles(seed=1)
    whole = sf.solve(flow, method, 12, save_at=[12], **options)
    watched = sf.solve(flow, method, 12, save_at=[0.3, 7, 12], callback=lambda _: False, **options)
    resumed = sf.resume(sf.solve(flow, method, 5.3, **options), 12, save_at=[12])
    for other in watched, resumed:
        assert np.array_equal(other[-1].parameters["w"], whole[-1].parameters["w"])


@pytest.mark.parametrize("way", ["recomputed", "in rounds", "logistic"])
def test_other_ways_through_a_tape(monkeypatch, way):
    if way == "recomputed":
        monkeypatch.setattr(tape, "_CACHED_FLOATS", 0)
    if way == "in rounds":
        monkeypatch.setattr(tape, "_SECONDS_PER_INSTRUCTION", 1e-6)
    y, loss = 1.0 * (X[:, 0] > 0), "logistic" if way == "logistic" else "squared"
    link = scipy.special.expit if way == "logistic" else np.positive
    model = sf.Neuron(bump, bump_gradient, 3)
    run = euler(sf.NetworkFlow(model, sf.Data(X, y, loss=loss), initial={"w": W}), 7)
    wanted = descended(bump, bump_gradient, W, 0.125, [(X, y)] * 7, lambda f, y: link(f) - y)
    np.testing.assert_allclose(run[0].parameters["w"], wanted, 0, 1e-14)


def test_bumps_far_from_the_origin_keep_their_digits():
    x, w = X + 1e6, W + 1e6
    flow = sf.NetworkFlow(sf.Neuron(bump, bump_gradient, 3), sf.Data(x, X[:, 0]), initial={"w": w})
    wanted = descended(bump, bump_gradient, w, 1.0, [(x, X[:, 0])] * 3)
    np.testing.assert_allclose(euler(flow, 3, 1.0)[0].parameters["w"], wanted, 0, 3e-10)


def with_shape_set(x, w):
    z = (x @ w.T).ravel()
    z.shape = len(x), len(w)
    return z


def truncated(x, w):
    whole = np.where(x @ w.T > 20, 1, 0)
    whole[...] = np.maximum(x @ w.T - 20, 0)
    return x @ w.T + whole


def converted(x, w):
    is_large = x @ w.T > 20
    copy = is_large.astype(float, copy=False)
    copy *= 3
    return x @ w.T + is_large


def with_scalars(x, w):
    rows = []
    for point in x:
        excess = twice = np.maximum(point[0] - 20, 0)
        twice += excess
        rows.append(w @ point + excess)
    return np.stack(rows)


def capped_through(other):
    def function(x, w):
        z = 2 * (w @ x.T).T  # whose columns are contiguous
        maybe_view = other(z)
        np.minimum(maybe_view, 40, out=maybe_view)
        return z

    return function


@numba.vectorize
def tanh(z):
    return np.tanh(z) if z < 20 else 5.0


def log_of_nothing(x, w):
    logs = np.log(np.maximum(20 - x @ w.T, 0))
    return x @ w.T + (np.logaddexp(logs, logs) < 0)


SUBTLE = {  # which the probes cannot tell from a plainer function
    "shape set": with_shape_set,
    "joined as floats": lambda x, w: np.stack([x @ w.T], axis=2, dtype=float)[..., 0],
    "own ufunc": lambda x, w: tanh(x @ w.T),
    "truncated": truncated,
    "whole reciprocal": lambda x, w: np.reciprocal(1 + (x @ w.T > 20)) * (x @ w.T),
    "unsigned": lambda x, w: x @ w.T + (np.uint8(0) - (x @ w.T > 20)),
    "converted": converted,
    "scalars": with_scalars,
    "einsum's view": capped_through(lambda z: np.einsum("ik->ki", z)),
    "ravel's copy": capped_through(np.ravel),
    "reshape's view": capped_through(lambda z: z.T.reshape(-1)),
    "new axis": capped_through(lambda z: z.reshape(*z.shape, 1)),
    "log of nothing": log_of_nothing,
    "sign of zero": lambda x, w: x @ w.T + np.tanh(1 / np.sign(-x[:, 2:])),
}
if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # before, clip needed a bound
    SUBTLE["clip's copy"] = capped_through(lambda z: np.clip(z, None, None))


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
@pytest.mark.parametrize("name", SUBTLE)
def test_one_unusual_sample_gives_the_functions_own_result(name):
    function, x = SUBTLE[name], X.copy()
    x[7] = 30, 0.7, 0
    with np.errstate(all="ignore"):
        wanted = function(x, W).mean(axis=1)
    found = sf.Neuron(function, function, 3).function({"w": W}, x)
    np.testing.assert_allclose(found, wanted, 0, 1e-13 * abs(wanted).max())


def test_a_threshold_is_rounded_as_the_samples_are():
    def function(x, w):
        return x @ w.T + (x[:, 1:2] >= 0.7) * w[:, 0] ** 2

    x, w = X.astype(np.float32), W.astype(np.float32)
    x[7, 1] = 0.7
    np.testing.assert_allclose(mean_on_tape(function, x, w), function(x, w).mean(axis=1), 0, 1e-5)
