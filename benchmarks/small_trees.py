"""Small trees, and kernel and density trees: `python -m benchmarks.small_trees`.

`accuracy` reads the tables in ../shared/data, and `densities` needs mlpack. All runs on one thread.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import branchwise as bw
from benchmarks import tables
from benchmarks.harness import duration, header, main, race, ratio, row

_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# Every table of classes that has at least 50 rows.
NAMES = [
    "breast-cancer",
    "credit-g",
    "diabetes",
    "iris",
    "labor",
    "mushroom",
    "penguins",
    "soybean",
    "titanic",
    "vote",
]
DEPTHS = {4: 3, 8: 4, 16: 5}  # The optimal tree's, by its leaves.
TIME_LIMIT = 0.5
SIZED = {
    "scikit-learn": lambda n: DecisionTreeClassifier(max_leaf_nodes=n, random_state=0),
    "CART": lambda n: bw.CARTClassifier(max_leaf_nodes=n, n_jobs=1),
    "Optimal": lambda n: bw.OptimalTreeClassifier(
        max_depth=DEPTHS[n], max_leaf_nodes=n, time_limit=TIME_LIMIT, n_jobs=1
    ),
    "Kernel, crisp": lambda n: bw.KernelTreeClassifier(
        max_leaf_nodes=n, prediction="crisp", n_jobs=1
    ),
    "Kernel": lambda n: bw.KernelTreeClassifier(max_leaf_nodes=n, n_jobs=1),
}
LEARNERS = {title: [make(n) for n in DEPTHS] for title, make in SIZED.items()} | {
    "Kernel, any size": [bw.KernelTreeClassifier(n_jobs=1)],
    "Forest": [RandomForestClassifier(100, random_state=0)],
}


def scores(name, learners):
    """Return each learner's percentage right. For scikit-learn's, categories are one-hot."""
    columns = json.loads((_DATA / "schema.json").read_text())[name]
    types = {column["name"]: str if "levels" in column else float for column in columns}
    table = pd.read_csv(_DATA / f"{name}.csv", dtype=types, keep_default_na=False, na_values="")
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(str)
    folds, found = StratifiedKFold(10, shuffle=True, random_state=0), []
    for learner in learners:
        is_ours = type(learner).__module__.startswith("branchwise")
        own = X if is_ours else pd.get_dummies(X, dummy_na=True).to_numpy(float)
        found.append(100 * np.mean(cross_val_predict(learner, own, y, cv=folds) == y))
    return found


def print_accuracy(score):
    header("Table", *LEARNERS)
    by_table = []
    for name in NAMES:
        by_table.append([score(name, title) for title in LEARNERS])
        row(name, *map(_percentages, by_table[-1]))
    row(
        "**Mean**",
        *(f"**{_percentages(np.mean(own, axis=0))}**" for own in zip(*by_table, strict=True)),
    )


def _percentages(found):
    return " / ".join(f"{each:.1f}" for each in found)


def accuracy():
    print_accuracy(lambda name, title: scores(name, LEARNERS[title]))


def kernels():
    header(
        "Rows",
        "Fit",
        "Forest",
        "Ratio",
        "Predict a row",
        "Forest",
        "Ratio",
        "Accuracy",
        "Forest",
        "CART",
    )
    for n_rows in (1_000, 10_000):
        X, y, held_X, held_y = tables.classes(n_rows)
        learners = {
            "ours": bw.KernelTreeClassifier(n_jobs=1),
            "forest": RandomForestClassifier(100, random_state=0),
        }
        fits, models = race(
            {name: lambda m=m, X=X, y=y: m.fit(X, y) for name, m in learners.items()}, 2
        )
        answers, _ = race(
            {name: lambda m=m, X=held_X: m.predict(X) for name, m in models.items()}, 1
        )
        row(
            f"{n_rows:,}",
            *map(duration, fits.values()),
            ratio(fits["forest"], fits["ours"]),
            *(duration(seconds / len(held_X)) for seconds in answers.values()),
            ratio(answers["forest"], answers["ours"]),
            *(
                f"{m.score(held_X, held_y):.1%}"
                for m in (*models.values(), bw.CARTClassifier().fit(X, y))
            ),
        )


def densities():
    from mlpack import det

    header("Rows × columns", "Fit", "mlpack", "Ratio", "Held-out log density", "mlpack")
    for n_rows, n_columns in ((200, 4), (2_000, 4), (2_000, 20), (5_000, 4)):
        X, _, held, _ = tables.classes(n_rows).changed(lambda X, n=n_columns: X[:, :n].copy())
        jobs = {
            "ours": lambda X=X: bw.DensityTree(n_jobs=1).fit(X),
            "mlpack": lambda X=X: det(training=X.copy()),
        }
        with threadpool_limits(1):
            fits, models = race(jobs, 1)
        # mlpack raises an error for some rows outside the training range.
        held = held[((held > X.min(axis=0)) & (held < X.max(axis=0))).all(axis=1)]
        theirs = det(training=X.copy(), test=held.copy())["test_set_estimates"].ravel()
        row(
            f"{n_rows:,} × {n_columns}",
            *map(duration, fits.values()),
            ratio(fits["mlpack"], fits["ours"]),
            f"{models['ours'].score_samples(held).mean():.2f}",
            f"{np.log(theirs).mean():.2f}",
        )


if __name__ == "__main__":
    main(accuracy, kernels, densities)
