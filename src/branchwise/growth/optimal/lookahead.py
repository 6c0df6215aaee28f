"""Good trees quickly, with no proof: each node tries only the splits that look best two levels on.

With a *breadth* of b, a node tries its b most promising splits, and the sides of the i-th get a
breadth of b / i. It also tries the split of the best tree so far, so a pass never does worse.
"""

import math
from typing import NamedTuple

import numpy as np

from branchwise.growth.optimal.clock import Clock
from branchwise.growth.optimal.plans import Fork, Found, Plan, count_leaves
from branchwise.growth.optimal.problem import Split
from branchwise.growth.optimal.solver import Size, Solver
from branchwise.growth.optimal.state import LEAF
from branchwise.runtime.arrays import Indices
from branchwise.runtime.threads import Team

MOST_SPLITS = 32  # That a node tries.
_MOST_REMEMBERED = 20_000
# Where leaves are scarce, a side may have this much more than its share of them.
_SPARE_SHARE = 0.2

Options = dict[int, Found]
"""The best tree found of each number of leaves."""


class _Node(NamedTuple):
    path: tuple[tuple[Split, int], ...]
    rows: Indices
    size: Size
    breadth: int
    hint: Plan


class _Survey(NamedTuple):
    options: Options  # Of depth 2 at most.
    splits: list[Split]  # The most promising first.


class Lookahead:
    def __init__(self, solvers: list[Solver], size: Size, clock: Clock) -> None:
        self._solvers, self._problem, self._clock = solvers, solvers[0].problem, clock
        self._size, self._counts_leaves = size, size.n_leaves < 2**size.depth
        self._surveys: dict[object, _Survey] = {}

    def improve(self, plan: Plan, rows: Indices, breadth: int, team: Team) -> Found:
        """Return a plan that costs no more than the one given, even if time runs out."""
        options = self._options(self._solvers[0], _Node((), rows, self._size, breadth, plan), team)
        return options[max(options)]

    def _options(self, solver: Solver, node: _Node, team: Team | None = None) -> Options:
        problem, (depth, n_leaves) = self._problem, node.size
        options = {1: Found(problem.leaf_cost(node.rows), LEAF)}
        if not depth or options[1].cost <= 2 * problem.rules.penalty + problem.rules.tolerance:
            return options
        survey = self._survey(solver, node)
        breadths = {
            split: node.breadth // rank
            for rank, split in enumerate(survey.splits[: node.breadth * (depth > 2)], 1)
        }
        if isinstance(node.hint, Fork):
            breadths = {node.hint.split: max(node.breadth // 2, 1)} | breadths
        by_split: dict[Split, list[tuple[int, Found]]] = {}

        def try_split(solver: Solver, split: Split) -> None:
            by_split[split] = self._forks(solver, node, split, breadths[split])

        if team:
            team.share(lambda member, split: try_split(self._solvers[member], split), breadths)
        else:
            for split in breadths:
                try_split(solver, split)
        forks = (fork for split in breadths for fork in by_split[split])
        for count, found in (*survey.options.items(), *forks):
            if count <= n_leaves and (count not in options or found.cost < options[count].cost):
                options[count] = found
        return self._worthwhile(options)

    def _forks(
        self, solver: Solver, node: _Node, split: Split, breadth: int
    ) -> list[tuple[int, Found]]:
        """Return the trees that start with a split, each with its number of leaves."""
        problem, (depth, n_leaves) = self._problem, node.size
        is_hinted = isinstance(node.hint, Fork) and node.hint.split == split
        hints = node.hint[1:] if isinstance(node.hint, Fork) and is_hinted else (LEAF, LEAF)
        if not is_hinted and self._clock.is_up():
            return []
        parts = problem.divide(split, node.rows)
        if not all(map(len, parts)):
            return []
        limits = [n_leaves - 1] * 2
        if self._counts_leaves:
            losses = [problem.leaf_loss(rows) for rows in parts]
            for side, loss in enumerate(losses):
                share = math.ceil(n_leaves * (loss / (sum(losses) or 1.0) + _SPARE_SHARE))
                limits[side] = min(max(share, count_leaves(hints[side]) + 1), limits[side])
        sides = []
        for side in range(2):
            path, size = (*node.path, (split, side)), Size.within(depth - 1, limits[side])
            sides.append(
                self._options(solver, _Node(path, parts[side], size, breadth, hints[side]))
            )
        return [
            (n_left + n_right, Found(left.cost + right.cost, Fork(split, left.plan, right.plan)))
            for n_left, left in sides[0].items()
            for n_right, right in sides[1].items()
        ]

    def _worthwhile(self, options: Options) -> Options:
        """Keep the trees that beat all smaller ones; or if leaves are not scarce, only the best."""
        kept, least = {}, math.inf
        for count in sorted(options):
            if options[count].cost < least - self._problem.rules.tolerance:
                kept[count], least = options[count], options[count].cost
        return kept if self._counts_leaves else {max(kept): kept[max(kept)]}

    def _survey(self, solver: Solver, node: _Node) -> _Survey:
        depth, n_leaves = Size.within(min(node.size.depth, 2), node.size.n_leaves)
        key = node.path, n_leaves
        if key in self._surveys:
            return self._surveys[key]
        options: Options = {}
        splits, stack = [], solver.stack
        for most in range(n_leaves, 1 if self._counts_leaves else n_leaves - 1, -1):
            n_batches = 8 + len(stack.column_cost)
            solver.open(node.rows, Size.within(depth, most), n_batches=n_batches)
            if not solver.run(self._clock):
                return _Survey(options, [])
            if found := solver.found():
                options[count_leaves(found.plan)] = found
            if most == n_leaves and node.size.depth > 2:
                order = stack.column_cost.argsort(kind="stable")[:MOST_SPLITS]
                order = order[np.isfinite(stack.column_cost[order])].tolist()
                splits = [self._problem.split(c, int(stack.column_cut[c])) for c in order]
            elif found and isinstance(found.plan, Fork) and found.plan.split not in splits[:3]:
                splits.insert(1, found.plan.split)
        survey = _Survey(options, splits)
        if len(self._surveys) < _MOST_REMEMBERED:
            self._surveys[key] = survey
        return survey
