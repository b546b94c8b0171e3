"""Does a network learn sin x + 2 sin 3x + 3 sin 5x from its lowest frequency up?

It does, although the highest is the strongest, and the samples are unevenly spaced.
"""

import matplotlib.pyplot as plt
import numpy as np

import spectralflow as sf

x = np.random.default_rng(0).uniform(-np.pi, np.pi, 200)
data = sf.Data(x, np.sin(x) + 2 * np.sin(3 * x) + 3 * np.sin(5 * x))


def steps_across_the_data(rng, m):
    b = rng.normal(0, 3, m)
    return {"b": b, "bias": b * rng.uniform(-4, 4, m)}


model = sf.TwoLayer("tanh", scale=30)
flow = sf.NetworkFlow(model, data, initial=steps_across_the_data, symmetric=True)
run = sf.solve(flow, sf.Particles(200), t_end=10, dt=0.001, stepper="euler")
errors = sf.frequency.spectrum(run)
print(errors)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
sf.plot.frequency_principle(errors, ax=left)
sf.plot.frequency_map(errors, ax=right)
plt.savefig("three_sines.png", dpi=150)
