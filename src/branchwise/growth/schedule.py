"""Steering one tree's growth: threads share the large nodes, then take a subtree each."""

import math
from typing import NamedTuple

import numpy as np

from branchwise.growth.criteria import Criterion
from branchwise.growth.state import NO_LIMIT, NODE, NONE, Limits, Rows, Scratch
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
from branchwise.growth.stores import Span, Store
from branchwise.runtime.arrays import Array, Ints
from branchwise.runtime.compiling import kernel
from branchwise.runtime.progress import Progress
from branchwise.runtime.threads import Team

# A kernel returns after about this many cells, so that Ctrl-C is heard and progress shown.
_CELLS_PER_CALL = 30_000_000
# Threads share a node only if it has enough cells to repay waking them.
_LEAST_SHARED_CELLS = 100_000
_FIRST_ROOM = 2048
_TOP = -1

Grown = dict[int, Array]
"""The top of the tree, under `_TOP`, and the subtrees that replace some of its nodes."""


class Growth(NamedTuple):
    store: Store
    rows: Rows
    limits: Limits
    criteria: list[Criterion]  # These two have one for each thread.
    scratches: list[Scratch]
    team: Team
    progress: Progress

    def run(self, n_rows: int) -> Grown:
        limits, n_threads = self.limits, self.team.n_threads
        root = np.zeros(1, NODE)
        root["end"], root["lowest"], root["highest"] = n_rows, -np.inf, np.inf
        sapling = _plant(root, is_waiting=False)
        if n_threads == 1:
            return {_TOP: _nodes(self._grow_alone(0, sapling, NO_LIMIT, reports=True))}

        n_columns = len(limits.direction)
        spans = self.store.spans(n_threads if limits.n_drawn_columns == n_columns else 1)
        most_alone = _LEAST_SHARED_CELLS // n_columns
        if not limits.max_leaves:
            most_alone = max(most_alone, n_rows // (2 * n_threads))
        sapling = self._split_together(sapling, spans)
        while next_rows := count_next_rows(sapling, limits):
            if next_rows > most_alone:
                sapling = self._split_together(sapling, spans)
            elif limits.max_leaves:
                sapling = self._grow_alone(0, sapling, most_alone, reports=False)
            else:
                return self._grow_subtrees(sapling)
        return {_TOP: _nodes(sapling)}

    def _run_steps(self, member: int, sapling: Sapling, orders: Orders) -> None:
        criterion, scratch = self.criteria[member], self.scratches[member]
        grow(criterion, self.store, self.rows, self.limits, scratch, sapling, orders)

    def _grow_alone(self, member: int, sapling: Sapling, most_rows: int, reports: bool) -> Sapling:
        n_columns = len(self.limits.direction)
        budget = math.ceil(_CELLS_PER_CALL / n_columns)
        orders = Orders(EVERY_STEP, Span(0, n_columns), False, most_rows, budget)
        while True:
            sapling = _with_room_to_split(sapling)
            self._run_steps(member, sapling, orders)
            if self.team.is_stopping or not 0 < count_next_rows(sapling, self.limits) <= most_rows:
                return sapling
            if reports:
                self._report(sapling, _waiting(sapling))

    def _split_together(self, sapling: Sapling, spans: list[Span]) -> Sapling:
        sapling = _with_room_to_split(sapling)

        def run(member: int, steps: int) -> None:
            if member < len(spans):
                self._run_steps(member, sapling, Orders(steps, spans[member], True, NO_LIMIT, 1))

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

    def _grow_subtrees(self, top: Sapling) -> Grown:
        waiting = _waiting(top)
        waiting = waiting[np.argsort(-top.priority[: len(waiting)], kind="stable")]
        grown = {_TOP: _nodes(top)}

        def grow_subtree(member: int, node: int) -> None:
            sapling = _plant(top.nodes[node : node + 1], is_waiting=True)
            grown[node] = _nodes(self._grow_alone(member, sapling, NO_LIMIT, reports=False))
            if member == 0:
                self._report(top, np.setdiff1d(waiting, list(grown)))

        self.team.share(grow_subtree, waiting.tolist())
        return grown

    def _report(self, sapling: Sapling, waiting: Ints) -> None:
        nodes = sapling.nodes
        unfinished = (nodes["end"][waiting] - nodes["start"][waiting]).sum()
        self.progress.report(1 - unfinished / nodes["end"][0])


def _plant(root: Array, is_waiting: bool) -> Sapling:
    counts = np.array([(is_waiting, is_waiting, NONE)], COUNTS)
    return _with_room(Sapling(root, np.zeros(1, np.int64), np.zeros(1), counts), _FIRST_ROOM)


def _nodes(sapling: Sapling) -> Array:
    return sapling.nodes[: sapling.counts[0]["n_nodes"]]


def _waiting(sapling: Sapling) -> Ints:
    return sapling.frontier[: sapling.counts[0]["n_waiting"]]


def _with_room_to_split(sapling: Sapling) -> Sapling:
    n_nodes, root = len(sapling.nodes), sapling.nodes[0]
    if sapling.counts[0]["n_nodes"] + 2 <= n_nodes:
        return sapling
    # Expect the waiting rows to need as many nodes each as the finished ones did.
    waiting = sapling.nodes[_waiting(sapling)]
    share_done = 1 - (waiting["end"] - waiting["start"]).sum() / (root["end"] - root["start"])
    factor = min(1.2 / share_done, 256) if share_done else 2
    return _with_room(sapling, int(n_nodes * max(factor, 1.5)))


def _with_room(sapling: Sapling, n_nodes: int) -> Sapling:
    root = sapling.nodes[0]
    n_nodes = min(n_nodes, 2 * int(root["end"] - root["start"]) + 1)
    n_leaves, n_waiting = n_nodes // 2 + 1, sapling.counts[0]["n_waiting"]
    nodes, frontier, priority = (
        np.empty(n_nodes, NODE),
        np.empty(n_leaves, np.int64),
        np.empty(n_leaves),
    )
    # As bytes, since NumPy copies records a field at a time.
    nodes[: len(sapling.nodes)].view(np.uint8)[:] = sapling.nodes.view(np.uint8)
    frontier[:n_waiting], priority[:n_waiting] = _waiting(sapling), sapling.priority[:n_waiting]
    return Sapling(nodes, frontier, priority, sapling.counts)


def breadth_first(grown: Grown) -> Array:
    """Return the nodes in an order that does not depend on the threads. `grown` is emptied."""
    nodes = grown.pop(_TOP)
    if grown:
        offset, top = len(nodes), nodes
        nodes = np.empty(offset + sum(map(len, grown.values())), NODE)
        nodes[:offset] = top
        while grown:
            node, subtree = grown.popitem()
            _graft(subtree, nodes, offset, node)
            offset += len(subtree)
    ordered = np.empty(len(nodes), NODE)
    return ordered[: _order_breadth_first(nodes, ordered)]


@kernel
def _graft(subtree: Array, nodes: Array, offset: int, replaced: int) -> None:
    for index in range(len(subtree)):
        nodes[offset + index] = subtree[index]
        nodes[offset + index]["left"] += offset * (subtree[index]["left"] != NONE)
    nodes[replaced] = nodes[offset]


@kernel
def _order_breadth_first(nodes: Array, ordered: Array) -> int:
    ordered[0], index, n_ordered = nodes[0], 0, 1
    while index < n_ordered:
        left = ordered[index]["left"]
        if left != NONE:
            ordered[n_ordered], ordered[n_ordered + 1] = nodes[left], nodes[left + 1]
            ordered[index]["left"] = n_ordered
            n_ordered += 2
        index += 1
    return n_ordered
