"""Each feature's first call in a new process: with an empty cache, and again with a warm one."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

SCRIPT = """
import sys, time
import numpy as np, spectralflow as sf
from numba.core import event

X = np.random.default_rng(0).standard_normal((300, 3))
data, gaussian = sf.Data(X, X[:, 0]), sf.GaussianKernel(1)

def kernel_flow(kernel, method, target=lambda w: (1 + np.sin(2 * w) / 2) / (2 * np.pi), **options):
    return sf.solve(sf.KernelFlow(kernel, target, **options), method, 1)

def network(model, objective=data, **options):
    flow = sf.NetworkFlow(model, objective)
    return sf.solve(flow, sf.Particles(300), 0.05, **{"dt": 0.01} | options)

started = time.perf_counter()
with event.install_recorder("numba:run_pass") as passes:
    eval(sys.argv[1])[-1].risk
print(time.perf_counter() - started, len(passes.buffer))
"""

CALLS = {
    "`Spectral` on the circle": "kernel_flow(gaussian, sf.Spectral())",
    "the same by FFTs, with diffusion": (
        "kernel_flow(sf.RidgeFeature('relu'), sf.Spectral(301), diffusion=0.1)"
    ),
    "`Particles` on the circle": "kernel_flow(gaussian, sf.Particles(256))",
    "`Spectral` on a plane": (
        "kernel_flow(gaussian, sf.Spectral(41), sf.Samples(X[:, :2]), domain=sf.Torus(2))"
    ),
    "a cloud in space": (
        "kernel_flow(gaussian, sf.Particles(), sf.Samples(X), initial=sf.Samples(X + 1),"
        " domain=sf.Euclidean(3))"
    ),
    "`TwoLayer`, ReLU": "network(sf.TwoLayer('relu'))",
    "`TwoLayer`, tanh, with Adam": "network(sf.TwoLayer('tanh'), stepper='adam')",
    "`FourierFeatures`": "network(sf.FourierFeatures())",
    "the closed form": "network(sf.RandomFeatures('relu'), stepper='exact', dt=None)",
    "your own `Neuron`": (
        "network(sf.Neuron(lambda x, w: np.sin(x @ w.T),"
        " lambda x, w: np.cos(x @ w.T)[..., None] * x[:, None], 3))"
    ),
    "`ResNet`": "network(sf.ResNet(4, 'tanh'))",
    "`GroundState`": "network(sf.TwoLayer('tanh'), sf.GroundState(lambda x: x**4, 1))",
    "`DeepBSDE`": (
        "network(sf.DeepBSDE(8, 'tanh'), sf.ParabolicPDE(np.cos, start=0, horizon=1),"
        " stepper='adam')"
    ),
}


def first_calls() -> Iterator[str]:
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            (cold, _), (warm, passes) = (
                subprocess.check_output(
                    [sys.executable, "-c", SCRIPT, call], env=environment
                ).split()
                for _ in range(2)
            )
        compiled = "something (missed)" if int(passes) else "nothing"
        yield f"| {name} | {float(cold):.1f} s | {float(warm):.2f} s | {compiled} |"


BENCHMARKS = [first_calls]
