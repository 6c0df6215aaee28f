"""The best split on one column of one node, wherever its cells came from."""

from typing import NamedTuple

from branchwise.growth.criteria import Criterion, Cuts, most_levels_to_enumerate, sweep
from branchwise.growth.levels import arrange_levels, count_orderings, find_levels
from branchwise.growth.state import (
    MISSING_RANK,
    NONE,
    POSITION_BITS,
    RANK_SHIFT,
    Limits,
    Record,
    Rows,
    Scratch,
    copy,
    rounded,
)
from branchwise.runtime.arrays import Bytes, Ints
from branchwise.runtime.compiling import inlined

# A lighter side is lost in the rounding of its node's sums.
_LEAST_WEIGHT_SHARE = 1e-12


class Candidate(NamedTuple):
    column: int
    cells: Ints  # In order of rank, with at least two ranks.
    is_categorical: bool
    is_merged: bool  # Whether some of the cells are of merged rows.


@inlined
def search_column(
    criterion: Criterion,
    rows: Rows,
    limits: Limits,
    scratch: Scratch,
    node: Record,
    candidate: Candidate,
    best: Record,
    level_side: Bytes,
) -> None:
    """Replace `best` if the column has a better split. Ties keep the earlier and the lower cut."""
    cells, levels = candidate.cells, scratch.levels
    n_cells = n_known = len(cells)
    while cells[n_known - 1] >> RANK_SHIFT == MISSING_RANK:
        n_known -= 1
    n_missing = n_cells - n_known
    n_levels, is_enumerated, n_orderings = 0, False, 2 if n_missing else 1
    handicap = 0.0
    if candidate.is_categorical:
        n_levels = find_levels(cells, levels.start)
        is_enumerated = n_levels <= most_levels_to_enumerate(criterion, node)
        n_orderings = count_orderings(levels, n_levels, is_enumerated, node)
        if limits.is_handicapped[candidate.column]:
            handicap = rounded(_chance_gain(node, n_levels), node["risk"])
    gain_to_beat = best["merit"] + handicap if best["merit"] >= 0 else -1.0
    if gain_to_beat >= rounded(node["risk"], node["risk"]):
        return
    is_weighted = rows.is_weighted or candidate.is_merged

    for ordering in range(n_orderings):
        arranged, first = scratch.cells[:n_cells], 0
        if candidate.is_categorical:
            if not arrange_levels(
                rows, node, cells, levels, n_levels, is_enumerated, ordering, arranged
            ):
                continue
        elif ordering == 0:  # Missing values go right, perhaps alone.
            arranged = cells
        else:
            copy(cells[n_known:], arranged)
            copy(cells[:n_known], arranged[n_missing:])
            first = n_missing
        least_left = least_right = limits.min_leaf_rows
        if is_weighted or limits.min_leaf_weight > 0:
            least_left, least_right = _fewest_cells(rows, limits, node, arranged)
        first, stop = max(first, least_left - 1), n_cells - least_right
        if first >= stop:
            continue
        direction = limits.direction[candidate.column]
        cuts = Cuts(arranged, first, stop, is_weighted, direction, gain_to_beat)
        gain, last_left = sweep(criterion, rows, node, cuts)
        if last_left == NONE:
            continue
        gain_to_beat = best["gain"] = gain
        best["merit"], best["column"] = max(gain - handicap, 0.0), candidate.column
        best["last_left"], best["first_right"] = arranged[last_left], arranged[last_left + 1]
        best["missing_side"] = 1 - ordering if n_missing else NONE
        if candidate.is_categorical:
            filled = 0
            for level in levels.order[:n_levels]:
                rank, side = arranged[filled] >> RANK_SHIFT, filled > last_left
                if rank == MISSING_RANK:
                    best["missing_side"] = side
                else:
                    level_side[rank] = side
                filled += levels.start[level + 1] - levels.start[level]


@inlined
def _chance_gain(node: Record, n_levels: int) -> float:
    """Return about what a choice among so many levels gains when they are only noise.

    Each level beyond two is a degree of freedom, and explains its share of the node's risk.
    """
    n_degrees = (node["end"] - node["start"] - 1.0) * max(node["n_labels"] - 1, 1)
    return float(node["risk"] * (n_levels - 2) / n_degrees)


@inlined
def _fewest_cells(rows: Rows, limits: Limits, node: Record, cells: Ints) -> tuple[int, int]:
    """Return how many cells from each end it takes to make a leaf that is large enough."""
    least_weight = max(limits.min_leaf_weight, node["weight"] * _LEAST_WEIGHT_SHARE)
    # Merged rows are counted only when it matters. One of any weight is at least one row.
    least_count = limits.min_leaf_rows if limits.min_leaf_rows > 1 else 0
    previous = taken = 0
    for from_the_end in range(2):
        previous, taken, count, weight = taken, 0, 0.0, 0.0
        while taken < len(cells) and (count < least_count or weight < least_weight):
            position = cells[len(cells) - 1 - taken if from_the_end else taken] & POSITION_BITS
            merged = position - len(rows.row)
            count += rows.merged_count[merged] if merged >= 0 else 1.0
            weight += rows.weight[position]
            taken += 1
    return previous, taken


@inlined
def side_of(rank: int, best: Record, is_categorical: bool, level_side: Bytes) -> int:
    """Return 0 if the split sends a rank left, and 1 if right."""
    if rank == MISSING_RANK:
        return int(best["missing_side"])
    if is_categorical:
        return int(level_side[rank])
    return int(rank > best["last_left"] >> RANK_SHIFT)
