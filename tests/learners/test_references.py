"""The classic learners against recorded runs of Weka, rpart and C5.0."""

import numpy as np
import pytest

import branchwise as bw
from tests.reference import runs

pytestmark = pytest.mark.filterwarnings("ignore::branchwise.BranchwiseWarning")


def assert_same_where_given(ours, theirs, name):
    """Weka's ID3 gives no answer in an empty branch."""
    assert [a for a, b in zip(ours, theirs, strict=True) if b is not None] == [
        b for b in theirs if b is not None
    ], name


@pytest.mark.parametrize(
    ("algorithm", "estimator"),
    [
        ("oner", bw.OneRClassifier()),
        ("id3", bw.ID3Classifier()),
        ("j48", bw.C45Classifier()),
        ("j48-unpruned", bw.C45Classifier(prune=None)),
        ("j48-no-raising", bw.C45Classifier(subtree_raising=False)),
        ("j48-c10-m5", bw.C45Classifier(confidence=0.1, min_cases=5)),
    ],
)
def test_wekas_predictions_in_training_and_in_every_fold(shared, algorithm, estimator):
    for run in runs(shared, algorithm):
        record, name = run.record, run.record["dataset"]
        estimator.fit(run.X, run.y)
        assert estimator.get_n_leaves() == record["n_leaves"], name
        assert_same_where_given(
            estimator.predict(run.X), run.labels(record["train"]["predicted"]), name
        )
        assert_same_where_given(
            run.cross_validate(estimator)[0], run.labels(record["cv"]["predicted"]), name
        )
        if algorithm.startswith("j48"):
            np.testing.assert_allclose(*run.probabilities(estimator), atol=1e-6, err_msg=name)


def test_wekas_reduced_error_pruning(shared):
    for run in runs(shared, "j48-reduced-error"):
        held = run.record["extra"]["pruning_rows"]
        split = [(np.setdiff1d(range(len(run.y)), held), held)]
        model = bw.C45Classifier(prune="holdout", cv=split).fit(run.X, run.y)
        assert model.get_n_leaves() == run.record["n_leaves"]
        ours, theirs = run.probabilities(model)
        learned = np.setdiff1d(range(len(run.y)), held)
        np.testing.assert_allclose(
            ours[learned], theirs[learned], atol=1e-6, err_msg=run.record["dataset"]
        )


def as_rpart(run):
    options, classes = run.record["options"], run.record["classes"]
    common = {
        "surrogates": options["maxsurrogate"],
        "min_samples_split": options["minsplit"],
        "min_samples_leaf": options["minbucket"],
        "cp": options["cp"],
    }
    if not classes:
        return bw.CARTRegressor(**common)
    if "loss" in options:
        rows = zip(classes, options["loss"], strict=True)
        common["costs"] = {true: dict(zip(classes, row, strict=True)) for true, row in rows}
    if "prior" in options:
        common["priors"] = dict(zip(classes, options["prior"], strict=True))
    criterion = "gini" if options["split"] == "gini" else "entropy"
    return bw.CARTClassifier(criterion=criterion, prune_loss="error", **common)


@pytest.mark.parametrize("algorithm", ["rpart", "rpart-information", "rpart-priors-loss"])
def test_rparts_tree_complexity_table_and_importance(shared, algorithm):
    for run in runs(shared, algorithm):
        record, name = run.record, run.record["dataset"]
        model = as_rpart(run).fit(run.X, run.y)
        assert model.get_n_leaves() == record["n_leaves"], name
        said, expected = model.predict(run.X), run.labels(record["train"]["predicted"])
        if name == "soybean":
            # Columns tie exactly there, and rpart's choice among them is a matter of its rounding.
            assert (said == expected).mean() > 0.98
            continue
        assert said.tolist() == (expected if record["classes"] else pytest.approx(expected)), name
        if name != "vote":  # rpart drops its one row that has no values at all.
            table = [list(row.values()) for row in record["extra"]["cptable"]]
            np.testing.assert_allclose(
                bw.complexity(model).to_numpy(), table, atol=1e-6, err_msg=name
            )
        # rpart measures entropy in nats.
        ours = model.model_.importances * (np.log(2) if algorithm == "rpart-information" else 1)
        theirs = [
            (record["extra"]["variable_importance"] or {}).get(column, 0)
            for column in run.X.columns
        ]
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=name)


def test_deep_rpart_trees_differ_only_by_ties(shared):
    for run in runs(shared, "rpart-deep"):
        if run.record["classes"]:
            said = as_rpart(run).fit(run.X, run.y).predict(run.X)
            assert (said == run.labels(run.record["train"]["predicted"])).mean() > 0.98


@pytest.mark.parametrize(
    ("algorithm", "estimator"),
    [
        ("m5p", bw.M5Regressor()),
        ("m5p-unsmoothed", bw.M5Regressor(smoothing=False)),
        ("m5p-unpruned", bw.M5Regressor(smoothing=False, prune=None)),
    ],
)
def test_m5_has_wekas_leaves_and_error(shared, algorithm, estimator):
    for run in runs(shared, algorithm):
        assert estimator.fit(run.X, run.y).get_n_leaves() == run.record["n_leaves"]
        errors = np.array(run.cross_validate(estimator)[0]) - run.y.to_numpy()
        assert np.sqrt((errors**2).mean()) == pytest.approx(run.record["cv"]["rmse"], rel=0.02)
        if run.record["dataset"] == "cpu":
            assert estimator.predict(run.X) == pytest.approx(
                run.record["train"]["predicted"], abs=1e-4
            )


@pytest.mark.parametrize(
    ("algorithm", "estimator"),
    [
        ("c50", bw.C50Classifier()),
        ("c50-rules", bw.C50Classifier(rules=True)),
        ("c50-boost10", bw.C50Classifier(trials=10)),
        ("c50-winnow", bw.C50Classifier(winnow=True)),
    ],
)
def test_c50_is_as_accurate_as_the_original_at_a_like_size(shared, algorithm, estimator):
    figures = []
    for run in runs(shared, algorithm):
        said, sizes = run.cross_validate(estimator)
        theirs = run.record["cv"]
        figures.append(
            [
                np.mean(said == run.y.to_numpy()),
                theirs["accuracy"],
                np.mean(sizes),
                np.mean(theirs["n_leaves"]),
            ]
        )
    accuracy, their_accuracy, size, their_size = np.mean(figures, axis=0)
    assert accuracy >= their_accuracy - 0.005
    assert size == pytest.approx(their_size, rel=0.25)


def test_c50_with_costs_pays_no_more_than_the_original(shared):
    paid = []
    for run in runs(shared, "c50-costs"):
        classes = run.record["classes"]
        by_true = zip(classes, np.transpose(run.record["options"]["costs"]).tolist(), strict=True)
        costs = {true: dict(zip(classes, row, strict=True)) for true, row in by_true}
        both = (
            run.cross_validate(bw.C50Classifier(costs=costs))[0],
            run.labels(run.record["cv"]["predicted"]),
        )
        paid.append(
            [
                np.mean([costs[true][each] for true, each in zip(run.y, said, strict=True)])
                for said in both
            ]
        )
    ours, theirs = np.mean(paid, axis=0)
    assert ours <= 1.05 * theirs
