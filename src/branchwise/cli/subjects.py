"""What `plot`, `report` and `explain` share: opening a model or a problem, and rows for a model."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from branchwise.cli.options import pairs
from branchwise.cli.terminal import announce_compiling
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError, counted, suggestion

if TYPE_CHECKING:
    import polars as pl

    from branchwise.data.reading import TableFile
    from branchwise.model.model import Model

SubjectFile = Annotated[
    str, Argument(help="A model saved by 'fit --out', a problem, a problem tree or example:NAME.")
]
Data = Annotated[str | None, Argument(help="For a model: a table with its columns.")]
Row = Annotated[int | None, Option(metavar="N", min=1, help="A row of the table, from 1.")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a row's column, or a problem's variable. Repeatable.",
    ),
]
Title = Annotated[str | None, Option(metavar="TEXT", help="Use this title.")]


def is_model(path: str) -> bool:
    from branchwise.runtime.files import read_bytes

    return re.search(rb'"format"\s*:\s*"branchwise-model"', read_bytes(path)) is not None


def open_model(path: str) -> "Model":
    announce_compiling()
    from branchwise.model.saving import load

    return load(path)


def open_problem(
    path: str, data: str | None, settings: list[str] | None, reading: ReadOptions
) -> Any:
    """Return a decision problem or a problem tree."""
    from branchwise import decide

    if data is not None:
        raise BranchwiseError(f"{path} is not a model, so it takes no table.")
    problem = decide.load(path, **reading.given())
    return problem.with_values(pairs(settings, "--set")) if settings else problem


def read_rows(
    model: "Model", data: str, reading: ReadOptions, *others: str | None
) -> dict[str, Any]:
    """Return X and y; and the columns named, as weights and groups."""
    import polars as pl

    from branchwise.data.reading import TableFile

    file, schema = TableFile(data, reading), model.schema
    present = _present(model, file)
    if model.is_density:
        return {"X": file.read_for(schema, present)[1], "y": None}
    rows = file.read_for(schema, present, [schema.target])[1]
    weights, groups = (
        file.read(set(file.names) - {name}).frame[name] if name else None
        for name in (typed and file.column(typed) for typed in others)
    )
    X = pl.DataFrame([rows[schema.names[index]] for index in present])
    return {"X": X, "y": rows[schema.target.name], "sample_weight": weights, "groups": groups}


def read_columns(model: "Model", data: str, reading: ReadOptions) -> "pl.DataFrame":
    """Return X alone."""
    import polars as pl

    from branchwise.data.reading import TableFile

    file = TableFile(data, reading)
    rows = file.read_for(model.schema, _present(model, file))[1]
    if model.schema.has_names:
        return rows
    # Its columns go by position, so none may be absent.
    return rows.select(
        n if n in rows.columns else pl.lit(None).alias(n) for n in model.schema.names
    )


def _present(model: "Model", file: "TableFile") -> list[int]:
    """Refitting needs every column of training, though new rows may have only those in use."""
    columns = enumerate(model.schema.columns)
    offered = (index for index, c in columns if c.kind != "unused" and file.find(c.name))
    return sorted({*offered, *model.used_columns})


def read_row(
    model: "Model",
    data: str | None,
    number: int | None,
    settings: list[str] | None,
    reading: ReadOptions,
) -> Any:
    """Return one row of a table, or one that is typed, or the first changed by the second."""
    row: dict[str, Any] = {}
    if data is not None:
        from branchwise.data.reading import TableFile

        rows = TableFile(data, reading).read_for(model.schema, model.used_columns)[1]
        row = _one_row(rows, data, number).to_dict()
    elif number is not None or not settings:
        raise BranchwiseError("Give a table and --row N, or the values as --set COLUMN=VALUE.")
    names = model.schema.names
    for name, value in _typed(settings or [], names).items():
        row[name] = [value or None]
    if lacking := [names[index] for index in model.used_columns if names[index] not in row]:
        wanted = " ".join(f"--set {name}=…" for name in lacking[:6])
        raise BranchwiseError(
            f"The model also uses {counted(len(lacking), 'column')}: {wanted}"
            " Leave a value empty if it is missing."
        )
    return {name: row.get(name, [None]) for name in names}


def _typed(settings: list[str], names: list[str]) -> dict[str, str]:
    """A label may have '=' in it, as '0<=X<200' does, so a setting is parted after its column."""
    typed = {}
    for setting in settings:
        places = [match.start() for match in re.finditer("=", setting)]
        place = next((place for place in places if setting[:place].strip() in names), None)
        if place is None:
            (name,) = pairs([setting], "--set")
            raise BranchwiseError(f"The model has no column {name!r}. {suggestion(name, names)}")
        typed[setting[:place].strip()] = setting[place + 1 :].strip()
    return typed


def _one_row(rows: "pl.DataFrame", data: str, number: int | None) -> "pl.DataFrame":
    if (number is None and rows.height != 1) or (number or 1) > rows.height:
        raise BranchwiseError(f"{data} has {counted(rows.height, 'row')}. Choose one with --row N.")
    return rows.slice((number or 1) - 1, 1)
