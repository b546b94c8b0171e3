"""Imports, caches, pickles, processes, threads and other processors."""

import json
import pickle
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectralflow as sf
import spectralflow_kernels
from cases import ANGLES, LOOPS, python, target_151
from spectralflow import threads
from spectralflow_kernels.losses import SQUARED, apply_loss

# A run through each kernel, with the threaded ones large enough to be split.
TOUR = """
def tour(_=None):
    target = lambda w: (1 + 0.5 * np.sin(w) + 0.3 * np.cos(2 * w)) / (2 * np.pi)
    smooth, relu = sf.GaussianFeature(1), sf.RidgeFeature("relu")
    kinked = sf.Kernel.from_displacement(lambda d: -abs(d))
    runs = [
        sf.solve(sf.KernelFlow(kernel, target, inputs=inputs), method, 0.1, dt=dt, save_at=[0.1])
        for kernel, inputs, method in [
            (smooth, None, sf.Spectral(31)),
            (smooth, [1, 2, 4], sf.Spectral(102)),
            (relu, None, sf.Spectral(1025)),
            (relu, None, sf.Spectral(20_007)),
            (smooth, None, sf.Particles(17)),
            (smooth, None, sf.Particles(100_003, seed=1)),
            (relu, None, sf.Particles(33)),
            (kinked, None, sf.Particles(501)),
        ]
        for dt in [0.02 if kernel is kinked else None]
    ]
    others = [sf.compare(runs[0], runs[4]).wasserstein[0]]
    x = np.random.default_rng(0).normal(size=(203, 251))
    for name, inputs, y, m, batch in [
        ("relu", x, x[:, 0], 301, None),
        ("relu", x[:, :3], x[:, 0], 17, 7),
        ("tanh", x, x[:, :7], 301, None),
        ("tanh", x[:9, :2], x[:9, 0], 30_001, None),
    ]:
        flow = sf.NetworkFlow(sf.TwoLayer(name), sf.Data(inputs, y), sphere=True, diffusion=0.01)
        run = sf.solve(flow, sf.Particles(m), 0.03, dt=0.01, batch=batch, save_at=[0.03])
        others.append(run.risk[0])
    for model, m in (sf.ResNet(3, "tanh", lifting=13), 43), (sf.Deep([1, 9], "tanh"), 3001):
        flow = sf.NetworkFlow(model, sf.Data(x[:, :5], x[:, 5:7]))
        others.append(sf.solve(flow, sf.Particles(m), 0.01, dt=0.01, save_at=[0.01]).risk[0])
    plane, gaussian = sf.Torus(2, (5, 7)), sf.GaussianKernel(1)
    radial = sf.Kernel.radial(lambda r: 1 / (1 + r * r), lambda r: -2 * r / (1 + r * r) ** 2)
    cloud, space = sf.Samples(x.reshape(-1, 29)), sf.Euclidean(29)
    on_plane = sf.KernelFlow(gaussian, sf.Samples(x[:, :2]), domain=plane, birth_death=1)
    hot = sf.KernelFlow(gaussian, sf.Samples(x[:, :2]), domain=plane, reaction=1, diffusion=1)
    for flow, method in [
        (on_plane, sf.Spectral((131, 126))),
        (hot, sf.Spectral(101)),
        (on_plane, sf.Particles(1001)),
        (sf.KernelFlow(smooth, target, diffusion=0.1), sf.Particles(37)),
        (sf.KernelFlow(gaussian + radial, None, cloud, domain=space), sf.Particles()),
    ]:
        others.append(sf.solve(flow, method, 0.2, dt=0.1, save_at=[0.2]).risk[0])
    data, paths = sf.Data(x[:, :3], x[:, 5]), {"start": np.ones(3), "evaluation_size": 53}
    pde = sf.ParabolicPDE(lambda x: x.sum(1), lambda t, x, u, z: u * z[:, 0], horizon=1, **paths)
    well = sf.GroundState(lambda x: ((x * x - 4) ** 2).sum(1), 2, evaluation_size=1003)
    for model, objective in [
        (sf.FourierFeatures(), data),
        (sf.ProductFeatures("tanh", "tanh", train_inner=True), data),
        (sf.IntegralTransform("tanh"), data),
        (sf.TwoLayer(sf.Activation(np.sin, np.cos)), data),
        (sf.DeepBSDE(3, "tanh"), pde),
        (sf.TwoLayer("tanh"), well),
    ]:
        flow, options = sf.NetworkFlow(model, objective), {"stepper": "adam", "save_at": [0.05]}
        others.append(sf.solve(flow, sf.Particles(19), 0.05, dt=0.01, **options).risk[0])
    return [*map(float, others), *(float(run[0].function(1.0)) for run in runs)]
"""


def tour(**variables):
    return json.loads(python(TOUR + "print(tour())", **variables))


@pytest.fixture(scope="module")
def usual():
    return tour(NUMBA_NUM_THREADS="2")


def test_import_is_light():
    loaded = python("import sys; print(*sys.modules)").split()
    assert not {"matplotlib", "xarray", "pyfftw", "tqdm"} & set(loaded)


def test_a_second_process_compiles_nothing(usual):
    log = python(TOUR + "tour()", NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.parametrize(
    "variables",
    [
        {"NUMBA_NUM_THREADS": "1"},
        {"NUMBA_NUM_THREADS": "3"},
        {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"},
    ],
    ids=str,
)
def test_threads_and_processor_change_only_rounding(usual, variables):
    assert_allclose(tour(**variables), usual, rtol=1e-10)


def test_the_wider_register_block_of_avx512(usual, tmp_path):
    widen = "from spectralflow_kernels import layer, product, radial, relu_layer\n"
    widen += "product.ROWS = radial.ROWS = 12; layer.CHAINS = relu_layer._WIDTH = 4\n"
    printed = python(
        widen + TOUR + "print(tour())", NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="1"
    )
    assert_allclose(json.loads(printed), usual, rtol=1e-10)


def test_a_process_pool_works_after_a_threaded_solve(usual):
    code = """
import multiprocessing
tour()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(tour, [0])[0])
"""
    assert_allclose(json.loads(python(TOUR + code, NUMBA_NUM_THREADS="2")), usual, rtol=1e-12)


def test_threads_can_share_a_flow():
    def final(name):
        return sf.solve(*LOOPS[name], 30, dt=0.05)[-1].function(ANGLES)

    names = [*LOOPS, *LOOPS]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(final, names)), [final(name) for name in names])


def test_solves_and_plots_with_nowhere_to_cache(tmp_path):
    # Even root cannot make a folder where a file stands.
    package = tmp_path / "spectralflow_kernels"
    source = Path(spectralflow_kernels.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := package / "__pycache__").touch()
    code = """
        import spectralflow_kernels
        run = sf.solve(sf.KernelFlow(sf.GaussianFeature(1)), sf.Spectral(), 1)
        sf.plot.function(run)[0].figure.canvas.draw()
        print(spectralflow_kernels.__file__)
    """
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(blocked))
    printed = python(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="", DISPLAY="", **folders)
    assert printed.startswith(str(package))


@pytest.mark.parametrize("method", [sf.Spectral(201), sf.Particles(30)], ids=repr)
@pytest.mark.parametrize(
    "kernel",
    [
        sf.RidgeFeature("relu"),
        sf.Feature(lambda d: d**4),
        2 * sf.Kernel.from_multiplier(lambda k: 0.5**k),
    ],
    ids=repr,
)
def test_a_pickled_solution_resumes(kernel, method):
    run = sf.solve(sf.KernelFlow(kernel, lambda w: target_151(w)), method, 1e-3)
    copy = pickle.loads(pickle.dumps(run))
    assert_array_equal(sf.resume(copy, 2e-3).risk, sf.resume(run, 2e-3).risk)


def test_a_failure_crosses_processes_with_its_good_part():
    with pytest.raises(sf.SolveError) as caught:
        sf.solve(*LOOPS["particles"], 1e4, dt=100)
    assert pickle.loads(pickle.dumps(caught.value)).solution.t[0] == 0


def test_an_exit_in_a_helper_thread_reaches_the_caller():
    with pytest.raises(SystemExit):
        threads.together(lambda: time.sleep(0.1), sys.exit)
    assert threads.together(lambda: 1, lambda: 2) == [1, 2]


def test_a_packed_call_gives_its_result_from_either_thread():
    outputs, labels = np.random.default_rng(0).normal(size=(2, 20_000, 3))
    tasks = [
        partial(apply_loss, SQUARED, outputs, k * labels, 1.0, np.empty(60_000)) for k in (1, 2)
    ]
    expected = [np.sum((outputs - k * labels) ** 2) / 2 for k in (1, 2)]
    for _ in range(50):  # the first ones may find the helper asleep
        assert_allclose(threads.together(*tasks), expected, rtol=1e-12)
