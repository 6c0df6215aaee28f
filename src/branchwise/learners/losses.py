"""What each node of a tree would lose on some rows, were it a leaf."""

import math
from typing import Literal, NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.model.model import choose_classes
from branchwise.model.routing import Router
from branchwise.model.tree import NO_PARENT, Tree
from branchwise.runtime.arrays import Floats, Ints
from branchwise.runtime.compiling import kernel
from branchwise.runtime.threads import Team

LossName = Literal["brier", "error", "squared_error", "absolute_error", "poisson"]

_BY_CLASS, _SQUARED, _ABSOLUTE, _POISSON = range(4)
_FORMULAS = {"squared_error": _SQUARED, "absolute_error": _ABSOLUTE, "poisson": _POISSON}


class Loss(NamedTuple):
    name: LossName
    costs: Floats | None = None  # [true, predicted]: what "error" charges, if not 1 for each.

    def training_risk(self, tree: Tree) -> Floats:
        """Return the risk by node that cost-complexity pruning weighs against size."""
        if self.name == "error":
            return np.asarray(tree.weight * np.einsum("ij,ij->i", tree.value, self._by_class(tree)))
        return tree.weight * tree.impurity

    def on_rows(self, tree: Tree, dataset: Dataset, rows: Ints, team: Team) -> Floats:
        """Return (n_nodes, 2): the weighted sums of the loss, and of its square, at each node."""
        leaves = Router.of(tree).leaves(dataset.matrix, team, rows)
        formula = _FORMULAS.get(self.name, _BY_CLASS)
        table = self._by_class(tree) if formula == _BY_CLASS else np.array(tree.value)
        truths, sums = dataset.target[rows].astype(np.float64), np.zeros((tree.n_nodes, 2))
        _add_losses(
            np.array(tree.parent), table, formula, leaves, truths, dataset.weights_of(rows), sums
        )
        return sums

    def _by_class(self, tree: Tree) -> Floats:
        """Return the loss of each node on a row of each class."""
        if self.name == "brier":
            return np.asarray(
                1 + np.einsum("ij,ij->i", tree.value, tree.value)[:, None] - 2 * tree.value
            )
        costs = 1 - np.eye(tree.value.shape[1]) if self.costs is None else self.costs
        return np.ascontiguousarray(costs.T[choose_classes(tree.value, self.costs)])


@kernel
def _add_losses(
    parent: Ints,
    table: Floats,
    formula: int,
    leaves: Ints,
    truths: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    for row in range(len(leaves)):
        node, truth = leaves[row], truths[row]
        while node != NO_PARENT:
            if formula == _BY_CLASS:
                loss = table[node, int(truth)]
            elif formula == _POISSON:
                mean = max(table[node, 0], 1e-200)
                loss = mean - truth + (truth * math.log(truth / mean) if truth else 0.0)
            else:
                error = truth - table[node, 0]
                loss = error * error if formula == _SQUARED else abs(error)
            sums[node, 0] += weights[row] * loss
            sums[node, 1] += weights[row] * loss * loss
            node = parent[node]
