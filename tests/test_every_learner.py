"""Every learner through every function, on one table with categories, times, gaps and weights."""

import datetime as dt
import pickle
import re
from functools import cache

import numpy as np
import polars as pl
import pytest

import branchwise as bw
from branchwise.exporters.exporting import FORMATS
from branchwise.learners.methods import METHODS, make_learner

pytestmark = pytest.mark.filterwarnings("ignore::branchwise.BranchwiseWarning")

QUICK = {
    "optimal": {"max_depth": 2},
    "kernel": {"bandwidth": 0.3, "max_leaf_nodes": 6},
    "forest": {"n_estimators": 3, "max_depth": 3},
    "extra": {"n_estimators": 2, "max_depth": 3},
    "boosting": {"n_estimators": 4, "max_leaf_nodes": 5, "learning_rate": 0.5},
    "maple": {"n_estimators": 10},
}
LEARNERS = [(method, task) for method, tasks in METHODS.items() for task in tasks]
# Each of these refusals is in the docs.
REFUSED = {("maple", use): "MAPLE fits an equation" for use in (*FORMATS, "has_shap_values")}
REFUSED["c45", "excel"] = "8,192 characters"


@cache
def table():
    rng, n_rows = np.random.default_rng(0), 400
    x, colour, days = (
        rng.normal(size=n_rows),
        rng.integers(0, 4, n_rows),
        rng.integers(0, 90, n_rows),
    )
    amount = 2 * x + 3 * (colour == 1) + (days > 40) + rng.normal(size=n_rows) / 3
    X = pl.DataFrame(
        {
            "x": [None if index % 11 == 0 else value for index, value in enumerate(x.round(2))],
            "colour": [("red", "green", "it's blue", None)[code] for code in colour],
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(each)) for each in days],
        }
    )
    classes = np.array(["low", "mid", "top"])[np.digitize(amount, [0, 2.5])]
    return X, {"regression": amount, "classification": classes}, rng.integers(1, 4, n_rows) / 2


@cache
def fitted(method, task):
    X, targets, weights = table()
    return make_learner(method, task, QUICK.get(method, {})).fit(X, targets[task], weights)


def predicts(learner, X, y, folder):
    assert learner.score(X, y) > 0.45
    assert (pickle.loads(pickle.dumps(learner)).predict(X) == learner.predict(X)).all()


def is_saved(learner, X, y, folder):
    bw.save(learner, folder / "model.json")
    loaded = bw.load(folder / "model.json")
    assert (loaded.predict(X.select(X.columns[::-1])) == learner.predict(X)).all()
    assert bw.text(loaded) == bw.text(learner)


def is_put_into_words(learner, X, y, folder):
    assert re.search(r"\bx\b", bw.text(learner))
    assert re.search(r"\bx\b", bw.rules(learner))
    assert bw.nodes(learner).height == sum(tree.n_nodes for tree in learner.model_.trees)


def is_drawn(learner, X, y, folder):
    bw.plot(learner).save(folder / "tree.svg")
    assert (folder / "tree.svg").read_text(encoding="utf-8").count("<text") > 3


def is_reported(learner, X, y, folder):
    bw.report(learner, X.head(150), y[:150]).save(folder / "report.html")
    assert "baseline" in (folder / "report.html").read_text(encoding="utf-8")


def is_explained(learner, X, y, folder):
    for row in (0, 1):
        said, expected = bw.explain(learner, X[row]).prediction, learner.predict(X[row])[0]
        assert said == (expected if isinstance(said, str) else pytest.approx(expected))


def has_shap_values(learner, X, y, folder):
    result, answers = bw.shap_values(learner, X.head(20), background=X.tail(30)), learner.predict
    if hasattr(learner, "predict_proba"):
        answers = getattr(learner, "decision_function", learner.predict_proba)
    np.testing.assert_allclose(
        result.values.sum(axis=1) + result.base_values, answers(X.head(20)), atol=1e-9
    )


def has_importances(learner, X, y, folder):
    assert "x" in bw.importance(learner)["column"][:2]


def exports(format):
    def is_exported(learner, X, y, folder):
        assert len(bw.export(learner, format)) > 40

    is_exported.__name__ = format
    return is_exported


USES = [predicts, is_saved, is_put_into_words, is_drawn, is_reported, is_explained]
USES += [has_shap_values, has_importances, *map(exports, FORMATS)]


@pytest.mark.parametrize("use", USES, ids=lambda use: use.__name__)
@pytest.mark.parametrize(("method", "task"), LEARNERS)
def test_it_works_or_is_refused_with_a_reason(method, task, use, tmp_path):
    (X, targets, _), learner = table(), fitted(method, task)
    if reason := REFUSED.get((method, use.__name__)):
        with pytest.raises(bw.BranchwiseError, match=reason):
            use(learner, X, targets[task], tmp_path)
    else:
        use(learner, X, targets[task], tmp_path)
