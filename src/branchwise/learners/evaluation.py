"""Honest scores: the whole of learning is repeated without the rows that it is scored on."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from branchwise.data.encoding import match_labels
from branchwise.data.preparing import find_members
from branchwise.data.schema import Column
from branchwise.data.series import as_labels, as_series
from branchwise.data.tables import as_table, take_rows
from branchwise.data.targets import read_target, read_weights
from branchwise.errors import BranchwiseError, repeating
from branchwise.learners import parameters
from branchwise.learners.base import Learner
from branchwise.learners.folds import (
    Folds,
    Sampling,
    held_out_part,
    is_time,
    make_folds,
    read_groups,
)
from branchwise.learners.scores import Evaluation, Outcome, summarise
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.progress import current_progress, reporting_to

# More rows give as steady a score from fewer fits.
MOST_ROWS_FOR_TEN_FOLDS = 10_000
MOST_ROWS_FOR_FOLDS = 50_000
_HELD_OUT_SHARE = 0.2


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Evaluation:
    """Return cross-validated scores beside the baseline. The estimator is cloned, never changed.

    >>> import branchwise as bw
    >>> table = bw.read("example:penguins")
    >>> result = bw.evaluate(bw.CARTClassifier(), table.drop("species"), table["species"])
    >>> result.score > 0.9, round(result.baseline_score, 2)
    (True, 0.44)

    Folds are shuffled and stratified: ten up to 10,000 rows, five up to 50,000, and beyond that
    one held-out fifth. `cv` may be a count, a scikit-learn splitter, a list of splits, or "time"
    to test only on rows later than those learned from. `groups` keeps rows together; with "time"
    it is each row's time. Any scikit-learn classifier or regressor can be evaluated.
    """
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        raise BranchwiseError(
            "evaluate refits on each fold, so it needs an estimator such as CARTClassifier(),"
            f" not {estimator!r}."
        )
    table, unused, costs = as_table(X), frozenset[int](), None
    if isinstance(estimator, Learner):
        # Identifiers are found in the whole table: in a part, row numbers no longer count rows.
        schema = estimator._prepare(table, y, sample_weight).schema
        unused = frozenset(i for i, column in enumerate(schema.columns) if column.kind == "unused")
        costs = parameters.cost_matrix(getattr(estimator, "costs", None), schema)
    weights = read_weights(sample_weight, table.n_rows)
    read = read_target(y, table.n_rows, is_classifier(estimator))
    with repeating(isinstance(estimator, Learner)):
        target, truths, members = read.column, read.values, find_members(read, weights)
    if cv is None and is_time(getattr(estimator, "cv", None)):
        cv = "time"
    codes = read_groups(groups, table.n_rows, is_time(cv))
    classes = truths if target.labels else None
    folds = _folds(
        cv, Sampling(members, table.n_rows, classes, codes, parameters.seed(random_state))
    )

    def fitted_on(rows: Ints) -> Any:
        learner, part = clone(estimator), (table.take(rows), take_rows(y, rows))
        part_weights = None if weights is None else weights[rows]
        if not isinstance(learner, Learner):
            return learner.fit(
                *part, **({} if weights is None else {"sample_weight": part_weights})
            )
        if is_time(cv) and getattr(learner, "cv", False) is None:
            learner.set_params(cv="time")
        prepared = learner._prepare(as_table(part[0]), part[1], part_weights, unused)
        return learner._fit_dataset(prepared, part[1], None if codes is None else codes[rows])

    outcomes, progress = [], current_progress()
    row_weights = np.ones(table.n_rows) if weights is None else weights
    for index, (learn, held) in enumerate(folds.each()):
        with repeating(), reporting_to(progress.part(index, folds.n_folds)):
            answers, probabilities = _answers(fitted_on(learn), table.take(held), target)
        if target.labels:
            totals = np.bincount(truths[learn], row_weights[learn], len(target.labels))
            baseline = totals / totals.sum()
        else:
            baseline = np.array([np.average(truths[learn], weights=row_weights[learn])])
        outcomes.append(Outcome(truths[held], row_weights[held], answers, probabilities, baseline))
    return summarise(folds.description, outcomes, target.labels, costs)


def _folds(cv: Any, sampling: Sampling) -> Folds:
    n_rows = len(sampling.members)
    if n_rows > MOST_ROWS_FOR_FOLDS and (cv is None or is_time(cv)):
        return held_out_part(cv, sampling, _HELD_OUT_SHARE)
    return make_folds(cv, sampling, 10 if n_rows <= MOST_ROWS_FOR_TEN_FOLDS else 5)


def _answers(fitted: Any, X: Any, target: Column) -> tuple[Array, Array | None]:
    """Return predictions and probabilities by the whole table's classes, which a fold may lack."""
    if not target.labels:
        return np.asarray(fitted.predict(X), np.float64).ravel(), None

    def indices(labels: Array) -> Array:
        distinct, codes, _ = as_labels(as_series(labels, target.name))
        return np.array([index or 0 for index in match_labels(distinct, target.labels)])[codes]

    answers = indices(fitted.predict(X))
    if not hasattr(fitted, "predict_proba"):
        return answers, None
    probabilities = np.zeros((len(answers), len(target.labels)))
    probabilities[:, indices(fitted.classes_)] = fitted.predict_proba(X)
    return answers, probabilities
