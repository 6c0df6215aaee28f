"""Learning from a table that is kept as many files, on a cluster."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from branchwise.cluster import files
from branchwise.cluster.partitions import Partitions, Rows
from branchwise.cluster.partitions import Roles as Columns
from branchwise.data.read_options import ReadOptions
from branchwise.data.reading import TableFile
from branchwise.errors import BranchwiseError, repeating
from branchwise.learners.from_file import Roles, Study, count_missing
from branchwise.learners.methods import Task, choose_task
from branchwise.runtime.progress import Progress

_MOST_DISTINCT = 100_000


class SpreadStudy(Study):
    """The first file names the columns. `X` and `y` hold only its rows."""

    def __init__(
        self,
        client: Any,
        pattern: str,
        options: ReadOptions,
        roles: Roles,
        task: Task | None,
        settings: Mapping[str, Any],
        seed: int,
    ) -> None:
        if roles.group or roles.time or roles.target is None:
            raise BranchwiseError(
                "--cluster needs a --target, and cannot go with --group or --time."
            )
        found = files.stretches(pattern)
        with repeating():  # The workers read the first file too, and tell what they guessed.
            super().__init__(found[0].open(options), options, roles, "regression", settings, seed)
        target, weight = self.y.name, None if self._weights is None else self._weights.name
        read = partial(_read, [*self.X.columns, target, *filter(None, [weight])])
        partitions = Partitions(
            files.pieces(found, options, read), Columns(self.X.columns, target, weight, target)
        )
        sizes, missing, distinct = zip(*partitions.run(client, _count, Progress()), strict=True)
        self.n_rows, self.n_missing = sum(sizes), list(map(sum, zip(*missing, strict=True)))
        # Each value twice, so that so few rows do not look like too few to hold classes.
        values = pl.concat([own.to_frame() for own in distinct * 2], how="vertical_relaxed")
        self.task = task or choose_task(values.to_series(), target)
        self._learned, self.by_row = partitions, {}


def _read(names: list[str], file: TableFile) -> pl.DataFrame:
    own = [file.column(name) for name in names]
    frame = file.read(set(file.names) - set(own)).frame
    return pl.DataFrame([frame[here].alias(name) for here, name in zip(own, names, strict=True)])


def _count(_: int, rows: Rows) -> tuple[int, list[int], pl.Series]:
    return rows.X.height, count_missing(rows.X), rows.y.unique().head(_MOST_DISTINCT)
