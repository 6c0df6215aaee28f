"""One SQL expression, for SQLite, DuckDB or PostgreSQL."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from types import MappingProxyType
from typing import NamedTuple

from branchwise.data.schema import TICKS_PER_SECOND, Column, Label
from branchwise.errors import option
from branchwise.exporters.combining import Plan
from branchwise.exporters.expressions import Expression
from branchwise.exporters.syntax import Names, reading, tight
from branchwise.exporters.walking import Case

_MOST_COLUMNS = 1600  # PostgreSQL allows 1,664 in a query, and SQLite 2,000.
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_MENTION = re.compile(r"\0(\d+)\0")  # Stands for a bound value. Users' text cannot hold a NUL.


class _Bound(NamedTuple):
    stage: int
    name: str
    value: str


class _Sql(Expression):
    """Values that are used twice are worked out once, in the stages of a subquery."""

    QUOTE = '"'
    FENCE: str  # Stops the planner from copying a stage into each place that uses it.
    ALL, ANY, LARGEST = ("", " AND ", ""), ("", " OR ", ""), ("greatest(", ", ", ")")
    SIGNS = MappingProxyType({"==": "="})
    LOG, CLAMP = "ln({0})", "least(greatest({0}, 0), 1)"
    INFINITY, FINITE = "'Infinity'::float8", "abs({0}) < 'Infinity'::float8"
    MISSING, PRESENT = "{0} IS NULL", "{0} IS NOT NULL"
    AMONG, OUTSIDE = "{0} IN ({1})", "({0} IN ({1})) IS NOT TRUE"
    TRUE, FALSE = "TRUE", "FALSE"
    DEEPEST_SHARING = 200

    def __init__(self, plan: Plan, renamed: Mapping[int, str]) -> None:
        super().__init__(plan.model)
        self.plan = plan
        self._bound: list[_Bound] = []
        self._mention_of: dict[str, str] = {}
        self._first_stage: list[str] = []
        self._in_table = [renamed.get(i, column.name) for i, column in enumerate(self.columns)]
        self._names = Names(self._in_table)
        self._check_names()
        self.inputs = {i: self.read(i) for i in plan.model.used_columns}

    def folded(self, name: str) -> bytes:
        """Return what the database tells a name by."""
        return name.encode(errors="replace").lower()

    def _check_names(self) -> None:
        alike: dict[bytes, list[str]] = {}
        for name in self._in_table:
            alike.setdefault(self.folded(name), []).append(name)
        for name in (self._in_table[column] for column in self.model.used_columns):
            advice = f"Give it another name with {option('columns', {name: 'other'})}"
            if not name or _UNWRITABLE.search(name):
                raise self.refusal(f"a column cannot be called {name!r} there. {advice}")
            if len(twins := alike[self.folded(name)]) > 1:
                raise self.refusal(f"it takes {twins[0]!r} and {twins[1]!r} for one name. {advice}")

    def quoted(self, column: int) -> str:
        return self.QUOTE + self._in_table[column].replace(self.QUOTE, 2 * self.QUOTE) + self.QUOTE

    def read(self, index: int) -> str:
        column = self.columns[index]
        return self.form_of(column).format(
            x=self.quoted(index),
            per_second=TICKS_PER_SECOND[column.unit],
            per_microsecond=TICKS_PER_SECOND[column.unit] // 10**6,
            less=f" - {column.origin}" if column.origin else "",
        )

    def form_of(self, column: Column) -> str:
        """Return how a column is read, as a template for `read`."""
        raise NotImplementedError

    def text(self, text: str) -> str:
        if _UNWRITABLE.search(text):
            raise self.refusal(f"its text cannot hold the label {text!r}")
        return "'" + text.replace("'", "''") + "'"

    def bind(self, values: Mapping[str, str]) -> list[str]:
        for name, value in values.items():
            if value not in self._mention_of:
                earlier = (self._bound[int(index)].stage for index in _MENTION.findall(value))
                self._mention_of[value] = f"\0{len(self._bound)}\0"
                self._bound.append(
                    _Bound(max(earlier, default=-1) + 1, self._names.new(name), value)
                )
        return [self._mention_of[value] for value in values.values()]

    def choice(self, cases: Sequence[tuple[str, str]], otherwise: str) -> str:
        whens = "".join(f"WHEN {condition} THEN {value} " for condition, value in cases)
        return f"CASE {whens}ELSE {otherwise} END" if cases else otherwise

    def blocks(self, steps: Iterable[Case]) -> str:
        parts = []
        for nesting, is_first, condition, outcome, remark in steps:
            margin = "\n" + "  " * nesting
            if condition is None and outcome is not None:
                parts.append(outcome if is_first else f"{margin}  ELSE {outcome}{margin}END")
            else:
                opening, note = "CASE" if is_first else "", remark and f" /* {remark} */"
                parts.append(f"{opening}{margin}  WHEN {condition}{note} THEN {outcome or ''}")
        return parts[0] if len(parts) == 1 else "".join(parts)

    def source(self, of_class: int | None) -> str:
        result = self.result(self.plan, of_class)
        n_uses = Counter(map(int, _MENTION.findall(result)))
        for index in reversed(range(len(self._bound))):
            n_uses.update(
                map(int, _MENTION.findall(self._bound[index].value) if n_uses[index] else ())
            )

        def resolved(mention: re.Match[str]) -> str:
            _, name, value = self._bound[index := int(mention[1])]
            return name if n_uses[index] > 1 else _MENTION.sub(resolved, tight(value))

        by_stage = {-1: self._first_stage} if self._first_stage else {}
        for index, (stage, name, value) in enumerate(self._bound):
            if n_uses[index] > 1:
                by_stage.setdefault(stage, []).append(f"{_MENTION.sub(resolved, value)} AS {name}")
        stages, result = (
            [by_stage[stage] for stage in sorted(by_stage)],
            _MENTION.sub(resolved, tight(result)),
        )
        if not stages:
            return result
        if (n_columns := sum(map(len, stages))) > _MOST_COLUMNS:
            raise self.refusal(
                f"it needs {n_columns:,} columns, and the limit is {_MOST_COLUMNS:,}"
            )
        queries = []
        for number, items in enumerate(stages, 1):
            values = ",\n".join(items)
            query = f" *,\n{values}\nFROM step_{number - 1}" if number > 1 else f"\n{values}\n"
            queries.append(f"step_{number} AS (SELECT{query}{self.FENCE})")
        return "(WITH " + ",\n".join(queries) + f"\nSELECT {result}\nFROM step_{len(stages)})"


class Sqlite(_Sql):
    """Any column can hold anything here, so each is read with care, and only once."""

    TITLE = "SQLite"
    QUOTE = "`"  # A name in double quotes that the table lacks would be taken for text.
    _NUMBER = "CASE WHEN {x} = CAST({x} AS NUMERIC) THEN {x}{less} + 0.0 END"
    # Its own functions round to milliseconds, so they are given the whole seconds and the zone.
    _STAMP = (
        "strftime('%s', substr({x}, 1, 19) || ltrim(substr({x}, 20), '.0123456789')) * {per_second}"
        "{less} + CASE WHEN substr({x}, 20, 1) = '.'"
        " THEN CAST(round(substr({x}, 20) * {per_second}) AS INTEGER) ELSE 0 END + 0.0"
    )
    READINGS = MappingProxyType(
        {
            **dict.fromkeys(("number", "whole", "duration"), _NUMBER),
            "text": "nullif(CAST({x} AS TEXT), '')",
            "flag": f"CASE lower({{x}}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {_NUMBER} END",
            "date": "julianday(substr({x}, 1, 10)) - julianday('1970-01-01')",
            "datetime": _STAMP,
            "clock": _STAMP.replace("{x}", "'1970-01-01 ' || {x}"),
        }
    )
    FENCE = " LIMIT -1 OFFSET 0"
    LARGEST = ("max(", ", ", ")")
    CLAMP = "min(max({0}, 0.0), 1.0)"
    INFINITY, FINITE = "9e999", "abs({0}) < 9e999"
    DEEPEST_SHARING = 40

    def __init__(self, plan: Plan, renamed: Mapping[int, str]) -> None:
        super().__init__(plan, renamed)
        self._first_stage = [f"{value} AS {self.quoted(i)}" for i, value in self.inputs.items()]
        self.inputs = {column: self.quoted(column) for column in self.inputs}

    def form_of(self, column: Column) -> str:
        return "CAST({x} AS TEXT)" if "" in column.labels else self.READINGS[reading(column)]

    def exact(self, value: float) -> str:
        """SQLite can misread a decimal that is nearly halfway between two floats, or far from 1."""
        if not math.isfinite(value):
            return self.number(value)
        if value and not 1e-20 < abs(value) < 1e20:
            fraction, exponent = math.frexp(value)
            n_steps, rest = divmod(abs(exponent - 53), 62)
            sign = " * " if exponent > 53 else " / "
            powers = [str(2**rest), *[str(2**62)] * n_steps]
            return f"({sign.join([f'CAST({int(fraction * 2**53)} AS REAL)', *powers])})"
        error = abs(float(Decimal(repr(value)) - Decimal(value)))
        return repr(value) if error <= 0.49 * math.ulp(value * 0.9999) else f"{value:.17e}"


class _Typed(_Sql):
    """A database whose columns have types, and in which NaN is above every number."""

    COUNT: str  # Of a time's units, less its origin, for a given type.
    WHOLE: str

    def form_of(self, column: Column) -> str:
        stamp = "timestamp" if column.zone is None else "timestamptz"
        kind = reading(column)
        if time_type := {"datetime": stamp, "duration": "interval", "clock": "time"}.get(kind):
            return self.COUNT.replace("{type}", time_type)
        return {
            "number": "nullif({x}::float8, 'NaN')",
            "whole": self.WHOLE,
            "text": "{x}::text",
            "flag": "{x}::boolean::integer",
            "date": "({x}::date - DATE '1970-01-01')",
        }[kind]

    def cut(self, column: int, sign: str, value: float) -> str:
        if "<" in sign and reading(self.columns[column]) == "number":
            return self.comparison(f"{self.quoted(column)}::float8", sign, self.exact(value))
        return super().cut(column, sign, value)


class DuckDb(_Typed):
    TITLE = "DuckDB"
    COUNT = "(epoch_us({x}::{type})::hugeint * {per_microsecond}{less})::float8"
    WHOLE = "({x}::hugeint{less})::float8"
    FENCE = ""

    def form_of(self, column: Column) -> str:
        if (column.kind, column.unit, column.zone) == ("datetime", "ns", None):
            return "(epoch_ns({x}::timestamp_ns)::hugeint{less})::float8"
        return super().form_of(column)

    def digits(self, value: float) -> str:
        # Without an exponent it would be a DECIMAL.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"


class PostgreSql(_Typed):
    TITLE = "PostgreSQL"
    COUNT = "(extract(epoch FROM {x}::{type}) * {per_second}{less})::float8"
    WHOLE = "({x}::numeric{less})::float8"
    FENCE = " OFFSET 0"
    EXP = "exp(least(greatest({0}, -600), 600))"  # Underflow is an error here.

    def folded(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()

    def digits(self, value: float) -> str:
        return f"{value!r}::float8"

    def exact(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else self.number(value)

    def literal(self, label: Label) -> str:
        return self.number(label) if isinstance(label, float) else super().literal(label)

    def text(self, text: str) -> str:
        # In this form, a backslash means the same whatever the server's settings.
        quoted = super().text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


DIALECTS: dict[str, type[_Sql]] = {"sqlite": Sqlite, "duckdb": DuckDb, "postgresql": PostgreSql}
