"""A dataset as the exact search sees it: orderings of the rows, and a loss."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.matrix import DenseMatrix
from branchwise.growth.optimal.lanes import N_LANES
from branchwise.growth.optimal.scorers import ManyClasses, Scorer, Squares, TwoClasses
from branchwise.growth.optimal.state import Rules
from branchwise.growth.ranking import sorted_cells
from branchwise.growth.state import MISSING_RANK, POSITION_BITS, RANK_SHIFT
from branchwise.model.tree import starts_of
from branchwise.runtime.arrays import Array, Bools, Floats, Indices, Ints
from branchwise.runtime.threads import Team

# Every subset of so many levels is tried, counting gaps as one. More are put in one order.
MOST_LEVELS = 12
# As a share of one leaf's loss.
TOLERANCE = 1e-12
_ROUNDING = 1e-15  # As a share of a sum.


class Ordering(NamedTuple):
    """One column of the search. A number with gaps has two: one for each side they can take."""

    column: int
    ranks: Indices  # By row, from 0 without a break.
    n_ranks: int
    is_nominal: bool


class Split(NamedTuple):
    ordering: int
    cut: int  # The last rank to go left, or a bit for each that does.
    is_subset: bool


class Problem:
    """Its rows are the dataset's members, numbered from 0.

    `penalty` is for a unit of weight. `error_costs` is what a wrong answer costs, by true class.
    """

    def __init__(
        self, dataset: Dataset, is_usable: Bools, penalty: float, error_costs: Floats | None
    ) -> None:
        members = dataset.members
        self.dataset, self.rows = dataset, np.arange(len(members), dtype=np.uint32)
        self.weights = np.array(dataset.weights_of(members), np.float64)
        self.total_weight = float(self.weights.sum())
        if error_costs is not None:
            self.weights *= error_costs[dataset.target[members]]
        self.target: Array
        if dataset.schema.is_classification:
            classes, self.target = np.unique(dataset.target[members], return_inverse=True)
            self.n_classes, self._unit, reach = len(classes), 1.0, self.weights
        else:
            self.n_classes = 0
            self.target, self._unit = _standardised(dataset.target[members])
            farthest = np.maximum(self.target - self.target.min(), self.target.max() - self.target)
            reach = self.weights * farthest**2
        # The columns of which only some subsets are tried.
        self.crowded: list[int] = []
        array, columns = dataset.matrix.array(), np.flatnonzero(is_usable)
        matrix = DenseMatrix.of(array if len(members) == len(array) else array[members])
        self.orderings = [
            ordering
            for column, cells in zip(columns, sorted_cells(matrix, columns, Team(1)), strict=True)
            for ordering in self._orderings(int(column), cells)
        ]
        loss = self.leaf_loss(self.rows)
        # Any penalty above a leaf's loss gives the same tree, and this one loses no digits.
        cost = min(penalty * self.total_weight / self._unit / self._unit, 2 * loss)
        is_nominal = np.array([ordering.is_nominal for ordering in self.orderings], bool)
        is_coarse = sum(each.n_ranks for each in self.orderings) <= 4 * len(self.orderings)
        keys = np.random.default_rng(0).integers(-(2**63), 2**63, len(members))
        self.rules = Rules(is_nominal, reach, keys, is_coarse, float(cost), TOLERANCE * loss)
        # The search may take two costs for equal that differ by this much.
        self.margin = 8 * self.rules.tolerance + _ROUNDING * float(reach.sum())
        self._by_row = self._scorer_columns()

    def _orderings(self, column: int, cells: Ints) -> Iterator[Ordering]:
        in_order = cells >> RANK_SHIFT
        n_known = int(in_order.searchsorted(MISSING_RANK))
        in_order[n_known:] = in_order[n_known - 1] + 1 if n_known else 0
        ranks, n_ranks = np.empty_like(cells), int(in_order[-1]) + 1
        ranks[cells & POSITION_BITS] = in_order
        counts, is_nominal = np.bincount(ranks), bool(self.dataset.is_nominal[column])
        if n_ranks < 2:
            return
        orders = [np.arange(n_ranks)]
        if is_nominal and n_ranks > MOST_LEVELS:
            self.crowded.append(column)
            orders, is_nominal = [self._level_scores(ranks).argsort(kind="stable")], False
        elif is_nominal:
            orders = [counts.argsort(kind="stable")]
        elif n_known < len(cells) and n_ranks > 2:
            orders.append(np.roll(orders[0], 1))
        for order in orders:
            # The last rank costs nothing, so the commoner end goes there.
            place = np.empty(n_ranks, np.uint32)
            step = -1 if counts[order[0]] > counts[order[-1]] else 1
            place[order[::step]] = np.arange(n_ranks)
            yield Ordering(column, place[ranks], n_ranks, is_nominal and n_ranks > 2)

    def _level_scores(self, levels: Ints) -> Floats:
        """Return each level's mean, or its class shares along their first principal axis."""
        weight = np.bincount(levels, self.weights)
        if not self.n_classes:
            return np.asarray(np.bincount(levels, self.weights * self.target) / weight)
        places, size = levels * self.n_classes + self.target, len(weight) * self.n_classes
        shares = np.bincount(places, self.weights, size).reshape(len(weight), -1) / weight[:, None]
        shares -= np.average(shares, axis=0, weights=weight)
        return np.asarray(shares @ np.linalg.eigh((shares.T * weight) @ shares)[1][:, -1])

    def _scorer_columns(self) -> tuple[Array, Array]:
        if not self.n_classes:
            return self.weights, self.target
        # The narrower the numbers, the more lanes fit in a register.
        fitting = [t for t in (np.int16, np.int32) if self.weights.sum() <= np.iinfo(t).max]
        is_whole = fitting and (self.weights == self.weights.round()).all()
        weights: Array = self.weights.astype(fitting[0]) if is_whole else self.weights
        if self.n_classes <= 2:
            return np.where(self.target, weights, -weights), self.target
        return weights, (2 * self.target).astype(np.uint32)

    def make_scorer(self) -> Scorer:
        """Return a scorer for one thread."""
        weights, target = self._by_row

        def room(*shape: int) -> Array:
            # A vector that straddles two cache lines is slow to store.
            size = int(np.prod(shape)) * N_LANES
            flat = np.zeros(size + 64, weights.dtype)
            return flat[-flat.ctypes.data % 64 // flat.itemsize :][:size].reshape(*shape, N_LANES)

        if not self.n_classes:
            return Squares(room(4), weights, target, room(MOST_LEVELS), room(MOST_LEVELS))
        if self.n_classes <= 2:
            return TwoClasses(room(4), weights)
        present, n_slots = np.empty(self.n_classes + 1, np.int64), 2 * self.n_classes
        tallies = room(MOST_LEVELS, n_slots)
        return ManyClasses(room(4), weights, target, present, room(n_slots), tallies)

    def cells(self, rows: Indices) -> tuple[Indices, Ints, Ints]:
        """Return some rows, their cells but for each last rank, and where each ordering starts."""
        columns = []
        for ordering in self.orderings:
            ranks = ordering.ranks[rows].astype(np.int64)
            columns.append(np.sort((ranks << RANK_SHIFT | rows)[ranks < ordering.n_ranks - 1]))
        starts = starts_of(np.array(list(map(len, columns)), np.int64))
        return rows, np.concatenate([np.empty(0, np.int64), *columns]), starts

    def split(self, ordering: int, cut: int) -> Split:
        return Split(ordering, cut, self.orderings[ordering].is_nominal)

    def goes_left(self, split: Split, rows: Indices) -> Bools:
        ordering = self.orderings[split.ordering]
        ranks = ordering.ranks.take(rows)
        if not split.is_subset:
            return np.less_equal(ranks, split.cut)
        packed = np.frombuffer(split.cut.to_bytes(ordering.n_ranks // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").view(bool).take(ranks)

    def divide(self, split: Split, rows: Indices) -> tuple[Indices, Indices]:
        is_left = self.goes_left(split, rows)
        return rows.compress(is_left), rows.compress(~is_left)

    def split_between(self, column: int, first: Indices, second: Indices) -> tuple[Split, bool]:
        """Return the split on a dataset's column that parts some rows, and if `first` go left."""
        for index, ordering in enumerate(self.orderings):
            if ordering.column != column:
                continue
            ranks, others = ordering.ranks[first], ordering.ranks[second]
            if self.dataset.is_nominal[column]:
                return Split(index, sum(1 << r for r in np.unique(ranks).tolist()), True), True
            if ranks.max() < others.min() or others.max() < ranks.min():
                cut = int(min(ranks.max(), others.max()))
                return Split(index, cut, False), bool(ranks[0] <= cut)
        raise AssertionError("No split parts these rows.")

    def answer(self, rows: Indices) -> float:
        """Return the commonest class or the mean."""
        target, weights = self.target.take(rows), self.weights.take(rows)
        if self.n_classes:
            return int(np.bincount(target, weights).argmax())
        return float(target[0] + (weights * (target - target[0])).sum() / weights.sum())

    def losses(self, rows: Indices, answers: Array | float) -> Floats:
        errors = self.target.take(rows) - answers
        return np.asarray(self.weights.take(rows) * (errors != 0 if self.n_classes else errors**2))

    def leaf_loss(self, rows: Indices) -> float:
        return float(self.losses(rows, self.answer(rows)).sum()) if len(rows) else 0.0

    def leaf_cost(self, rows: Indices) -> float:
        return self.leaf_loss(rows) + self.rules.penalty

    def least_cost(self, n_leaves: int) -> float:
        """Return a cost that no tree can beat: like rows share a leaf, and a leaf has one class."""
        kinds = self._row_kinds()
        if self.n_classes:
            pairs, pair = np.unique(kinds * self.n_classes + self.target, return_inverse=True)
            weight, most = np.bincount(pair, self.weights), np.zeros(kinds.max() + 1)
            np.maximum.at(most, pairs // self.n_classes, weight)
            by_class = np.sort(np.bincount(self.target, self.weights))
            loss = max(weight.sum() - most.sum(), by_class[:-n_leaves].sum())
        else:
            means = np.bincount(kinds, self.weights * self.target)
            loss = self.losses(self.rows, (means / np.bincount(kinds, self.weights))[kinds]).sum()
        return min(self.leaf_cost(self.rows), float(loss) + 2 * self.rules.penalty)

    def _row_kinds(self) -> Ints:
        """Number the rows so that those that no split can part share a number."""
        kinds, n_kinds = np.zeros(len(self.rows), np.int64), 1
        for ordering in self.orderings:
            if n_kinds * ordering.n_ranks >= 2**63:
                kinds = np.unique(kinds, return_inverse=True)[1]
                if (n_kinds := int(kinds.max()) + 1) == len(kinds):
                    return kinds
            kinds, n_kinds = kinds * ordering.n_ranks + ordering.ranks, n_kinds * ordering.n_ranks
        return np.unique(kinds, return_inverse=True)[1]

    def per_weight(self, cost: float) -> float:
        """Return a cost in the target's units, for a unit of weight."""
        return cost / self.total_weight * self._unit * self._unit


def _standardised(target: Floats) -> tuple[Floats, float]:
    """Return numbers near 0 and no larger than about 1, and their unit, which is a power of two."""
    centred = target - np.sort(target)[len(target) // 2]
    unit = float(np.ldexp(1.0, np.frexp(abs(centred).max())[1] - 1))
    return centred / unit, unit
