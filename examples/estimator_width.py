"""Does a wider mean-field network overfit?

Fit 200 noisy samples of Friedman #1 with 1 to 2,048 neurons, and test on 2,000 fresh ones.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

from spectralflow.estimators import MeanFieldRegressor

X, y = make_friedman1(2200, noise=1, random_state=0)
parts = {"test": (X[200:], y[200:]), "training": (X[:200], y[:200])}
widths, seeds = 2 ** np.arange(12), range(3)


def errors(width, seed):
    model = MeanFieldRegressor(width, random_state=seed).fit(*parts["training"])
    return [np.mean((model.predict(x) - labels) ** 2) for x, labels in parts.values()]


test, training = np.mean([[errors(width, seed) for seed in seeds] for width in widths], axis=1).T
print(f"Test error: {test[2]:.1f} with 4 neurons, {test[6]:.1f} with 64, {test[-1]:.1f} with 2,048")

plt.figure(figsize=(6, 4), layout="constrained")
plt.plot(widths, test, "o-", color="#D55E00", label="test")
plt.plot(widths, training, "s--", color="#0072B2", label="training")
plt.axhline(1, color="grey", linestyle=":", label="variance of the noise")
plt.xscale("log", base=2)
plt.xticks(widths, widths)
plt.ylim(bottom=0)
plt.xlabel("width (neurons)")
plt.ylabel("mean squared error, averaged over 3 seeds")
plt.title("Does a wider mean-field network overfit?")
plt.legend()
plt.savefig("estimator_width.png", dpi=150)
