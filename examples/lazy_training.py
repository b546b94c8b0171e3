"""At what output scale does the linearised kernel predict a network's training?

The gap between the two falls with the square of the scale: that is lazy training.
"""

import matplotlib.pyplot as plt
import numpy as np

import spectralflow as sf

x = np.random.default_rng(0).normal(size=(100, 5))
data = sf.Data(x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2])

_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for scale, colour in zip([1, 10, 100, 1000], plt.cm.viridis([0, 0.3, 0.6, 0.85]), strict=True):
    flow = sf.NetworkFlow(sf.TwoLayer("tanh", scale=scale), data, symmetric=True)
    run = sf.solve(flow, sf.Particles(200), t_end=300 / scale**2)
    gaps = np.sqrt(np.mean((run.function(x) - sf.frequency.linearised(run, x)) ** 2, axis=1))
    ax.loglog(scale**2 * run.t[1:], gaps[1:], color=colour, label=f"scale = {scale}")
    print(f"scale {scale}: the gap ends at {gaps[-1]:.1e}")
ax.set(xlabel=r"scale$^2 \cdot t$", ylabel="root-mean-square gap to the prediction")
ax.legend()
plt.savefig("lazy_training.png", dpi=150)
