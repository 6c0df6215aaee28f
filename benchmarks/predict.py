"""Predicting with one tree, on one thread: `python -m benchmarks.predict`."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.tree import DecisionTreeClassifier

import branchwise as bw
from benchmarks import tables
from benchmarks.harness import duration, header, main, race, ratio, row


def predict():
    X, y, _, _ = tables.classes()
    names = [f"x{index}" for index in range(X.shape[1])]
    forms = {
        "float64": lambda X: X,
        "float32": np.float32,
        "pandas": lambda X: pd.DataFrame(X, columns=names),
        "polars": lambda X: pl.DataFrame(X, names),
    }
    header("Input", "Depth", "Call", "Rows", "Ours, a row", "scikit-learn", "Faster by")
    for depth in (8, None):
        for form, convert in forms.items():
            if depth is None and form != "float64":
                continue
            ours = bw.CARTClassifier(max_depth=depth, prune=None, n_jobs=1).fit(convert(X), y)
            theirs = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(convert(X), y)
            calls = [("predict", len(X)), ("predict", 1)]
            if form == "float64" and depth:
                calls += [("predict", 1000), ("predict_proba", len(X))]
            for call, n_rows in calls:
                rows = convert(X[:n_rows])
                jobs = {
                    m: lambda m=m, call=call, rows=rows: getattr(m, call)(rows)
                    for m in (ours, theirs)
                }
                times, _ = race(jobs, repeat=3 if n_rows > 1000 else 200)
                each = (duration(times[model] / n_rows) for model in jobs)
                row(
                    form,
                    depth or "any",
                    call,
                    f"{n_rows:,}",
                    *each,
                    ratio(times[theirs], times[ours]),
                )


if __name__ == "__main__":
    main(predict)
