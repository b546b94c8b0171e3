"""Layers in a row, through `sf.solve`, against jitted JAX in float64. Each time is for one step."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from limits import at_peak
from timing import Row, race

jax.config.update("jax_enable_x64", True)

DT = 1 / 1024
SIGMAS = {"tanh": jnp.tanh, "relu": jax.nn.relu}


def _race(work, model, data, m, steps, updates, goal, stepper="euler") -> Iterator[Row]:
    """`updates` has JAX's variants, each from the parameters to those a step later."""
    start = sf.solve(sf.NetworkFlow(model, data), sf.Particles(m), 0, dt=DT)[0].parameters
    flow, name = sf.NetworkFlow(model, data, initial=start), min(start)

    def ours():
        options = {"dt": DT, "stepper": stepper, "save_at": [steps * DT], "progress": False}
        return sf.solve(flow, sf.Particles(), steps * DT, **options)[0].parameters[name]

    def job(update):
        run = jax.jit(lambda p: jax.lax.fori_loop(0, steps, lambda _, p: update(p), p))
        return lambda: np.asarray(run(start)[name])

    jobs = {"ours": ours} | {label: job(update) for label, update in updates.items()}
    times = race(jobs, rounds=2, agree_to=1e-9)
    for label in updates:
        yield Row(work, label, times["ours"] / steps, times[label] / steps, goal)


def _descent(risk, particles, frozen=()):
    def update(p):
        trained = {name: values for name, values in p.items() if name not in frozen}
        slopes = jax.grad(lambda q: risk(p | q))(trained)
        return p | {name: p[name] - particles * DT * slopes[name] for name in slopes}

    return update


def _regression(d, n):
    x = np.random.default_rng(0).normal(size=(n, d)) / d**0.5
    return x, np.sin(x.sum(axis=1)), np.c_[x, np.ones(n)]


def _resnet(kind, name, depth, size, m, n, steps, goal) -> Iterator[Row]:
    (x, y, lifted), model = _regression(size - 1, n), kind(depth, name)

    def layer(z, p):
        return z + SIGMAS[name](z @ p["b"].T) @ p["a"] / (depth * m), None

    def update(step):
        def risk(p):
            return jnp.mean((jax.lax.scan(step, lifted, p)[0].sum(axis=1) - y) ** 2) / 2

        return _descent(risk, depth * m, model.frozen)

    updates = {"JAX": update(layer), "JAX, recomputing": update(jax.checkpoint(layer))}
    work = f"`{kind.__name__}`, {name}, ({depth}, {size}, {m}, {n})"
    return _race(work, model, sf.Data(x, y), m, steps, updates, goal)


def resnets() -> Iterator[Row]:
    for name in SIGMAS:
        yield from _resnet(sf.ResNet, name, 16, 12, 256, 1024, 50, 3)
    for name in SIGMAS:
        yield from (rows := list(_resnet(sf.ResNet, name, 32, 32, 512, 2048, 30, 3)))
        yield at_peak(rows[0], 6 * 32 * 32 * 512 * 2048)


def other_flows() -> Iterator[Row]:
    yield from _resnet(sf.ResNet, "tanh", 8, 3, 32, 64, 2000, 2)
    yield from _resnet(sf.ResidualFeatures, "tanh", 16, 12, 256, 1024, 50, 2)
    yield from _proximal(16, 12, 256, 1024, 10)


def _proximal(depth, size, m, n, steps) -> Iterator[Row]:
    x, y, lifted = _regression(size - 1, n)

    def velocity(z, p):
        return jnp.tanh(z @ p["b"].T) @ p["a"] / m

    def update(p):
        def risk(kicks):
            def layer(z, own):
                return z + velocity(z, own[0]) / depth + own[1], z

            last, states = jax.lax.scan(layer, lifted, (p, kicks))
            return jnp.mean((last.sum(axis=1) - y) ** 2) / 2, states

        costates, states = jax.grad(risk, has_aux=True)(jnp.zeros((depth, n, size)))
        pull = jax.grad(lambda q, z, costate: m * jnp.vdot(costate, velocity(z, q)))

        def sweep(carry):
            slopes = jax.lax.map(lambda own: pull(*own), (carry[0], states, costates))
            moved = jax.tree.map(lambda w, slope: w - DT * slope, p, slopes)
            change, step = (
                jnp.max(jnp.array([jnp.abs(moved[key] - q[key]).max() for key in p]))
                for q in (carry[0], p)
            )
            return moved, change > 1e-9 * step

        return jax.lax.while_loop(lambda carry: carry[1], sweep, (p, True))[0]

    work, model = f"proximal step, tanh, ({depth}, {size}, {m}, {n})", sf.ResNet(depth, "tanh")
    return _race(work, model, sf.Data(x, y), m, steps, {"JAX": update}, 2, "proximal")


def _composition(model, d, m, n, steps) -> Iterator[Row]:
    x, y, _ = _regression(d, n)
    y = x if isinstance(model, sf.Autoencoder) else y

    def risk(p):
        z, sigma = x, SIGMAS[model.activation.name]
        for i in range(1, len(model.sizes) + 2):
            z = sigma(z @ p[f"b{i}"].T + p[f"bias{i}"]) @ p[f"a{i}"] / m
        return jnp.sum((z - y) ** 2) / (2 * n)

    work = f"`{type(model).__name__}`, {model.activation.name}, {model.sizes}, ({d}, {m}, {n})"
    return _race(work, model, sf.Data(x, y), m, steps, {"JAX": _descent(risk, m, model.frozen)}, 2)


def compositions() -> Iterator[Row]:
    yield from _composition(sf.Deep([8, 8], "tanh"), 10, 100, 100, 1000)
    yield from _composition(sf.Deep([16, 16], "relu"), 10, 1000, 2000, 50)
    yield from _composition(sf.DeepFeatures([16], "tanh"), 10, 1000, 2000, 50)
    yield from _composition(sf.Autoencoder(2, "tanh"), 64, 256, 128, 500)
    yield from _composition(sf.Autoencoder(2, "relu"), 64, 512, 1797, 40)


BENCHMARKS = [resnets, other_flows, compositions]
