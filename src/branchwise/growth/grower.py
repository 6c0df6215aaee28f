"""Growing binary trees by exact search: Python steers the threads, and `steps.grow` does the work."""

import math
from typing import Literal, NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.matrix import SparseMatrix
from branchwise.growth.assembly import assemble
from branchwise.growth.criteria import Classes, Criterion, Means
from branchwise.growth.levels import room_for_levels
from branchwise.growth.medians import Medians
from branchwise.growth.ranking import rank_dense
from branchwise.growth.sparse import rank_sparse
from branchwise.growth.state import NODE, NONE, SPLIT, Limits, Rows, Scratch
from branchwise.growth.steps import (
    ADOPT,
    COUNTS,
    DIVIDE,
    EVERY_STEP,
    SEARCH,
    Orders,
    Sapling,
    count_next_rows,
    grow,
)
from branchwise.growth.stores import Room, Span, Store
from branchwise.model.tree import Tree
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.progress import Progress
from branchwise.runtime.threads import Team

CriterionName = Literal["gini", "entropy", "squared_error", "absolute_error", "poisson"]

# A kernel returns after about this many cells, so that Ctrl-C is heard and progress shown.
_CELLS_PER_CALL = 30_000_000
# Threads share a node only if it has enough cells to repay waking them.
_LEAST_SHARED_CELLS = 100_000
# With more classes, a histogram outgrows the cache.
_MOST_CODED_CLASSES = 32
_NO_LIMIT = 2**62


class Stopping(NamedTuple):
    """When to stop, with the meanings of scikit-learn's parameters."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows_to_split: int = 2
    min_leaf_rows: int = 1
    min_leaf_weight_share: float = 0.0
    min_impurity_decrease: float = 0.0


class Grower:
    """Sorts a dataset once, then grows trees on any subsets of its rows.

    `directions` has a monotonic constraint for each column. With `n_drawn_columns`, each node looks
    at that many columns, drawn by `seed`.
    """

    def __init__(
        self,
        dataset: Dataset,
        criterion: CriterionName,
        stopping: Stopping,
        team: Team,
        directions: Array | None = None,
        n_drawn_columns: int | None = None,
        seed: int = 0,
        many_levels: int | None = None,
    ) -> None:
        self.dataset, self.criterion, self.team = dataset, criterion, team
        self._stopping, self._seed = stopping, seed
        matrix, n_columns = dataset.matrix, dataset.matrix.n_columns
        self._directions = np.zeros(n_columns, np.int8) if directions is None else directions
        n_levels = np.array([len(column.labels) for column in dataset.schema.columns])
        self._is_handicapped = n_levels > (_NO_LIMIT if many_levels is None else many_levels)
        self._n_drawn = n_drawn_columns or n_columns
        self._n_classes = len(dataset.schema.target.labels)
        self._is_two_class_gini = criterion == "gini" and self._n_classes <= 2
        self._n_labels = 1 if self._is_two_class_gini else max(self._n_classes, 1)
        self._sorted: Store
        may_merge = criterion != "absolute_error"
        if isinstance(matrix, SparseMatrix):
            self._sorted = rank_sparse(matrix, may_merge)
        else:
            may_code = may_merge and self._n_labels <= _MOST_CODED_CLASSES
            self._sorted = rank_dense(matrix, dataset.is_nominal, may_code, team)
        self._working: Store | None = None
        room = self._sorted.room_needed(self._n_labels)
        n_merged = room.merged_rows + 16  # Keeps threads off each other's cache lines.
        self._rows = self._room_for_rows(n_merged * team.n_threads)
        self._criteria = self._make_criteria()
        self._scratches = [
            self._room_for_thread(matrix.n_rows + member * n_merged, room)
            for member in range(team.n_threads)
        ]

    def grow(self, members: Ints, progress: Progress, is_last: bool = False) -> Tree:
        """Return the tree of the given rows, which must ascend and have positive weights.

        The last tree may overwrite the sorted columns, which saves a copy of them.
        """
        dataset, rows = self.dataset, self._rows
        if self.criterion == "absolute_error":
            members = members[dataset.target[members].argsort(kind="stable")]
        rows.row[: len(members)] = members
        store = self._sorted
        if not is_last:
            store = self._working = self._working or self._sorted.blank()
        if not is_last or len(members) < len(rows.row) or self.criterion == "absolute_error":
            rows.destination[:] = len(members)
            rows.destination[members] = np.arange(len(members), dtype=np.uint32)
            store.select(self._sorted, rows.destination, len(members), self.team)
        limits = self._limits(dataset.total_weight(members))
        growth = _Growth(store, rows, limits, self._criteria, self._scratches, self.team, progress)
        nodes = growth.run(len(members))
        if is_last:
            del growth, store, self._sorted
        return assemble(nodes, rows.row, dataset, self.criterion, bool(self._directions.any()))

    def _limits(self, total_weight: float) -> Limits:
        stopping, risk_share = self._stopping, 0.5 if self._is_two_class_gini else 1.0
        return Limits(
            _NO_LIMIT if stopping.max_depth is None else min(stopping.max_depth, _NO_LIMIT),
            min(stopping.max_leaves or 0, _NO_LIMIT),
            min(max(stopping.min_rows_to_split, 2 * stopping.min_leaf_rows), _NO_LIMIT),
            min(stopping.min_leaf_rows, _NO_LIMIT),
            stopping.min_leaf_weight_share * total_weight,
            stopping.min_impurity_decrease * total_weight * risk_share,
            self._n_drawn,
            self._seed,
            self._is_handicapped,
            self._directions,
        )

    def _room_for_rows(self, n_merged: int) -> Rows:
        n_rows = self.dataset.matrix.n_rows
        return Rows(
            row=np.empty(n_rows, np.uint32),
            destination=np.empty(n_rows, np.uint32),
            weight=np.empty(n_rows + n_merged),
            value=np.empty(n_rows + n_merged),
            label=np.empty(n_rows + n_merged, np.uint32),
            label_weight=np.empty(n_rows if self._n_labels > 1 else 0),
            merged_count=np.empty(n_merged),
            is_weighted=self.dataset.weights is not None,
        )

    def _room_for_thread(self, first_merged: int, room: Room) -> Scratch:
        matrix = self.dataset.matrix
        n_levels = self.dataset.most_levels + 1
        return Scratch(
            best=np.empty(4, SPLIT),
            level_side=np.empty((2, n_levels), np.uint8),
            cells=np.empty(room.cells, np.int64),
            merged_cells=np.empty(room.merged_cells, np.int64),
            first_merged=first_merged,
            histogram=np.empty(room.histogram),
            draw=np.empty(matrix.n_columns, np.int64),
            levels=room_for_levels(n_levels, self._n_labels),
        )

    def _make_criteria(self) -> list[Criterion]:
        """Return one criterion for each thread."""
        dataset, members = self.dataset, range(self.team.n_threads)
        n_rows, n_classes = dataset.matrix.n_rows, self._n_classes
        weights = np.empty(0) if dataset.weights is None else dataset.weights
        if self.criterion == "absolute_error":
            distances = np.empty(n_rows)
            return [
                Medians(
                    dataset.target,
                    weights,
                    distances,
                    np.empty((n_rows + 2, 2), np.uint32),
                    np.empty((2, n_rows)),
                    np.empty((2, n_rows)),
                )
                for _ in members
            ]
        if not n_classes or self._is_two_class_gini:
            target = np.asarray(dataset.target, np.float64)
            return [Means(target, weights, self.criterion == "poisson") for _ in members]
        n_log_n, is_entropy = np.empty(0), self.criterion == "entropy"
        total = weights.sum() if len(weights) else n_rows
        if is_entropy and total <= 4 * n_rows + 10**5 and (weights == weights.round()).all():
            counts = np.arange(total + 1.0)
            n_log_n = counts * np.log2(np.maximum(counts, 1))
        return [
            Classes(
                dataset.target,
                weights,
                is_entropy,
                n_log_n,
                np.empty(n_classes + 16, np.uint32)[:n_classes],
                np.empty(n_classes + 16)[:n_classes],
                np.empty(n_classes + 16)[:n_classes],
            )
            for _ in members
        ]


class _Growth(NamedTuple):
    """One tree's growth. Threads share the large nodes, then take a subtree each."""

    store: Store
    rows: Rows
    limits: Limits
    criteria: list[Criterion]
    scratches: list[Scratch]
    team: Team
    progress: Progress

    def run(self, n_rows: int) -> Array:
        """Return the nodes, with the root first."""
        limits, n_threads = self.limits, self.team.n_threads
        root = np.zeros(1, NODE)
        root["end"], root["lowest"], root["highest"] = n_rows, -np.inf, np.inf
        sapling = self._plant(root, is_waiting=False)
        if n_threads == 1:
            return self._grow_alone(0, sapling, _NO_LIMIT, reports=True).nodes

        n_columns = len(limits.direction)
        spans = self.store.spans(n_threads if limits.n_drawn_columns == n_columns else 1)
        most_alone = _LEAST_SHARED_CELLS // n_columns
        if not limits.max_leaves:
            most_alone = max(most_alone, n_rows // (3 * n_threads))
        sapling = self._split_together(sapling, spans)
        while next_rows := count_next_rows(sapling, limits):
            if next_rows > most_alone:
                sapling = self._split_together(sapling, spans)
            elif limits.max_leaves:
                sapling = self._grow_alone(0, sapling, most_alone, reports=False)
            else:
                return self._grow_subtrees(sapling)
        return sapling.nodes

    def _plant(self, root: Array, is_waiting: bool) -> Sapling:
        n_rows = int(root["end"][0] - root["start"][0])
        size = min(2 * n_rows + 1, max(n_rows // 4, 4096), 4 << min(self.limits.max_depth, 40))
        counts = np.array([(is_waiting, is_waiting, NONE)], COUNTS)
        return _with_room(Sapling(root, np.zeros(1, np.int64), np.zeros(1), counts), size)

    def _run_steps(self, member: int, sapling: Sapling, orders: Orders) -> None:
        criterion, scratch = self.criteria[member], self.scratches[member]
        grow(criterion, self.store, self.rows, self.limits, scratch, sapling, orders)

    def _grow_alone(self, member: int, sapling: Sapling, most_rows: int, reports: bool) -> Sapling:
        n_columns = len(self.limits.direction)
        budget = math.ceil(_CELLS_PER_CALL / n_columns)
        orders = Orders(EVERY_STEP, Span(0, n_columns), False, most_rows, budget)
        while True:
            self._run_steps(member, sapling, orders)
            if self.team.is_stopping or not 0 < count_next_rows(sapling, self.limits) <= most_rows:
                return sapling
            if reports:
                self._report(sapling, _waiting(sapling))
            sapling = _with_room_to_split(sapling)

    def _split_together(self, sapling: Sapling, spans: list[Span]) -> Sapling:
        sapling = _with_room_to_split(sapling)

        def run(member: int, steps: int) -> None:
            if member < len(spans):
                self._run_steps(member, sapling, Orders(steps, spans[member], True, _NO_LIMIT, 1))

        run(0, DIVIDE)
        self.team.each(lambda member: run(member, SEARCH))
        leader, *others = self.scratches[: len(spans)]
        for other in others:
            for side in range(2):
                if other.best[side]["merit"] > leader.best[side]["merit"]:
                    leader.best[side] = other.best[side]
                    leader.level_side[side] = other.level_side[side]
        run(0, ADOPT)
        return sapling

    def _grow_subtrees(self, top: Sapling) -> Array:
        waiting = _waiting(top)
        waiting = waiting[np.argsort(-top.priority[: len(waiting)], kind="stable")]
        subtrees: dict[int, Array] = {}

        def grow_subtree(member: int, node: int) -> None:
            sapling = self._plant(top.nodes[node : node + 1], is_waiting=True)
            sapling = self._grow_alone(member, sapling, _NO_LIMIT, reports=False)
            subtrees[node] = sapling.nodes[: sapling.counts[0]["n_nodes"]]
            if member == 0:
                self._report(top, np.setdiff1d(waiting, list(subtrees)))

        self.team.share(grow_subtree, waiting.tolist())
        parts = [top.nodes[: top.counts[0]["n_nodes"]]]
        offset = len(parts[0])
        for node, subtree in subtrees.items():
            subtree["left"][subtree["left"] != NONE] += offset
            parts[0][node] = subtree[0]
            parts.append(subtree)
            offset += len(subtree)
        return np.concatenate(parts)

    def _report(self, sapling: Sapling, waiting: Ints) -> None:
        nodes = sapling.nodes
        unfinished = (nodes["end"][waiting] - nodes["start"][waiting]).sum()
        self.progress.report(1 - unfinished / nodes["end"][0])


def _waiting(sapling: Sapling) -> Ints:
    return sapling.frontier[: sapling.counts[0]["n_waiting"]]


def _with_room_to_split(sapling: Sapling) -> Sapling:
    has_room = sapling.counts[0]["n_nodes"] + 2 <= len(sapling.nodes)
    return sapling if has_room else _with_room(sapling, 3 * len(sapling.nodes))


def _with_room(sapling: Sapling, n_nodes: int) -> Sapling:
    roomier = Sapling(
        np.empty(n_nodes, NODE), np.empty(n_nodes, np.int64), np.empty(n_nodes), sapling.counts
    )
    roomier.nodes[: len(sapling.nodes)] = sapling.nodes
    n_waiting = sapling.counts[0]["n_waiting"]
    roomier.frontier[:n_waiting] = sapling.frontier[:n_waiting]
    roomier.priority[:n_waiting] = sapling.priority[:n_waiting]
    return roomier
