"""New rows with their true answers, encoded as a model knows them."""

from dataclasses import replace
from typing import Any

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.encoding import match_labels
from branchwise.data.matrix import Matrix
from branchwise.data.preparing import find_members
from branchwise.data.schema import Schema
from branchwise.data.targets import read_target, read_weights
from branchwise.errors import BranchwiseError, counted, listed, notice


def labelled_rows(schema: Schema, matrix: Matrix, y: Any, sample_weight: Any) -> Dataset:
    """Return a dataset whose classes are the schema's, followed by any that it lacks."""
    target = read_target(y, matrix.n_rows, schema.is_classification)
    weights = read_weights(sample_weight, matrix.n_rows)
    members, values = find_members(target, weights), target.values
    if schema.is_classification:
        given, known = list(target.column.labels), schema.target.labels
        found = match_labels(given, known)
        new = [label for label, index in zip(given, found, strict=True) if index is None]
        if len(new) == len(given):
            raise BranchwiseError(
                f"The true classes are {listed(given)}, but the model's are {listed(known)}."
            )
        fresh = iter(range(len(known), len(known) + len(new)))
        values = np.array([next(fresh) if index is None else index for index in found], np.uint32)[
            values
        ]
        if new:
            n_rows = counted(int((values[members] >= len(known)).sum()), "row")
            notice(f"The model has no class {listed(new)}, so it cannot be right on {n_rows}.")
            schema = replace(schema, target=replace(schema.target, labels=(*known, *new)))
    return Dataset(schema, matrix, values, weights, members)
