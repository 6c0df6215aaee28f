"""A tree as a table."""

import numpy as np
import polars as pl

from branchwise.errors import BranchwiseError
from branchwise.explanation.answers import Answers
from branchwise.explanation.conditions import surrogate_words, walk
from branchwise.explanation.predictions import answer_columns
from branchwise.model.model import Model, as_model
from branchwise.model.tree import Tree

_MOST_LABELS = 12  # In a term of an equation.


def nodes(model: object) -> pl.DataFrame:
    """Return one row for each node, numbered as `apply` numbers them.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> tree = bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])
    >>> bw.nodes(tree).select("node", "parent", "n_rows", "prediction").rows()
    [(0, None, 14, 'yes'), (1, 0, 10, 'no'), (2, 0, 4, 'yes')]

    `condition` leads into the node, and `column` is the one that it splits on. Where the model has
    them, there are also `tree` (from 0), `surrogates`, `equation`, and the split's `statistic`,
    `n_degrees`, `p_value` and `log_p`.
    """
    model = as_model(model)
    if model.combination == "rules":
        raise BranchwiseError("A set of rules has no nodes. Use rules() to list them.")
    if model.is_single_tree:
        return _frame(model, model.tree)
    frames = (
        _frame(model, tree).select(pl.lit(i, pl.Int64).alias("tree"), pl.all())
        for i, tree in enumerate(model.trees)
    )
    return pl.concat(frames, how="diagonal")


def _frame(model: Model, tree: Tree) -> pl.DataFrame:
    schema, every = model.schema, range(tree.n_nodes)
    conditions = {visit.node: visit.words(schema) or None for visit in walk(tree, schema)}
    frame = pl.DataFrame(
        {
            "node": every,
            "parent": pl.Series(tree.parent).replace(-1, None),
            "depth": tree.depth,
            "is_leaf": tree.is_leaf,
            "condition": pl.Series([conditions[node] for node in every], dtype=pl.String),
            "column": pl.Series([*schema.names, None]).gather(tree.splits.column),
            "n_rows": tree.n_rows,
            "weight": tree.weight,
            "impurity": tree.impurity,
        }
    ).hstack(answer_columns(model, tree.value))
    if tree.surrogates is not None:
        words = ["; ".join(surrogate_words(tree, schema, node)) or None for node in every]
        frame = frame.with_columns(surrogates=pl.Series(words, dtype=pl.String))
    if tree.equations is not None:
        answers = Answers(model, tree)
        frame = frame.with_columns(
            equation=pl.Series([" ".join(answers.equation(node, _MOST_LABELS)) for node in every])
        )
    if tree.tests is not None:
        tests = tree.tests._asdict() | {"p_value": np.exp(tree.tests.log_p)}
        frame = frame.with_columns(
            pl.when(~pl.col("is_leaf")).then(pl.Series(values)).alias(name)
            for name, values in tests.items()
        )
    return frame
