"""Solving a problem."""

from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from branchwise.decide.batch import Batch
from branchwise.decide.compiling import compiled
from branchwise.decide.faults import no_such
from branchwise.decide.graph import unfold
from branchwise.decide.nodes import SolvedNode, solved_nodes
from branchwise.decide.plans import Plan
from branchwise.decide.problem import Problem
from branchwise.decide.rollback import Optimum
from branchwise.decide.steps import worked_steps
from branchwise.decide.strategies import Strategy, best_plans, count_strategies, move, ranked
from branchwise.decide.utility import Number, Utility, UtilityLike
from branchwise.decide.walking import post_order
from branchwise.errors import BranchwiseError

MOST_COMPARED = 100


class Dominance(NamedTuple):
    better: str
    worse: str
    order: int  # 1 or 2, as in `RiskProfile.dominance`.


class Solution(Strategy):
    """The best strategy, and how the others compare. Of choices that tie, it takes the first."""

    def __init__(self, problem: Problem, optimum: Optimum) -> None:
        self._plans = best_plans(optimum)
        super().__init__(optimum, self._plans[-1], optimum.value)
        self.problem = problem
        self.utility: Utility = self._form.utility

    @property
    def choices(self) -> list[str]:
        """The best first choices, ties included, as written; none if chance comes first."""
        graph = self._optimum.graph
        is_best = self._optimum.ties.get(graph.root, ())
        return [str(o) for o, best in zip(graph.first_options, is_best, strict=True) if best]

    @cached_property
    def options(self) -> dict[str, Strategy]:
        """For each first choice, the best strategy that starts with it."""
        optimum, root = self._optimum, self._plan.state
        if root.site.kind != "decision":
            return {}
        return {
            str(edge.label): Strategy(
                optimum, Plan(root, (move(optimum, edge, 1.0, self._plans[edge.state]),)), worth
            )
            for edge, worth in zip(root.edges, optimum.first_options, strict=True)
        }

    @cached_property
    def dominance(self) -> list[Dominance]:
        """Which of the `options` stochastically dominate which."""
        if len(self.options) > MOST_COMPARED:
            raise BranchwiseError(f"Dominance is found among at most {MOST_COMPARED} options.")
        return [
            Dominance(better, worse, order)
            for (better, a), (worse, b) in permutations(self.options.items(), 2)
            if (order := a.risk_profile.dominance(b.risk_profile))
        ]

    @cached_property
    def n_strategies(self) -> int | None:
        """How many strategies differ at a decision that they reach; None if over 10^18."""
        return count_strategies(self._optimum)

    def strategies(self, n: int = 20) -> list[Strategy]:
        """Return the best `n` strategies (at most 1,000), best first."""
        return ranked(self._optimum, n)

    @cached_property
    def _solved(self) -> list[SolvedNode]:
        return solved_nodes(self._optimum)

    @cached_property
    def nodes(self) -> list[SolvedNode]:
        """Each decision and chance node, from the root down, once for each situation."""
        backwards = post_order([self.node()], lambda n: [b.node for b in reversed(n.branches)])
        return [node for node in backwards if node.branches][::-1]

    def node(self, *path: str) -> SolvedNode:
        """Return the node that these branch labels lead to."""
        node = self._solved[-1]
        if not path:
            return node
        before, way = self._solved[-1].before, node
        for label in map(str, path):
            branches = {branch.label: branch for branch in node.branches}
            if label not in branches:
                raise self._form.place.error(no_such("branch", label, branches))
            before, node = before + branches[label].payoff, branches[label].node
            way = SolvedNode(**{**vars(node), "before": before, "_way_in": (way, label)})
        return way

    def steps(self) -> str:
        """Return the Bayes tables and the rollback, worked out as a textbook would."""
        return worked_steps(self._optimum, self._solved)


def solve(
    problem: Problem, *, utility: UtilityLike | None = None, wealth: Number | None = None
) -> Solution:
    """Return the best strategy. `utility` and `wealth` overrule the problem's own.

    >>> import branchwise as bw
    >>> solution = bw.decide.solve(bw.decide.load("example:oil"))
    >>> solution.choices, round(solution.value, 6)
    (['Survey'], 22.5)
    """
    form = compiled(problem, utility, wealth)
    return Solution(problem, Optimum(unfold(form), Batch(form)))
