"""Turning grown records into a `Tree`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.growth.recipe import Recipe
from branchwise.growth.sapling import Records
from branchwise.growth.state import NONE, UNDECIDED, ZERO_ROW
from branchwise.growth.thresholds import cuts_between, last_values_below, whole_cuts_between
from branchwise.model.summaries import room_for_totals, summarised, with_class_totals
from branchwise.model.tree import (
    AS_MISSING,
    SHARED,
    Splits,
    Surrogates,
    Tests,
    Tree,
    breadth_first,
    heaviest_branches,
    starts_of,
)
from branchwise.runtime.arrays import Array, Bools, Floats, Ints, frozen
from branchwise.runtime.compiling import kernel
from branchwise.runtime.threads import Team


class Assembler(NamedTuple):
    recipe: Recipe
    searched: Dataset
    members: Ints
    restate: Callable[[Splits], Splits]  # From the searched columns to the user's.
    risk_scale: float

    def tree(
        self, held: list[Records], placed: Array | None, dataset: Dataset, team: Team
    ) -> tuple[Tree, Ints]:
        """Return the tree, and the record of each of its nodes. `held` is emptied, to free them.

        `placed` is the row at each position, if those are where the tree will send them.
        """
        nodes, grown, points = held.pop()
        first_child = nodes["first_child"].astype(np.int64)
        n_children = np.zeros(len(nodes), np.int64)
        if len(grown):
            n_children = grown["n_branches"][nodes["split"]] * (first_child != NONE).astype(
                np.int64
            )
        sources = breadth_first(first_child, n_children)
        nodes, n_children = nodes.take(sources), n_children[sources]
        is_inner, weight = n_children > 0, nodes["weight"].copy()
        own = grown.take(nodes["split"][is_inner])
        tree = Tree(
            n_children,
            _by_node(self.splits(own, points, heaviest_branches(n_children, weight)), is_inner),
            (nodes["end"] - nodes["start"]).astype(np.int64),
            weight,
            nodes["risk"] / weight,
            nodes["value"][:, None].copy(),
            self._surrogates(nodes, is_inner, grown, points),
            self._tests(own, is_inner),
            is_forced=nodes["is_forced"] & is_inner if nodes["is_forced"].any() else None,
        )
        if dataset.schema.is_classification and placed is not None:
            totals = room_for_totals(tree, dataset)
            weights = np.empty(0) if dataset.weights is None else dataset.weights
            _total_leaves(nodes, placed, frozen(dataset.target), frozen(weights), totals)
            tree = with_class_totals(tree, tree.totals_from_leaves(totals), self.recipe.impurity)
        elif dataset.schema.is_classification:
            tree = summarised(tree, dataset, self.members, team, self.recipe.impurity)
        if self.recipe.directions is not None:
            tree = bounded(tree, nodes["lowest"], nodes["highest"])
        return tree, sources

    def splits(self, grown: Array, points: Array, fallback: Ints) -> Splits:
        """Return SPLIT records as a table. `fallback` is the branch for what each never met."""
        recipe, column = self.recipe, grown["column"].astype(np.int64)
        n_points = grown["n_points"].astype(np.int64)
        start = starts_of(n_points)
        points = points.take(
            np.arange(start[-1]) + (grown["first_point"] - start[:-1]).repeat(n_points)
        )
        owner = np.arange(len(grown)).repeat(n_points)
        if (points["branch"] == UNDECIDED).any():
            points, owner = (array[points["branch"] != UNDECIDED] for array in (points, owner))
            start = starts_of(np.bincount(owner, minlength=len(grown)))
        is_nominal, is_strict = self.searched.is_nominal[column], np.zeros(len(grown), bool)
        values, cuts = (
            self._values(points["below"], column[owner]),
            np.flatnonzero(~is_nominal[owner]),
        )
        columns = column[owner[cuts]]
        above = self._values(points["above"][cuts], columns)
        below = values[cuts]
        if recipe.cuts == "drawn":
            below, above = _about(
                grown["statistic"][owner[cuts]], below, above, self.searched, columns
            )
        values[cuts], is_strict[owner[cuts]] = self._cuts(columns, below, above)
        unmet = AS_MISSING if recipe.gaps in ("surrogates", "shared") else fallback
        gaps = SHARED if recipe.gaps == "shared" else fallback
        splits = Splits(
            column,
            is_nominal,
            is_strict,
            np.where(is_nominal, unmet, grown["other_branch"]).astype(np.int64, copy=False),
            np.where(grown["missing_branch"] == UNDECIDED, gaps, grown["missing_branch"]).astype(
                np.int64
            ),
            start,
            values,
            points["branch"].astype(np.int64),
        )
        return self.restate(splits)

    def _values(self, rows: Array, columns: Ints) -> Floats:
        is_zero = rows == ZERO_ROW
        return np.where(is_zero, 0.0, self.searched.matrix.cells(rows * ~is_zero, columns))

    def _cuts(self, columns: Ints, below: Floats, above: Floats) -> tuple[Floats, Bools]:
        dataset, style = self.searched, self.recipe.cuts
        cuts, is_strict = cuts_between(
            below, above, style == "below midpoint", self.recipe.most_cuts > 1
        )
        if style == "training value":
            for index in np.unique(columns):
                here = (columns == index) & ~is_strict
                values = dataset.matrix.array()[self.members, index]
                cuts[here] = last_values_below(values, below[here], above[here])
            return cuts, is_strict
        for index in dataset.whole_columns:
            here = columns == index
            cuts[here] = whole_cuts_between(dataset.schema.columns[index], below[here], above[here])
            is_strict[here] = False
        return cuts, is_strict

    def _surrogates(
        self, nodes: Array, is_inner: Bools, grown: Array, points: Array
    ) -> Surrogates | None:
        if self.recipe.gaps != "surrogates":
            return None
        counts = nodes["n_surrogates"].astype(np.int64) * is_inner
        start, improvement = starts_of(counts), np.zeros(len(nodes))
        own = grown.take(np.arange(start[-1]) + (nodes["split"] + 1 - start[:-1]).repeat(counts))
        improvement[is_inner] = grown["gain"][nodes["split"][is_inner]] * self.risk_scale
        splits = self.splits(own, points, np.zeros(len(own), np.int64))
        return Surrogates(start, splits, own["statistic"].copy(), own["merit"].copy(), improvement)

    def _tests(self, own: Array, is_inner: Bools) -> Tests | None:
        if self.recipe.log_alpha is None:
            return None
        by_node = np.zeros((3, len(is_inner)))
        by_node[:, is_inner] = own["statistic"], own["n_degrees"], self.log_p(own)
        return Tests(*by_node)

    def log_p(self, grown: Array) -> Floats:
        return np.asarray(np.minimum((self.recipe.log_alpha or 0.0) - grown["merit"], 0.0))


def _about(
    drawn: Floats, below: Floats, above: Floats, dataset: Dataset, columns: Ints
) -> tuple[Floats, Floats]:
    """Narrow each gap until the value drawn in it is its midpoint."""
    with np.errstate(invalid="ignore", over="ignore"):
        reach = np.minimum(drawn - below, above - drawn)
        low, high = np.maximum(drawn - reach, below), np.minimum(drawn + reach, above)
    is_whole = np.isin(columns, dataset.whole_columns)
    low, high = np.where(is_whole, np.floor(low), low), np.where(is_whole, np.ceil(high), high)
    return np.where(low < high, low, below), np.where(low < high, high, above)


@kernel
def _total_leaves(
    nodes: Array, placed: Array, target: Array, weights: Floats, totals: Floats
) -> None:
    for index in range(len(nodes)):
        node, own = nodes[index], totals[index]
        if node["first_child"] == NONE:
            own[-1] = node["end"] - node["start"]
            for row in placed[node["start"] : node["end"]]:
                own[target[row]] += weights[row] if len(weights) else 1.0


def _by_node(splits: Splits, is_inner: Bools) -> Splits:
    """Spread the inner nodes' splits over all the nodes."""

    def spread(array: Array, at_leaves: int = 0) -> Array:
        by_node = np.full(len(is_inner), at_leaves, array.dtype)
        by_node[is_inner] = array
        return by_node

    start = starts_of(spread(np.diff(splits.start)))
    return Splits._make((spread(splits.column, -1), *map(spread, splits[1:5]), start, *splits[6:]))


def bounded(tree: Tree, lowest: Floats, highest: Floats) -> Tree:
    """Keep each value, or probability of the second class, within its monotonic bounds."""
    value = tree.value.copy()
    within = value[:, -1].clip(lowest, highest)
    moved = within != value[:, -1]
    value[moved, 0] = 1 - within[moved]
    value[moved, -1] = within[moved]
    return replace(tree, value=value)
