"""What is done with a solution: evaluation, comparison, analysis and plotting.

The rivals are handed the solution's arrays for nothing.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar

import spectralflow as sf
from spectralflow_validation.paper import wide_flow
from timing import Job, Row, race

jax.config.update("jax_enable_x64", True)

TWO_PI = 2 * np.pi
PLOT_GOAL = 0.67  # within 1.5 times bare Matplotlib


def _row(work: str, ours: Job, rivals: dict[str, Job], agree_to: float, goal: float = 2) -> Row:
    times = race({"ours": ours, **rivals}, rounds=3, agree_to=agree_to)
    rival = min(rivals, key=times.get)
    return Row(work, rival, times["ours"], times[rival], goal)


def _series(xp, coefficients, w):
    phases = xp.outer(xp.arange(1, coefficients.shape[1]), w)
    weights = xp.hstack([coefficients.real[:, 1:], -coefficients.imag[:, 1:]])
    return coefficients.real[:, :1] + (2 * weights) @ xp.vstack([xp.cos(phases), xp.sin(phases)])


def _density(times: int, points: int) -> Row:
    run = sf.solve(wide_flow(), sf.Spectral(101), 1000, save_at=np.linspace(0, 1000, times))
    coefficients, w = run.coefficients(np.arange(51)), np.linspace(0, TWO_PI, points)
    jitted = jax.jit(lambda coefficients, w: _series(jnp, coefficients, w))
    rivals = {
        "NumPy": lambda: _series(np, coefficients, w),
        "JAX": lambda: np.asarray(jitted(coefficients, w)),
    }
    return _row(
        f"`density`, {times} times, {points:,} points", lambda: run.density(w), rivals, 1e-12
    )


def _network(n: int, d: int) -> tuple[sf.Solution, np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (n, d))
    y = sum(np.sin(k * x[:, 0]) for k in (1, 3, 5))
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x, y))
    return sf.solve(flow, sf.Particles(256), 2, dt=0.5, stepper="euler"), x, y


@jax.jit
def _outputs(parameters, x):
    return jax.lax.map(lambda p: jnp.tanh(x @ p["b"].T + p["bias"]) @ p["a"] / 256, parameters)


def _function(n: int) -> Row:
    run, x, _ = _network(n, 10)
    parameters = jax.device_put(run.parameters)
    rivals = {"JAX": lambda: np.asarray(_outputs(parameters, x))}
    work = f"a network's `function`, 42 times, n = {n:,}"
    return _row(work, lambda: run.function(x), rivals, 1e-12)


def _wasserstein(x, weights, y, other_weights) -> float:
    """The least cost over shifts of one quantile function, on the merged levels."""
    own, other = np.argsort(x), np.argsort(y)
    x, levels, turns = x[own], np.cumsum(weights[own]), np.arange(-1, 2)[:, None]
    y, steps = (y[other] + TWO_PI * turns).ravel(), (other_weights[other].cumsum() + turns).ravel()

    def cost(shift: float) -> float:
        low, high = steps.searchsorted([shift, shift + 1])
        edges = np.sort(np.concatenate([[0], levels, steps[low:high] - shift]), kind="stable")
        middles = (edges[1:] + edges[:-1]) / 2
        gaps = x.take(levels.searchsorted(middles), mode="clip")
        gaps -= y.take(steps.searchsorted(middles + shift), mode="clip")
        return np.sum(np.diff(edges) * gaps**2)

    return minimize_scalar(cost, bounds=(-1, 1), options={"xatol": 1e-9}).fun ** 0.5


def _comparison(m: int) -> Row:
    runs = [sf.solve(wide_flow(), sf.Particles(m, seed=seed), 100) for seed in (0, 1)]
    arrays = [part for run in runs for part in (run.particles, run.weights)]
    rivals = {"NumPy and SciPy": lambda: list(map(_wasserstein, *arrays))}
    work = f"`compare`, with W₂, 42 times, m = {m:,}"
    return _row(work, lambda: sf.compare(*runs).wasserstein, rivals, 1e-8)


def _spectrum(n: int) -> Row:
    (run, x, y), k = _network(n, 1), np.array([1.0, 3, 5])
    parameters = jax.device_put(run.parameters)

    def script():
        design = np.hstack([np.ones((n, 1)), np.cos(x * k), np.sin(x * k)])
        values = np.vstack([y, np.asarray(_outputs(parameters, x)) - y])
        fits = np.linalg.solve(design.T @ design, (values @ design).T).T
        amplitudes = np.hypot(fits[:, 1:4], fits[:, 4:])
        return amplitudes[1:] / amplitudes[0]

    def ours():
        return sf.frequency.spectrum(run, k, predict=False).error

    return _row(f"a network's `spectrum`, 42 times, n = {n:,}", ours, {"JAX": script}, 1e-9)


def _picture(work: str, ours, bare) -> Row:
    def rendered(draw) -> Job:
        def job() -> None:
            figure = Figure(figsize=(6, 4), layout="constrained")
            draw(figure.subplots())
            FigureCanvasAgg(figure).draw()

        return job

    times = race({"ours": rendered(ours), "bare": rendered(bare)}, rounds=3)
    return Row(work, "Matplotlib", times["ours"], times["bare"], PLOT_GOAL)


def _density_plot() -> Row:
    run, w = sf.solve(wide_flow(), sf.Spectral(101), 1000), np.linspace(0, TWO_PI, 1025)
    curves = {state.t: state.density(w) for state in run[::8]}

    def bare(ax) -> None:
        for t, curve in curves.items():
            ax.plot(w, curve, label=f"$t$ = {t:.5g}")
        ax.set(xlabel="$w$", ylabel=r"$\rho(w)$")
        ax.legend(loc="upper center", ncols=3)

    return _picture("`plot.density`, six curves", lambda ax: sf.plot.density(run, ax=ax), bare)


def _particle_plot(m: int) -> Row:
    flow = sf.KernelFlow(sf.GaussianFeature(1), domain=sf.Torus(2))
    run = sf.solve(flow, sf.Particles(m, seed=0), 1, save_at=[1])
    x, y = run[-1].particles.T

    def bare(ax) -> None:
        ax.scatter(x, y, min(20, 5000 / m + 0.3), linewidths=0)
        ax.set(xlabel="$w_1$", ylabel="$w_2$", title="$t$ = 1", aspect="equal")

    return _picture(f"`plot.particles`, m = {m:,}", lambda ax: sf.plot.particles(run, ax=ax), bare)


def stacked_members() -> Iterator[Row]:
    yield from (_density(*size) for size in [(42, 1000), (420, 10_000)])
    yield from map(_function, (1000, 10_000))


def comparison() -> Iterator[Row]:
    yield from map(_comparison, (256, 10_000))


def analysis() -> Iterator[Row]:
    yield from map(_spectrum, (1000, 10_000))


def plotting() -> Iterator[Row]:
    yield _density_plot()
    yield from map(_particle_plot, (1000, 100_000))


BENCHMARKS = [stacked_members, comparison, analysis, plotting]
