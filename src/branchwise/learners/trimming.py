"""Pruning a model after it is fitted."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from branchwise.data.labelled import labelled_rows
from branchwise.errors import BranchwiseError
from branchwise.learners import parameters
from branchwise.learners.losses import Loss
from branchwise.learners.pruning import Path, reduced_error_pruned
from branchwise.model.model import Model, as_model
from branchwise.runtime.threads import Team


def prune(
    model: object,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    alpha: float | None = None,
    max_leaf_nodes: int | None = None,
    nodes: Iterable[int] | None = None,
    loss: str | None = None,
) -> Model:
    """Return a smaller model. The one given is not changed.

    >>> import branchwise as bw
    >>> table = bw.read("example:penguins")
    >>> full = bw.CARTClassifier(prune=None).fit(table.drop("species"), table["species"])
    >>> bw.prune(full, max_leaf_nodes=3).tree.n_leaves
    3

    These apply in this order, and at least one is needed:

    nodes
        Nodes to turn into leaves, numbered as `branchwise.nodes` lists them.
    X, y
        Held-out rows. The smallest subtree with the least loss on them is kept.
    alpha, max_leaf_nodes
        The subtree on the cost-complexity path at that price for a leaf (as `ccp_alpha`), or
        the largest one there that has no more leaves.

    A classifier's `loss` is "brier" or "error"; by default, the `prune_loss` it was fitted with.
    """
    model = as_model(model)
    if model.tree.equations is not None and any(
        given is not None for given in (X, alpha, max_leaf_nodes)
    ):
        raise BranchwiseError(
            "A model tree is pruned by its equations as it is learned. Afterwards, only by nodes."
        )
    tree, judge, reasons = model.tree, _loss_of(model, loss), []
    if nodes is not None:
        marked = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        for node in marked:
            if parameters.whole("a node", node, 0) >= tree.n_nodes:
                raise BranchwiseError(
                    f"There is no node {node}: they run from 0 to {tree.n_nodes - 1}."
                )
        tree = tree.collapsed(np.isin(np.arange(tree.n_nodes), marked))
        reasons.append("hand")
    if X is not None or y is not None:
        if X is None or y is None:
            raise BranchwiseError("Pruning on held-out rows needs both X and y.")
        rows = labelled_rows(model.schema, model.encode(X), y, sample_weight)
        # Every node is equally wrong about a class that the model lacks.
        known = rows.members
        if model.schema.is_classification:
            known = known[rows.target[known] < len(model.schema.target.labels)]
        tree = reduced_error_pruned(tree, judge.on_rows(tree, rows, known, Team(1))[:, 0])
        reasons.append("held-out rows")
    if alpha is not None or max_leaf_nodes is not None:
        path, step = Path.of(tree, judge.training_risk(tree)), -1
        if alpha is not None and parameters.number("alpha", alpha) > 0:
            step = int(path.steps_at(alpha))
        most = parameters.whole_or_none("max_leaf_nodes", max_leaf_nodes, 1) or tree.n_leaves
        if most < tree.n_leaves:
            step = max(step, int((path.n_leaves()[:-1] > most).sum()))
        tree = path.subtree(step) if step >= 0 else tree
        reasons.append(f"alpha {path.alphas[max(step, 0)]:g}")
    if not reasons:
        raise BranchwiseError(
            "Say how to prune: by alpha, max_leaf_nodes, nodes, or held-out X and y."
        )
    how = " and ".join(filter(None, [model.training.pruning, *reasons]))
    return replace(model, trees=(tree,), training=replace(model.training, pruning=how))


def subtree_sizes(model: Model) -> list[tuple[float, int]]:
    """Return a short alpha for each subtree on the path, with its leaves, the smallest first."""
    path = Path.of(model.tree, _loss_of(model, None).training_risk(model.tree))
    alphas, sizes = path.typical_alphas(), []
    alphas[-1] = 2 * path.alphas[-1]
    for step, (alpha, n_leaves) in enumerate(zip(alphas, path.n_leaves().tolist(), strict=True)):
        rounded = (float(f"{alpha:.{digits}g}") for digits in range(2, 18))
        short = next((each for each in rounded if path.steps_at(each) == step), float(alpha))
        sizes.append((short, n_leaves if short else model.n_leaves))
    return sizes[::-1]


def _loss_of(model: Model, name: Any) -> Loss:
    if model.schema.is_classification:
        name = name or model.training.parameters.get("prune_loss", "brier")
        return Loss(
            parameters.choice("loss", name, ("brier", "error")), model.schema.target, model.costs
        )
    choices = ("squared_error", "absolute_error", "poisson")
    return Loss(
        parameters.choice("loss", name or model.training.impurity, choices), model.schema.target
    )
