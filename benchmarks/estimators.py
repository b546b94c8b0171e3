"""The estimators against scikit-learn's MLPs, all with default settings and on the same folds.

Run by itself, this prints the cross-validation scores of docs/estimators.md, for the data sets
whose names contain an argument, or for all.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from spectralflow.estimators import MeanFieldClassifier, MeanFieldRegressor
from timing import Job, Row, race

SEEDS = range(3)
MLP, SCALED_MLP = "MLP", "StandardScaler and MLP"

# Each name gives a scoring rule and a function that returns (X, y).
TUNED_ON = {
    "diabetes": ("r2", partial(datasets.load_diabetes, return_X_y=True)),
    "digits": ("accuracy", partial(datasets.load_digits, return_X_y=True)),
    "Friedman #1": ("r2", partial(datasets.make_friedman1, 1000, noise=1, random_state=0)),
}
OTHERS = {
    "iris": ("accuracy", partial(datasets.load_iris, return_X_y=True)),
    "wine": ("accuracy", partial(datasets.load_wine, return_X_y=True)),
    "breast cancer": ("accuracy", partial(datasets.load_breast_cancer, return_X_y=True)),
    "moons": ("accuracy", partial(datasets.make_moons, 500, noise=0.25, random_state=0)),
    "3 % positives": (
        "average_precision",
        partial(datasets.make_classification, 2000, weights=[0.97], flip_y=0, random_state=0),
    ),
    "Friedman #2": ("r2", partial(datasets.make_friedman2, 500, noise=125, random_state=0)),
    "Friedman #3": ("r2", partial(datasets.make_friedman3, 500, noise=0.1, random_state=0)),
    "linear, n = 30": ("r2", partial(datasets.make_regression, 30, 3, noise=10, random_state=0)),
    "linear, 3 outputs": (
        "r2",
        partial(datasets.make_regression, 500, 20, n_targets=3, noise=30, random_state=0),
    ),
    "linear, d = 500": (
        "r2",
        partial(datasets.make_regression, 1000, 500, noise=30, random_state=0),
    ),
}


def models(scoring: str, seed: int) -> dict:
    is_regression = scoring == "r2"
    ours = MeanFieldRegressor if is_regression else MeanFieldClassifier
    theirs = MLPRegressor if is_regression else MLPClassifier
    return {
        "ours": ours(random_state=seed),
        MLP: theirs(random_state=seed),
        SCALED_MLP: make_pipeline(StandardScaler(), theirs(random_state=seed)),
    }


def score(name: str, scoring: str, x, y, seeds) -> float:
    """The mean over five shuffled folds for each seed, which also seeds the model."""
    splitter, scores = KFold if scoring == "r2" else StratifiedKFold, []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
        for seed in seeds:
            folds = splitter(5, shuffle=True, random_state=seed)
            scores += [
                *cross_val_score(models(scoring, seed)[name], x, y, cv=folds, scoring=scoring)
            ]
    return float(np.mean(scores))


def _on_one_blas_thread(job: Job) -> None:
    with threadpool_limits(1):
        job()


def cross_validation() -> Iterator[Row]:
    """Against the quickest variant of the rival. Times depend on the seed, so they are averaged."""
    for work, (scoring, load) in TUNED_ON.items():
        x, y = load()
        times = []
        for seed in SEEDS:
            jobs = {
                name: partial(score, name, scoring, x, y, [seed]) for name in models(scoring, 0)
            }
            for name in MLP, SCALED_MLP:
                jobs[f"{name}, one thread"] = partial(_on_one_blas_thread, jobs[name])
            times.append(race(jobs, rounds=1))
        mean = {name: np.mean([each[name] for each in times]) for name in times[0]}
        ours, rival = mean.pop("ours"), min(mean, key=mean.get)
        yield Row(f"5-fold cross-validation on {work}", rival, ours, mean[rival], 3)


BENCHMARKS = [cross_validation]

if __name__ == "__main__":
    for work, (scoring, load) in (TUNED_ON | OTHERS).items():
        if any(part in work for part in sys.argv[1:] or [""]):
            with threadpool_limits(1):
                scores = [score(name, scoring, *load(), SEEDS) for name in models(scoring, 0)]
            print(f"| {work} | {scoring} |", *(f"{value:.3f} |" for value in scores), flush=True)
