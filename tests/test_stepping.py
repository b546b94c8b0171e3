"""Schemes, save times, stopping, failing and resuming."""

import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import spectralflow as sf
from cases import ANGLES, ATTRACTION, CIRCLE, LOOPS, relu_flow, target_151, wide_flow
from spectralflow import progress
from spectralflow.schemes import SCHEMES

every_loop = pytest.mark.parametrize(("flow", "method"), LOOPS.values(), ids=LOOPS)
fixed_and_adaptive = pytest.mark.parametrize("dt", [0.3, None])

# Two particles under K = −cos, whose gap obeys ġ = −sin g.
PAIR = sf.KernelFlow(ATTRACTION, initial=sf.Samples([1.0, 3.0]), domain=CIRCLE)


def gap_error(t_end, **options):
    solution = sf.solve(PAIR, sf.Particles(), t_end, **options)
    assert solution.t[-1] == t_end
    exact = 2 * np.arctan(np.tan(1) * np.exp(-solution.t))
    return abs(np.ptp(solution.particles, axis=1) - exact).max()


@pytest.mark.parametrize(("stepper", "order"), [("euler", 1), ("rk4", 4)])
def test_order_with_a_short_last_step(stepper, order):
    coarse, fine = (gap_error(1.0, dt=dt, stepper=stepper, save_at=[1]) for dt in (0.03, 0.015))
    assert order - 0.15 < np.log2(coarse / fine) < order + 0.15


def test_the_pair_meets_its_order_conditions():
    tableau, error_weights, *_ = SCHEMES["tsit5"]
    a = np.zeros((7, 7))
    a[1:, :6] = tableau
    c = a.sum(axis=1)
    for tree in c**0, c, c**2, a @ c, c**3, c * (a @ c), a @ c**2, a @ a @ c:
        assert abs(error_weights @ tree) < 1e-14
    assert abs(error_weights @ c**4) > 1e-4
    ac = a @ c
    trees = [c**4, c**2 * ac, ac**2, c * (a @ c**2), c * (a @ ac), a @ c**3, a @ (c * ac)]
    trees += [a @ a @ c**2, a @ a @ ac]
    assert_allclose(1 / (trees @ a[-1]), [5, 10, 20, 15, 30, 20, 40, 60, 120], rtol=1e-12)


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-11])
def test_error_control_meets_its_tolerance(rtol):
    assert gap_error(10.0, rtol=rtol, atol=rtol) < 5 * rtol


@pytest.mark.parametrize(
    ("t_end", "dt", "steps"), [(1, 0.3, 4), (0.3, 0.1, 3), (0.05, 0.1, 1), (0, 0.1, 0)]
)
def test_a_run_ends_exactly(t_end, dt, steps):
    assert gap_error(t_end, dt=dt) < 0.01 * dt**4
    assert sf.solve(PAIR, sf.Particles(), t_end, dt=dt).stats["steps"] == steps


def test_agrees_with_scipy_on_weighted_particles():
    points, weights = np.array([0.5, 2.0, 2.5, 5.0]), np.array([0.1, 0.2, 0.3, 0.4])
    flow = sf.KernelFlow(ATTRACTION, initial=sf.Samples(points, weights), domain=CIRCLE)
    expected = solve_ivp(
        lambda _, w: -np.sin(w[:, None] - w) @ weights,
        (0, 4),
        points,
        "DOP853",
        rtol=1e-12,
        atol=1e-13,
    ).y[:, -1]
    assert_allclose(
        sf.solve(flow, sf.Particles(), 4)[-1].particles, expected % (2 * np.pi), atol=1e-8
    )


@every_loop
@pytest.mark.parametrize("dt", [0.003, None])
def test_saving_does_not_change_the_trajectory(flow, method, dt):
    times = np.arange(8) * 0.1
    often, once = (sf.solve(flow, method, 0.7, dt=dt, save_at=at) for at in (times, times[-1:]))
    assert_array_equal(often.t, times)
    assert_array_equal(often[-1].function(ANGLES), once[-1].function(ANGLES))


@every_loop
@fixed_and_adaptive
def test_a_hundred_pieces_equal_one_run(flow, method, dt):
    times = np.linspace(1.37, 137, 100)
    whole = sf.solve(flow, method, 137, dt=dt, save_at=times)
    pieces = first = sf.solve(flow, method, times[0], dt=dt, save_at=times[:1])
    for t in times[1:]:
        pieces = sf.resume(pieces, t, save_at=[t])
    assert_array_equal(pieces.t, times)
    assert_array_equal(pieces.function(ANGLES), whole.function(ANGLES))
    assert pieces.stats["steps"] == whole.stats["steps"]
    assert len(first) == 1


def test_resume_keeps_earlier_times_and_refuses_to_go_back():
    first = sf.solve(*LOOPS["banded"], 10, save_at=[0, 5])
    assert sf.resume(first, 20, save_at=[0, 5, 10, 20]).t.tolist() == [0, 5, 10, 20]
    assert np.all(np.diff(sf.resume(first, 20).t) > 0)
    with pytest.raises(ValueError, match="t_end must be at least 10"):
        sf.resume(first, 7)
    with pytest.raises(ValueError, match="already at 10"):
        sf.resume(first, 20, save_at=[7])


@every_loop
@fixed_and_adaptive
def test_a_callback_stops_the_run_and_resume_completes_it(flow, method, dt):
    options = {"dt": dt, "save_at": [0, 100]}
    stopped = sf.solve(flow, method, 100, callback=lambda state: state.t > 20, **options)
    assert stopped.stats["stopped"] == "callback"
    assert len(stopped) == 2
    assert 20 < stopped.t[-1] < 30
    rest, whole = sf.resume(stopped, 100, save_at=[100]), sf.solve(flow, method, 100, **options)
    assert rest.stats["stopped"] is None
    assert_array_equal(rest[-1].function(ANGLES), whole[-1].function(ANGLES))


def test_a_callback_sees_each_saved_time_once_and_in_order():
    seen, times = [], [0, 0.25, 0.3, 1]
    sf.solve(
        *LOOPS["banded"], 1, dt=0.1, save_at=times, callback=lambda state: seen.append(state.t)
    )
    assert set(times) <= set(seen)
    assert np.diff(seen).min() > 0.04


@every_loop
@pytest.mark.parametrize("dt", [100, 1e4, 1e200])
@pytest.mark.parametrize("stepper", ["rk4", "euler"])
def test_an_unstable_step_fails_with_the_good_part(flow, method, dt, stepper):
    with pytest.raises(sf.SolveError, match=r"t = .*dt") as caught:
        sf.solve(flow, method, 100 * dt, dt=dt, stepper=stepper)
    good = caught.value.solution
    assert good.t[0] == 0
    assert good.risk.max() == good.risk[0]


def test_a_barely_unstable_step_fails_too():
    with pytest.raises(sf.SolveError, match="energy rose"):
        sf.solve(wide_flow(), sf.Particles(64), 1e5, dt=65, save_at=[1e5])


@pytest.mark.parametrize("dt", [5, 100])
def test_a_step_far_too_long_for_a_kink_fails(dt):
    flow = sf.KernelFlow(sf.Kernel.from_displacement(lambda d: -abs(d)), target_151)
    with pytest.raises(sf.SolveError, match="energy rose"):
        sf.solve(flow, sf.Particles(64), 1000, dt=dt)


def test_a_slight_kink_does_not_crawl():
    flow = sf.KernelFlow(sf.Kernel.from_displacement(lambda d: np.exp(-d * d)), target_151)
    with pytest.raises(sf.SolveError, match="stalled") as caught:
        sf.solve(flow, sf.Particles(64), 1000)
    assert caught.value.solution.stats["steps"] < 2000


def test_stalled_error_control_fails_and_its_advice_works():
    x = np.random.default_rng(0).uniform(0, 6, 30)
    flow = sf.KernelFlow(sf.RidgeFeature("relu"), sf.Data(x, np.sin(3 * x)))
    with pytest.raises(sf.SolveError, match=r"stalled.*dt=0\.1\b") as caught:
        sf.solve(flow, sf.Particles(50), 100)
    assert caught.value.solution.stats["steps"] < 2000
    assert sf.solve(flow, sf.Particles(50), 100, dt=0.1).t[-1] == 100


@pytest.mark.parametrize(
    ("flow", "method"),
    [
        *(LOOPS[name] for name in ("banded", "fft", "particles", "pairs")),
        (relu_flow(), sf.Spectral(30_001)),
    ],
)
def test_ctrl_c_leaves_a_run_that_resumes(flow, method):
    started = threading.Event()

    def press():
        started.wait()
        time.sleep(0.2)
        signal.raise_signal(signal.SIGINT)

    presser = threading.Thread(target=press)
    presser.start()
    with pytest.raises(KeyboardInterrupt) as caught:
        sf.solve(flow, method, 1e6, dt=1e-3, save_at=[0, 1e6], callback=lambda _: started.set())
    presser.join()
    part = caught.value.solution
    assert part.stats["stopped"] == "interrupt"
    end = part.t[-1] + 0.0105
    rest, whole = (
        sf.resume(part, end, save_at=[end]),
        sf.solve(flow, method, end, dt=1e-3, save_at=[end]),
    )
    assert_array_equal(rest[-1].function(ANGLES), whole[-1].function(ANGLES))


@pytest.mark.parametrize("name", ["banded", "pairs"])
def test_memory_does_not_grow_with_the_steps(name):
    def peak(steps):
        tracemalloc.start()
        sf.solve(*LOOPS[name], steps * 0.01, dt=0.01, save_at=[0])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(3000) < peak(30) + 20_000


@pytest.mark.parametrize(
    ("wanted", "terminal", "shown"),
    [(None, True, True), (None, False, False), (True, False, True), (False, True, False)],
)
def test_progress_bar(monkeypatch, capsys, wanted, terminal, shown):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    sf.solve(*LOOPS["banded"], 123, progress=wanted)
    assert ("of 123" in capsys.readouterr().err) == shown


@every_loop
@fixed_and_adaptive
@pytest.mark.parametrize("count", [2, 7, 300])
def test_states_saved_in_passing_equal_those_saved_at_a_halt(flow, method, dt, count):
    times = np.union1d(np.linspace(0, 9, count), np.geomspace(1e-3, 8, count))
    passing, halting = (
        sf.solve(flow, method, 10, dt=dt, save_at=times, callback=callback)
        for callback in (None, lambda state: False)
    )
    assert_array_equal(passing.t, times)
    assert_array_equal(passing.function(ANGLES), halting.function(ANGLES))
    assert passing.stats | {"seconds": 0} == halting.stats | {"seconds": 0}
