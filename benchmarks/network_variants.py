"""The other models and objectives, against automatic differentiation in jitted JAX, in float64."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from networks import best_row, problem
from timing import Row, race

DT = 1 / 64


def _race(work, flow, start, risk, steps, *, smoothing=None, agree_to=1e-10) -> Row:
    """`risk` takes those parameters in `start` that are trained; the first is compared."""
    name, m = next((name, len(values)) for name, values in start.items())
    method = sf.SmoothedParticles(smoothing=smoothing) if smoothing else sf.Particles()

    def ours():
        options = {"dt": DT, "stepper": "euler", "save_at": [steps * DT], "progress": False}
        return sf.solve(flow, method, steps * DT, **options)[0].parameters[name]

    def step(_, p):
        return jax.tree.map(lambda p, g: p - m * DT * g, p, jax.grad(risk)(p))

    run = jax.jit(lambda p: jax.lax.fori_loop(0, steps, step, p))
    jobs = {"ours": ours, "JAX": lambda: np.asarray(run(start)[name])}
    return best_row(work, race(jobs, rounds=3, agree_to=agree_to), steps, 2)


def _squared(function, y):
    return lambda p: jnp.mean((function(p) - y) ** 2) / 2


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

    features = jnp.maximum(x @ start["b"].T + start["bias"], 0)
    linear = _squared(lambda p: features @ p["a"] / m, y)
    work = f"`RandomFeatures`, {size}; JAX stores the n × m matrix"
    yield _race(work, flow(sf.RandomFeatures("relu")), {"a": start["a"]}, linear, 200)

    neuron = sf.Neuron(
        lambda x, w: np.sin(x @ w.T), lambda x, w: np.cos(x @ w.T)[..., None] * x[:, None], 10
    )
    rows, waves = {"w": start["b"]}, _squared(lambda p: jnp.sin(x @ p["w"].T).mean(axis=1), y)
    yield _race(
        f"your own `Neuron`, {size}", sf.NetworkFlow(neuron, data, initial=rows), rows, waves, 10
    )


BENCHMARKS = [variants]
