"""The rows below a header that are not data: units, the header again, totals and notes.

A row is left out only on evidence that it cannot be data. One that is merely suspect is told.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from branchwise.data.reading.grid import Grid, stacked
from branchwise.data.reading.numbers import parse_numbers
from branchwise.data.reading.shapes import (
    ROWS_STUDIED,
    Row,
    compare,
    filled,
    is_marked_as_note,
    shape,
)
from branchwise.data.reading.source import Source
from branchwise.errors import option

_LAST_ROWS = 30
_COLUMNS_CHECKED = 20
_UNIT = re.compile(
    r"[(\[].+[)\]]|.*[%‰°$€£¥²³].*|[^\W\d]+\d?(?:/[^\W\d]+\d?)+|USD|EUR|GBP|CHF"
    r"|[nµμumcdhkMG]?(?:m[23]?|g|s|[lL]|mol|Pa|Wh?|J|V|Hz|bar|cal)|K|h|t|pp[mb]|dB|mmHg|mph|rpm"
    r"|(?i:(?:year|yr|month|week|day|hour|hr|min|minute|sec|second|lb|deg|degree|count|unit"
    r"|met(?:er|re)|mile|dollar|euro)s?|in|ft|oz|percent)"
)
_TOTAL = re.compile(
    r"\b(?:(?:sub)?tota+l\w{0,2}|totaux|sum(?:me?a?|a)?|somme|\w*summe|\w*gesamt\w*|all|overall"
    r"|razem|celkem|toplam|итого|всего|mean|average|avg|mittelwert|durchschnitt|moyenne|media"
    r"|promedio)\b|[合总總小][计計]",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"(?:median|min|max|count|n|sd|std|stdev|var)(?:imum)?\W*", re.IGNORECASE)


def without_margins(body: Grid, header: Row, source: Source) -> Grid:
    n_rows, lines = body.cells.height, body.lines
    left_out: dict[str, list[int]] = {}
    if any(header):
        left_out["units"] = _units(body, source)
        left_out["the header again"] = _repeats(body, header)
    n_rows -= _count_notes(body, source)
    left_out["notes"] = lines[n_rows:].to_list()
    n_totals = _count_totals(body.cells.head(n_rows), lines, source)
    left_out["totals"] = lines[n_rows - n_totals : n_rows].to_list()
    dropped = {line for numbers in left_out.values() for line in numbers}
    if not dropped or len(dropped) == len(lines):
        return body
    for what, numbers in left_out.items():
        if numbers:
            source.notice(
                f"left out {source.lines(numbers)}, as {what} and not data."
                f" To keep every row, set {option('keep_rows', True)}."
            )
    return body.rows(~lines.is_in(list(dropped)))


def _units(body: Grid, source: Source) -> list[int]:
    """Return the first line if it has units where numbers belong. Tell of other such words."""
    rows, lines = body.cells.head(ROWS_STUDIED).rows(), body.lines.head(ROWS_STUDIED).to_list()
    first = compare(rows[0], rows[1:])
    n_units = sum(shape(cell) == "word" and bool(_UNIT.fullmatch(cell)) for cell in first.misfits)
    # One bare unit beside a label, as in `Jo,m`, may be a slip in a real row.
    is_enough = n_units > 1 or len(filled(rows[0])) == 1 or any(c[0] in "([" for c in first.misfits)
    is_like_data = bool(first.values or first.recurring)
    has_units = 2 * n_units >= len(first.misfits) > 0 and is_enough and not is_like_data
    is_dashes = len(rows[0]) > 1 and not "".join(filled(rows[0])).strip("-")
    if has_units or is_dashes:
        return lines[:1]
    after_gaps = [at for at in range(1, len(lines) - 1) if lines[at] - lines[at - 1] > 1]
    for at in (0, *after_gaps[:3]) if source.options.header is None else ():
        if (compare(rows[at], rows[at + 1 :]) if at else first).is_all_names:
            source.notice(
                f"kept {source.lines([lines[at]])} as data, though it has words where numbers"
                f" belong. If it is the header, set {option('header', lines[at])}."
            )
    return []


def _repeats(body: Grid, header: Row) -> list[int]:
    """Return the lines that copy the header, unless its names are also values in other rows."""
    named = [index for index, name in enumerate(header) if name][:_COLUMNS_CHECKED]
    if len(named) < 2:
        return []
    is_name = np.array([body.cells.to_series(at).eq_missing(header[at]).to_numpy() for at in named])
    is_copy = np.logical_and.reduce(is_name)
    if not is_copy.any() or is_name[:, ~is_copy].any(axis=1).all():
        return []
    return body.lines.filter(pl.Series(is_copy)).to_list()


def _count_notes(body: Grid, source: Source) -> int:
    """Notes do not reach across the table, and are marked, set apart or out of place."""
    rows, lines = body.cells.tail(_LAST_ROWS).rows(), body.lines.tail(_LAST_ROWS).to_list()
    width, first_column = body.cells.width, body.cells.to_series()

    def is_short(at: int) -> bool:
        is_cut = body.n_fields is not None and body.n_fields[at - len(rows)] < width
        is_lone = len(filled(rows[at])) == 1 < width
        return shape(rows[at][0]) == "word" and (
            is_lone or (is_cut and is_marked_as_note(rows[at]))
        )

    start = len(rows)
    while start > 1 and is_short(start - 1):
        start -= 1
    suspects = []
    for at in range(start, len(rows)):
        text = rows[at][0] or ""
        if (first_column == text).sum() > 1:
            continue
        is_set_apart = lines[at] - lines[at - 1] > (lines[1] - lines[0] if at > 1 else 1)
        is_misplaced = bool(compare(rows[at][:1], [row[:1] for row in rows[:start]]).misfits)
        is_phrase = " " in text
        if is_marked_as_note(rows[at]) or (is_phrase and (is_set_apart or is_misplaced)):
            return len(rows) - at
        if is_phrase or is_set_apart:
            suspects.append(lines[at])
    if suspects:
        source.notice(
            f"kept {source.lines(suspects)} as data, though only the first column is filled."
            " Delete any that is a note."
        )
    return 0


def _count_totals(cells: pl.DataFrame, lines: pl.Series, source: Source) -> int:
    """Totals equal their columns' sums or means. Other statistics may follow them."""
    rows = cells.tail(_LAST_ROWS).rows()
    labels = [next((cell for cell in row if shape(cell) == "word"), "") for row in rows]
    start = len(rows)
    while start > 1 and (
        _TOTAL.search(labels[start - 1]) or _STATISTIC.fullmatch(labels[start - 1])
    ):
        start -= 1
    suspects = []
    for at in range(max(min(start, len(rows) - 1), len(rows) - 8, 1), len(rows)):
        row, n_above = rows[at], cells.height - len(rows) + at
        places = [i for i, cell in enumerate(row) if shape(cell) == "number"][:_COLUMNS_CHECKED]
        if not places:
            continue
        label, numbers = labels[at], cells.head(n_above + 1)[:, places]
        is_new = not label or not (cells.to_series(row.index(label))[:n_above] == label).any()
        if is_new and _TOTAL.search(label):
            if _sums_up(numbers):
                return len(rows) - at
            if len(label.split()) < 3:
                suspects.append(lines[n_above])
        elif is_new and (n_terms := _count_terms(numbers)):
            # With no word to go by, the sums must be too many to be chance.
            if n_terms >= (10 if len(places) > 1 else 20):
                return len(rows) - at
            if n_terms >= 4:
                suspects.append(lines[n_above])
    if suspects:
        source.notice(
            f"kept {source.lines(suspects)} as data, since the sums do not prove it to be totals."
            " Delete it if it is."
        )
    return 0


def _amounts(cells: pl.DataFrame) -> NDArray[np.float64]:
    """Return an array by decimal mark, column and row, with NaN for what is no number."""
    texts = stacked(cells.get_columns())
    distinct = texts.drop_nulls().unique()
    readings = [
        texts.replace_strict(distinct, plain.cast(pl.Float64), default=None).to_numpy()
        for plain in parse_numbers(distinct)[:2]
    ]
    amounts = np.array(readings, np.float64).reshape(2, cells.width, -1)
    return np.where(np.abs(amounts) < 1e300, amounts, np.nan)


def _sums_up(cells: pl.DataFrame) -> bool:
    """Whether the last row is, as rounded, the sums or means of what is above."""
    amounts = _amounts(cells)
    last, terms = amounts[..., -1], amounts[..., :-1]
    sums = np.nansum(terms, axis=-1)
    means = sums / np.maximum(np.isfinite(terms).sum(axis=-1), 1)
    decimals = np.full_like(last, 3)
    for places in (2, 1):
        decimals[np.round(last, places) == last] = places
    rounding = np.maximum(0.5 * 10**-decimals, 0.002 * np.abs(last))
    fits = (np.abs(sums - last) <= rounding) | (np.abs(means - last) <= rounding)
    n_terms = (fits * (np.abs(terms) > 0).sum(axis=-1)).max(axis=0)
    # Rates and ranks do not add up, so some columns may differ if the others are past chance.
    share = fits.any(axis=0).mean()
    return bool(n_terms.max() > 1 if share == 1 else share >= 0.5 and n_terms.sum() >= 5)


def _count_terms(cells: pl.DataFrame) -> int:
    """Return how many amounts add up to the last row, or 0 unless all of it is exact sums."""
    # A few rows rule out nearly every table, without reading the rest.
    near = _amounts(cells.tail(_LAST_ROWS))
    is_large = (near[..., -1] > 0) & (near[..., -1] >= 0.999 * np.nansum(near[..., :-1], axis=-1))
    if not is_large.any(axis=0).all():
        return 0
    amounts = _amounts(cells)
    terms = amounts[..., :-1]
    fits = np.isclose(np.nansum(terms, axis=-1), amounts[..., -1], rtol=1e-9, atol=0)
    n_terms = (fits * (terms > 0).sum(axis=-1)).max(axis=0)
    return int(n_terms.sum()) if (n_terms > 1).all() else 0
