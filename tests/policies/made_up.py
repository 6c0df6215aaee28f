"""Tables to make policies from, and what a policy earns, worked out the slow way."""

import numpy as np
import polars as pl
import pytest

import branchwise as bw

LENDING = {"lend": {"good": 0, "bad": -5}, "refuse": {"good": -1, "bad": 0}}
quiet = pytest.mark.filterwarnings("ignore::branchwise.BranchwiseWarning")


def mixed_table(seed, n_rows=400, has_gaps=False):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows)).round(1)
    c, d = random.integers(0, 5, (2, n_rows))
    score = a + np.sin(3 * b) + np.array([1, -1, 0, 1, -1])[c] + random.normal(size=n_rows)
    X = pl.DataFrame({"a": a, "b": b, "c": [f"c{k}" for k in c], "d": [f"d{k}" for k in d]})
    if has_gaps:
        X = pl.DataFrame([s.scatter(np.flatnonzero(random.random(n_rows) < 0.1), None) for s in X])
    gains = random.integers(-3, 3, (4, 3)) + random.random((4, 3)) + 6 * np.eye(4, 3)
    payoffs = {f"do{i}": dict(zip("xyz", row, strict=True)) for i, row in enumerate(gains.tolist())}
    return X, pl.Series("y", np.array(list("xyz"))[np.digitize(score, [-0.8, 0.8])]), payoffs


def gains_of(payoffs, classes):
    return np.array([[row[true] for true in classes] for row in payoffs.values()])


def asked_columns(model, X):
    """Return, for each row, the columns on its path."""
    nodes = bw.nodes(model)
    above = [set()]
    for parent in nodes["parent"][1:]:
        above.append(above[parent] | {nodes["column"][parent]})
    return [above[leaf] for leaf in model.apply(X)]


def earned(policy, X, y, payoffs, costs):
    rows = zip(policy.predict(X), y, asked_columns(policy, X), strict=True)
    return np.array([payoffs[a][t] - sum(costs.get(c, 0) for c in asked) for a, t, asked in rows])
