"""The cells of a file or a frame, as text."""

import os
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from branchwise.data.read_options import ReadOptions
from branchwise.data.reading import TableFile
from branchwise.data.reading.columns import Typist
from branchwise.data.reading.grid import Grid, trimmed
from branchwise.data.reading.source import Source
from branchwise.data.series import Labels, Numbers, as_labels
from branchwise.data.tables import as_table
from branchwise.errors import repeating
from branchwise.runtime.wording import label_text

Texts = list[str | None]


@dataclass(frozen=True)
class Sheet:
    columns: dict[str, Texts]
    lines: list[int]
    source: Source
    delimiter: str = ","

    def numbers(self, name: str, texts: dict[str, int]) -> tuple[dict[str, float], str | None]:
        """Read numbers as the rest of the library does. Return them, and any % or currency.

        `texts` gives the line of each. Together they settle the decimal mark.
        """
        cells = pl.DataFrame([pl.Series(name, list(texts), pl.String)])
        source = replace(self.source, options=replace(self.source.options, missing=[]))
        typist = Typist(Grid(cells, pl.Series(list(texts.values()))), source, self.delimiter)
        (typed,) = typist.typed({name: "number"})
        return dict(zip(texts, typed.to_list(), strict=True)), typist.symbols.get(name)


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def open_sheet(given: Any, options: ReadOptions) -> Sheet:
    if not is_path(given):
        return _of_frame(given, options)
    # A range such as [0..18) looks like a row of units, so the reader must leave out no row.
    options = replace(options, keep_rows=True)
    with repeating():
        file = TableFile(given, options)
    if options.header is None and file.names[-1] == f"column_{len(file.names)}":
        is_first_row_data = file.names[0] == "column_1"
        options = replace(options, header=file.table.lines[0] if is_first_row_data else None)
    file = TableFile(given, options)
    cells = trimmed(file.table.cells.cast(pl.String))
    kept = _without_margins(cells, file)
    columns = {column.name: column.filter(kept).to_list() for column in cells}
    lines = file.table.lines.filter(kept).to_list()
    return Sheet(columns, lines, file.source, file.delimiter or ",")


def _without_margins(cells: pl.DataFrame, file: TableFile) -> pl.Series:
    """Return which rows are neither the header again nor closing notes, with one cell filled."""
    is_note = pl.DataFrame([c.is_null() for c in cells[:, 1:]]).select(pl.all_horizontal(True, "*"))
    is_header = pl.DataFrame([c.eq_missing(c.name) for c in cells]).select(pl.all_horizontal("*"))
    if cells.width == 1:
        return ~is_header.to_series()
    has_phrase = cells.to_series().str.contains(r"\p{L}.* .*\p{L}|^#").fill_null(False)
    is_left_out = (is_note.to_series() & has_phrase).cum_min(reverse=True) | is_header.to_series()
    if is_left_out.all():
        return is_left_out
    if is_left_out.any():
        lines = file.source.lines(file.table.lines.filter(is_left_out).to_list())
        file.source.notice(f"left out {lines}, as notes or the header again.")
    return ~is_left_out


def _of_frame(frame: Any, options: ReadOptions) -> Sheet:
    table, source = as_table(frame), Source("the table", options, "row")
    if not table.n_rows:
        raise source.error("there are no rows.")
    columns = {}
    for index in range(table.n_columns):
        series = table.series(index)
        if not isinstance(series, Labels | Numbers):
            raise source.error("times must be given as text.", column=table.name(index))
        labels = as_labels(series)
        texts = [*(label_text(label).strip() or None for label in labels.labels), None]
        columns[table.name(index)] = [texts[code] for code in labels.codes.tolist()]
    return Sheet(columns, list(range(1, table.n_rows + 1)), source)
