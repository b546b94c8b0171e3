"""Resuming from files, and the checkpoints that a run keeps."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import spectralflow as sf
import stored_runs as runs
from cases import python, von_mises, wide_flow
from stored_runs import RUNS, SELF_CONTAINED, TIMES, WITH_FUNCTIONS, X, Y, network, run

TESTS = str(Path(__file__).parent)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.nc"


def assert_same(first, second):
    xr.testing.assert_equal(first.to_xarray(), second.to_xarray())


def test_every_kind_of_run_resumes_in_a_new_process(tmp_path):
    for name in RUNS:
        run(name, TIMES[:3]).save(tmp_path / name)
    code = f"""
        import sys; sys.path.append({TESTS!r})
        from stored_runs import *
        for name in RUNS:
            path = {str(tmp_path)!r} + "/" + name
            flow = RUNS[name][0]() if name in WITH_FUNCTIONS else None
            sf.resume(path, 1.3, flow=flow, save_at=TIMES).save(path)
    """
    python(code)
    for name in RUNS:
        assert_same(sf.load(tmp_path / name), run(name))


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_the_same_flow_is_accepted_where_it_is_not_needed(name, path):
    run(name, TIMES[:3]).save(path)
    assert_same(sf.resume(sf.load(path), 1.3, flow=RUNS[name][0](), save_at=TIMES), run(name))


@pytest.mark.parametrize("name", WITH_FUNCTIONS)
def test_users_functions_are_asked_for(name, path):
    run(name).save(path)
    with pytest.raises(ValueError, match=r"sf.resume\(path, flow=flow\)"):
        sf.resume(path, 2)


def other_batches(rng, n):
    x, y = runs.sampler(rng, n)
    return x, y if n == 99 else -y


@pytest.mark.parametrize(
    ("name", "flow", "cause"),
    [
        ("spectral", sf.KernelFlow(sf.GaussianFeature(1), von_mises(1)), "flow.target"),
        ("spectral", sf.KernelFlow(sf.GaussianFeature(1.1)), r"flow.kernel.h is 1.1, not 1.0"),
        ("spectral", wide_flow().perturbed(), "flow.initial"),
        ("spectral", network(), "flow is NetworkFlow"),
        ("feature", sf.KernelFlow(sf.Feature(np.cos)), "flow.kernel.profile"),
        ("law", network(initial=runs.law(), weight_decay=1), "flow.weight_decay"),
        ("law", network(objective=sf.Data(X, Y + 1e-9), initial=runs.law()), "objective.y"),
        ("law", network(initial=runs.law(1.001)), "another initial state. Check initial"),
        ("activation", network(sf.TwoLayer(runs.softplus(1.0001))), "the activation"),
        ("loss", runs.own_loss(0.01), "another risk"),
        ("potential", runs.in_space(None, potential=runs.bowl(1.01), diffusion=0.1), "velocity"),
        ("neuron", network(runs.wave_neuron(1.0001)), "the neuron"),
        ("stream", network(objective=sf.Stream(other_batches, evaluation_size=99)), "velocity"),
    ],
)
def test_a_flow_that_does_not_match_is_refused(name, flow, cause, path):
    run(name).save(path)
    with pytest.raises(ValueError, match=f"does not match.*{cause}"):
        sf.resume(path, 2, flow=flow)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("name", ["refining", "noisy"])
def test_a_checkpoint_finishes_the_run_however_it_stopped(name, error, path):
    def stop(state):
        if state.t > 0.4:
            raise error

    with pytest.raises(error):
        run(name, checkpoint=path, callback=stop)
    assert sf.load(path).t.tolist() == TIMES[:2]
    assert_same(sf.resume(path), run(name))
    assert_same(sf.load(path), run(name))
    assert_same(sf.resume(path), run(name))


def test_the_checkpoint_of_a_run_that_a_callback_ended_is_its_result(path):
    def stop(state):
        return state.t > 0.42

    ended = run("spectral", checkpoint=path, callback=stop, stepper=np.str_("rk4"))
    assert_same(sf.load(path), ended)
    assert_same(sf.resume(path, callback=stop), ended)


def test_which_files_a_resume_writes(path):
    run("spectral").save(path)
    before = path.read_bytes()
    sf.resume(path, 2, checkpoint=(other := path.with_name("other.nc")))
    assert (path.read_bytes(), sf.load(other).t[-1]) == (before, 2)
    sf.resume(path, 3)
    sf.resume(other, 3, checkpoint=False)
    assert (path.read_bytes(), sf.load(other).t[-1]) == (before, 2)
    for start in lambda **more: run("spectral", **more), lambda **more: sf.resume(path, **more):
        with pytest.raises(FileExistsError, match="resume"):
            start(checkpoint=other)
    assert sf.load(other).t[-1] == 2


def test_a_checkpoint_that_cannot_be_written_fails_at_the_start(path):
    seen = []
    with pytest.raises(FileNotFoundError, match="no folder"):
        run("spectral", checkpoint=path / "run.nc", callback=seen.append)
    assert not seen


def test_a_later_end_keeps_the_planned_times():
    stopped = run("spectral", callback=lambda state: state.t == 0.31)
    assert (paused := sf.resume(stopped, 0.5)).t.tolist() == [0, 0.31, 0.5]
    assert sf.resume(paused).t.tolist() == [0, 0.31, 0.5, 0.7, 1.3]
    times = sf.resume(stopped, 10).t
    assert (times[:4].tolist(), times[-1], len(times)) == (TIMES, 10, 13)


def test_a_run_killed_again_and_again_ends_as_the_unbroken_one(path):
    """Each process is killed while the temporary file of its sixth write exists."""
    name, times = "adam", np.linspace(0, 1.3, 60).tolist()
    code = f"""if True:
        import os, sys, spectralflow as sf
        sys.path.append({TESTS!r})
        from stored_runs import run
        path = {str(path)!r}
        if os.path.exists(path):
            sf.resume(path)
        else:
            run({name!r}, {times}, checkpoint=path, checkpoint_every=0)
    """
    progress = []
    for _ in range(2):
        old, seen = set(path.parent.glob(".*.tmp")), set()
        with subprocess.Popen([sys.executable, "-c", code]) as process:
            while len(seen) < 6 and process.poll() is None:
                seen |= set(path.parent.glob(".*.tmp")) - old
                time.sleep(0.001)
            process.kill()
        progress.append(len(sf.load(path)))
    assert 0 < progress[0] < progress[1] < len(times)
    assert_same(sf.resume(path, checkpoint_every=60), run(name, times))
