"""`branchwise export`"""

from typing import Annotated

from typer import Argument, Option

from branchwise.cli.options import AsJson, pairs
from branchwise.cli.terminal import announce_compiling, check_output, print_json, tell
from branchwise.runtime.files import write_bytes


def export(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    kind: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help="python, javascript or sql. By default, what the name of --out implies.",
        ),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write here, not to the screen.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="SQL: sqlite (the default), duckdb or postgresql.")
    ] = None,
    probability_of: Annotated[
        str | None, Option(metavar="CLASS", help="SQL: give this probability, not the class.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=PLACE", help="SQL: a column's name in the database. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as a program, a query, a formula or a file for another tool."""
    import branchwise as bw
    from branchwise.exporters.exporting import format_of

    check_output(out, model)
    kind = format_of(kind, out)
    announce_compiling()
    exported = bw.export(
        bw.load(model),
        kind,
        dialect=dialect,
        probability_of=probability_of,
        columns=pairs(columns, "--columns") or None,
    )
    if out is not None:
        write_bytes(out, exported.encode())
        tell(f"Wrote {out}.")
    if as_json:
        print_json({kind: exported} if out is None else {"out": out})
    elif out is None:
        print(exported.removesuffix("\n"))
