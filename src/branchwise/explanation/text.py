"""A tree as indented text."""

import numpy as np

from branchwise.errors import BranchwiseError, counted
from branchwise.explanation.answers import Answers
from branchwise.explanation.conditions import walk
from branchwise.model.model import as_model

# Deeper lines state their depth, so that the text does not grow with its square.
_MOST_INDENTS = 40


def text(model: object, *, max_depth: int | None = None, most_labels: int | None = None) -> str:
    """Return the tree of a model or a fitted estimator, one node to a line.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> print(bw.text(bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])))
    play: 14 rows; yes 64%, no 36%
    ├─ outlook in {rainy, sunny} (or missing or unseen) → no  [10 rows, 50%]
    └─ outlook = overcast → yes  [4 rows, 100%]

    Cuts are exactly those in use. `max_depth` folds deeper nodes, and `most_labels` shortens lists.
    """
    if max_depth is not None and max_depth < 0:
        raise BranchwiseError(f"max_depth must be at least 0, not {max_depth}.")
    model = as_model(model)
    tree, answers = model.tree, Answers(model)
    n_leaves = tree.totals_from_leaves(tree.is_leaf).astype(np.int64)
    lines, indents = [answers.overview()], [""]
    for visit in walk(tree, model.schema, max_depth):
        node, depth = visit.node, visit.depth
        is_end = tree.is_leaf[node] or depth == max_depth
        if depth == 0 and not is_end:
            continue
        line = (indents[min(depth, _MOST_INDENTS) - 1]) + ("└─ " if visit.is_last_child else "├─ ")
        if 0 < depth < _MOST_INDENTS:
            indents[depth:] = [indents[depth - 1] + ("   " if visit.is_last_child else "│  ")]
        elif depth > _MOST_INDENTS:
            line += f"(depth {depth}) "
        line += visit.words(model.schema, most_labels) or "every row"
        if tree.is_leaf[node]:
            line += f" → {answers.answer(node)}  [{answers.evidence(node)}]"
        elif is_end:
            line += f" … {counted(n_leaves[node], 'leaf', 'leaves')}  [{answers.size(node)}]"
        else:
            line += f"  [{answers.size(node)}]"
        lines.append(line)
    return "\n".join(lines)
