import json

import numpy as np
import pytest
import shap
import xgboost
from matplotlib import pyplot

from octkeras.attribution.shapley import scan_plot, shap_values, summary_plot
from octkeras.contract import OctkerasError
from octkeras.layers import TreeEnsemble


def data(classes, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 12)).astype("float32")
    # Unequal classes, so that the intercept differs by class.
    return x, (x[:, :classes] + rng.normal(size=(300, classes)) + np.arange(classes) / 2).argmax(1)


def fit(classes, rounds=300, changes=(), **options):
    parameters = {"objective": "multi:softprob", "num_class": classes, "max_depth": 4, "eta": 0.1}
    parameters |= {"nthread": 1, **dict(changes)}
    return xgboost.train(parameters, xgboost.DMatrix(*data(classes)), rounds, **options)


def margins(booster, x, **options):
    return booster.predict(xgboost.DMatrix(x), output_margin=True, **options)


@pytest.mark.parametrize("classes", [2, 4])
def test_layer_equals_xgboost_margins(classes):
    booster, (x, _) = fit(classes), data(classes, seed=1)
    found = TreeEnsemble.from_booster(booster)(x)
    np.testing.assert_allclose(found, margins(booster, x), atol=1e-5, rtol=0)


def test_values_on_and_beside_a_threshold_go_the_way_that_xgboost_sends_them():
    booster = fit(3, 20)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    x = data(3, seed=1)[0][: 2 * len(trees)]
    for i, tree in enumerate(trees):
        threshold = np.float32(tree["split_conditions"][0])
        x[2 * i : 2 * i + 2, tree["split_indices"][0]] = threshold, np.nextafter(threshold, -9)
    found = TreeEnsemble.from_booster(booster)(x)
    np.testing.assert_allclose(found, margins(booster, x), atol=1e-5, rtol=0)


def test_early_stopped_booster_loses_its_surplus_trees():
    x, y = data(3, seed=1)
    watch = [(xgboost.DMatrix(x, y), "validation")]
    booster = fit(3, evals=watch, early_stopping_rounds=10, verbose_eval=False)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    expected = margins(booster, x, iteration_range=(0, booster.best_iteration + 1))
    np.testing.assert_allclose(TreeEnsemble.from_booster(booster)(x), expected, atol=1e-5, rtol=0)
    found = shap_values(booster, x)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, expected, atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"base_score": 0.3},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"tree_method": "exact", "gamma": 2},  # pruning leaves dead nodes in the tables
        {"gamma": 1e9},  # every tree is one leaf
    ],
    ids=str,
)
def test_other_ways_to_grow_trees_give_xgboost_margins(changes):
    booster, (x, _) = fit(3, 10, changes), data(3, seed=1)
    found = TreeEnsemble.from_booster(booster)(x)
    np.testing.assert_allclose(found, margins(booster, x), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"objective": "binary:logistic", "num_class": 1}, "not binary:logistic"),
        ({"rate_drop": 0.3, "booster": "dart"}, "not a dart"),
        ({"multi_strategy": "multi_output_tree"}, "one_output_per_tree"),
    ],
)
def test_boosters_that_the_layer_cannot_hold_are_refused(changes, phrase):
    with pytest.raises(OctkerasError, match=phrase):
        TreeEnsemble.from_booster(fit(2, 2, changes))


def test_a_booster_whose_format_is_misread_is_refused(monkeypatch):
    """As if a later XGBoost stored its leaves at half their size, with the factor elsewhere."""
    booster = fit(3, 5)
    stored = json.loads(booster.save_raw("json"))
    for tree in stored["learner"]["gradient_booster"]["model"]["trees"]:
        pairs = zip(tree["split_conditions"], tree["left_children"], strict=True)
        tree["split_conditions"] = [x / 2 if left == -1 else x for x, left in pairs]
    monkeypatch.setattr(booster, "save_raw", lambda kind: json.dumps(stored))
    with pytest.raises(OctkerasError, match="differ from XGBoost's margins"):
        TreeEnsemble.from_booster(booster)


def test_categorical_splits_are_refused():
    labels = np.arange(90) % 3
    rows = xgboost.DMatrix(labels[:, None], labels, feature_types=["c"], enable_categorical=True)
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 3, "nthread": 1}, rows, 1)
    with pytest.raises(OctkerasError, match="categories"):
        TreeEnsemble.from_booster(booster)


def test_shap_values_sum_to_the_margins_and_equal_the_shap_library():
    booster, (x, _) = fit(3, 30), data(3, seed=1)
    found = shap_values(booster, x)
    np.testing.assert_allclose(
        found.values.sum(1) + found.base_values, margins(booster, x), atol=1e-5
    )
    np.testing.assert_allclose(found.values, shap.TreeExplainer(booster).shap_values(x), atol=1e-6)


def test_shap_plots_repeat_and_leave_the_callers_state_alone():
    values = shap_values(fit(3, 5), data(3, seed=1)[0][:60])
    generator = np.random.get_bit_generator()
    before = str(generator.state)
    with pyplot.ion():
        assert np.array_equal(summary_plot(values, 0), summary_plot(values, 0))
        scan_plot(values, 0, 0)
        assert pyplot.isinteractive()
    assert np.random.get_bit_generator() is generator
    assert str(generator.state) == before


def test_a_split_at_zero_is_converted():
    """Dropout leaves many units at exactly 0, and XGBoost splits there."""
    x = np.repeat([-1, 0, 1], 20).astype(np.float32)[:, None]
    rows = xgboost.DMatrix(x, x[:, 0] + 1)
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 3, "nthread": 1}, rows, 3)
    assert np.argmax(TreeEnsemble.from_booster(booster)(x), 1).tolist() == list(x[:, 0] + 1)
