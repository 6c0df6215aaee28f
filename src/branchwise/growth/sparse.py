"""A sparse table's columns while a tree grows: only the stored cells are kept and visited.

Ranks run on from one column to the next, so that a node's cells are one sorted span. Each column
has a rank set aside for its zeros, which are swept as merged rows. It serves only splits in two,
with no surrogates and no shared rows.
"""

from typing import NamedTuple, Self

import numpy as np

from branchwise.data.matrix import SparseMatrix
from branchwise.growth.splitters import Candidate
from branchwise.growth.state import (
    MISSING_RANK,
    NONE,
    POSITION_BITS,
    RANK_SHIFT,
    ZERO_ROW,
    Record,
    Rows,
    Scratch,
    copy,
    totals_without,
)
from branchwise.growth.stores import Room, Rule, Span, mark, move_cells, select_cells
from branchwise.runtime.arrays import Array, Bools, Indices, Ints
from branchwise.runtime.compiling import inlined, signed
from branchwise.runtime.threads import Team


class SparseStore(NamedTuple):
    is_categorical: Bools
    cells: Ints
    first_cell: Ints  # (n_rows + 1,): by the position at which a node starts or ends.
    column_of_rank: Ints
    zero_rank: Ints  # (n_columns,)
    missing_rank: Ints  # (n_columns,): NONE if it has no gaps.
    may_merge: bool  # If the criterion cannot take merged rows, zeros are listed one by one.

    def cursors(self, node: Record, span: Span, places: Span) -> tuple[int, int]:
        if span.first or not span.stop:  # The span that starts the table stands for all of it.
            return 0, 0
        return self.first_cell[node["start"]], self.first_cell[node["end"]]

    def candidate_at(
        self, rows: Rows, scratch: Scratch, node: Record, span: Span, cursor: int, counts_rows: bool
    ) -> tuple[Candidate, int]:
        stored = self.cells[cursor : self.first_cell[node["end"]]]
        column = self.column_of_rank[stored[0] >> RANK_SHIFT]
        n_stored = n_negative = 0
        for cell in stored:
            if self.column_of_rank[cell >> RANK_SHIFT] != column:
                break
            n_stored += 1
            n_negative += cell >> RANK_SHIFT < self.zero_rank[column]
        cells, filled = scratch.merged_cells, n_negative
        copy(stored[:n_negative], cells)
        if n_stored < node["end"] - node["start"]:
            own, zero_rank = stored[:n_stored], self.zero_rank[column]
            if self.may_merge:
                filled += _merge_zeros(rows, scratch, node, own, zero_rank, cells[filled:])
            else:
                filled += _list_zeros(rows, node, own, zero_rank, cells[filled:])
        for cell in stored[n_negative:n_stored]:
            is_missing = cell >> RANK_SHIFT == self.missing_rank[column]
            cells[filled] = cell | MISSING_RANK << RANK_SHIFT if is_missing else cell
            filled += 1
        return Candidate(column, cells[:filled], False, self.may_merge), cursor + n_stored

    def mark_branches(self, rows: Rows, node: Record, rule: Rule) -> None:
        column, start, end = rule.split["column"], node["start"], node["end"]
        for position in range(start, end):
            mark(rows, position, self.zero_rank[column], rule)
        for cell in self.cells[self.first_cell[start] : self.first_cell[end]]:
            rank = cell >> RANK_SHIFT
            if self.column_of_rank[rank] == column:
                rank = MISSING_RANK if rank == self.missing_rank[column] else rank
                mark(rows, cell & POSITION_BITS, rank, rule)

    def partition(
        self, rows: Rows, scratch: Scratch, node: Record, children: Array, span: Span
    ) -> None:
        first, middle = self.first_cell[node["start"]], signed(children[0]["end"])
        cells = self.cells[first : self.first_cell[node["end"]]]
        n_left = move_cells(cells, cells, rows.destination, middle, scratch.cells)
        self.first_cell[middle] = first + n_left

    def blank(self, n_positions: int) -> Self:
        return self._replace(cells=np.empty_like(self.cells), first_cell=self.first_cell.copy())

    def select(self, source: Self, destination: Indices, n_kept: int, team: Team) -> None:
        spill = np.empty(len(self.cells) + 1, np.int64)
        n_cells = select_cells(source.cells[None], self.cells[None], destination, n_kept, spill)
        self.first_cell[n_kept] = n_cells

    def spans(self, n_threads: int) -> list[Span]:
        return [Span(0, len(self.is_categorical))]

    def room_needed(self, n_labels: int, n_positions: int) -> Room:
        longest_column = n_positions + 1 + n_labels
        return Room(max(len(self.cells) + 1, longest_column), longest_column, n_labels, 0)


@inlined
def _merge_zeros(
    rows: Rows, scratch: Scratch, node: Record, stored: Ints, zero_rank: int, cells: Ints
) -> int:
    """Make a merged row for each label of what the stored cells leave out. Return how many."""
    weight, value, by_label = totals_without(rows, node, stored, scratch.label_weight)
    n_merged, n_zeros = 0, signed(node["end"] - node["start"]) - len(stored)
    for label in range(node["n_labels"]):
        own_weight = by_label[label] if len(by_label) else weight
        if own_weight > node["weight"] * 1e-13:  # Less is what rounding left over.
            position = scratch.first_merged + n_merged
            cells[n_merged] = zero_rank << RANK_SHIFT | position
            rows.weight[position], rows.value[position] = own_weight, value
            rows.label[position], rows.row[position] = label, ZERO_ROW
            rows.merged_count[position - rows.n_real] = 0 if n_merged else n_zeros
            n_merged += 1
    return n_merged


@inlined
def _list_zeros(rows: Rows, node: Record, stored: Ints, zero_rank: int, cells: Ints) -> int:
    """Make a cell for each row that has none stored. Return how many."""
    is_zero, n_zeros = rows.destination, 0  # It is free until a split is chosen.
    is_zero[node["start"] : node["end"]] = 1
    for cell in stored:
        is_zero[cell & POSITION_BITS] = 0
    for position in range(signed(node["start"]), signed(node["end"])):
        cells[n_zeros] = zero_rank << RANK_SHIFT | position
        n_zeros += is_zero[position]
    return n_zeros


def rank_sparse(matrix: SparseMatrix, may_merge: bool) -> SparseStore:
    n_rows, n_columns = matrix.n_rows, matrix.n_columns
    stored_rows = np.repeat(np.arange(n_rows), np.diff(matrix.row_start))
    # One added zero for each column claims the rank of its zeros.
    columns = np.concatenate([matrix.columns, np.arange(n_columns)])
    values = np.concatenate([matrix.values, np.zeros(n_columns)])
    order = np.lexsort((values, columns))
    columns, values = columns[order], values[order]
    is_missing, is_added = np.isnan(values), order >= len(stored_rows)
    is_repeat = (values[1:] == values[:-1]) | (is_missing[1:] & is_missing[:-1])
    is_new = np.concatenate([[True], ~is_repeat | (columns[1:] != columns[:-1])])
    ranks = np.cumsum(is_new) - 1
    missing_rank = np.full(n_columns, NONE)
    missing_rank[columns[is_missing]] = ranks[is_missing]
    is_cell = values != 0
    cells = ranks[is_cell] << RANK_SHIFT | stored_rows[order[is_cell]]
    first_cell = np.zeros(n_rows + 1, np.int64)
    first_cell[-1] = len(cells)
    is_categorical = np.zeros(n_columns, bool)
    return SparseStore(
        is_categorical, cells, first_cell, columns[is_new], ranks[is_added], missing_rank, may_merge
    )
