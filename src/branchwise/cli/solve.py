"""`branchwise solve`"""

from enum import StrEnum
from typing import Annotated

from typer import Option

from branchwise.cli import problems
from branchwise.cli.options import AsJson, reads_tables
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError


class Table(StrEnum):
    options = "options"
    policy = "policy"
    risk = "risk"
    nodes = "nodes"
    strategies = "strategies"
    criteria = "criteria"


@reads_tables
def solve(
    problem: problems.ProblemFile,
    evpi: Annotated[
        list[str] | None,
        Option(metavar="EVENT", help="Price knowing it; A,B for both together. Repeatable."),
    ] = None,
    evsi: Annotated[
        list[str] | None, Option(metavar="TEST", help="Price seeing its result. Repeatable.")
    ] = None,
    strategies: Annotated[
        int | None, Option(metavar="N", min=1, help="Rank the best N strategies.")
    ] = None,
    nodes: Annotated[bool, Option("--nodes", help="List every node's value.")] = False,
    steps: Annotated[
        bool, Option("--steps", help="Work out Bayes' rule and the rollback.")
    ] = False,
    criteria: Annotated[
        bool, Option("--criteria", help="Add maximin and its kin, as for a payoff table.")
    ] = False,
    optimism: Annotated[
        float, Option(metavar="WEIGHT", help="Hurwicz's weight on the best outcome.")
    ] = 0.5,
    values: problems.Values = None,
    utility: problems.UtilityText = None,
    wealth: problems.Wealth = None,
    objective: problems.Objective = None,
    out: problems.Out = None,
    table: Annotated[
        Table | None, Option(case_sensitive=False, help="Which table --out writes.")
    ] = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Find the best policy for a decision problem, its risks, and what information is worth."""
    from branchwise import decide
    from branchwise.decide.files.reading import is_table
    from branchwise.decide.summaries import solving

    if table and out is None:
        raise BranchwiseError("--table says what --out writes, so give --out FILE too.")
    loaded = problems.open_problem(
        problem, out, values, utility, wealth, objective=objective, **reading.given()
    )
    has_criteria = criteria or table == Table.criteria or is_table(problem)
    solution = decide.solve(loaded)
    summary = solving.summary(
        solution,
        evpi=evpi or (list(loaded.events) if is_table(problem) else []),
        evsi=evsi or [],
        n_strategies=strategies or (20 if table == Table.strategies else 0),
        has_nodes=nodes or table == Table.nodes,
        has_steps=steps,
        optimism=optimism if has_criteria else None,
    )
    if out is not None:
        default = "strategies" if strategies else "nodes" if nodes else "options"
        problems.write_columns(out, solving.table(solution, summary, table or default))
    problems.give(summary, as_json, lambda: solving.text(summary))
