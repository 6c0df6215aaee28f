"""Options that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Option

from branchwise.cli.gathering import gathers
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, or local. DATA may then be many files."),
]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads. By default, all that repay it.")]


@contextmanager
def connection(cluster: str | None) -> Iterator[Any]:
    """Yield a client of the cluster, or None if none is asked for."""
    if cluster is None:
        yield None
        return
    from branchwise.cluster.connecting import connected

    with connected(cluster) as client:
        yield client


def pairs(
    items: list[str] | None,
    flag: str,
    part: Callable[[str, str], tuple[str, str, str]] = str.rpartition,
) -> dict[str, str]:
    """Read repeated NAME=VALUE options."""
    for item in items or ():
        if "=" not in item:
            raise BranchwiseError(f"{flag} takes NAME=VALUE, not {item!r}.")
    return {
        name.strip(): value.strip() for name, _, value in (part(item, "=") for item in items or ())
    }


def _read_options(
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The file's text encoding.")
    ] = None,
    delimiter: Annotated[str | None, Option(metavar="CHAR", help="What separates columns.")] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, or its number.")
    ] = None,
    header: Annotated[
        int | None, Option(metavar="LINE", help="The line of the names; 0 if none.")
    ] = None,
    keep_rows: Annotated[
        bool, Option("--keep-rows", help="Keep rows that look like totals or notes.")
    ] = False,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")] = None,
    dates: Annotated[str | None, Option(metavar="ORDER", help="day-first or month-first.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A mark for a gap. Repeatable.")
    ] = None,
    types: Annotated[
        list[str] | None, Option(metavar="COLUMN=TYPE", help="number, date or text. Repeatable.")
    ] = None,
) -> ReadOptions:
    kinds = pairs(types, "--types")
    return ReadOptions(
        encoding, delimiter, sheet, header, keep_rows, decimal, dates, missing or None, kinds
    )


reads_tables = gathers(reading=_read_options)
