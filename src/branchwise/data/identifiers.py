"""Recognising columns that only identify their row, and so would let a tree learn rows by heart."""

import re

import numpy as np

from branchwise.data.series import Labels, Numbers, Series

# In a shorter table, distinct values are no evidence of anything.
_FEWEST_ROWS = 8
_IDENTIFIER_NAME = re.compile(
    r"""
    ( id\ .* | (.*\ )? (id|uuid|guid|key|pk|no|nr|num|number|serial)
    | (row|user|customer|client|order|item|record|patient|subject|case|sample|object)id
    | index | idx | row | rownames | unnamed\ \d+ | column\ \d+ | index\ level\ \d+ |
    )""",
    re.VERBOSE,
)


def identifies_rows(series: Series, name: str) -> bool:
    if isinstance(series, Labels):
        if len(series.labels) < _FEWEST_ROWS or series.is_ordered:
            return False
        counts = np.bincount(series.codes[series.codes >= 0], minlength=1)
        # A few gaps do not make names any less unique.
        return bool(counts.max() == 1 and counts.sum() >= max(_FEWEST_ROWS, len(series.codes) / 2))
    if not isinstance(series, Numbers) or len(series.values) < _FEWEST_ROWS:
        return False
    values = series.values
    if values[0] in (0, 1) and values[1] == values[0] + 1 and (np.diff(values) == 1).all():
        return True
    if not _is_named_as_identifier(name):
        return False
    known = series.known()
    is_whole = known.dtype.kind != "f" or (known == known.round()).all()
    return bool(is_whole and len(np.unique(known)) == len(known) >= _FEWEST_ROWS)


def _is_named_as_identifier(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return _IDENTIFIER_NAME.fullmatch(" ".join(words).lower()) is not None
