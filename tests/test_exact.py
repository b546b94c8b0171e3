"""Random features in closed form, their limit on the circle, and the norms of a state."""

import pickle
from contextvars import ContextVar

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

import spectralflow as sf

TIMES = [0, 0.3, 5, 40]
FEATURES = sf.RandomFeatures("tanh")


def data(n=20, d=3, outputs=(), seed=0, **options):
    rng = np.random.default_rng(seed)
    return sf.Data(rng.normal(size=(n, d)), rng.normal(size=(n, *outputs)), **options)


def exact(flow, method, times=TIMES, **options):
    return sf.solve(flow, method, times[-1], stepper="exact", save_at=times, **options)


def assert_equals_stepping(flow, method):
    closed, stepped = exact(flow, method), sf.solve(flow, method, 40, save_at=TIMES, rtol=1e-11)
    assert closed.risk[-1] != closed.risk[0]
    for name, values in stepped.parameters.items():
        np.testing.assert_allclose(closed.parameters[name], values, rtol=0, atol=1e-8)


@pytest.mark.parametrize("m", [1, 7, 19, 20, 22, 90])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("decay", [0, 0.05])
def test_it_equals_small_steps(m, outputs, decay):
    flow = sf.NetworkFlow(
        sf.TwoLayer("relu", scale=1.7),
        data(outputs=outputs),
        rates={"a": 0.6, "b": 0, "bias": 0},
        weight_decay=decay,
    )
    assert_equals_stepping(flow, sf.Particles(m, seed=1))


@pytest.mark.parametrize("m", [6, 50])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("activation", ["relu", sf.Activation(np.sin, np.cos)])
def test_smoothed_particles_equal_small_steps(m, bias, activation):
    flow = sf.NetworkFlow(sf.RandomFeatures(activation, bias=bias), data(), symmetric=True)
    assert_equals_stepping(flow, sf.SmoothedParticles(m, smoothing=0.3))


def test_the_last_layer_of_a_deep_model_equals_small_steps():
    flow = sf.NetworkFlow(sf.DeepFeatures([2], "tanh"), data(outputs=(2,)), rates={"a1": 0})
    assert_equals_stepping(flow, sf.Particles(12))


@pytest.mark.parametrize(("n", "m"), [(150, 400), (400, 150), (140, 140), (1, 5)])
def test_it_equals_the_matrix_exponential_and_ends_at_least_squares(n, m):
    table = data(n, d=30)
    run = exact(sf.NetworkFlow(FEATURES, table), sf.Particles(m), [100, 1e12, 1e300])
    start = run[0].parameters
    features = np.tanh(table.x @ start["b"].T + start["bias"])
    generator = np.zeros((m + 1, m + 1))
    generator[:m] = features.T @ np.column_stack([-features / m, table.y]) / n
    least = np.linalg.lstsq(features / m, table.y)[0]
    for a, wanted in zip(
        run.parameters["a"], [expm(100 * generator)[:m, m], least, least], strict=True
    ):
        np.testing.assert_allclose(a, wanted, rtol=0, atol=1e-9 * abs(wanted).max())


def test_rates_twelve_orders_apart_are_each_right():
    """The features are a rotated diagonal matrix. Their Gram matrix would lose 12 digits."""
    rng, sizes, t = np.random.default_rng(0), np.logspace(0, -6, 8), 1e13
    left, right = np.linalg.qr(rng.normal(size=(2, 8, 8)))[0]
    linear = sf.RandomFeatures(sf.Activation(lambda z: z, np.ones_like), bias=False)
    flow = sf.NetworkFlow(linear, sf.Data(left * sizes, left.sum(axis=1)), initial={"b": right})
    found = right.T @ exact(flow, sf.Particles(), [t])[0].parameters["a"]
    np.testing.assert_allclose(found, -8 * np.expm1(-t * sizes**2 / 64) / sizes, rtol=1e-8)


@pytest.mark.parametrize(("n", "m"), [(2, 2), (33, 31), (330, 360), (901, 203), (203, 901)])
@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("decay", [0, 1e-5])
def test_features_of_low_rank_follow_their_singular_values(monkeypatch, n, m, threads, decay):
    """Each sample comes three times with different labels, so part of them cannot be fitted."""
    monkeypatch.setattr(sf.threads, "_available", ContextVar("threads", default=threads))
    table, times = data(n, d=30, outputs=(2,)), np.array([0, 1e-300, 1, 1e4, 1e12, 1e30, 1e300])
    table = sf.Data(table.x[np.arange(n) // 3], table.y)
    run = exact(
        sf.NetworkFlow(FEATURES, table, initial={"a": 1}, weight_decay=decay),
        sf.Particles(m),
        times,
    )
    start = run[0].parameters
    matrix = np.tanh(table.x @ start["b"].T + start["bias"]) / (n * m) ** 0.5
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = (values > 1e-10).sum()
    left, values, right = left[:, :rank], values[:rank, None], right[:rank]
    rates, first = values**2 + decay, right @ start["a"]
    last = values * (left.T @ table.y) * (m / n) ** 0.5 / rates
    for t, a in zip(times, run.parameters["a"], strict=True):
        free = np.exp(-decay * t) * (start["a"] - right.T @ first)
        wanted = free + right.T @ (first - np.expm1(-t * rates) * (last - first))
        np.testing.assert_allclose(a, wanted, rtol=0, atol=1e-11 * abs(wanted).max())


@pytest.mark.parametrize(("n", "m"), [(70, 70), (500, 45), (45, 500)])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_a_time_does_not_depend_on_the_others(n, m, outputs):
    flow = sf.NetworkFlow(FEATURES, data(n, outputs=outputs), initial={"a": 1}, weight_decay=1e-9)
    times = np.logspace(-2, 12, 75)
    system = flow.discretise(sf.Particles(m), exact(flow, sf.Particles(m))._checkpoint.stepping, 0)
    system.expect(times)
    together = [system.read(t, system.start).parameters["a"] for t in times]
    for index in 0, 17, 40, 74:
        alone = exact(flow, sf.Particles(m), times[index : index + 1])[0]
        assert np.array_equal(alone.parameters["a"], together[index])


def test_repeated_samples_and_dead_neurons_stay_finite():
    flow = sf.NetworkFlow(sf.RandomFeatures("relu"), sf.Data([1, 1, 2], [0, 2, 5]))
    last = exact(flow, sf.Particles(40), [1e100])[0]
    np.testing.assert_allclose(last.function([1, 2]), [1, 5])
    dead = sf.NetworkFlow(sf.RandomFeatures("relu"), data(), initial={"b": 0, "bias": -1})
    assert exact(dead, sf.Particles(4))[-1].rkhs_norm == 0


def test_features_that_are_not_finite_fail():
    flow = sf.NetworkFlow(sf.RandomFeatures(sf.Activation(np.exp, np.exp)), sf.Data([1e5], [1]))
    with pytest.raises(sf.SolveError, match="not finite"):
        exact(flow, sf.Particles(9))


def test_a_time_that_rounding_spoils_fails_with_the_good_part():
    with pytest.raises(sf.SolveError, match="rounding spoils") as failure:
        exact(sf.NetworkFlow(FEATURES, data(60, d=1)), sf.Particles(60), [1e12, 1e40])
    assert failure.value.solution.t.tolist() == [1e12]


@pytest.mark.parametrize("method", [sf.Particles(30, seed=2), sf.Spectral()])
def test_files_resuming_and_callbacks(tmp_path, method):
    model = sf.RandomFeatures("tanh", bias=False)
    flow = sf.NetworkFlow(model, data(d=2), test=data(d=2, seed=1), sphere=True)
    times = [0, 1, 1e3, 1e6, 1e12]
    whole = exact(flow, method, times)
    part = exact(flow, method, times, callback=lambda s: s.t > 10, checkpoint=tmp_path / "run.nc")
    assert (part.t.tolist(), part.stats["stopped"]) == (times[:3], "callback")
    assert "stepper=exact" in repr(part)
    loaded = sf.load(tmp_path / "run.nc")
    for source in part, pickle.loads(pickle.dumps(part)), loaded, tmp_path / "run.nc":
        resumed = sf.resume(source)
        assert np.array_equal(resumed.parameters["a"], whole.parameters["a"])
        assert np.array_equal(resumed.test_risk, whole.test_risk)
    assert not sf.compare(whole, resumed).function.any()
    assert np.array_equal(sf.resume(whole, 1e13)[-1].risk, exact(flow, method, [1e13])[0].risk)
    whole[1].parameters["b"][:] = 0
    assert whole[2].parameters["b"].any()


def test_a_file_is_reunited_with_its_activation(tmp_path):
    flow = sf.NetworkFlow(sf.RandomFeatures(sf.Activation(np.sin, np.cos)), data())
    exact(flow, sf.Particles(9), [1]).save(tmp_path / "run.nc")
    resumed = sf.resume(tmp_path / "run.nc", 7, flow=flow)
    assert resumed[-1].risk == exact(flow, sf.Particles(9), [7])[0].risk


def on_circle(activation, table, **options):
    return sf.NetworkFlow(sf.RandomFeatures(activation, bias=False), table, sphere=True, **options)


def arc_cosine(x, other):
    lengths = np.outer(np.hypot(*x.T), np.hypot(*other.T))
    angle = np.arccos(np.clip(x @ other.T / lengths, -1, 1))
    return lengths * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (4 * np.pi)


def bessel(x, other):
    from scipy.special import j0

    return sum(j0(np.linalg.norm(x[:, None] + s * other, axis=2)) for s in (1, -1)) / 2


@pytest.mark.parametrize(
    ("activation", "kernel", "tolerance"), [("relu", arc_cosine, 1e-7), ("cos", bessel, 1e-11)]
)
def test_infinitely_many_features_follow_their_kernel(activation, kernel, tolerance):
    table, new = data(d=2), data(d=2, seed=1).x
    state = exact(on_circle(activation, table), sf.Spectral(), [100])[0]
    generator = np.zeros((21, 21))
    generator[:20] = np.column_stack([-kernel(table.x, table.x), table.y]) / 20
    weights = expm(100 * generator)[:20, 20]
    np.testing.assert_allclose(state.function(new), kernel(new, table.x) @ weights, 0, tolerance)
    norm = np.sqrt(weights @ kernel(table.x, table.x) @ weights)
    assert state.rkhs_norm == pytest.approx(norm, rel=tolerance)


def test_the_circle_takes_other_steppers_and_a_constant_start():
    flow = on_circle("tanh", data(d=2, outputs=(2,)), initial={"a": 0.5}, weight_decay=0.01)
    assert_equals_stepping(flow, sf.Spectral(41))
    assert exact(flow, sf.Spectral(41))[0].rkhs_norm == pytest.approx(0.5 * 2**0.5)


def refusal(model=FEATURES, objective=None, method=None, flow=None, **options):
    stated = sf.NetworkFlow(model, objective or data(d=2), **flow or {})
    return lambda: sf.solve(stated, method or sf.Particles(8), 1, **{"stepper": "exact"} | options)


PLAIN, SPHERE = sf.RandomFeatures("relu", bias=False), {"sphere": True}
REFUSALS = {
    r"trains \['b', 'bias'\]": refusal(sf.TwoLayer("relu")),
    r"trains \['a'\]": refusal(sf.ResidualFeatures(2, "tanh")),
    "must be squared": refusal(objective=sf.Data([1, 2], [0, 1], loss="logistic")),
    "must be sf.Data": refusal(objective=sf.Stream(lambda rng, n: (rng.random(n), rng.random(n)))),
    "objective must be": refusal(PLAIN, sf.Teacher("relu", [1], [[1, 2]])),
    "no diffusion": refusal(flow={"diffusion": 0.1}),
    "no batch": refusal(batch=4),
    "leave dt out": refusal(dt=0.1),
    "must be float64": refusal(dtype=np.float32),
    "GB of memory": refusal(objective=data(10**6, d=1), method=sf.Particles(10**6)),
    "for a KernelFlow": lambda: exact(sf.KernelFlow(sf.GaussianFeature(1)), sf.Spectral()),
    "Spectral cannot hold": refusal(PLAIN, method=sf.Spectral()),
    "one number}": refusal(PLAIN, None, sf.Spectral(), SPHERE | {"initial": {"a": [1, 2]}}),
    "3 modes do not resolve": refusal(PLAIN, None, sf.Spectral(3), SPHERE),
    "larger rtol": refusal(PLAIN, None, sf.Spectral(), SPHERE, rtol=1e-14),
    "modes would need": refusal(PLAIN, None, sf.Spectral(10**12), SPHERE),
    "is for a KernelFlow": refusal(PLAIN, None, sf.Spectral(), SPHERE, stepper="etdrk4"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_has_no_closed_form_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()


NEURONS = {"a": [[3, 4], [0, -1]], "b": [[1, -2], [0, 0.5]], "bias": [-1, 0]}


def state_of(model, parameters=NEURONS, **options):
    return sf.NetworkFlow(model, data(d=2, outputs=(2,))).state(parameters, **options)


def test_norms_by_hand():
    relu, tanh = (state_of(sf.TwoLayer(name, scale=2)) for name in ("relu", "tanh"))
    assert relu.rkhs_norm == tanh.rkhs_norm == pytest.approx(2 * 13**0.5)
    assert (relu.barron_norm, tanh.barron_norm) == (5 * 4 + 0.5, 5 * 5 + 1.5)


def test_the_barron_norm_of_smoothed_particles_is_their_mean():
    def mean_size(z):
        return quad(lambda s: abs(s) * np.exp(-2 * (s - z) ** 2), -9, 9, points=[0])[0]

    sizes = [sum(map(mean_size, row)) for row in np.column_stack([NEURONS["b"], NEURONS["bias"]])]
    found = state_of(sf.TwoLayer("relu"), smoothing=0.5).barron_norm
    assert found == pytest.approx((5 * sizes[0] + sizes[1]) / 2 / (np.pi / 2) ** 0.5)


def test_the_rkhs_norm_of_a_run_from_zero_is_that_of_its_function():
    table = data(8)
    last = exact(sf.NetworkFlow(sf.RandomFeatures("tanh", scale=3), table), sf.Particles(50))[-1]
    kernel, values = last.tangent_kernel(table.x) / 9, last.function(table.x)
    assert last.rkhs_norm**2 == pytest.approx(values @ np.linalg.solve(kernel, values))


@pytest.mark.parametrize("norm", ["rkhs_norm", "barron_norm"])
@pytest.mark.parametrize(
    "model",
    [
        sf.Deep([2], "tanh"),
        sf.ResNet(1, "tanh"),
        sf.Neuron(lambda x, w: x @ w.T, lambda x, w: x[:, None] + 0 * w, 3),
    ],
)
def test_other_models_have_no_norm(model, norm):
    run = sf.solve(sf.NetworkFlow(model, data()), sf.Particles(4), 0)
    with pytest.raises(ValueError, match=f"{norm} is for one layer"):
        getattr(run, norm)


def test_the_rkhs_norm_on_a_torus():
    flow = sf.KernelFlow(
        sf.GaussianFeature(1),
        initial=lambda w: (1 + 0.6 * np.cos(2 * np.pi * w / 5)) / 5,
        domain=sf.Torus(1, length=5),
    )
    assert sf.solve(flow, sf.Spectral(), 0)[0].rkhs_norm == pytest.approx(1.18**0.5)
    for kernel, method, message in [
        (sf.GaussianKernel(1), sf.Spectral(), "needs a feature"),
        (sf.GaussianFeature(1), sf.Particles(8), "no density"),
    ]:
        with pytest.raises(ValueError, match=message):
            _ = sf.solve(sf.KernelFlow(kernel), method, 0).rkhs_norm


@pytest.mark.parametrize("method", [sf.Particles(7), sf.SmoothedParticles(30, smoothing=0.2)])
@pytest.mark.parametrize("rates", [{}, {"cosine": 0.3}, {"cosine": 0}])
def test_fourier_features_equal_small_steps(method, rates):
    options = {"initial": {"cosine": 0.5}, "rates": rates, "weight_decay": 0.05}
    flow = sf.NetworkFlow(sf.FourierFeatures(scale=2), data(outputs=(2,)), **options)
    assert_equals_stepping(flow, method)


def test_products_and_a_last_layer_equal_small_steps():
    products = sf.NetworkFlow(sf.ProductFeatures("tanh", "relu", scale=2), data())
    assert_equals_stepping(products, sf.Particles(9))
    last = sf.NetworkFlow(sf.DeepFeatures(3, "tanh"), data(), rates={"a1": 0})
    assert_equals_stepping(last, sf.Particles(9))
