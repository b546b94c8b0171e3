"""The README's example as a JAX user would write it. The argument is "fft" or "banded".

To the rival's advantage, it leaves out the Wasserstein distance and does not import diffrax.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import jax_circle as rival

times = np.array([0, 10, 100, 1000, 10_000])


def run(rate, y, dt):
    advance, states = rival.rk4(rate, dt), [y]
    for span in np.diff(times):
        states.append(np.asarray(advance(states[-1], round(span / dt))))
    return np.array(states)


if sys.argv[1] == "fft":
    rate = rival.fft_rate(rival.gaussian_multiplier, 50, 120, packed=True)
else:
    rate = rival.banded_rate(50, form="convolve")
uniform, target = rival.uniform_and_target(50)
grid = run(rate, uniform, 0.01)
cloud = run(rival.particle_rate(256), np.arange(256) * np.pi / 128, 1.0)

k = np.arange(51)
gap = grid - np.exp(-1j * k[:, None] * cloud[:, None]).mean(axis=2) / (2 * np.pi)
print(np.sqrt(2 * np.pi * (np.exp(-(k**2) / 2) * abs(gap) ** 2).sum(axis=1)))

_, ax = plt.subplots(layout="constrained")
for mode in 1, 3:
    decay = mode**2 * rival.gaussian_multiplier(mode) / (2 * np.pi)
    ax.plot(times, abs(grid[:, mode] / target[mode] - 1), "o-", label=f"k = {mode}")
    ax.plot(times, np.exp(-decay * times), "--")
ax.set(xscale="symlog", yscale="log", xlabel="t", ylabel="relative error")
ax.legend()
