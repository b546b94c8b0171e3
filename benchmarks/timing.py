"""Timing spectralflow and its rivals side by side."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Job = Callable[[], object]

_ENOUGH_SECONDS = 2.5  # of timing one job; a long run evens out the host's noise by itself


@dataclass
class Row:
    work: str
    rival: str
    ours: float
    theirs: float
    goal: float

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = "" if ratio >= self.goal else " (missed)"
        cells = self.work, _duration(self.ours), self.rival, _duration(self.theirs)
        return f"| {' | '.join(cells)} | {ratio:.1f}× | {self.goal:g}×{verdict} |"


HEADER = "| work | spectralflow | rival | rival's time | ratio | goal |\n" + "|---" * 6 + "|"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def seconds(job: Job) -> float:
    time.sleep(0.1)  # until the last job's threads have stopped spinning
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def race(
    jobs: dict[str, Job], *, rounds: int = 5, agree_to: float | None = None
) -> dict[str, float]:
    """Each job's best time over alternating rounds, after a first call that compiles it.

    With `agree_to`, every result must be that close to the first job's.
    """
    results = {name: job() for name, job in jobs.items()}
    if agree_to is not None:
        for name, result in results.items():
            expected = next(iter(results.values()))
            np.testing.assert_allclose(result, expected, rtol=0, atol=agree_to, err_msg=name)
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            if sum(times[name]) < _ENOUGH_SECONDS:
                times[name].append(seconds(job))
    return {name: min(own) for name, own in times.items()}


def fastest(times: dict[str, float], prefix: str) -> float:
    """The best of a rival's variants."""
    return min(value for name, value in times.items() if name.startswith(prefix))
