"""Spectral steps in two and three dimensions, and flows between point clouds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import jax_torus
import spectralflow as sf
from limits import at_peak
from timing import Row, fastest, race


def _target(x):
    waves = 0.4 * np.sin(x[:, 0] + x[:, -1]) + 0.3 * np.cos(3 * x[:, 1] - x[:, 0])
    return (1 + waves) / (2 * np.pi) ** x.shape[1]


def _gaussian(k):
    dim = k.shape[-1]
    return 0.5**dim * np.exp(-np.sum(k**2, axis=-1) / 2)


def _screened(k):
    return 1 / (1 + np.sum(k**2, axis=-1))


def _spectral_row(dim: int, modes: int, is_smooth: bool, sizes, steps: int, goal: float) -> Row:
    kernel = sf.GaussianFeature(1) if is_smooth else sf.Kernel.from_multiplier(_screened)
    flow, last, dt = sf.KernelFlow(kernel, _target, domain=sf.Torus(dim)), modes // 2, 0.1
    k = np.array(
        [[1, 0, 1], [-1, 3, 0], [2, 0, 2], [0, 3, 1]] if dim == 3 else [[1, 1], [-1, 3], [0, 4]]
    )

    def ours():
        run = sf.solve(flow, sf.Spectral(modes), steps * dt, dt=dt, save_at=[steps * dt])
        return run[0].coefficients(k)

    jobs = {"ours": ours}
    for size in sizes:
        multiplier = _gaussian if is_smooth else _screened
        solver = jax_torus.rk4_solver(size, last, dim, multiplier, _target, dt, steps)
        jobs[f"JAX {size}"] = lambda solver=solver: solver()[tuple(k.T)]
    times = race(jobs, rounds=3, agree_to=1e-15)
    work = f"RK4 step, {modes}{'²³'[dim - 2]} modes, {'h = 1' if is_smooth else 'full bandwidth'}"
    return Row(work, "JAX, FFTs", times["ours"] / steps, fastest(times, "JAX") / steps, goal)


def grids() -> Iterator[Row]:
    """JAX tries the quick grid sizes that avoid aliasing."""
    yield _spectral_row(2, 257, True, (270, 280, 288), 150, 3)
    yield _spectral_row(3, 65, True, (75, 80), 20, 3)
    yield _spectral_row(2, 257, False, (392, 400), 50, 2)
    yield _spectral_row(3, 65, False, (98, 100), 12, 2)


def other_grids() -> Iterator[Row]:
    yield _spectral_row(2, 41, True, (50, 54, 64), 500, 2)
    yield _spectral_row(2, 41, False, (63, 64), 500, 2)
    yield _spectral_row(2, 701, True, (720, 750), 10, 2)
    yield _spectral_row(3, 25, True, (35, 36, 40), 50, 2)


def _keops_velocity(y, sigma: float):
    from pykeops.numpy import LazyTensor

    def velocity(x):
        sources = np.concatenate([x, y])
        weights = np.append(np.full(len(x), 1 / len(x)), np.full(len(y), -1 / len(y)))
        gaps = LazyTensor(x[:, None]) - LazyTensor(sources[None])
        pulls = (-(gaps**2).sum(-1) / (2 * sigma**2)).exp() * LazyTensor(weights[None, :, None])
        return (pulls * gaps).sum(1) / sigma**2

    return velocity


def _cloud_run(m: int, dim: int, steps: int):
    """The particles, the targets, the kernel's width, and our job."""
    x, y = np.random.default_rng(0).normal(size=(2, m, dim))
    sigma, y = dim**0.5, y + 1
    flow = sf.KernelFlow(
        sf.GaussianKernel(sigma), sf.Samples(y), sf.Samples(x), domain=sf.Euclidean(dim)
    )

    def ours():
        run = sf.solve(flow, sf.Particles(), steps, dt=1, stepper="euler", save_at=[steps])
        return run[0].particles

    return x, y, sigma, ours


def _cloud_row(m: int, dim: int, steps: int, goal: float) -> Row:
    """An Euler run of n steps takes n + 1 velocities, and so do the rivals."""
    x, y, sigma, ours = _cloud_run(m, dim, steps)

    def euler(velocity):
        points = x
        for _ in range(steps):
            points = points + velocity(points)
        velocity(points)
        return points

    rivals = {"KeOps": _keops_velocity(y, sigma)}
    for block, by_products in [(32, True), (128, True), (512, True), (128, dim > 3)]:
        velocity = jax_torus.blocked_velocity(y, sigma, min(block, m), by_products)
        rivals[f"blocked JAX/{block, by_products}"] = velocity
    jobs = {"ours": ours} | {name: partial(euler, rival) for name, rival in rivals.items()}
    times = race(jobs, rounds=2, agree_to=1e-11)
    own, rival = times.pop("ours") / (steps + 1), min(times, key=times.get)
    work = f"Gaussian velocity, {m:,} particles and targets, d = {dim}"
    return Row(work, rival.split("/")[0], own, times[rival] / (steps + 1), goal)


def _small_cloud_row(m: int, dim: int, steps: int) -> Row:
    """Here the rival's loop is compiled whole too."""
    x, y, sigma, ours = _cloud_run(m, dim, steps)
    rivals = {f"JAX {form}": jax_torus.cloud_solver(x, y, sigma, form, steps) for form in (0, 1)}
    times = race({"ours": ours, **rivals}, agree_to=1e-11)
    work = f"Gaussian flow, {m} particles and targets, d = {dim}, one Euler step"
    return Row(work, "JAX", times["ours"] / steps, fastest(times, "JAX") / steps, 2)


def clouds() -> Iterator[Row]:
    yield _cloud_row(8192, 3, 1, 3)
    yield _cloud_row(8192, 10, 1, 3)
    yield (row := _cloud_row(4096, 100, 1, 1.3))
    yield at_peak(row, 2 * 100 * 4096 * 8192)
    yield _cloud_row(512, 2, 100, 2)
    yield _small_cloud_row(32, 2, 2000)


BENCHMARKS = [grids, other_grids, clouds]
