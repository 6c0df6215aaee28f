"""`branchwise diff`"""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from branchwise.cli import ruling
from branchwise.cli.options import AsJson, reads_tables
from branchwise.cli.terminal import check_output, print_json, tell
from branchwise.data.read_options import ReadOptions
from branchwise.errors import counted
from branchwise.runtime.wording import quoted

_MOST_PRINTED = 50


@reads_tables
@ruling.reads_rules
def diff(
    first: Annotated[str, Argument(help=ruling.TABLE_HELP)],
    second: Annotated[str, Argument(help="Another.")],
    known_only: Annotated[
        bool, Option("--known-only", help="Leave out missing values and unseen labels.")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if they differ.")] = False,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write every region to .csv, .xlsx or .parquet.")
    ] = None,
    max_steps: ruling.MaxSteps = None,
    as_json: AsJson = False,
    *,
    layout: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Prove that two trees or tables decide alike, or list where they differ."""
    from branchwise import logic
    from branchwise.data.writing import table_format, write_table
    from branchwise.logic.inputs import row_words

    check_output(out, first, second)
    if out is not None:
        table_format(out)
    a, b = (ruling.open_rules(path, layout, reading) for path in (first, second))
    found = logic.differences(a, b, missing=not known_only, **ruling.limit(max_steps))
    if out is not None:
        write_table(found, out)
        tell(f"Wrote {counted(found.height, 'region')} to {out}.")
    if as_json:
        print_json({"are_alike": found.is_empty(), "differences": found.to_dicts()})
    elif found.is_empty():
        is_partial = [isinstance(each, logic.Table) and each.rules_out_cases for each in (a, b)]
        is_beside_tree = not all(getattr(each, "has_own_rules", False) for each in (a, b))
        where = ", in the cases that the table allows" * (any(is_partial) and is_beside_tree)
        print(f"They decide alike{where}.")
    else:
        print(f"They differ in {counted(found.height, 'region')}, from the first to the second:")
        for when, own, other, example in found.head(_MOST_PRINTED).rows():
            start = "ALWAYS" if when == "always" else f"IF {when} THEN"
            print(f"{start} {quoted(own)} → {quoted(other)}")
            print(f"  For example: {row_words(example)}\n" if example else "", end="")
        if found.height > _MOST_PRINTED:
            print(f"And {found.height - _MOST_PRINTED:,} more. For all, use --out or --json.")
    if strict and found.height:
        raise Exit(1)
