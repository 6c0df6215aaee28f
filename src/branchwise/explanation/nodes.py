"""A tree as a table."""

import polars as pl

from branchwise.explanation.conditions import walk
from branchwise.explanation.predictions import answer_columns
from branchwise.model.model import as_model


def nodes(model: object) -> pl.DataFrame:
    """Return one row for each node, numbered as `apply` numbers them.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> tree = bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])
    >>> bw.nodes(tree).select("node", "parent", "n_rows", "prediction").rows()
    [(0, None, 14, 'yes'), (1, 0, 10, 'no'), (2, 0, 4, 'yes')]

    `condition` leads into the node, and `column` is the one that it splits on.
    """
    model = as_model(model)
    tree, schema = model.tree, model.schema
    conditions = {visit.node: visit.words(schema) or None for visit in walk(tree, schema)}
    frame = pl.DataFrame(
        {
            "node": range(tree.n_nodes),
            "parent": pl.Series(tree.parent).replace(-1, None),
            "depth": tree.depth,
            "is_leaf": tree.is_leaf,
            "condition": pl.Series(
                [conditions[node] for node in range(tree.n_nodes)], dtype=pl.String
            ),
            "column": pl.Series([*schema.names, None]).gather(tree.splits.column),
            "n_rows": tree.n_rows,
            "weight": tree.weight,
            "impurity": tree.impurity,
        }
    )
    return frame.hstack(answer_columns(model, tree.value))
