"""How many particles are enough? Sweep over their number and seed, against a spectral solution."""

import matplotlib.pyplot as plt
import numpy as np

import spectralflow as sf

flow = sf.KernelFlow(sf.GaussianFeature(h=1.0), lambda w: (1 + 0.8 * np.sin(3 * w)) / (2 * np.pi))
exact = sf.solve(flow, sf.Spectral(), t_end=100, save_at=[100])


def gap(m, seed):
    cloud = sf.solve(flow, sf.Particles(m, seed=seed), t_end=100, save_at=[100])
    return sf.compare(cloud, exact).function[-1]


gaps = sf.sweep(gap, {"m": [16, 64, 256, 1024, 4096]}, seeds=12).value
typical = np.sqrt((gaps**2).mean("seed"))
constant = float(np.exp(np.log(typical * np.sqrt(gaps.m)).mean()))
goal = 1e-3
needed = round((constant / goal) ** 2, -1)
print(f"The gap is {constant:.2g}/√m, so {goal:g} takes about {needed:,.0f} random particles.")

plt.figure(figsize=(6, 4), layout="constrained")
plt.loglog(gaps.m, gaps, ".", color="0.65")[0].set_label("one seed")
plt.loglog(gaps.m, typical, "o", color="#0072B2", label="root mean square over seeds")
plt.loglog(gaps.m, constant / gaps.m**0.5, color="#D55E00", label=f"{constant:.2g}/√$m$")
plt.axhline(goal, color="black", linestyle="--", linewidth=1, label="goal")
plt.xlabel("number of random particles, $m$")
plt.ylabel("gap to the spectral function at $t$ = 100")
plt.legend()
plt.savefig("particles_needed.png", dpi=150)
