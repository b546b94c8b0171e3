"""Flows, methods and slow, obvious twins that the tests share."""

import os
import subprocess
import sys
import textwrap

import numpy as np
from scipy.special import i0

import spectralflow as sf
from spectralflow_validation.paper import target_151, wide_flow

__all__ = ["target_151", "wide_flow"]

TWO_PI = 2 * np.pi
CIRCLE = sf.Torus(1)
ANGLES = np.linspace(-1, 7, 37)
ATTRACTION = sf.Kernel.from_displacement(lambda d: -np.cos(d))


def even_grid(n):
    return TWO_PI * np.arange(n) / n


def von_mises(kappa, centre=0.0):
    return lambda w: np.exp(kappa * np.cos(w - centre)) / (TWO_PI * i0(kappa))


def box(w):
    return np.where((w > 1) & (w < 2), 1.0, 0.0)


def displacement(x, w):
    return (np.subtract.outer(x, w) + np.pi) % TWO_PI - np.pi


def gaussian(d, h=1.0):
    """The feature (149) and its derivative."""
    images = np.add.outer(d, TWO_PI * np.arange(-4, 5))
    terms = np.exp(-(images**2) / h**2)
    return terms.sum(-1), (-2 * images / h**2 * terms).sum(-1)


def relu_flow(**options):
    return sf.KernelFlow(sf.RidgeFeature("relu"), target_151, **options)


# One flow and method for each loop that a run can end up in.
LOOPS = {
    "banded": (wide_flow(), sf.Spectral(101)),
    "refining": (wide_flow(), sf.Spectral()),
    "fft": (relu_flow(), sf.Spectral(201)),
    "particles": (wide_flow(), sf.Particles(50)),
    "random": (wide_flow(), sf.Particles(50, seed=3)),
    "smoothed": (wide_flow(), sf.SmoothedParticles(50, smoothing=0.2)),
    "pairs": (relu_flow(), sf.Particles(21)),
}


def velocity(flow, method, dt=1.0):
    """The particles' starting points, weights and velocities, from one Euler step."""
    run = sf.solve(flow, method, dt, dt=dt, stepper="euler", save_at=[0, dt])
    start, end = run.particles
    return start, run[0].weights, ((end - start + np.pi) % TWO_PI - np.pi) / dt


def python(code, **variables):
    """Run code in a new process, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", "import numpy as np, spectralflow as sf\n" + textwrap.dedent(code)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
