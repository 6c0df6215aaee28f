"""Turning grown nodes into a `Tree`."""

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.matrix import Matrix, value_at
from branchwise.errors import BranchwiseError
from branchwise.growth.state import NONE
from branchwise.growth.thresholds import cuts_between, whole_cuts_between
from branchwise.model.tree import LEAF, Splits, Tree, starts_of
from branchwise.runtime.arrays import Array, Floats, Indices, Ints
from branchwise.runtime.compiling import kernel, signed, unsigned

_MOST_PROBABILITIES = 500_000_000


def assemble(
    nodes: Array, members: Indices, dataset: Dataset, criterion: str, is_monotonic: bool
) -> Tree:
    """Return the tree of nodes in breadth-first order. `members` is the row at each position."""
    weight = nodes["weight"].copy()
    if dataset.schema.is_classification:
        n_classes = len(dataset.schema.target.labels)
        if len(nodes) * n_classes > _MOST_PROBABILITIES:
            raise BranchwiseError(
                f"{len(nodes):,} nodes with {n_classes:,} classes each are more than the limit of"
                f" {_MOST_PROBABILITIES:,} probabilities. Set max_depth or min_samples_leaf."
            )
        value = np.zeros((len(nodes), n_classes))
        row_weights = np.empty(0) if dataset.weights is None else dataset.weights
        _weigh_classes(nodes, members, dataset.target, row_weights, value)
        value /= value.sum(axis=1, keepdims=True)
        if criterion == "entropy":
            impurity = 0.0 - (value * np.log2(np.where(value > 0, value, 1.0))).sum(axis=1)
        else:
            impurity = np.einsum("ij,ij->i", value, 1 - value)
    else:
        value, impurity = nodes["value"][:, None].copy(), nodes["risk"] / weight
    if is_monotonic:
        bounded = value[:, -1].clip(nodes["lowest"], nodes["highest"])
        moved = bounded != value[:, -1]
        value[moved, 0] = 1 - bounded[moved]
        value[moved, -1] = bounded[moved]
    n_children = np.where(nodes["left"] == NONE, 0, 2)
    n_rows = (nodes["end"] - nodes["start"]).astype(np.int64)
    return Tree(n_children, _splits(nodes, members, dataset), n_rows, weight, impurity, value)


def _splits(nodes: Array, members: Indices, dataset: Dataset) -> Splits:
    inner = np.flatnonzero(nodes["left"] != NONE)
    columns, lefts = nodes["column"][inner], nodes["left"][inner]
    below = dataset.matrix.cells(nodes["below"][inner], columns)
    above = dataset.matrix.cells(nodes["above"][inner], columns)
    cuts, is_strict = cuts_between(below, above)
    is_nominal = dataset.is_nominal[columns]
    has_cut = ~is_nominal & ~np.isnan(above)
    for index in dataset.whole_columns:
        here = has_cut & (columns == index)
        cuts[here] = whole_cuts_between(dataset.schema.columns[index], below[here], above[here])
    heavier = nodes["weight"][lefts + 1] > nodes["weight"][lefts]
    missing_side = nodes["missing_side"][inner]

    n_points = np.zeros(len(nodes), np.int64)
    n_points[inner] = has_cut
    codes, sides = np.empty(0), np.empty(0, np.int64)
    if is_nominal.any():
        nominal = inner[is_nominal]
        codes, sides, n_points[nominal] = _levels_by_side(nodes, nominal, members, dataset)
    start = starts_of(n_points)
    points, point_branch = np.empty(start[-1]), np.zeros(start[-1], np.int64)
    points[start[inner[has_cut]]] = cuts[has_cut]

    def by_node(at_inner: Array, dtype: type, at_leaves: int = 0) -> Array:
        spread: Array = np.full(len(nodes), at_leaves, dtype)
        spread[inner] = at_inner
        return spread

    splits = Splits(
        by_node(columns, np.int64, LEAF),
        by_node(is_nominal, bool),
        by_node(is_strict & has_cut, bool),
        by_node(np.where(is_nominal, heavier, has_cut), np.int64),
        by_node(np.where(missing_side == NONE, heavier, missing_side), np.int64),
        start,
        points,
        point_branch,
    )
    if len(codes):
        is_level = splits.is_nominal.repeat(n_points)
        points[is_level], point_branch[is_level] = codes, sides
    return splits


def _levels_by_side(
    nodes: Array, nominal: Ints, members: Indices, dataset: Dataset
) -> tuple[Floats, Ints, Ints]:
    """Return the codes met at each given node, in order; their sides; and each node's count."""
    n_levels = dataset.most_levels
    sizes = nodes["end"][nominal] - nodes["start"][nominal]
    found = np.empty(np.minimum(sizes, n_levels).sum() + 1, np.int64)
    last_met_at = np.full(n_levels, NONE)
    n_found = _find_levels(nodes, nominal, members, dataset.matrix, last_met_at, found)
    found = np.sort(found[:n_found])
    return (found & 0xFFFFFFFF) // 2 * 1.0, found & 1, np.bincount(found >> 32)


@kernel
def _find_levels(
    nodes: Array, nominal: Ints, members: Indices, matrix: Matrix, last_met_at: Ints, found: Ints
) -> int:
    """Pack each (index in `nominal`, code, side) that occurs into `found`. Return how many."""
    n_found = 0
    for index in range(len(nominal)):
        node = nodes[nominal[index]]
        middle = nodes[node["left"]]["end"]
        for position in range(node["start"], node["end"]):
            value = value_at(matrix, signed(members[position]), signed(node["column"]))
            if value == value:
                code = np.uint32(value)
                found[unsigned(n_found)] = index << 32 | signed(code) << 1 | (position >= middle)
                n_found += last_met_at[code] != index
                last_met_at[code] = index
    return n_found


@kernel
def _weigh_classes(
    nodes: Array, members: Indices, classes: Indices, row_weights: Floats, totals: Floats
) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node["left"] == NONE:
            for row in members[node["start"] : node["end"]]:
                totals[index, classes[row]] += row_weights[row] if len(row_weights) else 1.0
        else:
            for class_ in range(totals.shape[1]):
                totals[index, class_] = (
                    totals[node["left"], class_] + totals[node["left"] + 1, class_]
                )
