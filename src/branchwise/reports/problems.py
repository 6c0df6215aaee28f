"""The report of a decision problem, and that of a problem tree."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from branchwise import decide
from branchwise.decide import Problem, Solution, Variable
from branchwise.decide.causes import ProblemTree
from branchwise.decide.plans import Rule
from branchwise.decide.steps import figure
from branchwise.decide.summaries import either, solving
from branchwise.drawing import charts
from branchwise.drawing.decisions import DecisionOutline
from branchwise.drawing.folding import fold
from branchwise.drawing.picture import plot
from branchwise.errors import BranchwiseError
from branchwise.reports.page import Report, images, render, still
from branchwise.reports.views import tree_view
from branchwise.runtime.wording import amount

if TYPE_CHECKING:
    from branchwise.drawing.charts.style import Chart

MOST_PATHS, _MOST_RULES, _MOST_SWEEPS = 2_000, 200, 2


def problem_report(solution: Solution, title: str | None) -> Report:
    outline, summary = DecisionOutline(solution), solving.summary(solution)
    shown = fold(outline, MOST_PATHS)
    arrivals = [outline.arrivals[item.node] if item.node >= 0 else None for item in shown]
    steps = [
        here
        and {
            "kind": here.node.kind,
            "name": here.node.name,
            "label": here.branch and here.branch.label,
            "isBest": bool(here.branch and here.branch.is_best),
            "chance": amount(here.chance, 3),
            "before": figure(here.before),
            "value": figure(here.path_value) if here.is_possible else None,
        }
        for here in arrivals
    ]
    rules = [Rule(**rule) for rule in summary["policy"][:_MOST_RULES]]
    return render(
        "problem.html",
        {"view": tree_view(outline, shown), "steps": steps, "measure": summary["measure"]},
        title=title or solution.problem.title or "Decision tree",
        heading=outline.heading(),
        still=still(outline),
        is_cut=any(item.n_hidden for item in shown),
        most_paths=MOST_PATHS,
        summary=summary,
        choice=either(solution.choices),
        rules=[(min(rule.depth, 12), str(rule).strip()) for rule in rules],
        is_policy_whole=summary["is_policy_whole"] and len(summary["policy"]) <= _MOST_RULES,
        variables=_assumptions(solution.problem),
        charts=images(_charts(solution)),
        figure=figure,
    )


def _assumptions(problem: Problem) -> dict[str, Variable]:
    def shown(counts: Mapping[Any, Any]) -> str:
        return f"dirichlet({', '.join(f'{label}: {n}' for label, n in counts.items())})"

    return {
        name: given
        if isinstance(given, Variable)
        else Variable("", distribution=shown(given.counts))
        for name, given in problem.variables.items()
    }


def _charts(solution: Solution) -> Iterator[Callable[[], "Chart"]]:
    yield partial(charts.risk_profile, solution)
    try:
        inputs: list[Any] = [bar.name for bar in decide.tornado(solution.problem)]
    except BranchwiseError:  # Nothing has a range.
        inputs = []
    yield partial(charts.tornado, solution)
    # Where few variables have a range, the first odds are the assumption to doubt.
    chances = (node for node in solution.nodes if node.kind == "chance")
    inputs += [(node.name, node.branches[0].label) for node in chances][:1]
    for name in inputs[:_MOST_SWEEPS]:
        yield partial(charts.sweep, solution, name)
    if len(inputs) > 1:
        yield partial(charts.two_way, solution, *inputs[:2])


def causes_report(tree: ProblemTree, title: str | None) -> Report:
    is_restated = set(tree.statements) <= set(tree.objectives)
    trees = [tree, tree.objective_tree()] if is_restated else [tree]
    return render(
        "causes.html",
        title=title or tree.title or tree.core,
        tree=tree,
        pictures=[Markup(plot(each, title="").svg()) for each in trees],
    )
