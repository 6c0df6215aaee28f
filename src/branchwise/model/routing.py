"""Sending rows down a tree."""

from typing import NamedTuple

import numpy as np

from branchwise.data.matrix import Matrix, prefetch_row, value_at
from branchwise.model.tree import Splits, Tree
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.compiling import inlined, kernel, signed, unsigned
from branchwise.runtime.threads import Team

# What a step down from one node reads, together in memory. A leaf steps to itself. The cut is NaN
# for anything but one cut with two branches, so one test finds both that and a missing value.
_STEP = np.dtype([("cut", np.float64), ("child", np.uint32), ("column", np.uint32)], align=True)
# Several rows descend together, a level at a time, so that their memory reads overlap.
_BLOCK_ROWS = 32
_MOST_LEVELS_BETWEEN_CHECKS = 8


class Router(NamedTuple):
    """A tree laid out for prediction."""

    steps: Array
    splits: Splits
    n_levels: int  # How far rows descend before those at a leaf are replaced.

    @staticmethod
    def of(tree: Tree) -> "Router":
        splits, steps = tree.splits, np.zeros(tree.n_nodes, _STEP)
        cuts = np.flatnonzero((np.diff(splits.start) == 1) & ~splits.is_nominal & ~splits.is_strict)
        cuts = cuts[
            (splits.point_branch[splits.start[cuts]] == 0) & (splits.other_branch[cuts] == 1)
        ]
        steps["cut"] = np.where(tree.is_leaf, np.inf, np.nan)
        steps["cut"][cuts] = splits.points[splits.start[cuts]]
        steps["child"] = np.where(tree.is_leaf, np.arange(tree.n_nodes), tree.first_child)
        steps["column"] = np.where(tree.is_leaf, max(splits.column[0], 0), splits.column)
        mean_depth = tree.n_rows[~tree.is_leaf].sum() / max(tree.n_rows[0], 1)
        n_levels = min(max(int(np.ceil(mean_depth)), 1), _MOST_LEVELS_BETWEEN_CHECKS)
        # Copies are writable, so trees from a read-only memory map need no second compilation.
        return Router(steps, Splits._make(array.copy() for array in splits), n_levels)

    def leaves(self, matrix: Matrix, team: Team, rows: Ints | None = None) -> Ints:
        """Return the leaf that each row, or each of `rows`, reaches."""
        leaves = np.arange(matrix.n_rows) if rows is None else rows.copy()
        spans = team.spans(len(leaves))

        def route(member: int) -> None:
            first, stop = spans[member]
            block = np.empty((3, _BLOCK_ROWS), np.int64)
            _route(self.steps, self.splits, self.n_levels, matrix, block, leaves[first:stop])

        team.each(route)
        return leaves


@kernel
def _route(
    steps: Array, splits: Splits, n_levels: int, matrix: Matrix, block: Ints, rows: Ints
) -> None:
    """Replace each row number by the leaf that the row reaches."""
    block_rows, nodes, places = block[0], block[1], block[2]
    n_active = n_started = 0
    while n_active or n_started < len(rows):
        while n_active < _BLOCK_ROWS and n_started < len(rows):
            index = unsigned(n_active)
            block_rows[index], nodes[index], places[index] = rows[unsigned(n_started)], 0, n_started
            prefetch_row(matrix, block_rows[index] + _BLOCK_ROWS)
            n_active, n_started = n_active + 1, n_started + 1
        for _ in range(n_levels):
            for active in range(n_active):
                step = steps[unsigned(nodes[active])]
                value = value_at(matrix, block_rows[active], signed(step["column"]))
                branch = signed(value > step["cut"])
                if value != value or step["cut"] != step["cut"]:
                    branch = branch_taken(splits, nodes[active], value)
                nodes[active] = step["child"] + branch
        n_unfinished = unsigned(0)
        for active in range(n_active):
            node, place = nodes[active], places[active]
            rows[unsigned(place)] = node
            nodes[n_unfinished], places[n_unfinished] = node, place
            block_rows[n_unfinished] = block_rows[active]
            n_unfinished += unsigned(steps[unsigned(node)]["child"] != node)
        n_active = signed(n_unfinished)


@inlined
def branch_taken(splits: Splits, node: int, value: float) -> int:
    if value != value:
        return int(splits.missing_branch[node])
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
