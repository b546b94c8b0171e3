"""Faults that users of similar solvers meet, tried on every kind of run.

Files and new processes are in test_files and test_checkpoints, and each function's bad input is
beside its other tests.
"""

import copy
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectralflow as sf
import stored_runs
from spectralflow import threads
from spectralflow.network import layer, stack
from stored_runs import RUNS, SOME, TIMES, X, Y, points, run

STEPPED = [name for name in RUNS if name != "exact"]
every_run = pytest.mark.parametrize("name", RUNS)
every_stepped_run = pytest.mark.parametrize("name", STEPPED)


def solver(name):
    """`solve` on one flow, which all the calls share."""
    make, method, options = RUNS[name]
    flow = make()
    return lambda t_end, method=method, **more: sf.solve(flow, method, t_end, **options | more)


def held(state):
    """The numbers that a state consists of."""
    arrays = state._variables([state]).values()
    return np.concatenate([values.ravel() for _, values in arrays])


@every_stepped_run
def test_a_run_ends_exactly_at_its_end(name):
    solve = solver(name)
    for t_end, dt, steps in (0.01, 0.003, 4), (0.003, 0.001, 3), (0.0005, 0.001, 1), (0, 0.001, 0):
        solution = solve(t_end, dt=dt, save_at=[t_end])
        assert (solution.t[-1], solution.stats["steps"]) == (t_end, steps)


@pytest.mark.parametrize("name", [name for name in STEPPED if name not in ("langevin", "noisy")])
def test_a_short_last_step_goes_its_share_of_the_way(name):
    times = 1e-3 * np.array([0, 2, 2.25, 3])
    solution = solver(name)(times[-1], dt=1e-3, save_at=times)
    before, between, after = (held(state) for state in solution[1:])
    share = np.linalg.norm(between - before) / np.linalg.norm(after - before)
    assert share == pytest.approx(0.5 if name == "potential" else 0.25, rel=0.03)


@every_run
def test_saves_pieces_and_pickles_leave_the_trajectory_alone(name):
    solve, times = solver(name), 0.033 * np.arange(12)
    once, often = (solve(times[-1], save_at=at) for at in (times[-1:], times))
    pieces = pickle.loads(pickle.dumps(solve(0)))
    for t in times[1:]:
        pieces = sf.resume(pieces, t, save_at=[t])
    for solution in often, pieces:
        assert_array_equal(solution.t, times)
        assert_array_equal(held(solution[-1]), held(once[-1]))
        assert solution.stats["steps"] == once.stats["steps"]


@every_run
def test_bad_times_and_sizes_are_refused_by_name(name):
    solve, method = solver(name), RUNS[name][1]
    for times in [0.5, 0.2], [0.5, 0.5], [2], [-1], [np.nan], range(10**13):
        with pytest.raises(ValueError, match="save_at"):
            solve(1, save_at=times)
    for bad in np.nan, np.inf, -1, 0:
        with pytest.raises(ValueError, match="dt must be"):
            solve(1, dt=bad)
    huge = copy.copy(method)
    setattr(huge, "modes" if isinstance(method, sf.Spectral) else "m", 10**12)
    with pytest.raises(ValueError, match=r"GB of memory|eave m out"):
        solve(1, huge)


@every_run
def test_bad_points_are_refused(name):
    state, x = run(name, [0])[0], points(name).copy()
    if x.shape[1] > 1:
        with pytest.raises(ValueError, match=r"shape|column|dimension"):
            state.function(np.ones((5, 4)))
    for bad in np.nan, np.inf:
        x[2, 0] = bad
        with pytest.raises(ValueError, match="must be finite"):
            state.function(x)


@every_stepped_run
@pytest.mark.parametrize("dt", [1e4, 1e200])
def test_a_step_far_too_long_fails_with_the_good_part(name, dt):
    # The proximal step is part of the velocity, and so fails before there is a good part.
    options = {"stepper": "euler"} if name == "resnet" else {}
    with pytest.raises(sf.SolveError, match=r"t = .*dt") as caught:
        solver(name)(30 * dt, dt=dt, save_at=[0, 30 * dt], **options)
    assert caught.value.solution.t.tolist() == [0]
    assert np.isfinite(held(caught.value.solution[0])).all()


@every_run
def test_nothing_that_the_user_holds_changes(name, monkeypatch):
    given = {key: getattr(stored_runs, key).copy() for key in ("X", "Y")}
    for key, array in given.items():
        monkeypatch.setattr(stored_runs, key, array)
    solve, x = solver(name), X[:5, : points(name).shape[1]]
    kept = solve(0.2, save_at=[0.2])
    state, values = held(kept[0]), kept[0].function(x)
    same_values = values.copy()
    assert_array_equal(given["X"], X)
    assert_array_equal(given["Y"], Y)

    for array in given.values():
        array[:] = np.nan
    sf.resume(kept, 0.3, save_at=[0.3])[-1].function(x / 2)
    assert_array_equal(held(solve(0.2, save_at=[0.2])[0]), state)
    assert_array_equal(held(kept[0]), state)
    assert_array_equal(values, same_values)

    kept[0].function(x)[...] = 0
    for member in "particles", "weights", "parameters":
        arrays = getattr(kept[0], member, {})
        for array in arrays.values() if isinstance(arrays, dict) else [arrays]:
            if array.flags.writeable:
                array[...] = 0
    assert_array_equal(held(kept[0]), state)
    assert_array_equal(kept[0].function(x), same_values)


@every_run
def test_points_as_users_have_them(name):
    state, x = run(name, [0.1])[0], np.rint(3 * points(name))
    frozen = x.copy()
    frozen.flags.writeable = False
    forms = x.tolist(), x.astype(int), x.astype("f4"), np.asfortranarray(x), pd.DataFrame(x), frozen
    for form in forms:
        assert_array_equal(state.function(form), state.function(x))


@every_run
def test_threads_change_only_rounding(name, monkeypatch):
    with threads.at_most(1):
        alone = run(name, TIMES[:2])[-1]
    monkeypatch.setattr(threads, "SHORTEST_TASK", 1e-12)
    for module in layer, stack:
        monkeypatch.setattr(module, "THREADS", 3)
    threads._schedule.cache_clear()
    token = threads._available.set(3)
    try:
        shared = run(name, TIMES[:2])[-1]
    finally:
        threads._available.reset(token)
        threads._schedule.cache_clear()
    assert_allclose(held(shared), held(alone), rtol=0, atol=1e-5 if name == "adam" else 1e-9)


@every_stepped_run
def test_ctrl_c_leaves_a_run_that_resumes(name):
    solve, press = solver(name), threading.Timer(0.02, signal.raise_signal, [signal.SIGINT])
    started = []

    def begin(_):
        if not started:
            started.append(time.process_time())
            press.start()

    solve(3e-5, dt=1e-5, save_at=[0])  # to compile
    with pytest.raises(sf.Interrupted) as caught:
        solve(1e4, dt=1e-5, save_at=[0, 1e4], callback=begin)
    assert time.process_time() - started[0] < 1
    end = (part := caught.value.solution).t[-1] + 2.5e-5
    rest, whole = sf.resume(part, end, save_at=[end]), solve(end, dt=1e-5, save_at=[end])
    assert_array_equal(held(rest[-1]), held(whole[-1]))


def test_adam_may_recover_from_an_early_spike_but_not_stay_far_above_its_start():
    def train(dt):
        times = dt * np.arange(400)
        flow = sf.NetworkFlow(sf.RandomFeatures("relu"), sf.Data(X, Y / 100))
        return sf.solve(flow, SOME, times[-1], dt=dt, stepper="adam", batch=16, save_at=times).risk

    spiked = train(0.5)
    assert spiked.max() > 100 * spiked[0] > 200 * spiked[-1]

    noise = sf.Stream(lambda rng, n: (rng.normal(size=(n, 3)), rng.normal(size=n)))
    flow = sf.NetworkFlow(sf.RandomFeatures("tanh"), noise)
    with pytest.raises(sf.SolveError, match="dt=60 is too large"):
        sf.solve(flow, SOME, 60 * 500, dt=60, stepper="adam", batch=2)


@pytest.mark.parametrize("options", [{"stepper": "adam"}, {"batch": 16}, {}], ids=str)
@pytest.mark.parametrize("size", [0, 1e-9])
def test_labels_that_are_all_zero_are_no_divergence(options, size):
    initial = {"a": size} if size else None
    flow = stored_runs.network(None, sf.Data(X, 0 * Y), symmetric=not size, initial=initial)
    assert sf.solve(flow, sf.Particles(20), 2, dt=0.01, **options).risk.max() < 1e-4


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-3)])
@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e6])
def test_the_default_tolerance_serves_labels_in_any_unit(unit, dtype, tolerance):
    flow = sf.NetworkFlow(sf.RandomFeatures("tanh"), sf.Data(X, unit * Y))
    stepped, exact = (
        sf.solve(flow, SOME, 50, dtype=dtype),
        sf.solve(flow, SOME, 50, stepper="exact"),
    )
    assert_allclose(stepped.risk, exact.risk, rtol=tolerance)


@pytest.mark.parametrize(("name", "dt"), [("adam", 50), ("ground state", 2.6), ("pde", 30)])
def test_a_run_that_ends_within_a_spike_warns(name, dt):
    with pytest.warns(RuntimeWarning, match="far worse than it started"):
        solution = solver(name)(30 * dt, dt=dt, save_at=[0, 30 * dt])
    assert solution.risk[1] > 4 * solution.risk[0]
