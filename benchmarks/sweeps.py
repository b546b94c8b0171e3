"""`sf.sweep` on local processes, start-up included, against a plain loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import spectralflow as sf
from timing import Row, seconds

FLOW = sf.KernelFlow(sf.GaussianFeature(1.0), lambda w: (1 + 0.8 * np.sin(3 * w)) / (2 * np.pi))
DT = 0.01


def final_risk(steps: int, seed: int) -> float:
    """Too few particles to spread over threads, so the loop has one core."""
    options = {"dt": DT, "save_at": [steps * DT], "progress": False}
    return sf.solve(FLOW, sf.Particles(256, seed=seed), steps * DT, **options).risk[0]


def one_second_cases(count: int = 40) -> Iterator[Row]:
    final_risk(10, 0)  # compiles
    steps = round(50_000 / min(seconds(partial(final_risk, 50_000, 0)) for _ in range(3)))
    case, found = partial(final_risk, steps), {}
    ours = seconds(lambda: found.update(sf.sweep(case, {}, seeds=count, workers=2, progress=False)))
    theirs = seconds(lambda: found.update(loop=[case(seed) for seed in range(count)]))
    np.testing.assert_allclose(found["value"], found["loop"], rtol=1e-9)
    yield Row(f"a sweep of {count} one-second cases, two workers", "a loop", ours, theirs, 1.7)


BENCHMARKS = [one_second_cases]
