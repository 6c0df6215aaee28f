"""Columns of text: marks for a gap, and labels that differ only in how they were typed."""

import unicodedata

import polars as pl

from branchwise.data.reading.options import Source
from branchwise.data.schema import Column
from branchwise.errors import option
from branchwise.runtime.wording import label_text

MISSING_IN_TEXT = frozenset(
    {"?", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "\\n"}
)
# Among labels these may well be labels, as for North America or for no insurance.
MISSING_MARKS = MISSING_IN_TEXT | {
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing", "unknown"),
    *("-", "--", "---", "–", "—", ".", "..", "#nv"),
}
_EXPORTED_GAPS = ("NA", "NaN", "nan", "NULL", "null", "N/A", "n/a")
_MOST_LABELS_COMPARED = 50_000


def loose_key(label: str) -> str:
    """Return what is left of a label without its letter case, spacing and final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def tidy_labels(column: pl.Series, source: Source) -> pl.Series:
    """Give each label its commonest spelling. Short codes, such as AA and Aa, stay apart."""
    counts = column.drop_nulls().rename("label").value_counts()
    labels = counts["label"]
    if source.options.missing is None and (marks := [m for m in _EXPORTED_GAPS if m in labels]):
        source.guess(
            column.name,
            f"{marks[0]!r} is kept as a category."
            f" If it is a gap, set {option('missing', marks[:1])}.",
        )
    is_names = len(labels) > max(20, len(column) / 2)
    if is_names or len(labels) > _MOST_LABELS_COMPARED:
        return column
    usual: dict[str, str] = {}
    merged, apart = {}, []
    for label in counts.sort(["count", "label"], descending=True)["label"]:
        key = loose_key(label)
        if usual.setdefault(key, label) != label:
            if len(key) > 2 or key == "no":
                merged[label] = usual[key]
            else:
                apart.append(f"{label!r} and {usual[key]!r}")
    if apart:
        source.guess(column.name, f"{apart[0]} look alike, but are kept as different categories.")
    if not merged:
        return column
    changes = ", ".join(f"{old!r} as {new!r}" for old, new in list(merged.items())[:5])
    source.guess(
        column.name,
        f"read {changes}. To keep labels as typed, set {option('types', {column.name: 'text'})}.",
    )
    return column.replace(merged)


def as_known_labels(column: pl.Series, known: Column, source: Source) -> pl.Series:
    """Spell labels as a model does, where only typing or a spreadsheet made them differ."""
    labels = {label_text(label) for label in known.labels}
    new = [label for label in column.drop_nulls().unique().sort() if label not in labels]
    if not new:
        return column
    by_key: dict[str, list[str]] = {}
    for label in labels:
        by_key.setdefault(_key_without_zeros(label), []).append(label)
    matched = {label: by_key.get(_key_without_zeros(label), []) for label in new}
    changes: dict[str, str | None] = {
        old: found[0] for old, found in matched.items() if len(found) == 1
    }
    if source.options.missing is None:
        changes |= {old: None for old in new if not matched[old] and old.lower() in MISSING_MARKS}
    if changes and not isinstance(known.labels[0] if known.labels else "", bool):
        old, spelling = next(iter(changes.items()))
        source.guess(column.name, f"read {old!r} as {repr(spelling) if spelling else 'missing'}.")
    return column.replace(changes)


def _key_without_zeros(label: str) -> str:
    key = loose_key(label)
    whole = key.removesuffix(".0")
    return whole.lstrip("0") if whole.isdecimal() else key
