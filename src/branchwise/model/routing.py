"""Sending rows down a tree."""

from typing import NamedTuple

import numpy as np

from branchwise.data.matrix import Matrix, value_at
from branchwise.model.tree import Splits, Tree
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.compiling import inlined, kernel, signed, unsigned
from branchwise.runtime.threads import Team

# What a step down from one node reads, together in memory. A leaf steps to itself.
_STEP = np.dtype(
    [
        ("cut", np.float64),
        ("child", np.uint32),
        ("column", np.uint32),
        ("missing_branch", np.uint32),
        ("is_general", np.uint32),  # Whether it is anything but one cut with two branches.
    ]
)
# Rows descend together in blocks, a level at a time, so that their memory reads overlap.
_BLOCK_ROWS = 64
_LEVELS_BETWEEN_CHECKS = 4


class Router(NamedTuple):
    """A tree laid out for prediction."""

    steps: Array
    splits: Splits

    @staticmethod
    def of(tree: Tree) -> "Router":
        splits, steps = tree.splits, np.zeros(tree.n_nodes, _STEP)
        cuts = np.flatnonzero((np.diff(splits.start) == 1) & ~splits.is_nominal & ~splits.is_strict)
        cuts = cuts[
            (splits.point_branch[splits.start[cuts]] == 0) & (splits.other_branch[cuts] == 1)
        ]
        steps["cut"] = np.inf
        steps["cut"][cuts] = splits.points[splits.start[cuts]]
        steps["is_general"] = ~tree.is_leaf
        steps["is_general"][cuts] = False
        steps["child"] = np.where(tree.is_leaf, np.arange(tree.n_nodes), tree.first_child)
        steps["column"] = np.where(tree.is_leaf, max(splits.column[0], 0), splits.column)
        steps["missing_branch"] = splits.missing_branch
        # Copies are writable, so trees from a read-only memory map need no second compilation.
        return Router(steps, Splits(*map(np.array, splits)))

    def leaves(self, matrix: Matrix, team: Team, rows: Ints | None = None) -> Ints:
        """Return the leaf that each row, or each of `rows`, reaches."""
        leaves = np.arange(matrix.n_rows) if rows is None else rows.copy()
        spans = team.spans(len(leaves))

        def route(member: int) -> None:
            first, stop = spans[member]
            block = np.empty((3, _BLOCK_ROWS), np.int64)
            _route(self.steps, self.splits, matrix, block, leaves[first:stop])

        team.each(route)
        return leaves


@kernel
def _route(steps: Array, splits: Splits, matrix: Matrix, block: Ints, rows: Ints) -> None:
    """Replace each row number by the leaf that the row reaches."""
    block_rows, nodes, places = block[0], block[1], block[2]
    for first in range(0, len(rows), _BLOCK_ROWS):
        n_active = min(_BLOCK_ROWS, len(rows) - first)
        for index in range(n_active):
            block_rows[index], nodes[index], places[index] = rows[first + index], 0, first + index
        while n_active:
            for _ in range(_LEVELS_BETWEEN_CHECKS):
                for index in range(n_active):
                    step = steps[unsigned(nodes[index])]
                    value = value_at(matrix, block_rows[index], signed(step["column"]))
                    branch = signed(value > step["cut"])
                    if value != value:
                        branch = signed(step["missing_branch"])
                    elif step["is_general"]:
                        branch = branch_taken(splits, nodes[index], value)
                    nodes[index] = step["child"] + branch
            n_unfinished = unsigned(0)
            for index in range(n_active):
                node, place = nodes[index], places[index]
                rows[unsigned(place)] = node
                nodes[n_unfinished], places[n_unfinished] = node, place
                block_rows[n_unfinished] = block_rows[index]
                n_unfinished += unsigned(steps[unsigned(node)]["child"] != node)
            n_active = signed(n_unfinished)


@inlined
def branch_taken(splits: Splits, node: int, value: float) -> int:
    """Return the branch that a value takes, given that it is not missing."""
    low, stop = splits.start[node], splits.start[node + 1]
    n_left = stop - low
    while n_left > 1:
        half = n_left // 2
        low += half * (splits.points[unsigned(low + half - 1)] < value)
        n_left -= half
    if n_left:
        low += splits.points[low] < value
    if low < stop and splits.is_strict[node]:
        low += splits.points[low] == value
    if low == stop or (splits.is_nominal[node] and splits.points[low] != value):
        return int(splits.other_branch[node])
    return int(splits.point_branch[low])
