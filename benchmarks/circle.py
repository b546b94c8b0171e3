"""Kernel flows on the circle, through `sf.solve`, against JAX, diffrax and FINUFFT."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import diffrax
import finufft
import jax
import jax.numpy as jnp
import numpy as np

import jax_circle as rival
import spectralflow as sf
from spectralflow_validation.paper import DECADES, target_151, wide_flow
from timing import Job, Row, fastest, race

HERE = Path(__file__).parent


def _ours(flow: sf.KernelFlow, method, steps: int, dt: float) -> Job:
    def job():
        state = sf.solve(flow, method, steps * dt, dt=dt, save_at=[steps * dt], progress=False)[0]
        if isinstance(method, sf.Spectral):
            return state.coefficients(np.arange(20))
        return np.sin(state.particles[:20])

    return job


def _jax(rate, start, steps: int, dt: float) -> Job:
    advance, start = rival.rk4(rate, dt), jnp.asarray(start)
    read = np.asarray if np.iscomplexobj(start) else np.sin
    return lambda: read(np.asarray(advance(start, steps))[:20])


def _fft_rates(multiplier, last: int, sizes: list[int]) -> dict:
    return {
        f"fft {size} {packed}": rival.fft_rate(multiplier, last, size, packed=packed)
        for size in sizes
        for packed in (False, True)
    }


def _quickest(rates: dict, start, steps: int, dt: float):
    times = race({name: _jax(rate, start, steps, dt) for name, rate in rates.items()}, rounds=3)
    return rates[min(times, key=times.get)]


def figure3() -> Iterator[Row]:
    start = rival.uniform_and_target(50)[0]
    forms = {form: rival.banded_rate(50, form=form) for form in ("convolve", "shifts", "gather")}
    ffts = _fft_rates(rival.gaussian_multiplier, 50, [120, 128, 160])
    jobs = {"ours": _ours(wide_flow(), sf.Spectral(101), 10**6, 0.01)}
    for name, rates in ("fft", ffts), ("banded", forms):
        jobs[name] = _jax(_quickest(rates, start, 10**4, 0.01), start, 10**6, 0.01)
    times = race(jobs, rounds=2, agree_to=1e-12)
    work = "Figure 3: 10⁶ RK4 steps, 101 modes"
    yield Row(work, "JAX, FFTs", times["ours"], times["fft"], 15)
    yield Row(work, "JAX, banded", times["ours"], times["banded"], 2.5)


def adaptive() -> Iterator[Row]:
    flow, start = wide_flow(), jnp.asarray(rival.uniform_and_target(50)[0].view(float))

    def tsit5(rate, controller) -> Job:
        @jax.jit
        def solve(y):
            term = diffrax.ODETerm(lambda t, y, _: rate(y.view(complex)).view(float))
            saves = diffrax.SaveAt(ts=jnp.array(DECADES, float))
            return diffrax.diffeqsolve(
                term,
                diffrax.Tsit5(),
                0.0,
                1e4,
                None,
                y,
                saveat=saves,
                stepsize_controller=controller,
            ).ys

        return lambda: np.asarray(solve(start)).view(complex)[-1]

    def ours():
        solution = sf.solve(flow, sf.Spectral(101), 1e4, save_at=DECADES, rtol=1e-9, atol=1e-12)
        return solution[-1].coefficients(np.arange(51))

    jobs = {"ours": ours}
    for name, rate in _fft_rates(rival.gaussian_multiplier, 50, [120, 128]).items():
        for p, i in (0, 1), (0.2, 0.65):
            controller = diffrax.PIDController(rtol=1e-9, atol=1e-12, pcoeff=p, icoeff=i)
            jobs[f"{name} {p}"] = tsit5(rate, controller)
    times = race(jobs, rounds=30, agree_to=1e-9)
    yield Row(
        "the same flow, adaptive to 1e-9", "diffrax Tsit5", times["ours"], fastest(times, "fft"), 3
    )


def relu_spectral() -> Iterator[Row]:
    flow = sf.KernelFlow(sf.RidgeFeature("relu"), target_151)
    for modes, sizes, steps in (
        (301, [480, 512], 5000),
        (1025, [1568, 1600, 1620], 3000),
        (10_001, [15_360, 16_000, 16_384], 300),
        (65_537, [98_415, 100_000, 102_400], 100),
    ):
        start, dt = rival.uniform_and_target(modes // 2)[0], 1e-4
        rate = _quickest(
            _fft_rates(rival.relu_multiplier, modes // 2, sizes), start, steps // 5, dt
        )
        jobs = {
            "ours": _ours(flow, sf.Spectral(modes), steps, dt),
            "jax": _jax(rate, start, steps, dt),
        }
        times = race(jobs, agree_to=1e-13)
        yield Row(
            f"ReLU, {modes:,} modes, one RK4 step",
            "JAX",
            times["ours"] / steps,
            times["jax"] / steps,
            2,
        )


def particle_velocity() -> Iterator[Row]:
    """Ours is a whole solve divided by its evaluations; FINUFFT's is the velocity alone."""
    m, steps, k = 10**5, 100, np.arange(-rival.BAND, rival.BAND + 1)
    points = np.arange(m) * (2 * np.pi / m)
    weights = np.full(m, 1 / (2 * np.pi * m), complex)
    target = rival.uniform_and_target(rival.BAND)[1]
    target = np.concatenate([target[:0:-1].conj(), target])
    gradient = -1j * k * rival.gaussian_multiplier(k)

    def pair(**options) -> Job:
        spread = finufft.Plan(1, (len(k),), eps=1e-12, isign=-1, **options)
        gather = finufft.Plan(2, (len(k),), eps=1e-12, isign=1, **options)

        def job():
            for _ in range(10):
                spread.setpts(points)
                gather.setpts(points)
                velocity = gather.execute(gradient * (spread.execute(weights) - target)).real
            return velocity

        return job

    jobs = {f"finufft {n}": pair(nthreads=n, spread_sort=0) for n in {1, os.cpu_count()}}
    moved = sf.solve(wide_flow(), sf.Particles(m), 1, dt=1, stepper="euler")[-1].particles
    np.testing.assert_allclose(np.sin(moved), np.sin(points + jobs["finufft 1"]()), atol=1e-11)
    times = race({"ours": _ours(wide_flow(), sf.Particles(m), steps, 0.01), **jobs})
    work = "velocity of 10⁵ particles, h = 1"
    yield Row(work, "FINUFFT", times["ours"] / (4 * steps), fastest(times, "finufft") / 10, 5)


def particle_steps() -> Iterator[Row]:
    def pull(multiplier):
        return lambda w: (
            (0.2 * multiplier(1) * jnp.cos(w) + 2.4 * multiplier(3) * jnp.cos(3 * w)) / (2 * np.pi)
        )

    relu = sf.KernelFlow(sf.RidgeFeature("relu"), target_151)
    relu_rate = rival.pair_rate(
        lambda d: (abs(d) - np.pi) * jnp.sin(d) / (4 * np.pi), pull(rival.relu_multiplier)
    )
    kinked = sf.KernelFlow(sf.Kernel.from_displacement(lambda d: np.exp(-abs(d))), target_151)
    kinked_rate = rival.pair_rate(
        lambda d: -jnp.sign(d) * jnp.exp(-abs(d)),
        pull(lambda k: 2 * (1 + np.exp(-np.pi)) / (1 + k**2)),
    )
    for name, flow, m, rate, steps in (
        ("h = 1", wide_flow(), 256, rival.particle_rate(256), 10_000),
        ("h = 1", wide_flow(), 10**6, rival.particle_rate(10**6), 10),
        ("ReLU", relu, 255, relu_rate, 300),
        ("ReLU", relu, 4095, relu_rate, 5),
        ("kernel exp(−abs(d))", kinked, 255, kinked_rate, 300),
        ("kernel exp(−abs(d))", kinked, 4095, kinked_rate, 5),
    ):
        jobs = {
            "ours": _ours(flow, sf.Particles(m), steps, 1e-3),
            "jax": _jax(rate, np.arange(m) * (2 * np.pi / m), steps, 1e-3),
        }
        times = race(jobs, rounds=3, agree_to=1e-9)
        yield Row(
            f"{name}, {m:,} particles, one RK4 step",
            "JAX",
            times["ours"] / steps,
            times["jax"] / steps,
            2,
        )


def whole_process() -> Iterator[Row]:
    example = re.findall(
        r"```python\n(.*?)```", (HERE.parent / "README.md").read_text("utf-8"), re.S
    )[0]

    def python(*arguments: str, **variables: str) -> None:
        # An installed package has its bytecode, as the rival's libraries do.
        environment = os.environ | {"MPLBACKEND": "agg", "PYTHONDONTWRITEBYTECODE": ""} | variables
        subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, capture_output=True
        )

    def cold() -> None:
        with tempfile.TemporaryDirectory() as cache:
            python("-c", example, NUMBA_CACHE_DIR=cache)

    jobs = {"warm": partial(python, "-c", example), "cold": cold}
    jobs |= {form: partial(python, str(HERE / "jax_script.py"), form) for form in ("fft", "banded")}
    times = race(jobs, rounds=2)
    for cache, goal in ("warm", 5), ("cold", 1):
        for form, name in ("fft", "JAX script, FFTs"), ("banded", "JAX script, banded"):
            yield Row(f"the README's example, {cache} cache", name, times[cache], times[form], goal)


BENCHMARKS = [figure3, adaptive, relu_spectral, particle_velocity, particle_steps, whole_process]
