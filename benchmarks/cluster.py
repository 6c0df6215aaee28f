"""Learning on two worker processes: `python -m benchmarks.cluster [spark] [large]`."""

import os
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster

import branchwise as bw
from benchmarks.harness import duration, header, main, race, ratio, row
from branchwise.cluster.source import ClusterSource

NAMES = [f"x{index}" for index in range(20)]
ROWS_A_FILE = 250_000
DEPTH = 10


def _part(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((20, ROWS_A_FILE))
    signal = X[0] * X[1] + np.sin(2 * X[2]) + X[3:8].sum(axis=0) / 2
    y = (signal > 0) ^ (rng.random(ROWS_A_FILE) < 0.025)
    return pl.DataFrame(dict(zip(NAMES, X, strict=True)) | {"y": y.astype(np.int32)})


@contextmanager
def _files(n_rows):
    with tempfile.TemporaryDirectory() as folder:
        for index in range(n_rows // ROWS_A_FILE):
            _part(index + 1).write_parquet(
                Path(folder, f"{index:04}.parquet"), compression="uncompressed"
            )
        yield folder


@contextmanager
def _workers(memory_limit):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **loopback
        ) as own,
        Client(own) as client,
    ):
        yield client


def _fit(folder, max_bins):
    table = dd.read_parquet(folder)
    tree = bw.CARTClassifier(max_depth=DEPTH, max_bins=max_bins, prune=None)
    return tree.fit(table[NAMES], table["y"])


def spark():
    """Both read the same files, on workers that are already running."""
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
    settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    settings |= {"spark.ui.showConsoleProgress": "false"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    assemble, held = (
        VectorAssembler(inputCols=NAMES, outputCol="features").transform,
        _part(0)[:20_000],
    )
    header(
        "Bins", "Ours", "Spark MLlib", "Faster by", "Leaves (ours / theirs)", "Held-out accuracy"
    )
    with _files(5_000_000) as folder, _workers("auto"):
        for max_bins in (32, 255):
            learner = DecisionTreeClassifier(labelCol="y", maxDepth=DEPTH, maxBins=max_bins)
            jobs = {
                "ours": lambda max_bins=max_bins: _fit(folder, max_bins),
                "theirs": lambda learner=learner: learner.fit(
                    assemble(session.read.parquet(folder))
                ),
            }
            times, models = race(jobs, most_runs=3)
            said = models["theirs"].transform(assemble(session.createDataFrame(held.to_pandas())))
            right = MulticlassClassificationEvaluator(labelCol="y", metricName="accuracy").evaluate(
                said
            )
            row(
                max_bins,
                *map(duration, times.values()),
                ratio(times["theirs"], times["ours"]),
                f"{models['ours'].get_n_leaves():,} / {(models['theirs'].numNodes + 1) // 2:,}",
                f"{models['ours'].score(held, held['y']):.3f} / {right:.3f}",
            )


def large():
    """Eight gigabytes of floats, on two workers of one gigabyte each."""
    passes, total, held = [], ClusterSource.total, _part(0)

    def measured(self, task, *arguments):
        start, result = time.perf_counter(), total(self, task, *arguments)
        passes.append((time.perf_counter() - start, result.nbytes))
        return result

    ClusterSource.total = measured
    header(
        "Rows",
        "Time",
        "Passes",
        "Their time",
        "Largest reply",
        "All replies",
        "Worker's peak",
        "Accuracy",
    )
    with _workers("1GB") as client:
        with _files(2 * ROWS_A_FILE) as folder:
            _fit(folder, 255)
        workers = list(map(psutil.Process, client.run(os.getpid).values()))
        for n_rows in (5_000_000, 50_000_000):
            with _files(n_rows) as folder:
                passes.clear()
                peak, seconds, tree = _watch(workers, lambda folder=folder: _fit(folder, 255))
            times, sizes = np.array(passes).T
            megabytes = (f"{size / 1e6:,.0f} MB" for size in (sizes.max(), sizes.sum(), peak))
            cells = duration(seconds), len(passes), duration(float(times.sum())), *megabytes
            row(f"{n_rows:,}", *cells, f"{tree.score(held, held['y']):.3f}")


def _watch(workers, job):
    """Return the most memory that a worker held, the job's seconds, and its result."""
    peaks, is_done = [0], threading.Event()

    def watch():
        while not is_done.wait(0.1):
            peaks.extend(worker.memory_info().rss for worker in workers)

    threading.Thread(target=watch, daemon=True).start()
    start, result = time.perf_counter(), job()
    is_done.set()
    return max(peaks), time.perf_counter() - start, result


if __name__ == "__main__":
    main(spark, large)
