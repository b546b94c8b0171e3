"""The scikit-learn estimators: their contract, their defaults and their errors."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from threadpoolctl import threadpool_limits

import spectralflow as sf
from spectralflow.estimators import MeanFieldClassifier, MeanFieldRegressor

BOTH = MeanFieldRegressor, MeanFieldClassifier
X, Y = datasets.make_friedman1(500, noise=1, random_state=1)
X_NEW, Y_NEW = datasets.make_friedman1(1000, random_state=2)


def fitted(x=X, y=Y, **options):
    return MeanFieldRegressor(**{"random_state": 0} | options).fit(x, y)


@parametrize_with_checks([kind() for kind in BOTH])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", BOTH)
def test_feature_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(
    ("data", "ours", "theirs"),
    [
        (datasets.load_diabetes(return_X_y=True), MeanFieldRegressor, MLPRegressor),
        (datasets.load_digits(return_X_y=True), MeanFieldClassifier, MLPClassifier),
        (datasets.make_friedman1(1000, noise=1, random_state=0), MeanFieldRegressor, MLPRegressor),
    ],
    ids=["diabetes", "digits", "Friedman #1"],
)
def test_the_defaults_score_at_least_as_well_as_an_mlp(data, ours, theirs):
    def score(model):
        return cross_val_score(model, *data, cv=KFold(3, shuffle=True, random_state=0)).mean()

    # On a busy machine, BLAS threads make the MLP several times slower.
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        mlp = theirs(random_state=0)
        best_rival = max(score(mlp), score(make_pipeline(StandardScaler(), mlp)))
    assert score(ours(random_state=0)) >= best_rival


def test_the_weight_decay_follows_the_noise():
    noise = np.random.default_rng(0).normal(size=len(X))
    on_noise, on_signal = fitted(y=noise), fitted()
    assert on_noise.predict(X_NEW).std() < 0.2
    assert fitted(y=noise, weight_decay=0).predict(X_NEW).std() > 0.4
    assert on_signal.score(X_NEW, Y_NEW) > 0.95
    assert on_noise.weight_decay_ > 10 * on_signal.weight_decay_


def test_a_harder_problem_gets_more_steps():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 1))
    line, wave = fitted(x, x[:, 0]), fitted(x, np.sin(6 * x[:, 0]))
    assert wave.n_steps_ > 2 * line.n_steps_
    assert wave.score(x, np.sin(6 * x[:, 0])) > 0.98


def ripple(x):
    return np.sin(25 * x[:, 0])


@pytest.mark.parametrize(
    ("dim", "noise", "target", "options", "least"),
    [
        (1, 0, ripple, {}, 0.99),
        (1, 0.5, ripple, {}, 0.9),
        (1, 0, ripple, {"activation": "tanh"}, 0.99),
        (5, 0.1, lambda x: ripple(x) + 2 * x[:, 1] * x[:, 2], {}, 0.98),
        (2, 0, lambda x: np.c_[ripple(x), ripple(x[:, 1:])], {}, 0.99),
    ],
)
def test_a_fast_oscillation_is_not_taken_for_noise(dim, noise, target, options, least):
    rng = np.random.default_rng(0)
    x, x_new = rng.uniform(-1, 1, (2, 600, dim))
    model = fitted(x, target(x) + noise * rng.normal(size=target(x).shape), **options)
    assert model.score(x_new, target(x_new)) > least
    outputs = model.solution_[-1].function(model.scale_inputs(x_new))
    expected = model.y_mean_ + model.y_scale_ * outputs
    np.testing.assert_allclose(model.predict(x_new), expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_narrow_stripes_of_classes_are_found(classes):
    x, x_new = np.random.default_rng(0).uniform(-1, 1, (2, 600, 2))
    model = MeanFieldClassifier(random_state=0).fit(x, 8 * x[:, 0] // 1 % classes)
    assert model.score(x_new, 8 * x_new[:, 0] // 1 % classes) > 0.95


def test_an_oscillation_that_is_not_fitted_warns():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    with pytest.warns(ConvergenceWarning, match="not noise"):
        fitted(x, np.sin(15 * x.sum(axis=1)))


def test_the_noise_of_repeated_rows_is_not_taken_for_an_oscillation():
    rng = np.random.default_rng(0)
    x, y = np.repeat(rng.normal(size=(300, 2)), 4, axis=0), np.repeat(rng.normal(size=300), 4)
    assert len(fitted(x, y).solution_[-1].parameters["a"]) == 128


@pytest.mark.parametrize("wild", [1e6, -9999])
def test_a_wild_target_is_left_out_with_a_warning(wild):
    y = Y.copy()
    y[[7, 300]] = wild
    with pytest.warns(UserWarning, match="2 of the rows were left out"):
        model = fitted(y=y)
    assert model.wild_rows_.tolist() == [7, 300]
    assert model.score(X_NEW, Y_NEW) > 0.95


def test_a_huge_target_that_a_feature_explains_is_kept():
    flag = np.arange(len(X)) < 4
    model = fitted(np.c_[X, flag], Y + 1000 * flag)
    assert not len(model.wild_rows_)
    assert model.predict(np.c_[X, flag])[:4].min() > 500


def test_ten_samples_are_enough_for_a_plane():
    x = np.random.default_rng(0).normal(size=(200, 2))
    assert fitted(x[:10], x[:10] @ [1, 2]).score(x, x @ [1, 2]) > 0.9


def test_units_do_not_matter():
    units = 2.0 ** np.linspace(-900, 900, 10)  # powers of 2 scale exactly
    rescaled = fitted(X * units, Y * 2.0**600).predict(X_NEW * units) / 2.0**600
    np.testing.assert_allclose(rescaled, fitted().predict(X_NEW), rtol=1e-12)


def test_a_feature_that_was_constant_is_ignored():
    model = fitted(np.c_[X, np.resize([0.3, 0.1 + 0.2], len(X))])
    same, other = (model.predict(np.c_[X_NEW, np.full(1000, value)]) for value in (0.3, 50))
    np.testing.assert_array_equal(same, other)


def test_constant_data_give_the_mean():
    for seed in range(20):  # from a random start, Adam diverges on some of these
        model = fitted(X[:10], np.full(10, 0.1), random_state=seed)
        np.testing.assert_allclose(model.predict(X_NEW), 0.1)
    np.testing.assert_allclose(fitted(x=0 * X).predict(X_NEW), Y.mean(), atol=0.1)


def test_a_wild_entry_does_not_hide_its_feature():
    x = X.copy()
    x[0, 3], x[1, 0] = 1e9, -9999
    assert fitted(x).score(X_NEW, Y_NEW) > 0.95


def test_a_rare_feature_is_not_clipped_away():
    flag = np.arange(len(X)) < 4
    model = fitted(np.c_[X, flag], Y + 20 * flag)
    off, on = (model.predict(np.c_[X_NEW, np.full(1000, value)]) for value in (0, 1))
    assert np.mean(on - off) > 10


def test_each_output_has_its_own_scale():
    def targets(x, y):
        return np.c_[y, 1e6 * x[:, 5] ** 2]

    model = fitted(y=targets(X, Y))
    assert model.score(X_NEW, targets(X_NEW, Y_NEW)) > 0.95


@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.8, 0.15, 0.05)])
def test_uninformative_features_give_the_classes_their_shares(shares):
    x, x_new = np.random.default_rng(0).normal(size=(2, 200, 100))
    labels = np.repeat(np.arange(len(shares)), np.round(200 * np.array(shares)).astype(int))
    probabilities = MeanFieldClassifier(random_state=0).fit(x, labels).predict_proba(x_new)
    np.testing.assert_allclose(probabilities.mean(axis=0), shares, atol=0.03)


def test_a_weak_signal_among_many_features_is_not_decayed_away():
    x, labels = datasets.make_classification(2000, 500, n_informative=10, random_state=1)
    model = MeanFieldClassifier(random_state=0).fit(x[:1000], labels[:1000])
    assert model.score(x[1000:], labels[1000:]) > 0.65


def test_a_rare_class_is_found():
    x, labels = datasets.make_blobs([1000, 10], centers=[[0, 0], [5, 5]], random_state=0)
    model = MeanFieldClassifier(random_state=0).fit(x, labels)
    assert model.predict([[0, 0], [5, 5]]).tolist() == [0, 1]


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_the_solution_gives_the_predictions(smoothing):
    model = fitted(width=33, smoothing=smoothing)
    assert isinstance(model.solution_, sf.Solution)
    assert model.solution_[-1].parameters["b"].shape == (33, 10)
    outputs = model.solution_[-1].function(model.scale_inputs(X_NEW))
    expected = model.y_mean_ + model.y_scale_ * outputs
    np.testing.assert_allclose(model.predict(X_NEW), expected, atol=1e-4)


def test_a_classifier_on_a_table_with_named_classes():
    iris = datasets.load_iris(as_frame=True)
    names = pd.Series(iris.target_names[iris.target])
    model = MeanFieldClassifier(random_state=0).fit(iris.data, names)
    assert np.mean(model.predict(iris.data) == names) > 0.95
    logits = model.intercept_ + model.solution_[-1].function(model.scale_inputs(iris.data))
    np.testing.assert_allclose(model.decision_function(iris.data), logits, atol=1e-4)


def test_an_unpickled_solution_can_be_resumed():
    solution = pickle.loads(pickle.dumps(fitted(weight_decay=0))).solution_
    assert sf.resume(solution, 10 * solution.t[-1])[-1].risk < solution[-1].risk


def test_the_random_state_decides_the_fit():
    first, again, other = (fitted(random_state=seed).predict(X_NEW) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


@pytest.mark.filterwarnings("ignore:the fit misses")  # as it should, with one neuron
def test_a_grid_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(PCA(), MeanFieldClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"meanfieldclassifier__width": [1, 32]}, cv=2, n_jobs=2)
    search.fit(*datasets.make_circles(200, noise=0.05, factor=0.5, random_state=0))
    assert search.best_params_ == {"meanfieldclassifier__width": 32}
    assert search.best_score_ > 0.95


def test_a_run_that_is_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_steps=10"):
        fitted(max_steps=10)


def test_an_mlps_learning_rate_is_not_mistaken_for_a_plateau():
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        fitted(learning_rate=1e-4, max_steps=1000)


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("learning_rate", [100, 1e6])
def test_divergence_names_the_learning_rate_and_leaves_no_model(kind, learning_rate):
    labels = np.random.default_rng(0).integers(2, size=len(X))
    model = kind(random_state=0, weight_decay=0).fit(X, labels)
    with pytest.raises(ValueError, match="lower learning_rate"):
        model.set_params(learning_rate=learning_rate).fit(X, labels)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("width", 0),
        ("width", 2.5),
        ("width", (100,)),
        ("activation", "swish"),
        ("smoothing", -1),
        ("weight_decay", -1),
        ("weight_decay", "none"),
        ("weight_decay", None),
        ("learning_rate", 0),
        ("learning_rate", np.nan),
        ("learning_rate", "adaptive"),
        ("batch_size", 0),
        ("batch_size", "all"),
        ("max_steps", 0),
        ("random_state", "seed"),
        ("random_state", -1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        fitted(**{name: value})


def test_bad_labels_are_named():
    with pytest.raises(ValueError, match="only one class: cat"):
        MeanFieldClassifier().fit(X, ["cat"] * len(X))
    with pytest.raises(ValueError, match="y contains NaN"):
        fitted(y=np.array([None, *Y[1:]]))


def test_scikit_learn_is_optional():
    code = """
import sys, spectralflow
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
import spectralflow.estimators
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "spectralflow[sklearn]" in result.stderr.splitlines()[-1]
