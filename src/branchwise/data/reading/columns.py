"""Giving each column of text its type: by what it holds, or by a model's schema."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from branchwise.data.reading.grid import Grid, inert
from branchwise.data.reading.labels import (
    MISSING_IN_TEXT,
    MISSING_MARKS,
    as_known_labels,
    tidy_labels,
)
from branchwise.data.reading.numbers import as_numbers, parse_numbers
from branchwise.data.reading.options import Source
from branchwise.data.reading.times import parse_times
from branchwise.data.schema import TIME_KINDS, Column, Spelling
from branchwise.errors import BranchwiseError, counted, listed, option

_SPELLING_OF_DECIMAL: dict[str | None, Spelling] = {".": "decimal-point", ",": "decimal-comma"}
_SAMPLE_SIZE = 50
# A column with this share of numbers, and this many different ones, is surely meant to be numeric.
_SURE_SHARE = 0.95
_SURE_COUNT = 20


class Readings(NamedTuple):
    """A column's distinct texts, and what they mean under each of two conventions."""

    texts: pl.Series
    by_spelling: dict[Spelling, pl.Series]
    differs: pl.Series  # Where the convention matters.
    unit: pl.Series | None = None

    def is_odd(self) -> pl.Series:
        first, second = self.by_spelling.values()
        return first.is_null() & second.is_null()

    def possible(self) -> list[Spelling]:
        return [name for name, values in self.by_spelling.items() if not values.has_nulls()]


class Typist:
    """Types the columns of one table. `spellings` then holds the conventions that were needed."""

    def __init__(self, table: Grid, source: Source, delimiter: str | None) -> None:
        self.spellings: dict[str, Spelling] = {}
        self._table, self._source, self._delimiter = table, source, delimiter
        self._has_fractions: dict[str, pl.Series] = {}

    def typed(self, wanted: Mapping[str, Column | str | None]) -> list[pl.Series]:
        """Type the wanted columns: as a model's column, as one of the named types, or by guess."""
        done: dict[str, pl.Series] = {}
        waiting: dict[str, tuple[pl.Series, Readings]] = {}
        for name, kind in wanted.items():
            column, readings = self._study(inert(self._table.cells[name]), kind)
            if readings is None:
                done[name] = column
            else:
                waiting[name] = column, readings
        # Columns that show their convention settle those that do not.
        shown = {r.possible()[0] for _, r in waiting.values() if len(r.possible()) == 1}
        if waiting and any(self._shows_point(column) for column in self._has_fractions.values()):
            shown.add("decimal-point")
        for name, (column, readings) in waiting.items():
            kind = wanted[name]
            trained = kind.spelling if isinstance(kind, Column) else None
            done[name] = self._convert(
                column, readings, self._spelling(column, readings, trained, shown)
            )
        self._source.report_guesses()
        return [done[name].alias(name) for name in wanted]

    def _study(
        self, column: pl.Series, kind: Column | str | None
    ) -> tuple[pl.Series, Readings | None]:
        """Return the finished column, or the column and readings that await a convention."""
        missing = self._source.options.missing
        if missing is not None:
            column = column.set(column.is_in(list(missing)), None)
        if isinstance(kind, Column):
            if kind.kind == "categorical":
                return as_known_labels(column.str.normalize("NFC"), kind, self._source), None
            kind = "date" if kind.kind in TIME_KINDS else "number"
        if kind == "text":
            return column, None
        if kind != "date" and (numbers := self._plain_numbers(column, kind)) is not None:
            return numbers, None

        texts = column.drop_nulls().unique(maintain_order=True)
        lower = texts.str.to_lowercase()
        is_mark = lower.is_in(list(MISSING_MARKS if missing is None else ()))
        marks, values = texts.filter(is_mark), texts.filter(~is_mark)
        if kind is None and len(values) and lower.filter(~is_mark).is_in(["true", "false"]).all():
            return self._without(column, marks).str.to_lowercase() == "true", None
        if kind is None and self._are_codes(column.name, values):
            return self._without(column, marks), None
        if len(marks) and kind != "date" and (len(values) or kind):
            blanked = column.set(column.is_in(marks.to_list()), None)
            if (numbers := self._plain_numbers(blanked, kind)) is not None:
                self._without(column, marks)
                return numbers, None
        for wanted, read in (("number", _number_readings), ("date", _time_readings)):
            is_likely = (
                kind is None and len(values) and not read(values.head(_SAMPLE_SIZE)).is_odd().all()
            )
            if kind == wanted or is_likely:
                readings = read(values)
                if self._accepts(column, readings, wanted, is_required=kind is not None):
                    return self._without(column, marks), readings
        column = self._without(
            column, marks.filter(marks.str.to_lowercase().is_in(list(MISSING_IN_TEXT)))
        )
        return tidy_labels(column.str.normalize("NFC"), self._source), None

    def _plain_numbers(self, column: pl.Series, kind: str | None) -> pl.Series | None:
        """The quick way, for numbers that need no guess."""
        numbers = as_numbers(column)
        if numbers is None:
            return None
        if column.null_count() == len(column):
            return numbers.cast(pl.Float64)
        if kind is None and _looks_like_code(column, numbers):
            return None
        if numbers.dtype.is_integer():
            return numbers
        decimal = self._source.options.decimal
        is_sure = decimal == "." or (decimal is None and self._delimiter != ";" and kind is None)
        if numbers.is_nan().any() or decimal == "," or not (is_sure or self._shows_point(column)):
            return None
        self._has_fractions[column.name] = column
        self.spellings[column.name] = "decimal-point"
        return numbers

    @staticmethod
    def _shows_point(column: pl.Series) -> bool:
        """Whether some number has a point that cannot be for thousands."""
        return any(
            (
                part.str.contains(".", literal=True)
                & ~part.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
            ).any()
            for part in (column.head(_SAMPLE_SIZE), column)
        )

    def _are_codes(self, name: str, values: pl.Series) -> bool:
        if not len(values) or not values.str.contains(r"^[0-9]+$").all():
            return False
        if not _looks_like_code(values, values.cast(pl.Float64)):
            return False
        self._source.guess(
            name,
            "digits with leading zeros, or too many for a number, are kept as text. If they are"
            f" amounts, set {option('types', {name: 'number'})}.",
        )
        return True

    def _without(self, column: pl.Series, marks: pl.Series) -> pl.Series:
        if not len(marks):
            return column
        self._source.guess(
            column.name,
            f"read {listed(marks.sort().to_list())} as missing."
            f" To choose the marks, set {option('missing')}.",
        )
        return column.set(column.is_in(marks.to_list()), None)

    def _error(self, column: pl.Series, text: str, problem: str) -> BranchwiseError:
        return self._source.error(
            problem, self._table.lines[column.index_of(text) or 0], column.name
        )

    def _accepts(self, column: pl.Series, readings: Readings, noun: str, is_required: bool) -> bool:
        """Return whether every text is a number, or a date. A near miss is told or refused."""
        odd = readings.texts.filter(readings.is_odd())
        if not len(odd):
            return True
        n_odd, name = int(column.is_in(odd.to_list()).sum()), column.name
        share = 1 - n_odd / column.is_in(readings.texts.implode()).sum()
        problem = f"{odd[0][:60]!r} is not a {noun}"
        if is_required:
            raise self._error(
                column, odd[0], f"{problem}. Correct it, or set {option('missing', [odd[0][:60]])}."
            )
        if share >= _SURE_SHARE and len(readings.texts) - len(odd) >= _SURE_COUNT:
            raise self._error(
                column,
                odd[0],
                f"{problem}, though all but {counted(n_odd, 'value')} of the column are. Correct"
                f" it, or set {option('missing', [odd[0][:60]])}, "
                f"or {option('types', {name: 'text'})}.",
            )
        if share >= 0.5:
            line = self._source.lines([self._table.lines[column.index_of(odd[0]) or 0]])
            self._source.guess(
                name, f"{problem} ({line}), so the whole column is read as categories."
            )
        return False

    def _spelling(
        self, column: pl.Series, readings: Readings, trained: Spelling | None, shown: set[Spelling]
    ) -> Spelling | None:
        """Return the convention to read by; None if it makes no difference."""
        options, choices, possible = (
            self._source.options,
            list(readings.by_spelling),
            readings.possible(),
        )
        is_number = readings.unit is not None
        given = _SPELLING_OF_DECIMAL.get(options.decimal) if is_number else options.dates
        if given or not possible:
            spelling = next((choice for choice in choices if choice == given), None)
            values = readings.by_spelling
            spelling = spelling or min(choices, key=lambda choice: values[choice].null_count())
            if len(misfits := readings.texts.filter(values[spelling].is_null())):
                whose = "you set" if given else "the rest of the column is"
                raise self._error(
                    column, misfits[0], f"{misfits[0]!r} is not {spelling}, as {whose}."
                )
            return spelling
        if len(possible) == 1:
            return possible[0]
        if not readings.differs.any():
            return None
        if trained in choices:
            return trained
        if len(hints := shown & set(choices)) == 1:
            return hints.pop()
        text = readings.texts.filter(readings.differs)[0]
        if is_number and (self._delimiter == "," or (self._delimiter != ";" and "." in text)):
            return "decimal-point"
        meanings = " or ".join(
            str(values[readings.texts.index_of(text) or 0])
            for values in readings.by_spelling.values()
        )
        settings = (
            [option("decimal", mark) for mark in ".,"]
            if is_number
            else [option("dates", c) for c in choices]
        )
        raise self._error(
            column, text, f"{text!r} could be {meanings}. Set {' or '.join(settings)}."
        )

    def _convert(
        self, column: pl.Series, readings: Readings, spelling: Spelling | None
    ) -> pl.Series:
        source, name = self._source, column.name
        values = readings.by_spelling[spelling or next(iter(readings.by_spelling))]
        if spelling:
            self.spellings[name] = spelling
        if readings.unit is None:
            if spelling and not source.options.dates:
                source.guess(name, f"dates are read {spelling}. If not, set {option('dates')}.")
        else:
            numbers = as_numbers(values)
            assert numbers is not None
            self._check_units(
                column, readings.texts, readings.unit.filter(numbers != 0), numbers != 0
            )
            if spelling == "decimal-comma" and not source.options.decimal:
                source.guess(
                    name, f"the comma is the decimal mark. If not, set {option('decimal', '.')}."
                )
            elif (
                len(dressed := readings.texts.filter(readings.texts != values))
                and spelling != "decimal-comma"
            ):
                number = numbers[readings.texts.index_of(dressed[0]) or 0]
                source.guess(name, f"read {dressed[0]!r} as {number}, and others like it.")
            values = numbers
        return column.replace_strict(
            readings.texts, values, default=None, return_dtype=values.dtype
        )

    def _check_units(
        self, column: pl.Series, texts: pl.Series, units: pl.Series, is_counted: pl.Series
    ) -> None:
        """Refuse mixed units. A bare amount may share a currency, but 5 is not 5%."""
        distinct = units.unique(maintain_order=True)
        if "%" not in distinct:
            distinct = distinct.drop_nulls()
        if len(distinct) > 1:
            first, second = (
                texts.filter(is_counted).filter(units.eq_missing(u))[0] for u in distinct[:2]
            )
            raise self._error(
                column,
                second,
                f"{second!r} and {first!r} are in different units. Convert them, or set"
                f" {option('types', {column.name: 'text'})}.",
            )


def _looks_like_code(texts: pl.Series, numbers: pl.Series) -> bool:
    if numbers.dtype.is_integer():
        return bool((texts.str.starts_with("0") & (texts.str.len_bytes() > 1)).any())
    is_whole = (numbers == numbers.round()).all()
    return bool(is_whole and texts.str.contains(r"^(0[0-9]+|[0-9]{20,})$").any())


def _number_readings(texts: pl.Series) -> Readings:
    point, comma, unit = parse_numbers(texts)
    return Readings(texts, {"decimal-point": point, "decimal-comma": comma}, point != comma, unit)


def _time_readings(texts: pl.Series) -> Readings:
    day_first, month_first, has_zone = parse_times(texts)
    if has_zone.any():  # A time without a zone cannot be placed among those with one.
        day_first, month_first = (times.set(~has_zone, None) for times in (day_first, month_first))
    by_spelling: dict[Spelling, pl.Series] = {"day-first": day_first, "month-first": month_first}
    return Readings(texts, by_spelling, day_first != month_first)
