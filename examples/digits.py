"""Does the frequency principle hold for handwritten digits, in 64 dimensions?

Both methods of Xu et al. say so. The network also outruns its linearised kernel: it learns
features. The digits are E. Alpaydin and C. Kaynak's, as scikit-learn ships them.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import spectralflow as sf

images, labels = load_digits(return_X_y=True)
data = sf.Data((images - images.mean(axis=0)) / 16, labels, loss="softmax")
flow = sf.NetworkFlow(sf.TwoLayer("relu"), data)
run = sf.solve(flow, sf.Particles(128), t_end=2000, dt=2, stepper="euler")

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, errors in zip(axes, [sf.frequency.spectrum(run), sf.frequency.filtering(run)], strict=True):
    print(errors, end="\n\n")
    sf.plot.frequency_principle(errors, ax=ax)
    ax.set_title(errors.method)
plt.savefig("digits.png", dpi=150)
