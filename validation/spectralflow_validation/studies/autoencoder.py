"""With a code of two numbers, an autoencoder rebuilds unseen digits better than PCA.

The digits are those of Alpaydin and Kaynak (UCI), as scikit-learn ships them.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import spectralflow as sf

from ..check import Check, at_least

NEEDS = "sklearn"
SMALL = {"m": 64, "steps": 2000}


def run(ax: Axes, m: int = 256, steps: int = 4000) -> Iterator[Check]:
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))
    seen, unseen = images[order[:1400]] / 16, images[order[1400:]] / 16
    seen, unseen = seen - seen.mean(axis=0), unseen - seen.mean(axis=0)

    axes = np.linalg.svd(seen, full_matrices=False)[2][:2]
    linear = np.sum((unseen - unseen @ axes.T @ axes) ** 2) / (2 * len(unseen))
    model, test = sf.Autoencoder(2, "relu"), sf.Data(unseen, unseen)
    flow, end = sf.NetworkFlow(model, sf.Data(seen, seen), test=test), 0.03 * steps
    (state,) = sf.solve(
        flow, sf.Particles(m), end, dt=0.03, stepper="adam", batch=100, save_at=[end]
    )
    gain = 1 - state.test_risk / linear
    yield at_least("share by which the held-out error is below PCA's", gain, 0.2)

    codes, labels = state.encode(unseen), digits[order[1400:]]
    for digit in range(10):
        first, second = codes[labels == digit].T
        ax.scatter(first, second, marker=f"${digit}$", s=36, linewidths=0.3)
    ax.set(
        xlabel="first code", ylabel="second code", title=f"Held-out error {gain:.0%} below PCA's"
    )
