"""Fast oscillations, which a flow learns last, and so the pilot run takes for noise.

Noise differs from one row to its neighbour, and a signal does not. Along one feature, such a ripple
is fitted by neurons that bend at evenly spaced ranks, which is a smoothing spline.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array
from ..network.layout import Parameters
from ..network.models import TwoLayer
from .scaling import expected_labels

_SIGNIFICANT = 5.0  # standard deviations of a correlation by chance
_WORTH_FITTING = 0.02  # of the labels' variance
_ROWS = 4096  # that are looked at
_MOST_FEATURES = 4
_NEAR_DIMENSIONS = 6  # in more, the nearest row is not near
_STEP = {"squared": 1.0, "logistic": 4.0, "softmax": 2.0}  # 1 / the loss's greatest curvature


def sample(x: Array) -> NDArray[np.intp]:
    """Distinct rows in a random order: repeated or consecutive ones may share their noise."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(x))[:_ROWS]
    mixture = np.einsum("nd,d->n", x[rows], rng.normal(size=x.shape[1]))
    return rows[np.sort(np.unique(mixture, return_index=True)[1])]


def _signal(shared: Array, residuals: Array, labels: Array, pairs: float) -> Array:
    """The share of the labels' variance that neighbours' residuals have in common, or 0."""
    chance = _SIGNIFICANT * residuals.var(axis=0).sum() / math.sqrt(max(pairs, 1))
    variance = labels.var(axis=0).sum() or 1.0
    return np.where(shared > max(chance, _WORTH_FITTING * variance), shared / variance, 0.0)


def along_features(x: Array, residuals: Array, labels: Array) -> Array:
    """That share for each feature, between rows that are next to each other in it."""
    shared, orders = np.zeros(x.shape[1]), np.argsort(x.T.astype(np.float32))
    for column in (residuals - residuals.mean(axis=0)).T:
        ordered = column[orders]
        shared += np.einsum("dn,dn->d", ordered[:, 1:], ordered[:, :-1]) / len(x)
    return _signal(shared, residuals, labels, len(x))


def missed_share(x: Array, residuals: Array, labels: Array) -> float:
    """The greatest such share, along a feature or between nearest rows."""
    from scipy.spatial import KDTree

    share = float(along_features(x, residuals, labels).max())
    if 1 < x.shape[1] <= _NEAR_DIMENSIONS and len(x) > 1:
        centred = residuals - residuals.mean(axis=0)
        nearest = np.asarray(KDTree(x).query(x, [2])[1])[:, 0]
        shared = np.sum(centred * centred[nearest]) / len(x)
        share = max(share, float(_signal(shared, residuals, labels, len(x) / 2)))
    return share


def fit(
    model: TwoLayer, width: int, x: Array, outputs: Array, labels: Array, loss: str
) -> Parameters | None:
    """Neurons to add to `outputs`, `width` for each feature that has a ripple, if any has."""
    from sklearn.linear_model import RidgeCV

    def residuals(added: Any = 0.0) -> Array:
        return labels - expected_labels(outputs.reshape(labels.shape) + added, loss)

    shares = along_features(x, residuals(), labels)
    features = [j for j in np.argsort(-shares)[:_MOST_FEATURES] if shares[j]]
    if not features:
        return None
    inner = _bends(x, features, width)
    count = len(inner["bias"])
    design = model.function(inner | {"a": np.eye(count)}, x).reshape(len(x), count)
    ridges = np.sum(design**2) * np.logspace(-13, -2, 12)
    a = np.zeros((count, labels.shape[1]))
    for _ in range(1 if loss == "squared" else 8):  # each step lowers the loss
        ridge = RidgeCV(ridges, fit_intercept=False).fit(design, residuals(design @ a))
        a += _STEP[loss] * ridge.coef_.reshape(-1, count).T
        ridges = [ridge.alpha_]
    return inner | {"a": a if a.shape[1] > 1 else a[:, 0]}


def _bends(x: Array, features: list[int], width: int) -> Parameters:
    """Inner weights that change by 1 from each bend to the next, facing both ways in turn."""
    b, bias = np.zeros((len(features), width, x.shape[1])), np.zeros((len(features), width))
    for index, feature in enumerate(features):
        places = np.quantile(x[:, feature], (np.arange(width) + 0.5) / width)
        slopes = np.resize([1, -1], width) * width / np.ptp(x[:, feature])
        b[index, :, feature], bias[index] = slopes, -slopes * places
    return {"b": b.reshape(-1, x.shape[1]), "bias": bias.ravel()}


def joined(*networks: Parameters) -> Parameters:
    """One network whose function is the sum of theirs."""
    whole = {name: np.concatenate([part[name] for part in networks]) for name in networks[0]}
    whole["a"] = np.concatenate([part["a"] / len(part["a"]) for part in networks]) * len(whole["a"])
    return whole
