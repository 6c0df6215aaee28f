"""Reading a table from a file as people really save it.

A file becomes a grid of text (`delimited`, `workbook`), the table is found in it (`layout`), and
each column is typed (`columns`). Parquet and ARFF declare their own types.
"""

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from branchwise.data.read_options import ReadOptions
from branchwise.data.reading.arff import looks_like_arff, read_arff
from branchwise.data.reading.columns import Typist
from branchwise.data.reading.delimited import read_delimited
from branchwise.data.reading.grid import Grid, trimmed
from branchwise.data.reading.labels import loose_key
from branchwise.data.reading.layout import find_table
from branchwise.data.reading.source import Source
from branchwise.data.reading.units import check_unit
from branchwise.data.reading.workbook import check_extent, read_workbook
from branchwise.data.schema import Column, Schema, Spelling
from branchwise.errors import listed, suggestion
from branchwise.runtime.files import FilePath, check_size, decode, read_bytes

_OLD_EXCEL_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}


class Reading(NamedTuple):
    frame: pl.DataFrame
    spellings: dict[str, Spelling]  # By column, where a convention was needed to read it.
    symbols: dict[str, str]  # By column, the % or currency beside its numbers.


def read(
    path: FilePath,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    keep_rows: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    missing: str | Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Return the table in a CSV, TSV, Excel, Parquet or ARFF file, which may be zipped.

    >>> import branchwise as bw
    >>> bw.read("example:weather").shape
    (14, 5)

    Each guess gives a `BranchwiseWarning`, and what is ambiguous an error. To overrule a guess:

    encoding, delimiter
        Such as "cp1250" and ";".
    sheet
        A workbook's sheet: its name, or its number counting from 1.
    header
        The line of the column names, counting from 1, or 0 if there is none.
    keep_rows
        Keep rows that look like units, totals or footnotes.
    decimal, dates
        "." or ","; "day-first" or "month-first".
    missing
        The texts that mark a gap in any column, in place of the usual ones.
    types
        "number", "date" or "text" for some columns, by name. Text is then kept as typed.
    """
    marks = [missing] if isinstance(missing, str) else missing and [str(mark) for mark in missing]
    options = ReadOptions(
        encoding, delimiter, sheet, header, keep_rows, decimal, dates, marks, types or {}
    )
    return TableFile(path, options).read().frame


class TableFile:
    """An opened file, whose columns have names but perhaps no types yet."""

    def __init__(self, path: FilePath, options: ReadOptions, rows: range | None = None) -> None:
        """Given `rows`, it is a Parquet file, and only those are read."""
        self.source = Source(str(path), options)
        self.delimiter: str | None = None
        content = self._unzipped(read_bytes(path)) if rows is None else b""
        self.is_typed = True
        if rows is not None:
            with _parquet_errors(self.source):
                frame = (
                    pl.scan_parquet(str(path), glob=False).slice(rows.start, len(rows)).collect()
                )
        elif content.startswith(b"PAR1"):
            with _parquet_errors(self.source):
                frame = pl.read_parquet(io.BytesIO(content))
        elif content.startswith((b"PK\x03\x04", _OLD_EXCEL_SIGNATURE)):
            self.table, self.is_typed = (
                find_table(read_workbook(content, self.source), self.source),
                False,
            )
            return
        else:
            text, suffix = decode(content, path, options.encoding), PurePath(path).suffix.lower()
            del content
            if suffix != ".arff" and not looks_like_arff(text):
                grid, self.delimiter = read_delimited(text, self.source, suffix)
                self.table, self.is_typed = find_table(grid, self.source), False
                return
            frame = read_arff(text, self.source)
        self.source.line_word = "row"
        first = rows.start + 1 if rows else 1
        self.table = Grid(frame, pl.int_range(first, first + frame.height, eager=True))

    def thinned(self, n_rows: int) -> "TableFile":
        """Return the file with at most so many of its rows, evenly spaced."""
        thin, height = copy(self), self.table.cells.height
        thin.table = self.table.rows(pl.int_range(height, eager=True) % -(-height // n_rows) == 0)
        return thin

    def followed_by(self, others: Sequence["TableFile"], name: str) -> "TableFile":
        """Return one file of these files' cells, so that all are typed alike."""
        whole, files = copy(self), [self, *others]
        cells = [file.table.cells[[file.column(own) for own in self.names]] for file in files]
        whole.source = Source(name, self.source.options, self.source.line_word)
        whole.table = Grid(
            pl.concat(own.rename(dict(zip(own.columns, self.names, strict=True))) for own in cells),
            pl.concat(file.table.lines for file in files),
        )
        return whole

    @property
    def names(self) -> list[str]:
        return self.table.cells.columns

    def find(self, name: str) -> str | None:
        """Return the column of that name, or else the only one that differs by case or spacing."""
        if name in self.names:
            return name
        key = _name_key(name)
        alike = [other for other in self.names if _name_key(other) == key]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise self.source.error(f"there is no column {name!r}. {suggestion(name, self.names)}")
        return found

    def read(self, untouched: Iterable[str] = ()) -> Reading:
        """Type every column by what it holds, except the `untouched`."""
        skipped = set(untouched)
        return self._typed({name: None for name in self.names if name not in skipped})

    def read_for(
        self, schema: Schema, needed: Sequence[int], others: Sequence[Column] = ()
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Type a model's needed columns, and any others, as it knows them.

        Return the whole table, and then only those columns, under the model's names.
        """
        columns = [*(schema.columns[index] for index in needed), *others]
        found = [self.find(column.name) for column in columns]
        if not schema.has_names and None in found and len(self.names) == len(schema.columns):
            self.source.notice("the model has no column names, so columns are taken by position.")
            found[: len(needed)] = [self.names[index] for index in needed]
        pairs = list(zip(found, columns, strict=True))
        if absent := [column.name for name, column in pairs if name is None]:
            hint = suggestion(absent[0], self.names)
            raise self.source.error(
                f"the model needs {listed(absent)}, which this file lacks. {hint}"
            )
        wanted = {name: column for name, column in pairs if name is not None}
        if len(wanted) < len(columns):
            raise self.source.error("two of the model's columns match one column here. Rename it.")
        whole = self._typed(wanted).frame
        own = [whole[name].alias(column.name) for name, column in wanted.items()]
        return whole, pl.DataFrame(own) if own else whole

    def _typed(self, wanted: Mapping[str, Column | None]) -> Reading:
        options, cells = self.source.options, self.table.cells
        given = {self.column(name): kind for name, kind in options.types.items()}
        kinds: dict[str, Column | str | None] = {
            name: known or given.get(name) for name, known in wanted.items()
        }
        table = self.table
        if self.is_typed:  # Declared types stand, unless the user or a model says otherwise.
            kinds = {
                name: kind or "text"
                for name, kind in kinds.items()
                if (
                    kind or options.missing
                    if cells[name].dtype == pl.String
                    else isinstance(kind, str)
                    and (kind != "number" or not cells[name].dtype.is_numeric())
                )
            }
            texts = pl.DataFrame([cells[name].cast(pl.String) for name in kinds])
            labels = [
                name
                for name, kind in kinds.items()
                if getattr(kind, "kind", kind) in ("categorical", "text")
            ]
            table = table._replace(
                cells=trimmed(texts).with_columns(texts[name] for name in labels)
            )
        typist = Typist(table, self.source, "," if self.is_typed else self.delimiter)
        typed = {series.name: series for series in typist.typed(kinds)}
        frame = pl.DataFrame([typed.get(s.name, s) for s in cells])
        for name, known in wanted.items():
            if known and known.kind == "numeric" and given.get(name) != "number":
                is_stored = self.delimiter is None
                check_unit(frame[name], typist.symbols.get(name), known, is_stored, self.source)
        self.source.report_guesses()
        return Reading(frame, typist.spellings, typist.symbols)

    def _unzipped(self, content: bytes) -> bytes:
        """Return the one file in a zip archive. A workbook, itself an archive, is only checked."""
        if not content.startswith(b"PK\x03\x04"):
            return content
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_size(sum(member.file_size for member in archive.infolist()), self.source.name)
                if _WORKBOOK_MEMBERS & set(archive.namelist()):
                    check_extent(archive, self.source)
                    return content
                names = [
                    n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n
                ]
                if len(names) != 1:
                    raise self.source.error(
                        f"expected one file in this archive, but it has {listed(names)}."
                    )
                inner = archive.read(names[0])
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            NotImplementedError,
            RuntimeError,
        ) as error:
            raise self.source.error(f"this is damaged, unfinished or locked ({error}).") from error
        return self._unzipped(inner) if names[0].lower().endswith(".xlsx") else inner


def count_parquet(path: str) -> tuple[int, int]:
    """Return a Parquet file's rows and columns, without reading them."""
    with _parquet_errors(Source(path, ReadOptions())):
        table = pl.scan_parquet(path, glob=False)
        return table.select(pl.len()).collect().item(), len(table.collect_schema())


@contextmanager
def _parquet_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise source.error(f"this Parquet file is damaged or unfinished ({reason}).") from error


def _name_key(name: str) -> str:
    return loose_key(name).replace("_", " ")
