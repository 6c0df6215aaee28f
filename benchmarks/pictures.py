"""Drawing beside scikit-learn's plot_tree, and large reports in Chromium.

Run `python -m benchmarks.pictures [drawing] [reports] [explaining]`.
"""

import io
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.tree import DecisionTreeClassifier, plot_tree

import branchwise as bw
from benchmarks.harness import duration, header, main, race, ratio, row


def table(n_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 10)).round(3)
    return X, np.digitize(X[:, :4].sum(axis=1) + random.normal(0, 1.5, n_rows), [-1, 1])


def theirs(tree, kind):
    figure = Figure((20, 10))
    FigureCanvasAgg(figure)
    plot_tree(tree, filled=True, ax=figure.add_subplot())
    figure.savefig(io.BytesIO(), format=kind)


def ours(tree, kind):
    picture = bw.plot(tree, max_leaves=tree.get_n_leaves())
    return picture.png(1) if kind == "png" else getattr(picture, kind)()


def drawing():
    header("Nodes", "Format", "branchwise", "scikit-learn", "Faster by")
    X, y = table(5000)
    for n_leaves, kinds in ((8, ["svg", "png"]), (128, ["svg", "png", "pdf"])):
        own = bw.CARTClassifier(max_leaf_nodes=n_leaves).fit(X, y)
        peer = DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0).fit(X, y)
        assert own.model_.tree.n_nodes == peer.tree_.node_count == 2 * n_leaves - 1
        for kind in kinds:
            jobs = {"ours": partial(ours, own, kind), "theirs": partial(theirs, peer, kind)}
            times, _ = race(jobs, seconds=2)
            row(
                2 * n_leaves - 1,
                kind.upper(),
                *map(duration, times.values()),
                ratio(times["theirs"], times["ours"]),
            )


def opened(browser, path):
    page = browser.new_page()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready] .node")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    page.close()


def reports():
    header("Leaves", "Writing", "Size", "Opening")
    X, y = table(60_000)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        path = Path(folder, "report.html")
        for n_leaves in (20, 10_000):
            tree = bw.CARTClassifier(max_leaf_nodes=n_leaves).fit(X[:55_000], y[:55_000])
            assert tree.get_n_leaves() == n_leaves
            writing, pages = race({"": partial(bw.report, tree, X[55_000:], y[55_000:])}, seconds=1)
            pages[""].save(path)
            opening, _ = race({"": partial(opened, browser, path)}, seconds=2)
            row(
                f"{n_leaves:,}",
                duration(writing[""]),
                f"{path.stat().st_size / 1e6:.1f} MB",
                duration(opening[""]),
            )


def explaining():
    header("Leaves", "Folded picture", "One explanation")
    X, y = table(55_000)
    for n_leaves in (20, 10_000):
        tree = bw.CARTClassifier(max_leaf_nodes=n_leaves).fit(X, y)
        jobs = {
            "plot": lambda tree=tree: bw.plot(tree).svg(),
            "explain": partial(bw.explain, tree, X[0]),
        }
        row(f"{n_leaves:,}", *map(duration, race(jobs, seconds=2)[0].values()))


if __name__ == "__main__":
    main(drawing, reports, explaining)
