"""Sweeps: gathering, failures, the store, executors and thread limits."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import h5netcdf
import numpy as np
import psutil
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import spectralflow as sf
from cases import python
from spectralflow import threads
from spectralflow.sweeping.fingerprint import fingerprint

NAN = np.nan
FORMAT_1 = Path(__file__).parent / "files" / "sweep-format-1"


class Inline(Executor):
    """Runs each case at once, and counts them."""

    calls = 0

    def submit(self, function, *arguments):
        self.calls += 1
        future = Future()
        future.set_result(function(*arguments))
        return future


def sweep(function, grid, **options):
    """The Dataset, and how many cases were computed for it."""
    executor = Inline()
    return sf.sweep(function, grid, executor=executor, **options), executor.calls


def gathered(*results):
    return sweep(lambda n: results[n], {"n": range(len(results))})[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def every_kind(n):
    return xr.Dataset(
        {
            "a/b": ("t", np.arange(n, dtype=np.float32), {"units": "µm"}),
            "modes": (("t", "k"), np.full((n, 2), 1j * n)),
            "even": n % 2 == 0,
            "../note": f"é\0/{n}",
            "words": ("word", ["", "one"]),
            "none": ("nothing", np.zeros(0)),
        },
        {"t": np.arange(n) / 2},
        {"steps": 2**60 + n},
    )


def test_import_is_light():
    loaded = set(python("import sys; print(*sys.modules)").split())
    assert not {"xarray", "tqdm", "loky", "joblib", "dask", "distributed", "h5py"} & loaded


def test_values_land_at_their_labels():
    found, _ = sweep(lambda h, m, seed: h * m + seed, {"h": [0.5, 0.25], "m": (8, 4, 16)}, seeds=2)
    assert found.value.dims == ("h", "m", "seed")
    assert_array_equal(found.value, found.h * found.m + found.seed)
    assert found.value.sel(h=0.25, m=16, seed=1) == 5
    assert not found.failed.any()


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (np.array([3, 1]), [3, 1]),
        ([True, False], [True, False]),
        ([None, 0.5, "relu", (1, 2)], ["None", "0.5", "relu", "(1, 2)"]),
        ([1, "1", True], ["1 #0", "1 #1", "True"]),
        ([np.tanh, lambda x: x, lambda x: -x], ["tanh", "<lambda> #1", "<lambda> #2"]),
        ([sf.GaussianFeature(1), Inline()], [repr(sf.GaussianFeature(1)), "Inline"]),
        ({"few": sf.Particles(4), "many": sf.Particles(99)}, ["few", "many"]),
    ],
)
def test_labels(values, labels):
    found, _ = sweep(lambda x: repr(x), {"x": values})
    assert found.x.values.tolist() == labels
    given = values.values() if isinstance(values, dict) else values
    assert found.value.values.tolist() == [repr(x) for x in given]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"x": [1, 2, 1.0]}, {}, "twice"),
        ({"x": [sf.Particles(4), sf.Particles(4)]}, {}, "twice"),
        ({"x": []}, {}, "no values"),
        ({"x": "relu"}, {}, "list of values"),
        ({"x": 3}, {}, "list of values"),
        ([1, 2], {}, "dict"),
        ({}, {}, "nothing to sweep"),
        ({"failed": [1]}, {}, "rename"),
        ({"seed": [1]}, {"seeds": 2}, "not both"),
        ({"x": [1]}, {"seeds": [0.5]}, "whole number"),
        ({"x": itertools.count()}, {}, "too many"),
        ({"x": range(10**4), "y": range(10**4)}, {}, "100,000,000 cases"),
        ({"y": [1]}, {}, "called with y"),
        ({"x": [threading.Lock()]}, {}, "cannot be sent"),
        ({"x": [1]}, {"workers": 0}, "workers"),
        ({"x": [1]}, {"workers": 2, "executor": Inline()}, "not both"),
        ({"x": [1]}, {"executor": ThreadPoolExecutor}, "executor must be"),
        ({"x": [1]}, {"if_changed": "ignore"}, "if_changed"),
        ({"x": [1]}, {"store": __file__}, "must be a folder"),
    ],
)
def test_refusals(grid, options, message):
    with pytest.raises((TypeError, ValueError, NotADirectoryError), match=message):
        sf.sweep(lambda x, seed=0: x, grid, **options)


def test_ragged_results_are_aligned_by_label_or_else_by_position():
    class Run:
        def __init__(self, t, m):
            self.t, self.m = np.array(t), m

        def to_xarray(self):
            variables = {"particles": (("t", "particle"), np.outer(self.t, [1] * self.m))}
            return xr.Dataset(variables, {"t": self.t}, {"method": f"m={self.m}"})

    found = gathered(Run([3, 1], 1), Run([1, 2], 2))
    assert_array_equal(found.t, [1, 2, 3])
    assert_array_equal(found.particles[0], [[1, NAN], [NAN, NAN], [3, NAN]])
    assert_array_equal(found.particles[1], [[1, 1], [2, 2], [NAN, NAN]])
    assert found.method.values.tolist() == ["m=1", "m=2"]
    assert gathered(Run([0.3, 1], 1), Run([0.1 * 3], 1)).sizes["t"] == 2
    assert_array_equal(gathered([1], (2, 3)).value, [[1, NAN], [2, 3]])
    assert_array_equal(gathered({"a": 1}, {"a": None, "b": 2}).a, [1, NAN])
    repeated = gathered(xr.DataArray([5, 6], {"t": [1, 1]}), xr.DataArray([7], {"t": [2]}))
    assert_array_equal(repeated.value, [[5, 6], [7, NAN]])
    assert_array_equal(repeated.t_result, [[1, 1], [2, NAN]])


def test_a_result_cannot_overwrite_a_label():
    found = gathered({"n": 7, "failed": True, "curve": xr.DataArray([1, 2], dims="failure")})
    assert (found.n, found.n_result, found.failed, found.failed_result) == (0, 7, False, True)
    assert found.curve.dims == ("n", "failure_result")


def test_every_kind_survives_gathering_and_the_store(tmp_path):
    found, _ = sweep(every_kind, {"n": [1, 2]}, store=tmp_path)
    assert (found.even.dtype, found["a/b"].dtype, found["a/b"].units) == (bool, np.float32, "µm")
    assert_array_equal(found.modes[:, :, 0], [[1j, NAN], [2j, 2j]])
    assert found["../note"].values.tolist() == ["é\0/1", "é\0/2"]
    assert found.steps.values.tolist() == [2**60 + 1, 2**60 + 2]
    again, calls = sweep(every_kind, {"n": [1, 2]}, store=tmp_path)
    assert calls == 0
    xr.testing.assert_identical(again, found)
    assert dict(again.dtypes) == dict(found.dtypes)


def test_solutions_are_gathered_and_stored(tmp_path):
    def case(m):
        return sf.solve(sf.KernelFlow(sf.GaussianFeature(1)), sf.Particles(m, seed=1), 1)

    for expected_calls in 2, 0:
        found, calls = sweep(case, {"m": [3, 5]}, store=tmp_path)
        assert calls == expected_calls
        assert_array_equal(found.risk.sel(m=5), case(5).risk)
        assert_array_equal(found.particles.sel(m=3).dropna("particle"), case(3).particles)


def test_format_1_is_still_read(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "store")
    found, calls = sweep(every_kind, {"n": [2]}, store=store, if_changed="keep")
    assert calls == 0
    xr.testing.assert_identical(found, sweep(every_kind, {"n": [2]})[0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: None, "returned None"),
        (lambda: (0.5, "ok"), "return a dict"),
        (object, "neither numbers nor text"),
        (lambda: [1, 2], "in other cases numeric with dimensions ()"),
        (lambda: "one", "'value' is text"),
    ],
)
def test_a_bad_case_is_reported_and_tried_again(tmp_path, bad, message):
    for expected_calls in 3, 1:
        with pytest.warns(RuntimeWarning, match="1 of 3 cases failed.*\n  n=0: "):
            found, calls = sweep(lambda n: n or bad(), {"n": range(3)}, store=tmp_path)
        assert calls == expected_calls
        assert_array_equal(found.value, [NAN, 1, 2])
        assert_array_equal(found.failed, [True, False, False])
        assert message in found.failure.values[0]


def test_a_rerun_on_another_grid_does_only_what_is_new(tmp_path):
    def case(h, name):
        return f"{h:g} {name}"

    store = tmp_path / "new" / "store"
    sweep(case, {"h": [1, 2], "name": ["../up", None]}, store=store)
    grid = {"name": [None, "None", "../up"], "h": np.array([2, 1.5, 1])}
    found, calls = sweep(case, grid, store=store)
    assert calls == 9 - 4
    xr.testing.assert_identical(found, sweep(case, grid)[0])
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {store}


def test_damaged_cases_are_recomputed_and_newer_ones_refused(tmp_path):
    def run():
        return sweep(lambda n: np.full(9, n + 0.1), {"n": range(5)}, store=tmp_path)

    expected, _ = run()
    cut, empty, altered, swapped, whole = tmp_path.iterdir()
    cut.write_bytes(cut.read_bytes()[:-20])
    empty.write_bytes(b"")
    with h5netcdf.File(altered, "r+") as file:
        file["v0"][3] = 0
    shutil.copy(whole, swapped)
    found, calls = run()
    assert calls == 4
    xr.testing.assert_identical(found, expected)
    with h5netcdf.File(whole, "r+") as file:
        file.attrs["sweep_format"] = 2
    with pytest.raises(ValueError, match="format 2"):
        run()


def test_a_store_that_fails_costs_no_result(tmp_path):
    def case(n):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        return n

    with pytest.warns(RuntimeWarning, match="2 cases were not stored"):
        found, _ = sweep(case, {"n": [1, 2]}, store=tmp_path / "store")
    assert_array_equal(found.value, [1, 2])


def test_a_changed_function_is_noticed_and_the_user_decides(tmp_path):
    def run(function, **options):
        found, calls = sweep(function, {"n": [0, 1, 2]}, store=tmp_path, **options)
        return found.value.values.tolist(), calls

    def mended(n):
        return 4 / n if n else 0

    with pytest.warns(RuntimeWarning, match="1 of 3 cases failed"):
        run(lambda n: 4 / n)
    with pytest.raises(ValueError, match=r"2 of these results .* different function"):
        run(mended)
    assert run(mended, if_changed="keep") == ([0, 4, 2], 1)
    assert run(mended) == ([0, 4, 2], 0)
    for calls in 3, 0:
        assert run(lambda n: -n, if_changed="recompute") == ([0, -1, -2], calls)


SCRIPT = """
import functools, numba
from spectralflow.sweeping.fingerprint import fingerprint
DATA, NAMES = np.zeros(5000), {"a", "b", "c", "d"}
flow = sf.KernelFlow(sf.GaussianFeature(1), lambda w: (1 + 0.5 * np.sin(w)) / (2 * np.pi))
exact = sf.solve(flow, sf.Spectral(), 1)
class Model:
    def __call__(self): return 10
@numba.njit
def compiled(): return 20
def helper(n, scale=30): return helper(n - 1) if n else Model()() + compiled()
def case(n, extra): return [helper(n) + DATA[n] for _ in NAMES], exact, exact[-1], last, flow
last, bound = exact[-1], functools.partial(case, extra=40)
"""


def test_a_fingerprint_follows_what_a_function_uses():
    def of(script):
        scope = {"np": np, "sf": sf, "__name__": "__main__"}
        exec(script, scope)
        return fingerprint(scope["bound"])

    usual = of(SCRIPT)
    edits = ["return 10", "return 20", "=30", "=40", "5000", "0.5", "Feature(1", "(), 1"]
    for edit in edits:
        assert of(SCRIPT.replace(edit, edit + "1")) != usual, edit
    assert of(SCRIPT + "DATA[2500] = 1") != usual
    used = "# moved\n" + SCRIPT + "helper(1), last.risk, sf.solve(flow, sf.Particles(9), 1).risk\n"
    assert python(used + "print(fingerprint(bound))", PYTHONHASHSEED="1").strip() == usual


def thread_counts():
    return [threads.available(), *(library["num_threads"] for library in threadpool_info())]


def test_overlapping_cases_in_threads_are_limited_until_the_last_ends():
    both_began, first_ended = threading.Barrier(2), threading.Event()

    def case(n):
        if n == 1:
            wait_until(lambda: both_began.n_waiting)
        if n < 2:
            both_began.wait(60)
        if n == 1:
            first_ended.wait(60)
        if n == 2:  # in the thread that case 0 has left
            first_ended.set()
            time.sleep(0.2)
        return max(thread_counts())

    gathered(1)  # loads every BLAS
    before = thread_counts()
    with ThreadPoolExecutor(2) as pool:
        for grid in [0, 1, 2], [0, 1]:
            assert_array_equal(sf.sweep(case, {"n": grid}, executor=pool).value, 1)
            assert thread_counts() == pool.submit(thread_counts).result() == before


def test_a_limit_keeps_the_kernels_in_one_thread(monkeypatch):
    x = np.random.default_rng(0).normal(size=(203, 51))
    jobs = [
        (sf.KernelFlow(sf.GaussianFeature(1)), sf.Particles(100_003, seed=1)),
        (sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x, x[:, 0])), sf.Particles(301)),
        (sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x[:9, :2], x[:9, 0])), sf.Particles(30_001)),
    ]

    def risk(n):
        return sf.solve(*jobs[n], 0.02, dt=0.01, save_at=[0.02]).risk[0]

    expected = [risk(n) for n in range(3)]
    monkeypatch.delattr(threads._Helper, "post")
    assert_allclose(sweep(risk, {"n": range(3)})[0].value, expected, rtol=1e-9)


def test_a_script_without_a_guard_after_a_solve_with_dying_cases(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import os, signal, numpy as np, spectralflow as sf, threadpoolctl, loky
flow = sf.KernelFlow(sf.GaussianFeature(1), lambda w: (1 + np.sin(w) / 2) / (2 * np.pi))
risk = lambda seed: sf.solve(flow, sf.Particles(100_000, seed=seed), 0.1, save_at=[0.1]).risk[0]
expected = [risk(0), np.nan, risk(2), np.nan, risk(4)]
def case(seed):
    if seed == 1: os._exit(7)
    if seed == 3: os.kill(os.getpid(), signal.SIGKILL)
    counts = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
    return {"risk": risk(seed), "threads": max(sf.threads.available(), *counts)}
found = sf.sweep(case, {}, seeds=5, workers=2)
np.testing.assert_allclose(found.risk, expected, rtol=1e-9)
assert found.threads.max() <= max(1, loky.cpu_count() // 2)
print(*found.failure.values, sep="|")
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "script.py:11: RuntimeWarning: 2 of 5 cases failed" in done.stderr
    failures = done.stdout.split("|")
    assert "exit code 7" in failures[1]
    assert "signal 9" in failures[3]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_a_stopped_sweep_keeps_its_cases_and_leaves_no_process(tmp_path, stop):
    code = """
import signal, sys, time, spectralflow as sf
signal.signal(signal.SIGINT, signal.default_int_handler)
case = lambda n: n if n < 2 else time.sleep(600)
try:
    sf.sweep(case, {"n": range(5)}, store=sys.argv[1], workers=1)
except KeyboardInterrupt as stop:
    print(stop.dataset.value.values, stop.dataset.failure.values[2])
"""
    command = [sys.executable, "-c", code, tmp_path]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.nc"))) == 2)
            assert parent.children()
            (os.killpg if stop == signal.SIGINT else os.kill)(parent.pid, stop)
            printed = parent.communicate(timeout=60)[0]  # ends when no child holds the pipe
        except BaseException:
            os.killpg(parent.pid, signal.SIGKILL)
            raise
    assert printed == ("[ 0.  1. nan nan nan] interrupted\n" if stop == signal.SIGINT else "")
    assert sweep(lambda n: n, {"n": range(5)}, store=tmp_path, if_changed="keep")[1] == 3


def test_a_process_that_dies_while_sending_its_result():
    def case(n):
        def send_a_part(pipe, data, send=Connection._send):
            send(pipe, bytes(data[:1000]))
            if len(data) > 1000:
                os._exit(1)

        if n == 0:
            Connection._send = send_a_part
        return np.ones(10**5)

    with pytest.warns(RuntimeWarning, match="exit code 1"):
        found = sf.sweep(case, {"n": [0, 1]}, workers=1)
    assert_array_equal(found.value[:, -1], [NAN, 1])


def test_a_process_pool_that_a_case_breaks():
    def case(n):
        return os._exit(1) if n == 2 else [n, threads.available()]

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_array_equal(sf.sweep(case, {"n": [0]}, executor=pool).value, [[0, 1]])
        assert pool.submit(threads.available).result() == threads.THREADS
        with pytest.warns(RuntimeWarning) as caught:
            found = sf.sweep(case, {"n": range(4)}, executor=pool)
    assert_array_equal(found.value[:, 0], [0, 1, NAN, 3])
    assert "2 unfinished cases ran on new local processes" in str(caught[0].message)


def test_an_executor_shut_down_part_way_does_not_hang():
    with ThreadPoolExecutor(1) as pool:

        def case(n):
            wait_until(lambda: pool._work_queue.qsize() == 2)
            pool.shutdown(wait=False, cancel_futures=True)
            return n

        with pytest.warns(RuntimeWarning, match="cancelled"):
            found = sf.sweep(case, {"n": range(3)}, executor=pool)
    assert_array_equal(found.value, [0, NAN, NAN])


def test_a_dask_cluster_that_loses_workers(tmp_path):
    import dask
    from distributed import Client, LocalCluster

    def case(n):
        with (tmp_path / f"began-{n}").open("a") as log:
            print(os.getpid(), file=log)
        if n == 3 and not (tmp_path / "killed").exists():
            time.sleep(600)
        if n == 9 and not (tmp_path / "mended").exists():
            os._exit(1)
        counts = [library["num_threads"] for library in threadpool_info()]
        return {"square": n**2, "threads": max(threads.available(), *counts)}

    def attempts(n):
        return (tmp_path / f"began-{n}").read_text().split()

    def kill_the_worker_of_case_3():
        wait_until(lambda: (tmp_path / "began-3").exists() and attempts(3))
        time.sleep(0.1)
        (tmp_path / "killed").touch()
        os.kill(int(attempts(3)[0]), signal.SIGKILL)

    settings = {
        "distributed.scheduler.allowed-failures": 0,  # so that we, not Dask, must try again
        "distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 2,
        "distributed.nanny.pre-spawn-environ.OPENBLAS_NUM_THREADS": 2,
        "temporary-directory": str(tmp_path),
    }
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as killer,
    ):
        options = {"store": tmp_path / "store", "executor": client.get_executor()}
        killed = killer.submit(kill_the_worker_of_case_3)
        found = sf.sweep(case, {"n": range(8)}, **options)
        killed.result()
        assert_array_equal(found.square, found.n**2)
        assert_array_equal(found.threads, 1)
        assert len(set(attempts(3))) == 2

        before = [attempts(n) for n in range(8)]
        with pytest.warns(RuntimeWarning, match="1 of 10 cases failed.*\n  n=9: KilledWorker"):
            found = sf.sweep(case, {"n": range(10)}, **options)
        assert_array_equal(found.square, [*np.arange(9) ** 2, NAN])
        (tmp_path / "mended").touch()
        found = sf.sweep(case, {"n": range(10)}, **options | {"executor": client})
        assert_array_equal(found.square, found.n**2)
        assert [attempts(n) for n in range(8)] == before
        client.wait_for_workers(2)


def test_one_bar_counts_the_cases(monkeypatch, capsys):
    monkeypatch.setattr("spectralflow.progress._DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    flow = sf.KernelFlow(sf.GaussianFeature(1))
    sweep(lambda t: sf.solve(flow, sf.Spectral(), t).risk[-1], {"t": [1, 2]})
    shown = capsys.readouterr().err
    assert "1 of 2 cases" in shown
    assert "t = " not in shown
