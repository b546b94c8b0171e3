"""Random features in closed form, from the data to the weights at 42 times up to t = 1e12.

The rivals take an SVD, directly or after a QR step, and the faster way counts. A Gram matrix
would be quicker for everyone, but loses the small rates that such times reach.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import spectralflow as sf
from networks import problem
from timing import Row, fastest, race

jax.config.update("jax_enable_x64", True)

TIMES = np.append(0, np.logspace(0, 12, 41))
SIZES = [(100, 100), (1000, 100), (100, 1000), (1000, 1000), (8000, 1000), (1000, 8000)]


def _weights(xp, reduce, x, y, b, bias):
    n, m = len(x), len(b)
    matrix, target = xp.maximum(x @ b.T + bias, 0) / (n * m) ** 0.5, y * (m / n) ** 0.5
    if reduce and n > m:
        triangle = xp.linalg.qr(xp.column_stack([matrix, target]), mode="r")[:m]
        matrix, target = triangle[:, :m], triangle[:, m]
    if flip := n < m and reduce:  # LAPACK is quicker on a tall matrix
        matrix = matrix.T
    left, values, right = xp.linalg.svd(matrix, full_matrices=False)
    left, right = (right.T, left.T) if flip else (left, right)
    values = xp.where(values > max(n, m) * 2.0**-52 * values[0], values, 0)
    gains = -xp.expm1(-TIMES[:, None] * values**2) / xp.where(values > 0, values, 1)
    return gains * (target @ left) @ right


def _rows(n: int, m: int) -> Iterator[Row]:
    start, x, y = problem(10, m, n, np.float64)
    inner = {name: start[name] for name in ("b", "bias")}
    flow = sf.NetworkFlow(sf.RandomFeatures("relu"), sf.Data(x, y), initial=inner)

    def ours():
        options = {"stepper": "exact", "save_at": TIMES, "progress": False}
        return sf.solve(flow, sf.Particles(), TIMES[-1], **options).parameters["a"]

    jitted, jobs = jax.jit(_weights, static_argnums=(0, 1)), {"ours": ours}
    for reduce in {False, n != m}:
        given = reduce, x, y, *inner.values()
        jobs[f"JAX {reduce}"] = lambda given=given: np.asarray(jitted(jnp, *given))
        jobs[f"NumPy {reduce}"] = lambda given=given: _weights(np, *given)
    times = race(jobs, rounds=5 if n * m < 2e6 else 2, agree_to=1e-8 * abs(ours()).max())
    for rival in "JAX", "NumPy":
        work = f"exact random features, n = {n}, m = {m}"
        yield Row(work, rival, times["ours"], fastest(times, rival), 2)


def closed_form() -> Iterator[Row]:
    for n, m in SIZES:
        yield from _rows(n, m)


BENCHMARKS = [closed_form]
