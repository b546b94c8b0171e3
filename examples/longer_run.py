"""Has the risk levelled off, or was the run too short? Go on from its file and see.

In real work the second half runs days later, in another process.
"""

import matplotlib.pyplot as plt
import numpy as np

import spectralflow as sf

flow = sf.KernelFlow(
    sf.GaussianFeature(h=1.0),
    target=lambda w: (1 + 0.5 * np.sin(w) + 0.5 * np.sin(5 * w)) / (2 * np.pi),
)
sf.solve(flow, sf.Spectral(), t_end=1000).save("short.nc")

short, long = sf.load("short.nc"), sf.resume("short.nc", t_end=1e6)
print(f"risk {short.risk[-1]:.1e} at t = 1e3, and {long.risk[-1]:.1e} at t = 1e6")

_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
sf.plot.risk(long, ax=ax, label="resumed", color="#0072B2")
sf.plot.risk(short, ax=ax, label="in the file", color="#D55E00", marker=".", linestyle="none")
plt.savefig("longer_run.png", dpi=150)
