"""The compiled loop that grows a tree, one split at a time.

A split has three steps. Only the middle one visits every column, so threads can share a large node
by each running that step on its own span of columns.
"""

from typing import NamedTuple

import numpy as np

from branchwise.growth.criteria import Criterion, summarise
from branchwise.growth.search import search_column
from branchwise.growth.state import NONE, RANK_SHIFT, Limits, Record, Rows, Scratch, copy, rounded
from branchwise.growth.stores import Span, Store, candidate_at, cursors, mark_sides, partition
from branchwise.runtime.arrays import Array, Floats, Ints
from branchwise.runtime.compiling import inlined, kernel, signed, subroutine, unsigned

DIVIDE = 1  # Take the next node off the frontier, and make its children.
SEARCH = 2  # Partition the columns, and find each child's best split.
ADOPT = 4  # Give the children those splits, and put them on the frontier.
EVERY_STEP = DIVIDE | SEARCH | ADOPT

COUNTS = np.dtype(
    [("n_nodes", np.int64), ("n_waiting", np.int64), ("parent", np.int64)], align=True
)


class Sapling(NamedTuple):
    """Nodes grown so far. The frontier is a heap of those with a split that is not yet made."""

    nodes: Array
    frontier: Ints
    priority: Floats  # Beside the frontier.
    counts: Array  # One COUNTS record.


class Orders(NamedTuple):
    """What one call of `grow` is to do."""

    steps: int
    span: Span
    largest_first: bool
    most_rows: int  # Return before dividing a node with more rows than this,
    budget: int  # or after dividing this many rows in all.


@kernel
def grow(
    criterion: Criterion,
    store: Store,
    rows: Rows,
    limits: Limits,
    scratch: Scratch,
    sapling: Sapling,
    orders: Orders,
) -> None:
    """Run the ordered steps: once, or, if they are all three, until an order or the room ends it.

    A sapling with no nodes starts with the root, whose span must be set in `nodes[0]`.
    """
    nodes, counts, budget = sapling.nodes, sapling.counts[0], orders.budget
    while True:
        if orders.steps & DIVIDE:
            if counts["n_nodes"] == 0:
                counts["n_nodes"], counts["parent"] = 1, NONE
            else:
                next_rows = count_next_rows(sapling, limits)
                is_full = counts["n_nodes"] + 2 > len(nodes)
                if is_full or budget <= 0 or not 0 < next_rows <= orders.most_rows:
                    return
                budget -= next_rows
                _divide(rows, sapling, scratch.cells)
            _open_newest(criterion, rows, limits, sapling)
        newest = nodes[max(counts["n_nodes"] - 2, 0) : counts["n_nodes"]]
        if orders.steps & SEARCH and (newest[0]["is_open"] or newest[-1]["is_open"]):
            if counts["parent"] != NONE:
                middle = signed(newest[0]["end"])
                partition(store, rows, nodes[counts["parent"]], middle, orders.span, scratch.cells)
            for side in range(len(newest)):
                if newest[side]["is_open"]:
                    _search(
                        criterion, store, rows, limits, scratch, newest[side], side, orders.span
                    )
        if orders.steps & ADOPT:
            for side in range(len(newest)):
                node, best = newest[side], scratch.best[side]
                # The slack keeps a gain that equals the limit, but for its rounding.
                least_gain = limits.min_gain - node["risk"] * 1e-10
                if node["is_open"] and best["merit"] >= 0 and best["gain"] >= least_gain:
                    _adopt(store, rows, node, best, scratch.level_side[side])
                    size = float(node["end"] - node["start"])
                    # Smallest first is depth first, which works on rows that are in the cache.
                    priority = size if orders.largest_first else -size
                    index = counts["n_nodes"] - len(newest) + side
                    _push(sapling, index, best["merit"] if limits.max_leaves else priority)
        if orders.steps != EVERY_STEP:
            return


@inlined
def count_next_rows(sapling: Sapling, limits: Limits) -> int:
    """Return the rows of the node that is next to be divided; 0 if the tree is finished."""
    counts = sapling.counts[0]
    if counts["n_waiting"] == 0 or 0 < 2 * limits.max_leaves - 1 <= counts["n_nodes"]:
        return 0
    node = sapling.nodes[sapling.frontier[0]]
    return signed(node["end"] - node["start"])


@subroutine
def _divide(rows: Rows, sapling: Sapling, spill: Ints) -> None:
    counts = sapling.counts[0]
    counts["parent"] = _pop(sapling)
    node = sapling.nodes[counts["parent"]]
    start, end = signed(node["start"]), signed(node["end"])
    members, destinations = rows.row[start:end], rows.destination[start:end]
    middle = end
    for index in range(len(destinations)):
        middle -= destinations[index]
    n_left = n_right = 0
    for index in range(len(members)):
        side = signed(destinations[index])
        members[unsigned(n_left)] = spill[unsigned(n_right)] = members[index]
        destinations[index] = start + n_left + side * (middle + n_right - start - n_left)
        n_left, n_right = n_left + 1 - side, n_right + side
    copy(spill[:n_right], members[n_left:])
    node["left"] = counts["n_nodes"]
    counts["n_nodes"] += 2
    for side in range(2):
        child = sapling.nodes[node["left"] + side]
        child["start"], child["end"] = (middle, end) if side else (start, middle)
        child["depth"] = node["depth"] + 1
        child["lowest"], child["highest"] = node["lowest"], node["highest"]


@inlined
def _open_newest(criterion: Criterion, rows: Rows, limits: Limits, sapling: Sapling) -> None:
    counts = sapling.counts[0]
    newest = sapling.nodes[max(counts["n_nodes"] - 2, 0) : counts["n_nodes"]]
    for side in range(len(newest)):
        node = newest[side]
        summarise(criterion, rows, node)
        node["left"] = NONE
        node["is_open"] = (
            node["risk"] > 0
            and node["depth"] < limits.max_depth
            and node["end"] - node["start"] >= limits.min_rows_to_split
            and node["weight"] >= 2 * limits.min_leaf_weight
        )
    if counts["parent"] != NONE:
        direction = limits.direction[sapling.nodes[counts["parent"]]["column"]]
        if direction:  # Neither child's descendants may cross the value halfway between them.
            halfway = (newest[0]["value"] + newest[1]["value"]) / 2
            newest[1 if direction < 0 else 0]["highest"] = halfway
            newest[0 if direction < 0 else 1]["lowest"] = halfway


@inlined
def _search(
    criterion: Criterion,
    store: Store,
    rows: Rows,
    limits: Limits,
    scratch: Scratch,
    node: Record,
    side: int,
    span: Span,
) -> None:
    best, level_side, draw = scratch.best[side], scratch.level_side[side], scratch.draw
    best["merit"] = -1.0
    perfect = rounded(node["risk"], node["risk"])
    is_drawn = limits.n_drawn_columns < len(draw)
    if is_drawn:
        _shuffle(draw, limits.seed, node)
    # If no drawn column can split the node, draw as many again.
    n_tried, n_drawn = 0, limits.n_drawn_columns
    while n_tried < len(draw) and best["merit"] < 0:
        cursor, stop = cursors(store, node, span)
        while cursor < stop and best["merit"] < perfect:
            counts_rows = limits.min_leaf_rows > 1
            candidate, cursor = candidate_at(store, rows, scratch, node, span, cursor, counts_rows)
            varies = candidate.cells[0] >> RANK_SHIFT != candidate.cells[-1] >> RANK_SHIFT
            if varies and (not is_drawn or n_tried <= draw[candidate.column] < n_drawn):
                search_column(criterion, rows, limits, scratch, node, candidate, best, level_side)
        n_tried, n_drawn = n_drawn, 2 * n_drawn


@subroutine
def _shuffle(draw: Ints, seed: int, node: Record) -> None:
    """Fill `draw` with a permutation that depends only on the seed and the node's span."""
    state = seed ^ (signed(node["start"]) << 32 | signed(node["end"]))
    for index in range(len(draw)):
        for _ in range(2):
            state = (state ^ state >> 29) * 0x2545F4914F6CDD1D + 0x632BE59BD9B4E019
        other = (state >> 32 & 0xFFFFFFFF) * (index + 1) >> 32
        draw[index] = draw[other]
        draw[other] = index


@inlined
def _adopt(store: Store, rows: Rows, node: Record, best: Record, level_side: Array) -> None:
    node["column"], node["missing_side"] = best["column"], best["missing_side"]
    mark_sides(store, rows, node, best, level_side)


@subroutine
def _push(sapling: Sapling, node: int, priority: float) -> None:
    counts = sapling.counts[0]
    place = counts["n_waiting"]
    counts["n_waiting"] += 1
    sapling.frontier[place], sapling.priority[place] = node, priority
    while place and _swap_if_sooner(sapling, place, (place - 1) // 2):
        place = (place - 1) // 2


@inlined
def _pop(sapling: Sapling) -> int:
    counts, frontier, priority = sapling.counts[0], sapling.frontier, sapling.priority
    counts["n_waiting"] -= 1
    node, n_waiting = frontier[0], counts["n_waiting"]
    frontier[0], priority[0] = frontier[n_waiting], priority[n_waiting]
    child = 1
    while child < n_waiting:
        child += child + 1 < n_waiting and _is_sooner(sapling, child + 1, child)
        if not _swap_if_sooner(sapling, child, (child - 1) // 2):
            break
        child = 2 * child + 1
    return int(node)


@inlined
def _is_sooner(sapling: Sapling, a: int, b: int) -> bool:
    priority, frontier = sapling.priority, sapling.frontier
    return bool(
        priority[a] > priority[b] if priority[a] != priority[b] else frontier[a] < frontier[b]
    )


@inlined
def _swap_if_sooner(sapling: Sapling, a: int, b: int) -> bool:
    if not _is_sooner(sapling, a, b):
        return False
    sapling.frontier[a], sapling.frontier[b] = sapling.frontier[b], sapling.frontier[a]
    sapling.priority[a], sapling.priority[b] = sapling.priority[b], sapling.priority[a]
    return True
