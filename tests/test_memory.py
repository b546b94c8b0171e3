"""Under a cap on memory a job is refused at once or runs; it never dies part-way."""

import sys
from pathlib import Path

import pytest

import spectralflow as sf
from cases import python, wide_flow
from spectralflow import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")

CAPPED = f"""
import resource, sys, psutil
sys.path.append({str(Path(__file__).parent)!r})
from stored_runs import *

def start(flow, method, **options):
    return sf.solve(flow, method, 1e-6, save_at=[1e-6], **options).risk

def wide(flow, **options):
    return lambda size: start(flow, sf.Particles(size, seed=0), **options)

def largest_allowed(job, kind, used):
    job(4)  # to compile
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), used) + 2 * 10**8, hard))
    size, refusal = 10**8, None
    while True:
        try:
            job(size)
        except ValueError as error:
            size, refusal = size * 2 // 3, str(error)
        else:
            resource.setrlimit(kind, (hard, hard))
            return refusal

many = sf.solve(wide_flow(), sf.Spectral(33), 1)
jobs = [
    wide(few := network(objective=sf.Data(X[:9], Y[:9]))),
    wide(few, dt=1e-6, stepper="adam"),
    wide(network(sf.RandomFeatures("tanh")), dt=1e-6),
    wide(wide_flow(birth_death=1)),
    wide(in_space(None, potential=bowl(), birth_death=1)),
    lambda size: start(RUNS["plane"][0](), sf.Spectral(31 + int(size**0.5)), dt=1e-6),
    lambda size: start(network(sf.ResNet(1 + size // 100, "tanh")), sf.Particles(1), dt=1e-6),
    lambda size: sf.Torus(2).grid((size, 2)),
    lambda size: many.function(np.zeros(1 + size // 100)),
]
for job in jobs:
    print(largest_allowed(job, resource.RLIMIT_AS, "vms"))
print(largest_allowed(jobs[1], resource.RLIMIT_DATA, "data"))
"""


def test_the_largest_job_that_a_ulimit_allows_fits_under_it():
    *virtual, data = python(CAPPED, NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1").splitlines()
    assert len(virtual) == 9
    assert all("GB of memory, and this process, under ulimit -v" in line for line in virtual)
    assert "under ulimit -d" in data


@pytest.mark.parametrize(
    ("membership", "limited", "unlimited"),
    [
        ("0::/job/step", "job/memory.max", "job/step/memory.max"),
        ("0::/as/the/host/names/it", "memory.max", "other/memory.max"),
        ("3:cpu:/\n4:memory:/job", "memory/job/memory.limit_in_bytes", "cpu/memory.max"),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, membership, limited, unlimited):
    for name, text in ("membership", membership), (limited, "1000000000"), (unlimited, "max"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    with pytest.raises(ValueError, match=r"\d GB of memory, and this container or job has 0\."):
        sf.solve(wide_flow(), sf.Particles(6 * 10**6), 1)
