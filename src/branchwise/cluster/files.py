"""A table that is kept as many files, which every worker can reach under the same names."""

import glob
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from branchwise.cluster.partitions import Piece
from branchwise.data.read_options import ReadOptions
from branchwise.data.reading import TableFile, count_parquet
from branchwise.errors import BranchwiseError
from branchwise.examples import locate

_CELLS_A_PIECE = 8_000_000


class Stretch(NamedTuple):
    """A whole file, or some of a Parquet file's rows."""

    path: str
    rows: range | None = None

    def open(self, options: ReadOptions) -> TableFile:
        return TableFile(self.path, options, self.rows)


def stretches(pattern: str) -> list[Stretch]:
    """Take a file, a folder or a pattern. Files go in order of name, part-2 before part-10."""
    given = locate(pattern)
    if given.is_dir():
        paths = [path for path in given.iterdir() if not path.name.startswith((".", "_"))]
    elif given.exists():
        paths = [given]
    else:
        paths = list(map(Path, glob.glob(str(given), recursive=True)))  # noqa: PTH207
    names = sorted((str(path.resolve()) for path in paths if not path.is_dir()), key=_naturally)
    if not names:
        raise BranchwiseError(f"No file matches {pattern}.")
    found = []
    for name in names:
        if not name.lower().endswith(".parquet"):
            found.append(Stretch(name))
            continue
        n_rows, n_columns = count_parquet(name)
        step = max(_CELLS_A_PIECE // max(n_columns, 1), 1)
        found += [Stretch(name, range(at, min(at + step, n_rows))) for at in range(0, n_rows, step)]
    if not found:
        raise BranchwiseError(f"{pattern} has no rows.")
    return found


def _naturally(name: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def pieces(
    found: list[Stretch], options: ReadOptions, read: Callable[[TableFile], pl.DataFrame]
) -> list[Piece]:
    return [Piece(stretch.path, partial(_read, stretch, options, read)) for stretch in found]


def _read(
    stretch: Stretch, options: ReadOptions, read: Callable[[TableFile], pl.DataFrame]
) -> pl.DataFrame:
    return read(stretch.open(options))
