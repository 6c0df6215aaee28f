"""Excel and OpenDocument workbooks, into a grid."""

import re
import zipfile
from typing import Any

import polars as pl

from branchwise.data.reading.grid import Grid, holding, trimmed
from branchwise.data.reading.numbers import THOUSANDS_OR_FRACTION
from branchwise.data.reading.source import Source
from branchwise.errors import listed, option, suggestion

_MOST_CELLS = 200_000_000
_EXCEL_DAY_ZERO = "1899-12-31 "
# The workbook reader spells a duration as the date that long after day zero.
_BEYOND_DAY_ZERO = r"^(1899-12-([0-2]\d|30)|1900-\d\d-\d\d) \d\d:"
_REAL_DATE = r"^(190[1-9]|19[1-9]\d|[2-9]\d{3})-\d\d-\d\d \d\d:"


def read_workbook(content: bytes, source: Source) -> Grid:
    """Return the chosen sheet, or else the first that holds a table."""
    import fastexcel

    source.line_word = "row"
    try:
        book = fastexcel.read_excel(content)
        name, cells = _choose_sheet(book, source)

        def load(dtype: Any) -> pl.DataFrame:
            return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

        numbers, columns = load("float"), cells.get_columns()
        # Text that reads as a number comes as a float too, but only a real one as a Boolean.
        is_text = None
        if holding(columns, THOUSANDS_OR_FRACTION):
            is_text = load("boolean").select(pl.all().is_null())
        if elapsed := holding(columns, _BEYOND_DAY_ZERO) - holding(columns, _REAL_DATE):
            durations = load("duration")
            cells = cells.with_columns(_elapsed(cells[n], durations[n]).alias(n) for n in elapsed)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise source.error(f"this workbook is damaged or needs a password ({reason}).") from error
    restored = [_restored(text, numbers[text.name]).alias(text.name) for text in cells]
    lines = pl.int_range(1, cells.height + 1, eager=True)
    return Grid(trimmed(cells.with_columns(restored)), lines, is_text=is_text)


def _choose_sheet(book: Any, source: Source) -> tuple[str, pl.DataFrame]:
    names, wanted = book.sheet_names, source.options.sheet

    def load(name: str) -> Any:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    if wanted is not None:
        by_key = {str(number): name for number, name in enumerate(names, 1)}
        by_key |= {name.casefold(): name for name in names}
        if str(wanted).casefold() not in by_key:
            raise source.error(f"there is no sheet {wanted!r}. {suggestion(str(wanted), names)}")
        name = by_key[str(wanted).casefold()]
        return name, load(name).to_polars()
    sheets = [sheet for sheet in map(load, names) if sheet.height and sheet.width]
    sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    if not sheets:
        raise source.error("the workbook is empty.")
    # Notes are a column of text, or are dwarfed by the data.
    largest = max(sheet.height * sheet.width for sheet in sheets)
    tables = [s for s in sheets if min(s.height, s.width) > 1 and s.height * s.width * 10 > largest]
    chosen = (tables or sheets)[0]
    if len(sheets) > 1:
        others = [sheet.name for sheet in sheets if sheet is not chosen]
        source.notice(
            f"read the sheet {chosen.name!r}, not {listed(others)}."
            f" To change that, set {option('sheet', others[0])}."
        )
    return chosen.name, chosen.to_polars()


def _restored(text: pl.Series, numbers: pl.Series) -> pl.Expr:
    """Undo what the workbook reader does to text: nine decimals at most, and a date on a clock."""
    cell = pl.col(text.name)
    is_rounded = (cell.cast(pl.Float64, strict=False) != numbers) | (cell.str.len_bytes() > 18)
    is_number = cell.str.contains(r"^-?(\d*\.\d+|0|\d+000)$")
    exact = pl.when(is_number & is_rounded & numbers.is_not_null()).then(numbers.cast(pl.String))
    return exact.otherwise(cell.str.strip_prefix(_EXCEL_DAY_ZERO))


def _elapsed(text: pl.Series, durations: pl.Series) -> pl.Expr:
    """Spell durations as a spreadsheet shows them: 30:00:00."""
    signed = pl.lit(durations).dt.total_milliseconds()
    ms, sign = signed.abs(), pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    rest = (ms % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string("%M:%S%.f")
    return pl.format("{}{}:{}", sign, ms // 3_600_000, rest).fill_null(pl.col(text.name))


def check_extent(archive: zipfile.ZipFile, source: Source) -> None:
    """Refuse a sheet with a cell so far out that the rectangle up to it would not fit in memory."""
    for name in archive.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            continue
        sheet = archive.read(name)
        declared = re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', sheet[:4096])
        if declared and _area(declared) <= _MOST_CELLS:
            continue
        filled = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>', sheet)
        if filled and _area(filled) > _MOST_CELLS:
            raise source.error(
                f"a sheet reaches over more than the limit of {_MOST_CELLS:,} cells."
                " Delete any stray cells far below or to the right of the table."
            )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    _, letters = max((len(letters), letters) for letters, _ in cells)
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return int(width * max(int(row) for _, row in cells))
