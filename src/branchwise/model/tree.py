"""The one tree that every learner gives: flat arrays, with any number of branches at a node."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from branchwise.runtime.arrays import Array, Bools, Floats, Ints
from branchwise.runtime.compiling import kernel

LEAF = -1
NO_PARENT = -1


class Splits(NamedTuple):
    """One split for each node. Its *points* are `points[start[node]:start[node + 1]]`, ascending.

    A number takes the branch of the first point that it is not above (is below, if `is_strict`).
    A category's code takes the branch of the point that equals it. A value that no point claims
    takes `other_branch`, and a missing one `missing_branch`.
    """

    column: Ints  # LEAF at a leaf.
    is_nominal: Bools
    is_strict: Bools
    other_branch: Ints
    missing_branch: Ints
    start: Ints
    points: Floats
    point_branch: Ints

    def of_nodes(self, nodes: Ints, is_leaf: Bools) -> "Splits":
        """Return the splits of the given nodes, with none where `is_leaf`."""
        splits = ~is_leaf
        n_points = (self.start[nodes + 1] - self.start[nodes]) * splits
        start = starts_of(n_points)
        points = np.arange(start[-1]) + (self.start[nodes] - start[:-1]).repeat(n_points)
        return Splits(
            np.where(is_leaf, LEAF, self.column[nodes]),
            self.is_nominal[nodes] & splits,
            self.is_strict[nodes] & splits,
            self.other_branch[nodes] * splits,
            self.missing_branch[nodes] * splits,
            start,
            self.points[points],
            self.point_branch[points],
        )


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered breadth first from the root, 0, so `n_children` alone gives the shape.

    Every node keeps a summary of its training rows. `value` has a row for each node: the class
    probabilities, or the one predicted number. The arrays must not be changed.
    """

    n_children: Ints
    splits: Splits
    n_rows: Ints
    weight: Floats
    impurity: Floats
    value: Floats

    @property
    def n_nodes(self) -> int:
        return len(self.n_children)

    @property
    def n_leaves(self) -> int:
        return int(self.is_leaf.sum())

    @cached_property
    def is_leaf(self) -> Bools:
        return np.equal(self.n_children, 0)

    @cached_property
    def first_child(self) -> Ints:
        return starts_of(self.n_children)[:-1] + 1

    @cached_property
    def parent(self) -> Ints:
        return parents_of(self.n_children)

    @cached_property
    def depth(self) -> Ints:
        return totals_from_root(self.parent, np.ones(self.n_nodes)).astype(np.int64) - 1

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def totals_from_leaves(self, amounts: Array) -> Floats:
        """Return each node's amount plus those of its descendants."""
        totals = np.array(amounts, np.float64)
        _accumulate(np.array(self.parent), totals, False)
        return totals

    def savings(self, risk: Floats) -> Floats:
        """Return how much of each node's risk its split removes; 0 at a leaf."""
        of_children = np.bincount(self.parent[1:], risk[1:], self.n_nodes)
        return np.where(self.is_leaf, 0.0, np.maximum(risk - of_children, 0.0))

    def collapsed(self, becomes_leaf: Bools) -> "Tree":
        """Return the tree without the descendants of the marked nodes."""
        marks_above = totals_from_root(self.parent, becomes_leaf) - becomes_leaf
        kept = np.flatnonzero(marks_above == 0)
        is_leaf = (becomes_leaf | self.is_leaf)[kept]
        return Tree(
            self.n_children[kept] * ~is_leaf,
            self.splits.of_nodes(kept, is_leaf),
            self.n_rows[kept],
            self.weight[kept],
            self.impurity[kept],
            self.value[kept],
        )


def starts_of(lengths: Ints) -> Ints:
    """Return where each of some consecutive spans starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def parents_of(n_children: Ints) -> Ints:
    return np.concatenate(([NO_PARENT], np.arange(len(n_children)).repeat(n_children)))


def totals_from_root(parent: Ints, amounts: Array) -> Floats:
    """Return each node's amount plus those of its ancestors."""
    totals = np.array(amounts, np.float64)
    _accumulate(np.array(parent), totals, True)
    return totals


@kernel
def _accumulate(parent: Ints, totals: Floats, is_downwards: bool) -> None:
    for step in range(1, len(parent)):
        if is_downwards:
            totals[step] += totals[parent[step]]
        else:
            totals[parent[-step]] += totals[-step]
