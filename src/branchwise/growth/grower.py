"""Growing trees by exact search: the engine's front door."""

from typing import Literal, NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.matrix import SparseMatrix
from branchwise.growth.assembly import assemble
from branchwise.growth.criteria import Classes, Criterion, Means
from branchwise.growth.levels import room_for_levels
from branchwise.growth.medians import Medians
from branchwise.growth.ranking import rank_dense
from branchwise.growth.schedule import Growth, breadth_first
from branchwise.growth.sparse import rank_sparse
from branchwise.growth.state import NO_LIMIT, SPLIT, Limits, Rows, Scratch
from branchwise.growth.stores import Room, Store
from branchwise.model.tree import Tree
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.progress import Progress
from branchwise.runtime.threads import Team

CriterionName = Literal["gini", "entropy", "squared_error", "absolute_error", "poisson"]

# With more classes, a histogram outgrows the cache.
_MOST_CODED_CLASSES = 32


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
        self._is_handicapped = n_levels > (NO_LIMIT if many_levels is None else many_levels)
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
        growth = Growth(store, rows, limits, self._criteria, self._scratches, self.team, progress)
        saplings = growth.run(len(members))
        if is_last:  # Free the memory that assembling the tree can then use.
            del growth, store, rows, self._sorted, self._working, self._scratches, self._criteria
        nodes = breadth_first(saplings)
        return assemble(
            nodes, self._rows.row, dataset, self.criterion, bool(self._directions.any())
        )

    def _limits(self, total_weight: float) -> Limits:
        stopping, risk_share = self._stopping, 0.5 if self._is_two_class_gini else 1.0
        return Limits(
            NO_LIMIT if stopping.max_depth is None else min(stopping.max_depth, NO_LIMIT),
            min(stopping.max_leaves or 0, NO_LIMIT),
            min(max(stopping.min_rows_to_split, 2 * stopping.min_leaf_rows), NO_LIMIT),
            min(stopping.min_leaf_rows, NO_LIMIT),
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
