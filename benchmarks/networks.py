"""Two-layer networks, through `sf.solve`, against JAX and PyTorch."""

import subprocess
import sys
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import torch

import network_rivals as rivals
import spectralflow as sf
from limits import at_peak
from spectralflow_validation.figures import fig2
from timing import Row, race

PRECISIONS = np.float64, np.float32


def problem(d: int, m: int, n: int, dtype):
    rng = np.random.default_rng(0)
    start = {
        "a": rng.normal(size=m),
        "b": rng.normal(size=(m, d)) / d**0.5,
        "bias": rng.normal(size=m),
    }
    x = rng.normal(size=(n, d)) / d**0.5
    start = {name: values.astype(dtype) for name, values in start.items()}
    return start, x.astype(dtype), np.sin(x.sum(axis=1)).astype(dtype)


def best_row(work: str, times: dict[str, float], count: int, goal: float) -> Row:
    ours = times.pop("ours")
    best = min(times, key=times.get)
    return Row(work, best, ours / count, times[best] / count, goal)


def _steps(name: str, d: int, m: int, n: int, steps: int, goal: float) -> Iterator[Row]:
    activation = sf.SmoothedReLU(rivals.SMOOTHING) if name == "smoothed ReLU" else name
    for dtype in PRECISIONS:
        start, x, y = problem(d, m, n, dtype)
        flow, dt = sf.NetworkFlow(sf.TwoLayer(activation), sf.Data(x, y), initial=start), 1 / 64

        def ours(flow=flow, dt=dt, dtype=dtype):
            options = {"dt": dt, "stepper": "euler", "dtype": dtype, "progress": False}
            run = sf.solve(flow, sf.Particles(), steps * dt, save_at=[steps * dt], **options)
            return run[0].parameters["a"]

        jobs = {"ours": ours}
        for library in rivals.jax_jobs, rivals.torch_jobs:
            jobs |= library(name, start, x, y, dt, steps)
        times = race(jobs, rounds=3, agree_to=1e-11 if dtype is np.float64 else 1e-3)
        row = best_row(f"{name}, ({d}, {m}, {n}), {dtype.__name__}", times, steps, goal)
        yield row
        if d == 784:
            yield _against_matrix_products(row, x, start["b"])
        if d >= 300:
            yield at_peak(row, 2 * (d + 1) * m * n, dtype)


def _against_matrix_products(step: Row, x, b) -> Row:
    """A step holds two products of this size, and nothing could do less."""
    out, tensors = x @ b.T, [torch.from_numpy(part) for part in (x, b.T)]
    jobs = {
        "NumPy": lambda: [np.matmul(x, b.T, out=out) for _ in range(4)],
        "PyTorch": lambda: [torch.mm(*tensors, out=torch.from_numpy(out)) for _ in range(4)],
    }
    return Row(step.work, "two bare matrix products", step.ours, min(race(jobs).values()) / 2, 0.8)


def small_networks() -> Iterator[Row]:
    for name, goal in ("relu", 3), ("smoothed ReLU", 3), ("tanh", 2):
        yield from _steps(name, 10, 1000, 100, 1000, goal)


def large_networks() -> Iterator[Row]:
    yield from _steps("relu", 10, 4096, 4096, 20, 5)
    yield from _steps("relu", 100, 4096, 4096, 20, 2.5)
    yield from _steps("relu", 784, 1024, 4096, 20, 1)


def sizes_between() -> Iterator[Row]:
    for d, m, n, steps in (
        (3, 100, 512, 1000),
        (30, 2000, 1024, 100),
        (300, 1500, 2048, 20),
        (10, 10**5, 256, 20),
    ):
        yield from _steps("relu", d, m, n, steps, 2)


def evaluation() -> Iterator[Row]:
    for dtype in PRECISIONS:
        start, x, _ = problem(10, 1000, 10**6, dtype)
        a, b, bias = (jnp.asarray(start[name]) for name in rivals.NAMES)

        def in_blocks(size, x=x, a=a, b=b, bias=bias):
            blocks = jnp.asarray(x.reshape(-1, size, 10))
            run = jax.jit(
                lambda x: jax.lax.map(lambda z: jax.nn.relu(z @ b.T + bias) @ a / 1000, x)
            )
            return lambda: np.asarray(run(blocks)).ravel()

        flow = sf.NetworkFlow(sf.TwoLayer("relu"), sf.Data(x[:2], [0, 0]), initial=start)
        state = sf.solve(flow, sf.Particles(), 0, dt=1, dtype=dtype)[0]
        jobs = {"ours": lambda state=state, x=x: state.function(x)}
        jobs |= {f"JAX, in blocks of {size}": in_blocks(size) for size in (100, 1000)}
        times = race(jobs, rounds=3, agree_to=1e-12 if dtype is np.float64 else 1e-5)
        yield best_row(f"`function` of 1000 neurons on 10⁶ points, {dtype.__name__}", times, 1, 2)


def figure2() -> Iterator[Row]:
    """Each side draws its own samples, so their test errors agree only roughly."""
    teacher, m, dt, steps = fig2.teacher_weights(), 1000, 0.1, 20_000
    flow = fig2.flow(fig2.ridge_target())
    b, test = jnp.asarray(np.random.default_rng(0).normal(size=(m, 10))), flow.objective.evaluation

    def step(state, key):
        (a, b, u), x = state, jax.random.normal(key, (100, 10))
        z = x @ b.T
        residual = (jax.nn.relu(z) @ a / m - jax.nn.relu(x @ teacher.T).sum(axis=1)) / 100
        g, q = residual @ jax.nn.relu(z), (residual[:, None] * (z > 0)).T @ x
        return (a - dt * g, b - dt * (u * g[:, None] + a[:, None] * q), u - dt * q), None

    @jax.jit
    def run(b):
        keys = jax.random.split(jax.random.key(0), steps)
        a, b, _ = jax.lax.scan(step, (jnp.zeros(m), b, 0 * b), keys)[0]
        return jnp.mean((jax.nn.relu(test.x @ b.T) @ a / m - test.y) ** 2) / 2

    def ours():
        return sf.solve(flow, sf.Particles(m), steps * dt, dt=dt, batch=100, progress=False)[
            -1
        ].risk

    jobs = {"ours": lambda: np.log10(ours()), "JAX": lambda: np.log10(float(run(b)))}
    yield best_row(
        "Figure 2: 20,000 steps on fresh samples", race(jobs, rounds=2, agree_to=0.5), 1, 2
    )


def memory() -> Iterator[str]:
    code = """
import sys, numpy as np, spectralflow as sf
x = np.random.default_rng(0).normal(size=(10**5, 10))
flow = sf.NetworkFlow(sf.TwoLayer(sys.argv[1]), sf.Data(x, np.sin(x[:, 0])))
sf.solve(flow, sf.Particles(int(sys.argv[2])), 0.1, dt=0.1, stepper="euler")[-1].risk
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    for name in "relu", "tanh":
        for m in 10**4, 10**5:  # the first only compiles
            kilobytes = int(subprocess.check_output([sys.executable, "-c", code, name, str(m)]))
        work = f"{name}, (10, 100000, 100000), peak memory"
        yield f"| {work} | {kilobytes * 1.024e-3:.0f} MB | | | | 500 MB |"


BENCHMARKS = [memory, small_networks, large_networks, sizes_between, evaluation, figure2]
