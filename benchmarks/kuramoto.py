"""Noisy Kuramoto on 257 modes, each solver at its quickest setting that has an error of 1e-8."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import diffrax
import exponax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

import spectralflow as sf
from timing import Row, race

jax.config.update("jax_enable_x64", True)

COUPLING, DIFFUSION, POINTS = 1.0, 0.25, 257
TIMES = np.arange(5.0, 101, 5)
K = np.arange(POINTS // 2 + 1.0)
GRID = 2 * np.pi * np.arange(POINTS) / POINTS


def start(w):
    return (1 + 0.2 * np.cos(w)) / (2 * np.pi)


START = np.fft.rfft(start(GRID), norm="forward")


def attraction(xp, modes):
    """The kernel has one mode, so the product needs no transform."""
    above = xp.concatenate([modes[..., 1:], 0 * modes[..., :1]], -1)
    below = xp.concatenate([0 * modes[..., :1], modes[..., :-1]], -1)
    first = modes[..., 1:2]
    return np.pi * COUPLING * K * (first * below - first.conj() * above)


def rate(xp, t, modes, *_):
    return attraction(xp, modes) - DIFFUSION * K**2 * modes


class Attraction(exponax.nonlin_fun.BaseNonlinearFun):
    def __call__(self, modes):
        return attraction(jnp, modes)


def exponax_run(steps_between_saves: int):
    linear = jnp.asarray(-DIFFUSION * K[None] ** 2 + 0j)
    stepper = exponax.etdrk.ETDRK4(5 / steps_between_saves, linear, Attraction(1, POINTS))
    between = exponax.repeat(stepper.step_fourier, steps_between_saves)
    run, first = jax.jit(exponax.rollout(between, len(TIMES))), jnp.asarray(START[None])
    return lambda: np.asarray(run(first))[:, 0]


def diffrax_run(solver, tolerance: float):
    """The start is even, so the modes stay real, which halves the rival's work."""

    @jax.jit
    def run(first):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(partial(rate, jnp)), solver, 0, 100, None, first,
            saveat=diffrax.SaveAt(ts=TIMES), max_steps=10**6,
            stepsize_controller=diffrax.PIDController(tolerance, tolerance / 100),
        ).ys  # fmt: skip

    return lambda: np.asarray(run(START.real))


def own_run(**options):
    kernel = sf.Kernel.from_displacement(lambda d: -COUPLING * np.cos(d))
    flow = sf.KernelFlow(kernel, None, start, diffusion=DIFFUSION)
    return lambda: sf.solve(flow, sf.Spectral(POINTS), 100, save_at=TIMES, **options)


def _first_accurate(jobs: Iterable[Callable], exact: np.ndarray) -> Callable:
    for job in jobs:
        modes = result.coefficients(K) if isinstance(result := job(), sf.Solution) else result
        if np.abs(np.fft.irfft(modes - exact, POINTS, norm="forward")).max() <= 1e-8:
            return job
    raise RuntimeError("no setting reached the error")


def kuramoto() -> Iterator[Row]:
    """The error is the density's greatest, at t = 5, 10, …, 100."""
    solved = solve_ivp(
        partial(rate, np), (0, 100), START.real, "Radau", TIMES, rtol=1e-12, atol=1e-14
    )
    tolerances = 10 ** -np.arange(4, 11, 0.5)
    settings = {
        "ours": (own_run(rtol=tolerance, atol=tolerance / 100) for tolerance in tolerances),
        "defaults": [own_run()],
        "exponax ETDRK4": map(exponax_run, range(20, 500, 10)),
        "diffrax Kvaerno5": map(partial(diffrax_run, diffrax.Kvaerno5()), tolerances[6:]),
    }
    times = race({name: _first_accurate(jobs, solved.y.T) for name, jobs in settings.items()})
    for rival in list(times)[2:]:
        yield Row("noisy Kuramoto, 257 modes, to 1e-8", rival, times["ours"], times[rival], 3)
    best = min(list(times)[2:], key=times.get)
    yield Row("the same with our default tolerances", best, times["defaults"], times[best], 3)


BENCHMARKS = [kuramoto]
