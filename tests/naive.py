"""Slow, obvious versions of what the kernels do."""

from itertools import combinations

import numpy as np


def median(y, w):
    """The middle of the values that leave at most half the weight on either side."""
    half = w.sum() / 2 * (1 + 1e-12)
    middles = [v for v in np.unique(y) if w[y < v].sum() <= half and w[y > v].sum() <= half]
    return (middles[0] + middles[-1]) / 2


def risk(criterion, y, w):
    """Weight times impurity."""
    if criterion in ("gini", "entropy"):
        totals = np.bincount(y, w)
        shares = totals[totals > 0] / w.sum()
        impurity = (
            1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum()
        )
        return w.sum() * impurity
    if criterion == "error":
        return w.sum() - np.bincount(y, w).max()
    if criterion == "absolute_error":
        return min((w * abs(y - centre)).sum() for centre in np.unique(y))
    mean = np.average(y, weights=w)
    if criterion == "squared_error":
        return (w * (y - mean) ** 2).sum()
    return (w * y)[y > 0] @ np.log(y[y > 0] / mean) if mean else np.inf


def candidates(x, is_nominal):
    """Yield every way to send a column's rows left, in the order that ties prefer."""
    is_missing = np.isnan(x)
    values = np.unique(x[~is_missing])
    if is_nominal:
        levels = [x == value for value in values] + [is_missing] * int(is_missing.any())
        for size in range(1, len(levels)):
            for chosen in combinations(levels[1:], size):
                yield np.any(chosen, axis=0)
        return
    for value in values:
        yield x <= value
    if is_missing.any():
        for value in values:
            yield (x <= value) | is_missing


def splits(criterion, X, y, w, nominal=(), min_rows=1, min_weight=0.0):
    """Return (gain, column, goes_left) for every admissible split."""
    whole, found = risk(criterion, y, w), []
    for column in range(X.shape[1]):
        for left in candidates(X[:, column], column in nominal):
            if all(
                side.sum() >= min_rows and w[side].sum() >= min_weight for side in (left, ~left)
            ):
                gain = (
                    whole - risk(criterion, y[left], w[left]) - risk(criterion, y[~left], w[~left])
                )
                if np.isfinite(gain):
                    found.append((gain, column, left))
    return found


def branch(tree, node, value):
    splits = tree.splits
    if np.isnan(value):
        return splits.missing_branch[node]
    for index in range(splits.start[node], splits.start[node + 1]):
        point = splits.points[index]
        if splits.is_nominal[node]:
            takes = value == point
        else:
            takes = value < point if splits.is_strict[node] else value <= point
        if takes:
            return splits.point_branch[index]
    return splits.other_branch[node]


def path(tree, row):
    nodes = [0]
    while tree.n_children[nodes[-1]]:
        node = nodes[-1]
        nodes.append(tree.children(node)[branch(tree, node, row[tree.splits.column[node]])])
    return nodes


def rows_by_node(tree, X):
    rows = [[] for _ in range(tree.n_nodes)]
    for index, row in enumerate(X):
        for node in path(tree, row):
            rows[node].append(index)
    return [np.array(each, int) for each in rows]


def best_subtree(tree, cost_as_leaf, node=0):
    """Return the least cost of any pruning, and the fewest leaves that reach it."""
    below = [best_subtree(tree, cost_as_leaf, child) for child in tree.children(node)]
    cost, n_leaves = np.sum(below, axis=0) if below else (np.inf, 0)
    return (cost_as_leaf[node], 1) if cost_as_leaf[node] <= cost + 1e-10 else (cost, n_leaves)
