import math
import signal
import warnings
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import branchwise as bw

pytestmark = pytest.mark.filterwarnings("ignore:The tree is a single leaf")


def random_case(seed):
    """A small table of numbers and categories with gaps, a target, weights and limits."""
    random = np.random.default_rng(seed)
    depth = int(random.choice([1, 2, 3, 3, 3, 4]))
    n_rows = int(random.integers(8, {1: 90, 2: 70, 3: 26, 4: 15}[depth]))
    columns = {}
    for index in range(random.integers(1, 4)):
        is_text = random.random() < 0.4
        values = random.integers(0, random.choice([2, 3, 5] if is_text else [2, 5, 99]), n_rows)
        is_gap = random.random(n_rows) < random.choice([0, 0, 0.2])
        cells = [f"level {value}" if is_text else value / 4 for value in values]
        columns[f"x{index}"] = pl.Series(
            [None if gap else cell for cell, gap in zip(cells, is_gap, strict=True)]
        )
    n_classes = [0, 2, 4][seed % 3]
    y = random.integers(0, n_classes, n_rows) if n_classes else random.normal(5, 0.7, n_rows)
    weights = [None, random.integers(1, 4, n_rows), random.random(n_rows) + 0.01][seed // 3 % 3]
    settings = {
        "max_depth": depth,
        "max_leaf_nodes": int(random.integers(2, 2**depth + 1)) if random.random() < 0.5 else None,
        "leaf_penalty": float(random.choice([0, 0, 0.01, 0.04])),
    }
    kind = bw.OptimalTreeClassifier if n_classes else bw.OptimalTreeRegressor
    return kind(identifiers="keep", **settings), pl.DataFrame(columns), y, weights


def every_split(column):
    """Yield the set of rows that each possible split sends left."""
    values = column.to_list()
    known = sorted({value for value in values if value is not None})
    if column.dtype == pl.String:
        lefts = [set(some) for n in range(len(known) + 1) for some in combinations(known, n)]
    else:
        lefts = [set(known[:n]) for n in range(len(known) + 1)]
    for left in lefts:
        for gaps in (set(), {None}):
            yield frozenset(row for row, value in enumerate(values) if value in left | gaps)


def brute_force(learner, X, y, weights):
    weights = np.ones(len(y)) if weights is None else weights
    weights, splits = weights / weights.sum(), {left for c in X for left in every_split(c)}

    @cache
    def leaf(rows):
        own, weight = y[list(rows)], weights[list(rows)]
        if isinstance(learner, bw.OptimalTreeClassifier):
            return weight.sum() - np.bincount(own, weight).max()
        return weight @ (own - np.average(own, weights=weight)) ** 2

    @cache
    def best(rows, depth):
        """The least loss for each number of leaves."""
        losses = {1: leaf(rows)}
        for left in {rows & left for left in splits} - {rows, frozenset()} if depth else ():
            for n_left, on_left in best(left, depth - 1).items():
                for n_right, on_right in best(rows - left, depth - 1).items():
                    n = n_left + n_right
                    losses[n] = min(losses.get(n, math.inf), on_left + on_right)
        return losses

    return min(
        loss + learner.leaf_penalty * n
        for n, loss in best(frozenset(range(len(y))), learner.max_depth).items()
        if n <= (learner.max_leaf_nodes or n)
    )


def objective(tree, X, y, weights=None):
    """What the fitted tree really costs, from its predictions."""
    said = tree.predict(X)
    losses = said != y if isinstance(tree, bw.OptimalTreeClassifier) else (said - y) ** 2
    return np.average(losses, weights=weights) + tree.leaf_penalty * tree.get_n_leaves()


@pytest.mark.parametrize("seed", range(180))
def test_equals_brute_force(seed):
    tree, X, y, weights = random_case(seed)
    tree.fit(X, y, weights)
    best = pytest.approx(brute_force(tree, X, y, weights), abs=1e-10)
    assert objective(tree, X, y, weights) == best
    assert tree.proved_optimal_
    assert tree.lower_bound_ == tree.objective_ == best
    assert tree.get_depth() <= tree.max_depth
    assert tree.get_n_leaves() <= (tree.max_leaf_nodes or math.inf)


@pytest.mark.parametrize(
    ("load", "errors"),
    [(load_iris, [50, 6, 1]), (load_wine, [54, 6, 0]), (load_breast_cancer, [44, 22, 9])],
)
def test_gives_the_errors_that_contree_proves(load, errors):
    X, y = load(return_X_y=True)
    trees = [bw.OptimalTreeClassifier(max_depth=depth).fit(X, y) for depth in (1, 2, 3)]
    assert [(tree.predict(X) != y).sum() for tree in trees] == errors
    assert all(tree.proved_optimal_ for tree in trees)
