"""The recorded runs of Weka, rpart and C5.0 in ../shared/reference/learners."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone


class Run(NamedTuple):
    record: dict
    X: pl.DataFrame
    y: pl.Series

    def labels(self, indices):
        """Recorded predictions, as ours are spelled. None where the program gave none."""
        classes = self.record["classes"]
        return [index if classes is None or index is None else classes[index] for index in indices]

    def probabilities(self, model):
        """Ours, in the recorded order of classes; then theirs."""
        ours, train = np.zeros((len(self.y), len(self.record["classes"]))), self.record["train"]
        ours[:, [self.record["classes"].index(c) for c in model.classes_]] = model.predict_proba(
            self.X
        )
        return ours, np.array(train["proba_table"], float)[train["proba_index"]]

    def cross_validate(self, estimator):
        """Return predictions and each fold's leaves. Row i is tested in fold i % 10."""
        said, n_leaves, fold = np.empty(len(self.y), object), [], np.arange(len(self.y)) % 10
        for k in range(10):
            model = clone(estimator).fit(self.X.filter(fold != k), self.y.filter(fold != k))
            said[fold == k] = model.predict(self.X.filter(fold == k))
            n_leaves.append(model.get_n_leaves())
        return said.tolist(), n_leaves


def runs(shared, algorithm):
    """Yield each table of a recorded algorithm, with its levels in their recorded order."""
    paths = sorted((shared / "reference" / "learners" / algorithm).glob("*.json"))
    assert paths
    for path in paths:
        record = json.loads(path.read_text())
        types = {
            c["name"]: pl.Enum(c["levels"]) if c.get("levels") else pl.Float64
            for c in record["columns"]
        }
        table = pl.read_csv(shared / "data" / f"{record['dataset']}.csv", infer_schema=False)
        table = table.select(list(types)).cast(types)
        yield Run(record, table.drop(record["target"]), table[record["target"]])
