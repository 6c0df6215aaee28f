"""A tree as a table."""

import numpy as np
import polars as pl

from branchwise.errors import BranchwiseError
from branchwise.explanation.answers import Answers, node_answers
from branchwise.explanation.combining import Which, chosen_trees
from branchwise.explanation.conditions import arrival_words, surrogate_words
from branchwise.explanation.predictions import answer_columns
from branchwise.model.model import Model, as_model
from branchwise.model.tree import Tree
from branchwise.runtime.wording import label_text

_MOST_LABELS = 12  # In a term of an equation.


def nodes(model: object, *, tree: Which = None) -> pl.DataFrame:
    """Return one row for each node, numbered as `apply` numbers them.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> tree = bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])
    >>> bw.nodes(tree).select("node", "parent", "n_rows", "prediction").rows()
    [(0, None, 14, 'yes'), (1, 0, 10, 'no'), (2, 0, 4, 'yes')]

    `condition` leads into the node, and `column` is the one that it splits on. Where the model has
    them, there are also `tree` (from 0), `surrogates`, `equation`, and the split's `statistic`,
    `n_degrees`, `p_value` and `log_p`. A boosted tree has a `score` in place of a prediction, and
    if each class has trees, their `class`. Setting `tree`, from 1, gives only that one.
    """
    model = as_model(model)
    if model.combination == "rules":
        raise BranchwiseError("A set of rules has no nodes. Use rules() to list them.")
    frames, labels = [], model.schema.target.labels
    for index in chosen_trees(model, "all" if tree is None else tree)[0]:
        keys = [pl.lit(index, pl.Int64).alias("tree")] * (not model.is_single_tree)
        if model.link == "softmax":
            keys.append(pl.lit(labels[index % len(labels)]).alias("class"))
        frames.append(_frame(model, model.trees[index]).select(*keys, pl.all()))
    return pl.concat(frames, how="diagonal")


def _frame(model: Model, tree: Tree) -> pl.DataFrame:
    schema, every = model.schema, range(tree.n_nodes)
    frame = pl.DataFrame(
        {
            "node": np.arange(tree.n_nodes),
            "parent": pl.Series(tree.parent).replace(-1, None),
            "depth": tree.depth,
            "is_leaf": tree.is_leaf,
            "condition": pl.Series(arrival_words(tree, schema), dtype=pl.String),
            "column": pl.Series([*schema.names, None]).gather(tree.splits.column),
            "n_rows": tree.n_rows,
            "weight": tree.weight,
            "impurity": tree.impurity,
        }
    ).hstack(
        [pl.Series("score", node_answers(model, tree))]
        if model.offset
        else answer_columns(model, tree.value)
    )
    if (stakes := model.stakes) is not None:
        shares = zip(stakes.outcome.labels, stakes.shares.T, strict=True)
        payoffs = (stakes.shares * stakes.payoffs[node_answers(model, tree)]).sum(axis=1)
        frame = frame.with_columns(
            *(pl.Series(f"probability_{label_text(label)}", own) for label, own in shares),
            pl.Series(stakes.noun, payoffs),
        )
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
