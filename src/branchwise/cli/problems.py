"""What `solve`, `sensitivity` and `simulate` share: opening a problem and giving out results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from branchwise.cli.options import pairs
from branchwise.cli.terminal import check_output, print_json, tell
from branchwise.errors import BranchwiseError, counted

if TYPE_CHECKING:
    from branchwise.decide import Diagram, Problem

ProblemFile = Annotated[
    str,
    Argument(help="A YAML, JSON or BIFXML problem, a CSV or Excel payoff table, or example:NAME."),
]
Values = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Give a variable another value. Repeatable."),
]
UtilityText = Annotated[
    str | None,
    Option(metavar="TEXT", help="linear, exponential(R), log, power(a), or an expression in x."),
]
Wealth = Annotated[str | None, Option(metavar="AMOUNT", help="What the utility adds to a total.")]
Objective = Annotated[
    str | None, Option(metavar="maximize|minimize", help="For a payoff table: minimize costs.")
]
Wtp = Annotated[
    str | None, Option(metavar="AMOUNT", help="The willingness to pay for a unit of effect.")
]
Recall = Annotated[
    str | None, Option(metavar="full|limited", help="For a diagram: what decisions remember.")
]
AsTree = Annotated[bool, Option("--as-tree", help="Unfold a diagram into a tree first.")]
Out = Annotated[str | None, Option(metavar="FILE", help="Write the table as .csv or .xlsx.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's text encoding.")]


def open_problem(
    path: str,
    out: str | None,
    values: list[str] | None,
    utility: str | None,
    wealth: str | None,
    **reading: Any,
) -> "Problem | Diagram":
    from branchwise.decide import load
    from branchwise.decide.utility import as_utility

    check_output(out, path)
    if out is not None:
        from branchwise.data.writing import table_format

        table_format(out)
    problem = load(path, **reading).with_values(pairs(values, "--set"))
    check_output(out, *(event.source for event in problem.events.values()))
    utility_in_use = problem.utility if utility is None else as_utility(utility)
    return replace(problem, utility=utility_in_use, wealth=wealth or problem.wealth)


def adjusted(problem: Any, wtp: str | None, recall: str | None, as_tree: bool = False) -> Any:
    """Return a problem as --wtp, --recall and --as-tree would have it."""
    from branchwise import decide

    if (recall is not None or as_tree) and not isinstance(problem, decide.Diagram):
        raise BranchwiseError("--recall and --as-tree apply to an influence diagram.")
    if wtp is not None:
        if not isinstance(problem, decide.Problem | decide.Diagram):
            raise BranchwiseError("--wtp applies to a decision problem with criteria.")
        problem = problem.with_willingness_to_pay(wtp)
    problem = problem if recall is None else problem.with_recall(recall)
    return decide.as_tree(problem) if as_tree else problem


def give(result: object, as_json: bool, text: Callable[[], str]) -> None:
    if as_json:
        print_json(result)
    else:
        print(text())


def write_columns(out: str, columns: dict[str, Sequence[Any]]) -> None:
    import polars as pl

    from branchwise.data.writing import write_table

    frame = pl.DataFrame(columns)
    write_table(frame, out)
    tell(f"Wrote {counted(frame.height, 'row')} to {out}.")
