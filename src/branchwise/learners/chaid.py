"""CHAID (Kass 1980) and exhaustive CHAID (Biggs, de Ville and Suen 1991)."""

import math
from typing import Any

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.schema import Column
from branchwise.growth.groups import MOST_GROUPS, Groups
from branchwise.growth.recipe import Recipe, Recoding, Stopping
from branchwise.growth.significance import Significance
from branchwise.growth.thresholds import cuts_between, whole_cuts_between
from branchwise.learners import parameters
from branchwise.learners.base import Classifier, Regressor, SingleTree
from branchwise.learners.folds import Sampling
from branchwise.learners.pooling import notice_pooled_levels
from branchwise.model.model import Model
from branchwise.model.tree import Splits
from branchwise.runtime.arrays import Floats
from branchwise.runtime.progress import current_progress

_MOST_BINS = MOST_GROUPS - 1


class _CHAID(SingleTree):
    _score = "test"

    def _learn(self, dataset: Dataset, sampling: Sampling) -> Model:
        log_alpha, log_alpha_merge = (
            math.log(parameters.number(name, getattr(self, name), 1e-300, 1))
            for name in ("alpha_split", "alpha_merge")
        )
        is_exhaustive = parameters.flag("exhaustive", self.exhaustive)
        test = parameters.choice(
            "test", getattr(self, "test", "pearson"), ("pearson", "likelihood")
        )
        min_leaf = parameters.number("min_samples_leaf", self.min_samples_leaf)
        n_classes = len(dataset.schema.target.labels)
        n_bins = int(
            parameters.number("n_bins", parameters.whole("n_bins", self.n_bins, 2), 2, _MOST_BINS)
        )

        def make_splitter(searched: Dataset) -> Significance:
            groups = Groups.for_levels(max(searched.most_levels, _MOST_BINS) + 1, n_classes)
            tested = np.empty((MOST_GROUPS + 1, groups.table.shape[1]))
            is_likelihood = test == "likelihood"
            return Significance(
                log_alpha, log_alpha_merge, is_exhaustive, is_likelihood, min_leaf, groups, tested
            )

        notice_pooled_levels(dataset)
        recipe = Recipe(
            "gini" if n_classes else "squared_error",
            make_splitter,
            Stopping(
                max_depth=parameters.whole_or_none("max_depth", self.max_depth, 0),
                min_weight_to_split=parameters.number("min_samples_split", self.min_samples_split),
            ),
            gaps="branch",
            most_cuts=_MOST_BINS,
            needs_single_rows=not n_classes,
            log_alpha=log_alpha,
            recoding=_binned(dataset, n_bins),
        )
        with self._growing(dataset, recipe) as grower:
            tree = grower.grow(dataset.members, current_progress(), is_main=True, is_last=True)
        return self._single(dataset, tree, recipe.impurity)


def _binned(dataset: Dataset, n_bins: int) -> Recoding:
    """Replace each ordered column by the number of its bin. Bins have about equal weight."""
    source, columns = dataset.matrix.array(), list(dataset.schema.columns)
    binned, edges = np.empty(source.shape, np.float32, order="F"), {}
    weights = None if dataset.weights is None else dataset.weights[dataset.members]
    for index, column in enumerate(columns):
        values = source[:, index].astype(np.float64)
        if column.is_nominal:
            binned[:, index] = values
            continue
        edges[index] = _edges(
            column, values[dataset.members], weights, _MOST_BINS if column.is_ordered else n_bins
        )
        bins = np.zeros(len(values), np.uint8)
        for edge in edges[index]:
            bins += values > edge
        binned[:, index], columns[index] = (
            np.where(np.isnan(values), np.nan, bins),
            Column(column.name),
        )

    def restate(splits: Splits) -> Splits:
        points, column_of_point = splits.points.copy(), splits.column[splits.owners()]
        for index in edges.keys() & set(column_of_point.tolist()):
            here = column_of_point == index
            points[here] = edges[index][np.floor(points[here]).astype(np.int64)]
        return splits._replace(points=points)

    return Recoding(dataset.with_predictors(binned, columns), restate)


def _edges(column: Column, values: Floats, weights: Floats | None, n_bins: int) -> Floats:
    """Return the cuts between bins. A column with no more values than bins keeps them all apart."""
    is_known = ~np.isnan(values)
    if weights is None:
        ascending = np.sort(values)[: is_known.sum()]
        cumulative = np.arange(1.0, len(ascending) + 1)
    else:
        order = np.argsort(values)[: is_known.sum()]
        ascending, cumulative = values[order], weights[order].cumsum()
    ends = np.flatnonzero(ascending[1:] != ascending[:-1])
    if len(ends) >= n_bins:
        quantiles = cumulative[-1] * np.arange(1, n_bins) / n_bins * (1 - 1e-12)
        ends = ends[np.unique(np.minimum(cumulative[ends].searchsorted(quantiles), len(ends) - 1))]
    if column.kind != "numeric":
        return whole_cuts_between(column, ascending[ends], ascending[ends + 1])
    return cuts_between(ascending[ends], ascending[ends + 1], is_uniform=True)[0]


class CHAIDClassifier(Classifier, _CHAID):
    """Multiway splits, each justified by a chi-square test with Bonferroni's adjustment.

    >>> import branchwise as bw
    >>> table = bw.read("example:penguins")
    >>> X, y = table.drop("species"), table["species"]
    >>> bw.CHAIDClassifier().fit(X, y).score(X, y) > 0.9
    True

    alpha_merge
        Two groups of a column are merged while their p-value is above this.
    alpha_split
        A node is split on the column with the least adjusted p-value, if that is at most this.
    exhaustive
        Merge all the way down to two groups, and keep the most significant grouping.
    test
        "pearson" or "likelihood" (the likelihood ratio).
    n_bins
        Numbers and times are first put in this many ordered bins.
    min_samples_split, min_samples_leaf
        The least weight of a node to be split, and of a branch.

    The other parameters are as for `CARTClassifier`.
    """

    def __init__(
        self,
        *,
        alpha_merge: float = 0.05,
        alpha_split: float = 0.05,
        exhaustive: bool = False,
        test: str = "pearson",
        n_bins: int = 10,
        max_depth: int | None = 3,
        min_samples_split: float = 20,
        min_samples_leaf: float = 7,
        forced_splits: Any = None,
        categorical_features: Any = None,
        identifiers: str = "drop",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class CHAIDRegressor(Regressor, _CHAID):
    """CHAID for a numeric target, by the F test. Its parameters are as for `CHAIDClassifier`."""

    def __init__(
        self,
        *,
        alpha_merge: float = 0.05,
        alpha_split: float = 0.05,
        exhaustive: bool = False,
        n_bins: int = 10,
        max_depth: int | None = 3,
        min_samples_split: float = 20,
        min_samples_leaf: float = 7,
        forced_splits: Any = None,
        categorical_features: Any = None,
        identifiers: str = "drop",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
