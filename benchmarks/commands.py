"""Whole commands, on all cores: `python -m benchmarks.commands [start_up] [flights]`."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import branchwise
from benchmarks import tables
from benchmarks.harness import duration, header, main, race, ratio, row


def _python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return lambda: (
        subprocess.run(
            command, check=True, capture_output=True, env=os.environ | environment
        ).stdout
    )


def start_up():
    compileall.compile_dir(Path(branchwise.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.json")
        fit = ("-m", "branchwise", "fit", "example:penguins", "--target", "species", "--out", model)
        start = time.perf_counter()
        _python(*fit, NUMBA_CACHE_DIR=folder)()
        first = time.perf_counter() - start
        jobs = {
            "import sklearn.tree": _python("-c", "import sklearn.tree"),
            "branchwise --help": _python("-m", "branchwise", "--help"),
            "branchwise fit, penguins": _python(*fit),
            "branchwise predict, penguins": _python(
                "-m", "branchwise", "predict", model, "example:penguins"
            ),
        }
        times, _ = race(jobs, seconds=20)
    header("Command", "Time", "Over importing sklearn.tree")
    for name, seconds in times.items():
        row(f"`{name}`", duration(seconds), f"{seconds / times['import sklearn.tree']:.2f}×")
    row("the first `fit`, which compiles", duration(first), "")


def flights():
    """scikit-learn gets the table read, with text as codes, and only its five fits are timed."""
    header(
        "Target",
        "`branchwise fit`",
        "scikit-learn, 5 folds",
        "Faster by",
        "Leaves",
        "Score (ours / theirs)",
    )
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(tables.flights_file()) as archive:
        path = archive.extract("flights.csv", folder)
        frame = pd.read_csv(path)
        for target in ("arr_delay", "air_time", "origin", "carrier"):
            known = frame.dropna(subset=target)
            is_number = pd.api.types.is_numeric_dtype(known[target])
            X = known.drop(columns=target)
            X = X.assign(
                **{
                    name: X[name].factorize(sort=True)[0]
                    for name in X.select_dtypes(exclude="number")
                }
            )
            tree = (DecisionTreeRegressor if is_number else DecisionTreeClassifier)(random_state=0)
            folds = KFold(5, shuffle=True, random_state=0)
            jobs = {
                "ours": _python("-m", "branchwise", "fit", path, "--target", target, "--json"),
                "theirs": lambda tree=tree, X=X, y=known[target], cv=folds: cross_val_score(
                    tree, X, y, cv=cv
                ),
            }
            times, results = race(jobs)
            report = json.loads(results["ours"])
            score = report["held_out"]["scores"]["r2" if is_number else "accuracy"]
            row(
                target,
                *map(duration, times.values()),
                ratio(times["theirs"], times["ours"]),
                f"{report['n_leaves']:,}",
                f"{score:.4f} / {results['theirs'].mean():.4f}",
            )


if __name__ == "__main__":
    main(start_up, flights)
