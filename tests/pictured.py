"""Tables, models and problems for the tests of pictures, reports and explanations."""

import datetime as dt
import os
import shutil
import warnings
from functools import cache

import numpy as np
import polars as pl
import pytest

import branchwise as bw
from branchwise.decide import Branch, Chance, Decision, Problem

HOSTILE = [
    '</script><img src=x onerror="window.hacked=1">',
    "a<b & c>d &amp;",
    'say "hi", it\'s \\N',
    "$x^2$ `tick` %%{init}",
    "_under]|[score\\",
]
WORDS = [
    *HOSTILE,
    "WWWW MMMM",
    "日本語のとても長いラベルです",
    "Привет, мир",
    "Ωμέγα",
    "i",
    "long " * 40,
    "x" * 90,
]
LEARNERS = {
    "cart": lambda: bw.CARTClassifier(prune=None, max_depth=6),
    "surrogates": lambda: bw.CARTClassifier(prune=None, max_depth=5, surrogates=3),
    "costs": lambda: bw.CARTClassifier(prune=None, max_depth=3, costs={"a": {"b": 9, "c": 9}}),
    "regression": lambda: bw.CARTRegressor(prune=None, max_depth=4),
    "oner": lambda: bw.OneRClassifier(),
    "id3": lambda: bw.ID3Classifier(max_depth=3),
    "c45": lambda: bw.C45Classifier(),
    "rules": lambda: bw.C50Classifier(rules=True),
    "boosted": lambda: bw.C50Classifier(trials=3),
    "chaid": lambda: bw.CHAIDClassifier(),
    "m5": lambda: bw.M5Regressor(),
}


def program(name):
    """Return the path of a program, or skip the test."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the program {name}")
    return path


def quietly(work, *arguments, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bw.BranchwiseWarning)
        return work(*arguments, **settings)


@cache
def mixed_table(n_rows=500, seed=0):
    """Return columns of every kind, with gaps; a class; and a number."""
    random = np.random.default_rng(seed)
    size, days, colour, grade = (random.integers(0, n, n_rows) for n in (80, 60, 4, 3))
    X = pl.DataFrame(
        {
            "size": size / 8,
            "twin": size + random.integers(0, 12, n_rows),
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "grade": pl.Series(
                np.array(["low", "mid", "top"])[grade], dtype=pl.Enum(["low", "mid", "top"])
            ),
            "day": [dt.date(2024, 1, 1) + dt.timedelta(days=int(d)) for d in days],
        }
    )
    X = X.with_columns(
        c.clone().scatter(np.flatnonzero(random.random(n_rows) < 0.1), None) for c in X
    )
    amount = size / 20 + 2 * (colour % 2) + days / 25 + grade + random.normal(0, 0.4, n_rows)
    classes = np.array(["a", "b", "c"])[np.digitize(amount, [4.4, 6])]
    return X, pl.Series("kind", classes), pl.Series("amount", amount + 9 * (size > 40) * grade)


@cache
def fitted(name):
    """Return a learner of the mixed table, with its X and y."""
    X, classes, amounts = mixed_table()
    y = amounts if name in ("regression", "m5") else classes
    return quietly(LEARNERS[name]().fit, X, y), X, y


@cache
def hostile_model():
    X = pl.DataFrame({HOSTILE[0]: HOSTILE * 8, HOSTILE[3]: [0.5, 1.5] * 20})
    y = pl.Series(HOSTILE[1], (HOSTILE[1:] + HOSTILE[:1]) * 8)
    return bw.CARTClassifier(prune=None).fit(X, y), X, y


def hostile_problem():
    odds = Chance(
        HOSTILE[0], {label: Branch(f"stake * {i}", p=0.2) for i, label in enumerate(HOSTILE)}
    )
    choices = {HOSTILE[0]: odds, **dict.fromkeys(HOSTILE[1:], 1)}
    stake = bw.decide.Variable(2, 0, 4)
    return Problem(Decision(HOSTILE[1], choices), {"stake": stake}, title=HOSTILE[0])


def random_problem(random, depth=3):
    def node(depth):
        if not depth or random.random() < 0.25 * (depth < 3):
            return None
        labels = random.choice(WORDS, random.integers(1, 5), replace=False).tolist()
        is_chance, name = random.random() < 0.5, str(random.choice(WORDS))
        p = f"1/{len(labels)}" if is_chance else None
        payoffs = random.normal(0, 10 ** random.uniform(-2, 7), len(labels)).tolist()
        branches = {k: Branch(v, node(depth - 1), p) for k, v in zip(labels, payoffs, strict=True)}
        return (Chance if is_chance else Decision)(name, branches)

    return Problem(node(depth), title=str(random.choice(WORDS)))


def random_model(random):
    n_classes, names = random.choice([2, 5, 20]), random.choice(WORDS, 3, replace=False).tolist()
    columns = [random.choice(WORDS, 150), random.normal(0, 1e4, 150), random.random(150)]
    y = [f"{WORDS[k % len(WORDS)]} {k}" for k in random.integers(0, n_classes, 150)]
    learner = (
        bw.ID3Classifier(max_depth=3) if random.random() < 0.4 else bw.CARTClassifier(prune=None)
    )
    X = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return quietly(learner.fit, X, y), X
