"""Finding the table within a grid: its header, and the rows around it that are not data."""

import re
from collections import Counter
from statistics import median_high

import polars as pl

from branchwise.data.reading.grid import Grid
from branchwise.data.reading.labels import MISSING_MARKS
from branchwise.data.reading.options import Source
from branchwise.errors import counted, listed, option

Row = tuple[str | None, ...]

_ROWS_STUDIED = 100
_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?\.?\d[\d.,:/ \xa0-]*(?:[eE][-+]?\d+)?[%$€)]?")
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totaal|totale|suma|合计|合計|итого)\W*",
    re.IGNORECASE,
)


def find_table(grid: Grid, source: Source) -> Grid:
    """Return the rows of data, under their columns' names."""
    is_filled = grid.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not grid.cells.width or not is_filled.any():
        raise source.error("the file is empty.")
    blank_lines = grid.lines.filter(~is_filled)
    grid = grid.rows(is_filled)
    header_line = _header_line(grid, source)
    header: Row = (None,) * grid.cells.width
    if header_line:
        at = grid.lines.index_of(header_line) or 0
        header, n_header_fields = (
            grid.cells.row(at),
            None if grid.n_fields is None else grid.n_fields[at],
        )
    body = grid.rows(grid.lines > header_line)
    if body.cells.is_empty():
        raise source.error("there are no rows below the header.")
    if not source.options.keep_rows:
        body = _without_notes(body, header, blank_lines, source)
    _check_lengths(body, header, n_header_fields if header_line else None, source)
    inside = blank_lines.filter(blank_lines.is_between(body.lines[0], body.lines[-1]))
    if len(inside):
        source.notice(f"skipped the empty {source.lines(inside.to_list())}.")
    return body._replace(cells=_named(body.cells, header, source))


def _is_number(cell: str | None) -> bool:
    return cell is not None and len(cell) < 50 and _NUMBER.fullmatch(cell) is not None


def _filled(row: Row) -> list[int]:
    return [index for index, cell in enumerate(row) if cell is not None]


def _header_line(grid: Grid, source: Source) -> int:
    """Return the line of the column names, or 0 if there is none."""
    if (given := source.options.header) is not None:
        if given and given not in grid.lines:
            raise source.error("this cannot be the header, because it is empty.", given)
        return given
    rows, lines = grid.cells.head(_ROWS_STUDIED).rows(), grid.lines.head(_ROWS_STUDIED).to_list()
    width = median_high(len(_filled(row)) for row in rows[len(rows) // 2 :])
    at = 0
    for index, row in enumerate(rows[:-1]):
        if not _is_preamble(row, rows[index + 1 :], width, lines[index + 1] > lines[index] + 1):
            # A title may be passed over only for a row of names, or for data with none.
            at = index if len(_filled(rows[0])) == 1 or _has_names(row, rows[index + 1 :]) else 0
            break
    if at:
        source.notice(
            f"skipped {source.lines(lines[:at])}, above the table."
            f" If the header is elsewhere, set {option('header')} to its {source.line_word}."
        )
    if _is_data(rows[at], rows[at + 1 :]):
        if at:
            raise source.error(
                f"this looks like data, not names. Set {option('header')}.", lines[at]
            )
        source.notice(
            "the first row looks like data, so the columns are named column_1 and so on."
            f" If it is the header, set {option('header', lines[0])}."
        )
        return 0
    return int(lines[at])


def _is_preamble(row: Row, below: list[Row], width: int, is_above_gap: bool) -> bool:
    """Whether a row is a title, a note or a row of group names."""
    filled, n_next = _filled(row), len(_filled(below[0]))
    first = row[filled[0]] or ""
    if first.startswith("```") or (len(filled) == 1 < width and (filled == [0] or width > 2)):
        return True
    is_note = first.startswith(("# ", "// ")) or first.endswith(":")
    if len(filled) < width and (is_note or len(filled) <= width / 2 + (width > 3) / 2):
        return len(filled) < width - 1 or is_note or _has_names(below[0], below[1:])
    is_set_apart = is_above_gap or is_note or (n_next > len(filled) and row[0] is not None)
    return is_set_apart and n_next >= len(filled) and _heads_numbers(below[0], below[1:])


def _numeric_columns(rows: list[Row]) -> list[int]:
    numeric = []
    for index, column in enumerate(zip(*rows[:20], strict=True)):
        cells = [cell for cell in column if cell and cell.lower() not in MISSING_MARKS]
        if cells and 2 * sum(map(_is_number, cells)) > len(cells):
            numeric.append(index)
    return numeric


def _has_names(row: Row, below: list[Row]) -> bool:
    """Whether a row is mostly text, none of which comes again in its column."""
    filled = _filled(row)
    is_text = 2 * sum(_is_number(row[index]) for index in filled) < len(filled) or (
        bool(below) and not _is_data(row, below) and not any(map(_is_number, row[: filled[0] + 1]))
    )
    n_repeated = sum(any(other[index] == row[index] for other in below[:20]) for index in filled)
    return is_text and (n_repeated == 0 or row in below)


def _heads_numbers(row: Row, below: list[Row]) -> bool:
    """Whether a row has words, and only words, above the columns of numbers."""
    numeric = _numeric_columns(below)
    cells = [row[index] for index in numeric]
    return (
        bool(cells)
        and all(
            cell and not _is_number(cell) and cell.lower() not in MISSING_MARKS for cell in cells
        )
        and _has_names(row, below)
    )


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether a would-be header is like the rows below. Years and 0, 1, 2 can be names."""
    numeric = _numeric_columns(below)
    cells = [row[index] or "" for index in numeric if row[index]]
    if not cells or not all(_is_number(cell) or cell.lower() in MISSING_MARKS for cell in cells):
        return False
    texts = [index for index in _filled(row) if index not in numeric]
    if any(other[index] == row[index] for index in texts for other in below):
        return True
    if all(cell.isdecimal() for cell in cells) and len(cells) > 1:
        steps = {int(b) - int(a) for a, b in zip(cells, cells[1:], strict=False)}  # noqa: RUF007
        if steps == {1}:
            return False
    return not texts or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells)


def _without_notes(body: Grid, header: Row, blank_lines: pl.Series, source: Source) -> Grid:
    """Leave out a row of units, repeats of the header, totals and footnotes."""
    head, tail = body.cells.head(21).rows(), body.cells.tail(12).rows()
    lines = body.lines.tail(12).to_list()
    left_out: dict[str, list[int]] = {}
    if any(header):
        if _is_units(head[0], head[1:]):
            left_out["units"] = [body.lines[0]]
        is_header = pl.all_horizontal(
            pl.nth(index) == header[index] for index in _filled(header)[:20]
        )
        if len(_filled(header)) > 1 and any(
            repeats := body.lines.filter(body.cells.select(is_header).to_series())
        ):
            left_out["the header again"] = repeats.to_list()
    n_data = _count_before_footer(tail, lines, body, blank_lines)
    if n_data < len(tail):
        left_out["notes"] = lines[n_data:]
    if n_data > 1 and _is_total(
        tail[n_data - 1], body.cells.head(body.cells.height - len(tail) + n_data - 1)
    ):
        left_out["totals"] = [lines[n_data - 1]]
    dropped = [line for numbers in left_out.values() for line in numbers]
    if not dropped or len(dropped) >= body.cells.height:
        return body
    for what, numbers in left_out.items():
        source.notice(
            f"left out {source.lines(numbers)}, as {what} and not data."
            f" To keep every row, set {option('keep_rows', True)}."
        )
    return body.rows(~body.lines.is_in(dropped))


def _is_units(row: Row, below: list[Row]) -> bool:
    numeric, filled = _numeric_columns(below), _filled(row)
    cells = [row[index] or "" for index in numeric if row[index]]
    units = [cell for cell in cells if cell == "-" or cell.lower() not in MISSING_MARKS]
    is_plain = len(units) > 1 or (len(units) == 1 and (len(filled) == 1 or units[0][0] in "[("))
    has_data = any(map(_is_number, row)) or any(
        other[index] == row[index] for index in filled if index not in numeric for other in below
    )
    is_only_gaps = set(units) == {"-"} and any(row[i] != "-" for i in filled)
    return len(row) > 1 and is_plain and not has_data and not is_only_gaps


def _count_before_footer(
    tail: list[Row], lines: list[int], body: Grid, blank_lines: pl.Series
) -> int:
    """Notes below a table fill only its first column, and are set apart from it."""
    if len(tail[0]) < 2:
        return len(tail)
    n_data = len(tail)
    while n_data > 1 and _filled(tail[n_data - 1]) == [0] and not _is_number(tail[n_data - 1][0]):
        n_data -= 1
    for index in range(n_data, len(tail)):
        text = tail[index][0] or ""
        is_prose = text.startswith(("```", "#", "*", "(")) or ": " in text
        has_no_separator = body.n_fields is not None and body.n_fields[index - len(tail)] == 1
        is_known = (body.cells.to_series() == text).sum() > 1
        if (is_prose or has_no_separator or lines[index] - 1 in blank_lines) and not is_known:
            return index
    return len(tail)


def _is_total(row: Row, above: pl.DataFrame) -> bool:
    filled = _filled(row)
    label = row[filled[0]] or ""
    if not _TOTAL.fullmatch(label) or (above.to_series(filled[0]) == label).any():
        return False
    return len(filled) > 1 and all(_is_number(row[index]) for index in filled[1:])


def _check_lengths(body: Grid, header: Row, n_header_fields: int | None, source: Source) -> None:
    if body.n_fields is None:
        return
    width = n_header_fields or int(body.n_fields.mode().min())  # type: ignore[arg-type]
    beyond = body.cells[:, width:]
    if beyond.width:
        is_long = beyond.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if is_long.any():
            row = is_long.arg_max() or 0
            raise source.error(
                f"there are {body.n_fields[row]} fields, but the table has"
                f" {counted(width, 'column')}. Put quotes around a value that holds the separator.",
                body.lines[row],
            )
    n_named = max(_filled(header), default=width - 1) + 1
    if len(short := body.lines.filter(body.n_fields < n_named)):
        source.notice(
            f"fewer than {n_named} fields are on {source.lines(short.to_list())},"
            " so the last values there are taken to be missing."
        )


def _named(cells: pl.DataFrame, header: Row, source: Source) -> pl.DataFrame:
    n_missing = cells.null_count().row(0)
    kept = [index for index, name in enumerate(header) if name or n_missing[index] < cells.height]
    names = [" ".join((header[i] or f"column_{n}").split()) for n, i in enumerate(kept, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        taken: set[str] = set(names)
        copies: Counter[str] = Counter()
        for index, name in enumerate(names):
            copies[name] += 1
            if copies[name] > 1:
                while (renamed := f"{name}_{copies[name]}") in taken:
                    copies[name] += 1
                names[index] = renamed
                taken.add(renamed)
        source.notice(
            f"more than one column is named {listed(repeated)}, so _2 and so on were added."
        )
    return pl.DataFrame(
        [cells.to_series(i).alias(name) for i, name in zip(kept, names, strict=True)]
    )
