"""The other models and objectives, against automatic differentiation in jitted JAX, in float64."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from limits import at_bandwidth
from networks import best_row, problem
from timing import Row, race

DT = 1 / 64


def _ours(flow, method, steps, name):
    options = {"dt": DT, "stepper": "euler", "save_at": [steps * DT], "progress": False}
    return lambda: sf.solve(flow, method, steps * DT, **options)[0].parameters[name]


def _race(work, flow, start, risk, steps, *, smoothing=None, agree_to=1e-10) -> Row:
    """`risk` takes those parameters in `start` that are trained; the first is compared."""
    name, m = next((name, len(values)) for name, values in start.items())
    method = sf.SmoothedParticles(smoothing=smoothing) if smoothing else sf.Particles()

    def step(_, p):
        return jax.tree.map(lambda p, g: p - m * DT * g, p, jax.grad(risk)(p))

    run = jax.jit(lambda p: jax.lax.fori_loop(0, steps, step, p))
    jobs = {"ours": _ours(flow, method, steps, name), "JAX": lambda: np.asarray(run(start)[name])}
    return best_row(work, race(jobs, rounds=3, agree_to=agree_to), steps, 2)


def _squared(function, y):
    return lambda p: jnp.sum((function(p) - y) ** 2) / (2 * len(y))


def _softmax() -> Row:
    start, x, _ = problem(64, 1024, 1797, np.float64)
    rng = np.random.default_rng(1)
    start["a"], y = rng.normal(size=(1024, 10)), np.eye(10)[rng.integers(10, size=len(x))]

    def risk(p):
        logits = jax.nn.relu(x @ p["b"].T + p["bias"]) @ p["a"] / 1024
        return -jnp.sum(y * jax.nn.log_softmax(logits)) / len(x)

    flow = sf.NetworkFlow(sf.TwoLayer("relu"), sf.Data(x, y, loss="softmax"), initial=start)
    return _race("relu, (64, 1024, 1797), softmax of 10", flow, start, risk, 50)


def _teacher(m: int, steps: int) -> Row:
    start, goal = ({key: problem(10, n, 1, np.float64)[0][key] for key in "ab"} for n in (m, 5))

    @jax.custom_jvp
    def overlap(c):
        return (jnp.sqrt(1 - c * c) + (np.pi - jnp.arccos(c)) * c) / (2 * np.pi)

    overlap.defjvps(lambda tangent, _, c: tangent * (np.pi - jnp.arccos(c)) / (2 * np.pi))

    def risk(p):
        b, a = jnp.concatenate([p["b"], goal["b"]]), jnp.concatenate([p["a"] / m, -goal["a"] / 5])
        norms = jnp.linalg.norm(b, axis=1)
        cosines = (b / norms[:, None]) @ (b / norms[:, None]).T
        return (a * norms) @ overlap(jnp.clip(cosines, -1, 1)) @ (a * norms) / 2

    flow = sf.NetworkFlow(
        sf.TwoLayer("relu", bias=False), sf.Teacher("relu", **goal), initial=start
    )
    return _race(f"`Teacher`, d = 10, m = {m}", flow, start, risk, steps, agree_to=1e-7)


def variants() -> Iterator[Row]:
    yield _softmax()
    yield _teacher(10, 10_000)
    yield _teacher(100, 1000)
    yield _teacher(2000, 20)

    size, m = "(10, 1000, 1000)", 1000
    start, x, y = problem(10, m, 1000, np.float64)
    data = sf.Data(x, y)

    def network(sigma):
        return _squared(lambda p: sigma(x @ p["b"].T + p["bias"]) @ p["a"] / m, y)

    def flow(model):
        return sf.NetworkFlow(model, data, initial=start)

    exact_gelu = network(lambda z: jax.nn.gelu(z, approximate=False))
    yield _race(f"gelu, {size}", flow(sf.TwoLayer("gelu")), start, exact_gelu, 50)

    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    widths = 0.1 * np.sqrt((x**2).sum(axis=1, keepdims=True) + 1)

    def smoothed(z):
        return sum(
            w * jnp.tanh(z + node * widths)
            for node, w in zip(nodes, weights / weights.sum(), strict=True)
        )

    yield _race(
        f"smoothed tanh, {size}",
        flow(sf.TwoLayer("tanh")),
        start,
        network(smoothed),
        10,
        smoothing=0.1,
    )

    own = sf.TwoLayer(sf.Activation(np.sin, np.cos))
    yield _race(f"your own activation, {size}", flow(own), start, network(jnp.sin), 20)


def _fourier(p, x):
    z = x @ p["omega"].T
    return {"cosine": jnp.cos(z), "sine": jnp.sin(z)}


def _product(p, x):
    return {"a": jax.nn.relu(x @ p["b1"].T + p["bias1"]) * jnp.tanh(x @ p["b2"].T + p["bias2"])}


def _ridge(p, x):
    return {"a": jax.nn.relu(x @ p["b"].T + p["bias"])}


def _feature_race(model, features, d, m, n, steps, outputs=1) -> Row:
    """`features` gives the matrix that multiplies each outer parameter."""
    _, x, y = problem(d, m, n, np.float64)
    y = np.outer(y, np.linspace(1, 2, outputs)) if outputs > 1 else y
    flow = sf.NetworkFlow(model, sf.Data(x, y))
    start = sf.solve(flow, sf.Particles(m), 0, dt=1)[0].parameters
    flow = sf.NetworkFlow(model, flow.objective, initial=start)
    outer = {name: start[name] for name in model.outer}

    def combine(matrices, p):
        return sum(matrices[name] @ p[name] for name in outer) / m

    work = f"`{type(model).__name__}`, ({d}, {m}, {n})" + f", {outputs} outputs" * (outputs > 1)
    if not model.frozen:
        risk = _squared(lambda p: combine(features(p, x), p), y)
        return _race(f"{work}, trained", flow, outer | start, risk, steps)

    def descend(matrices, by_hand):
        def gradient(p):
            if not by_hand:
                return jax.grad(_squared(lambda p: combine(matrices, p), y))(p)
            residual = (combine(matrices, p) - y) / (m * n)
            return {name: (residual.T @ matrices[name]).T for name in outer}

        def step(_, p):
            return jax.tree.map(lambda p, g: p - m * DT * g, p, gradient(p))

        return jax.lax.fori_loop(0, steps, step, outer)[model.outer[0]]

    @jax.jit
    def by_gram(matrices):
        matrix = jnp.hstack([matrices[name] for name in outer])
        gram, pull = matrix.T @ matrix * (DT / (m * n)), matrix.T @ y * (DT / n)
        first = jnp.concatenate(list(outer.values()))
        return jax.lax.fori_loop(0, steps, lambda _, a: a - gram @ a + pull, first)[:m]

    @jax.jit
    def by_samples(matrices):
        matrix = jnp.hstack([matrices[name] for name in outer])
        gram, pull = matrix @ matrix.T * (DT / (m * n)), y - combine(matrices, outer)
        mix = jax.lax.fori_loop(0, steps, lambda _, c: c - gram @ c + pull, jnp.zeros_like(y))
        return outer[model.outer[0]] + (mix.T @ matrices[model.outer[0]]).T * (DT / n)

    once, run = jax.jit(features), jax.jit(descend, static_argnums=1)
    jobs = {
        "ours": _ours(flow, sf.Particles(), steps, model.outer[0]),
        "JAX, with the matrix stored": lambda: np.asarray(run(once(start, x), False)),
        "JAX by hand, with the matrix stored": lambda: np.asarray(run(once(start, x), True)),
    }
    if m < 4000:  # beyond, forming it takes longer than all the steps
        jobs["JAX, with the Gram matrix"] = lambda: np.asarray(by_gram(once(start, x)))
    if n < min(4000, len(outer) * m):
        jobs["JAX, with the samples' Gram matrix"] = lambda: np.asarray(by_samples(once(start, x)))
    return best_row(f"{work}, fixed", race(jobs, rounds=3, agree_to=1e-10), steps, 2)


def trained_features() -> Iterator[Row]:
    for size in (10, 200, 100, 1000), (10, 2000, 2000, 5):
        yield _feature_race(sf.FourierFeatures(train_inner=True), _fourier, *size)
        yield _feature_race(sf.ProductFeatures("relu", "tanh", train_inner=True), _product, *size)


def fixed_features() -> Iterator[Row]:
    """Both sides compute the feature matrix once in each run."""
    for size in (10, 200, 100, 5000), (10, 1000, 1000, 500), (10, 4000, 4000, 50):
        yield _feature_race(sf.RandomFeatures("relu"), _ridge, *size)
        for model, features in (
            (sf.FourierFeatures(), _fourier),
            (sf.ProductFeatures("relu", "tanh"), _product),
        ):
            yield (row := _feature_race(model, features, *size))
            if size[1] == 4000:
                yield at_bandwidth(row, len(model.outer) * 4000**2)
    yield _feature_race(sf.RandomFeatures("relu"), _ridge, 10, 1000, 1000, 200, outputs=10)
    yield _feature_race(sf.RandomFeatures("relu"), _ridge, 10, 500, 20_000, 1000)
    yield _feature_race(sf.RandomFeatures("relu"), _ridge, 784, 1000, 2000, 1000)


BENCHMARKS = [variants, trained_features, fixed_features]
