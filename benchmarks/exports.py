"""Exported C beside m2cgen's and emlearn's, the time to export, and ONNX and SQL at work.

python -m benchmarks.exports [c] [scaling] [engines]
"""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

import branchwise as bw
from benchmarks.harness import duration, header, main, race, ratio, row

X, y = make_classification(40_000, 20, n_informative=10, flip_y=0.05, random_state=0)
X = X.astype(np.float32).astype(np.float64)  # So that every program is given the same numbers.
TRAINING, NEW = slice(20_000), slice(20_000, None)

_LOOP = """
void run(const {number} *rows, int n, double *answers) {{
    for (int i = 0; i < n; i++) {{
        {number} *x = ({number} *)rows + 20 * i;
        {statement}
    }}
}}
"""


def compiled(source, number, statement, folder, flags=()):
    """Return a job that predicts the new rows."""
    stem = Path(folder) / str(len(list(Path(folder).iterdir())))
    stem.with_suffix(".c").write_text(source + _LOOP.format(number=number, statement=statement))
    options = ["-O2", "-fPIC", "-shared", "-fno-semantic-interposition", *flags]
    subprocess.run(["gcc", *options, f"{stem}.c", "-o", f"{stem}.so", "-lm"], check=True)
    library = ctypes.CDLL(f"{stem}.so")
    rows = np.ascontiguousarray(X[NEW], np.float32 if number == "float" else np.float64)
    answers = np.empty(len(rows))

    def job():
        library.run(rows.ctypes, len(rows), answers.ctypes)
        return answers

    return job


def programs(peer, folder):
    """Each tool exports the same scikit-learn model."""
    import emlearn
    import m2cgen

    model, is_number = bw.from_sklearn(peer), not hasattr(peer, "classes_")
    jobs = {
        style: compiled(
            bw.export(model, "c", style=style), "double", "answers[i] = model_predict(x);", folder
        )
        for style in ("branches", "tables")
    }
    # This statement does all the rows at once, so it ends the loop.
    kind = "double" if is_number else "int"
    batch = f"""static {kind} all[{len(X[NEW])}]; model_predict_rows(x, n, all);
        for (; i < n; i++) answers[i] = all[i];"""
    jobs["tables, in a batch"] = compiled(
        bw.export(model, "c", style="tables"), "double", batch, folder
    )
    choosing = "double p[2]; score(x, p); answers[i] = p[1] > p[0];"
    statement = "answers[i] = score(x);" if is_number else choosing
    jobs["m2cgen"] = compiled(m2cgen.export_to_c(peer), "double", statement, folder)
    source = emlearn.convert(peer, method="inline", dtype="float").save(name="peer")
    statement, flags = "answers[i] = peer_predict(x, 20);", [f"-I{emlearn.includedir}"]
    jobs["emlearn"] = compiled(source, "float", statement, folder, flags)
    return jobs


def c():
    peers = {
        "Tree, depth 8": DecisionTreeClassifier(max_depth=8),
        "Tree, full depth": DecisionTreeClassifier(),
        "Forest, 32 trees of depth 8": RandomForestClassifier(32, max_depth=8),
        "Regression forest, 32 of depth 6": RandomForestRegressor(32, max_depth=6, max_features=4),
    }
    names = ("branches", "tables", "tables, in a batch", "m2cgen", "emlearn")
    header("Model", "Leaves", *names, "Best against best", "Rows off by over 1e-9")
    for title, peer in peers.items():
        peer.set_params(random_state=0).fit(X[TRAINING], y[TRAINING])
        with tempfile.TemporaryDirectory() as folder:
            times, answers = race(programs(peer, folder), seconds=1.0)
        expected = peer.predict(X[NEW])
        wrong = [int((abs(answers[name] - expected) > 1e-9).sum()) for name in names]
        each = [times[name] / len(expected) for name in names]
        leaves = f"{bw.from_sklearn(peer).n_leaves:,}"
        row(title, leaves, *map(duration, each), ratio(min(each[3:]), min(each[:3])), wrong)


def scaling():
    """Time each format on regression trees, each ten times the last."""
    import m2cgen
    from sklearn.tree import DecisionTreeRegressor

    settings = {
        "C": {"format": "c"},
        "C tables": {"format": "c", "style": "tables"},
        **{name: {"format": name} for name in ("Python", "JavaScript", "SQL", "ONNX", "PMML")},
    }
    header("Nodes", *settings, "m2cgen's C")
    for n_leaves in (250, 2_500, 25_000):
        peer = DecisionTreeRegressor(max_leaf_nodes=n_leaves, max_features=3, random_state=0)
        model = bw.from_sklearn(peer.fit(X, X[:, :5].sum(axis=1)))
        jobs = {name: partial(bw.export, model, **own) for name, own in settings.items()}
        times, _ = race({**jobs, "m2cgen": partial(m2cgen.export_to_c, peer)}, seconds=1.0)
        row(f"{model.tree.n_nodes:,}", *map(duration, times.values()))


def engines():
    """Time a row in the programs that run the other exports, on one thread."""
    import sqlite3

    import duckdb
    import onnxruntime
    import polars as pl

    table = pl.from_numpy(X[NEW], [f"x{i}" for i in range(20)])
    duck, lite = duckdb.connect(config={"threads": 1}), sqlite3.connect(":memory:")
    duck.register("t", table.to_arrow())
    lite.execute(f"CREATE TABLE t ({', '.join(table.columns)})")
    lite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * 20)})", table.rows())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    header("Model", "Python", "SQLite", "DuckDB", "onnxruntime")
    for title, learner in {
        "Tree, depth 8": bw.CARTClassifier(max_depth=8, prune=None),
        "Boosting, 100 trees of 31 leaves": bw.GradientBoostingClassifier(early_stopping=False),
    }.items():
        model, module, rows = learner.fit(X[TRAINING], y[TRAINING]), {}, X[NEW].tolist()
        exec(bw.export(model, "python"), module)
        session = onnxruntime.InferenceSession(bw.export(model, "onnx"), options)
        jobs = {
            "python": lambda predict=module["predict"], rows=rows: list(map(predict, rows)),
            "sqlite": partial(_total, lite, bw.export(model, "sql")),
            "duckdb": partial(_total, duck, bw.export(model, "sql", dialect="duckdb")),
            "onnx": partial(session.run, None, {"X": X[NEW]}),
        }
        times, _ = race(jobs, seconds=1.0)
        row(title, *(duration(seconds / len(rows)) for seconds in times.values()))


def _total(database, expression):
    return database.execute(f"SELECT sum({expression}) FROM t").fetchall()


if __name__ == "__main__":
    main(c, scaling, engines)
