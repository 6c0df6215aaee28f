"""What the user has said about a file, and how messages point into it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from branchwise.errors import BranchwiseError, listed, notice

_CHOICES = {
    "decimal": (None, ".", ","),
    "dates": (None, "day-first", "month-first"),
}
TYPES = ("number", "date", "text")


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for the guesses. `branchwise.read` describes them."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    keep_rows: bool = False
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] | None = None
    types: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise BranchwiseError(
                    f"{name} must be {choices[1]!r} or {choices[2]!r}, not {getattr(self, name)!r}."
                )
        for column, kind in self.types.items():
            if kind not in TYPES:
                raise BranchwiseError(
                    f"The type of {column!r} must be one of {listed(TYPES)}, not {kind!r}."
                )
        if self.header is not None and (type(self.header) is not int or self.header < 0):
            raise BranchwiseError(
                f"header must be the number of a line, or 0 if there is none, not {self.header!r}."
            )


@dataclass
class Source:
    """A file being read. It gathers guesses, so that one notice can name all their columns."""

    name: str
    options: ReadOptions
    line_word: str = "line"
    _guesses: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def error(
        self, problem: str, line: int | None = None, column: str | None = None
    ) -> BranchwiseError:
        place = self.name
        if line is not None:
            place += f", {self.line_word} {line}"
        if column is not None:
            place += f", column {column!r}"
        return BranchwiseError(f"{place}: {problem}")

    def notice(self, message: str) -> None:
        notice(f"{self.name}: {message}")

    def lines(self, numbers: Sequence[int]) -> str:
        return f"{self.line_word}{'s' * (len(numbers) > 1)} {listed(numbers)}"

    def guess(self, column: str, message: str) -> None:
        self._guesses[message].append(column)

    def report_guesses(self) -> None:
        for message, columns in self._guesses.items():
            self.notice(f"in {listed(columns, 8)}, {message}")
        self._guesses.clear()
