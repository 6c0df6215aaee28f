"""A file's cells as text, before anything is known of its header or types."""

from typing import NamedTuple

import polars as pl

# Besides white space: the NULs of fixed-width exports, and the marks that pasting leaves.
_PADDING = " \t\n\x00\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"

MOST_COLUMNS = 100_000


class Grid(NamedTuple):
    cells: pl.DataFrame  # Trimmed text, or null where there is none.
    lines: pl.Series  # Where each row starts in the file, counting from 1.
    n_fields: pl.Series | None = None  # How many fields each row had, in a delimited file.

    def rows(self, keep: pl.Series) -> "Grid":
        if keep.all():
            return self
        n_fields = None if self.n_fields is None else self.n_fields.filter(keep)
        return Grid(self.cells.filter(keep), self.lines.filter(keep), n_fields)


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    text = pl.all().str.strip_chars(_PADDING)
    return cells.select(text).select(pl.when(pl.all() != "").then(pl.all()))


def inert(column: pl.Series) -> pl.Series:
    """Return a column that polars can work on: it takes a name such as ^cost$ for a pattern."""
    is_pattern = column.name.startswith("^") and column.name.endswith("$")
    return column.alias(column.name + " ") if is_pattern else column
