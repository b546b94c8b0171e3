"""Every kernel that Python calls is given its arrays between guard values.

A store beyond an array changes a guard. A load from beyond it that matters changes the result.
"""

import dataclasses
from functools import partial

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.lib.array_utils import byte_bounds
from numpy.testing import assert_array_equal

import spectralflow as sf
from spectralflow import threads
from spectralflow.programs import Program
from spectralflow_kernels import series
from spectralflow_kernels.simd import LINE_BYTES
from spectralflow_kernels.transforms import Grid
from stored_runs import RUNS, X, network, points

MARGIN = 16 * LINE_BYTES
# Bytes that make NaN in both precisions, and a finite number, which shows a sum stored back.
GUARDS = 0xFF, 0x3F
CALL = Dispatcher.__call__


def arrays_in(value):
    if isinstance(value, Grid):  # FFTW's plans are bound to its two buffers
        return [value.rotation]
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) and value.size else []


def replaced(value, copies):
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(replaced(part, copies) for part in value)
    return copies.get(id(value), value)


def overlapping(arrays):
    """Groups of arrays that share memory, each with the addresses where it starts and ends."""
    groups = []
    for (low, high), array in sorted(((byte_bounds(a), a) for a in arrays), key=lambda p: p[0]):
        if not groups or low >= groups[-1][1]:
            groups.append([low, high, []])
        groups[-1][1] = max(high, groups[-1][1])
        groups[-1][2].append(array)
    return groups


def guarded_call(kernel, arguments, guard):
    arrays, copies, margins = arrays_in(arguments), {}, []
    for low, high, group in overlapping(arrays):
        buffer = np.full(high - low + 2 * MARGIN + LINE_BYTES, guard, np.uint8)
        start = MARGIN + (low - buffer.ctypes.data) % LINE_BYTES
        margins += buffer[:start], buffer[start + high - low :]
        for array in group:
            offset = start + array.ctypes.data - low
            moved = np.ndarray(array.shape, array.dtype, buffer, offset, array.strides)
            moved[...] = array
            moved.flags.writeable = array.flags.writeable
            copies[id(array)] = moved
    result = CALL(kernel, *replaced(arguments, copies))
    assert (np.concatenate([[guard], *margins]) == guard).all(), f"{kernel} wrote out of bounds"
    for array in arrays:
        if array.flags.writeable:
            array[...] = copies[id(array)]
    return result


def call_by_call(program, cycles=1):
    return np.array([[call() or 0.0 for call in program._calls] for _ in range(cycles)])


def check(compute):
    """Hold `compute` to the same result between each kind of guards as without them."""
    with threads.at_most(1), pytest.MonkeyPatch.context() as patch:
        expected = compute()
        assert np.isfinite(expected).all()
        patch.setattr(Program, "run", call_by_call)
        for guard in GUARDS:
            patch.setattr(Dispatcher, "__call__", lambda k, *a, g=guard: guarded_call(k, a, g))
            assert_array_equal(compute(), expected)


def outcome(flow, method, x, **options):
    t_end = 2e-3
    options |= {} if options.get("stepper") == "exact" else {"dt": t_end / 5}
    state = sf.solve(flow, method, t_end, save_at=[t_end], **options)[0]
    return np.append(state.function(x), state.risk)


@pytest.mark.parametrize("name", RUNS)
def test_every_kind_of_run(name):
    make, method, options = RUNS[name]
    flow = make()
    check(lambda: outcome(flow, method, points(name), **options))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("m", "n", "d", "c"), [(1, 1, 1, 1), (17, 7, 2, 3), (47, 193, 17, 1)])
@pytest.mark.parametrize(
    "model",
    [
        sf.TwoLayer("relu"),
        sf.TwoLayer("tanh"),
        sf.RandomFeatures("tanh"),
        sf.ResNet(2, "tanh"),
        sf.FourierFeatures(train_inner=True),
    ],
    ids=repr,
)
def test_networks_of_awkward_sizes(model, m, n, d, c, dtype):
    x, y = np.resize(X, (n, d)), np.resize(X[::-1], (n, c))
    flow = network(model, sf.Data(x, y), sphere=isinstance(model, sf.TwoLayer))
    for stepper in "rk4", "adam":
        check(partial(outcome, flow, sf.Particles(m), x, dtype=dtype, stepper=stepper))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["ground state", "pde", "activation"])
@pytest.mark.parametrize("m", [1, 33])
def test_other_objectives_and_models_of_awkward_sizes(name, m, dtype):
    flow, options = RUNS[name][0](), RUNS[name][2] | {"dtype": dtype, "batch": 19}
    check(partial(outcome, flow, sf.Particles(m), X[:3], **options))


@pytest.mark.parametrize("size", [15, 16, 17, 33])
@pytest.mark.parametrize(
    "name", ["spectral", "relu", "pairs", "data", "plane", "langevin", "space"]
)
def test_kernel_flows_of_awkward_sizes(name, size):
    make, method, _ = RUNS[name]
    counted = "modes" if isinstance(method, sf.Spectral) else "m"
    method = dataclasses.replace(method, **{counted: size + 32})
    check(partial(outcome, make(), method, np.resize(X, (size, points(name).shape[1]))))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_integral_transform_of_awkward_size(dtype):
    flow = network(sf.IntegralTransform("tanh"))
    check(partial(outcome, flow, sf.Particles(17), X[:3], dtype=dtype))


def test_the_guards_catch_a_load_and_a_store_beyond_an_array():
    def overrun():
        arrays = np.zeros(16), np.zeros(16), np.zeros(32)[:15]
        series.fourier_sums(*arrays, np.zeros(2 * series.PARTIAL_SUMS), out := np.zeros(2))
        return out

    def overwrite():
        series.phases(np.ones(16), np.zeros(32)[:15], out := np.zeros(16))
        return out

    # With bounds checking on, the kernel objects first.
    with pytest.raises((AssertionError, IndexError), match=r"nan location|out of bounds"):
        check(overrun)
    with pytest.raises((AssertionError, IndexError), match="out of bounds"):
        check(overwrite)
