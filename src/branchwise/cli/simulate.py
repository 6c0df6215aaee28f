"""`branchwise simulate`"""

from dataclasses import replace
from typing import Annotated

from typer import Option

from branchwise.cli import problems
from branchwise.cli.options import AsJson, pairs
from branchwise.cli.terminal import showing_progress


def simulate(
    problem: problems.ProblemFile,
    draws: Annotated[int, Option(metavar="N", help="How many draws.")] = 10_000,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same draws.")] = 0,
    evppi: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Price knowing a variable; a,b for both together. Repeatable."
            " By default each one, if there are at most 12.",
        ),
    ] = None,
    values: problems.Values = None,
    utility: problems.UtilityText = None,
    wealth: problems.Wealth = None,
    wtp: problems.Wtp = None,
    recall: problems.Recall = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write each draw as .csv or .xlsx.")
    ] = None,
    encoding: problems.Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Draw the uncertain variables many times, and see how each choice fares."""
    from branchwise import decide
    from branchwise.decide.summaries import simulating

    loaded = problems.open_problem(problem, out, values, utility, wealth, encoding=encoding)
    held = {
        name: replace(variable, distribution=None)
        for name, variable in loaded.variables.items()
        if name in pairs(values, "--set") and isinstance(variable, decide.Variable)
    }
    loaded = replace(loaded, variables={**loaded.variables, **held})
    loaded = problems.adjusted(loaded, wtp, recall)
    with showing_progress("Simulating"):
        simulation = decide.simulate(loaded, draws, seed=seed)
        summary = simulating.summary(loaded, simulation, evppi)
    if out is not None:
        problems.write_columns(out, simulating.table(simulation))
    problems.give(summary, as_json, lambda: simulating.text(summary))
