"""Columns of text: marks for a gap, and labels that differ only in how they were typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from branchwise.data.reading.source import Source
from branchwise.data.reading.vocabulary import Cells, Vocabulary
from branchwise.data.schema import Column
from branchwise.errors import listed, option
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
_LETTERS = re.compile(r"[^\W\d_]+")
_WORD = re.compile(r"\b[^\W\d_]{3,}\b|^no$")
_GENOTYPE = re.compile(r"(?:([a-z])\1\W?)+")


def tell_gaps(name: str, marks: list[str], source: Source) -> None:
    if marks:
        source.guess(
            name,
            f"read {listed(sorted(marks))} as missing."
            f" To choose the marks, set {option('missing')}.",
        )


def without_gaps(marks: Cells, source: Source) -> pl.Series:
    """Return the whole column, with null in place of these marks."""
    if not len(marks.rows):
        return marks.column
    tell_gaps(marks.column.name, marks.texts(), source)
    return marks.column.set(pl.Series(np.isin(marks.places, marks.distinct)), None)


def as_labels(cells: Cells, words: Vocabulary, known: Column | None, source: Source) -> pl.Series:
    """Return a column with each label in one spelling: a model's, or else the commonest."""
    column, name = cells.column, cells.column.name
    if known is None and source.options.missing is None:
        is_gap = words.matching(MISSING_IN_TEXT)[cells.distinct]
        column, cells = without_gaps(cells.where(is_gap), source), cells.where(~is_gap)
        kept = cells.where(words.matching(MISSING_MARKS)[cells.distinct]).texts()
        if marks := [mark for mark in _EXPORTED_GAPS if mark in kept]:
            source.guess(
                name,
                f"{marks[0]!r} is kept as a category."
                f" If it is a gap, set {option('missing', marks[:1])}.",
            )
    if words.matching(r"[^\x00-\x7f]")[cells.distinct].any():
        column = column.str.normalize("NFC")
    cells = cells._replace(column=column)
    changes: Mapping[str, str | None] = {}
    if known is not None:
        changes = _known_spellings(cells.texts(), known, name, source)
    # Where most labels differ they are names, of which two alike may well be two things.
    elif len(cells.rows) <= min(max(20, len(column) / 2), _MOST_LABELS_COMPARED):
        counts: Counter[str] = Counter()
        for text, count in zip(cells.texts(), cells.counts(), strict=True):
            counts[text] += count
        changes = _usual_spellings(counts, name, source)
    return column.replace(changes) if changes else column


def loose_key(label: str) -> str:
    """Return what is left of a label without its letter case, spacing and final full stop."""
    # 10² is not 102, and Maße is not Masse.
    is_raised = not label.isascii() and any(unicodedata.category(c) == "No" for c in label)
    label = unicodedata.normalize("NFC" if is_raised else "NFKC", label)
    return " ".join(label.lower().split()).removesuffix(".")


def _case_has_meaning(spellings: Collection[str]) -> bool:
    """Whether labels with one key differ by more than lower, UPPER and Title case of words."""
    if len({tuple(_LETTERS.findall(label)) for label in spellings}) == 1:
        return False
    words = [word for label in spellings for word in _LETTERS.findall(label)]
    is_regular = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return not is_regular or any(_GENOTYPE.fullmatch(label.lower()) for label in spellings)


def _usual_spellings(counts: Mapping[str, int], name: str, source: Source) -> dict[str, str]:
    """Return the commonest spelling of labels typed in several. Codes, such as Aa, stay apart."""
    groups: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (counts[label], label), reverse=True):
        groups.setdefault(loose_key(label), []).append(label)
    merged: dict[str, str] = {}
    apart = []
    for key, (usual, *others) in groups.items():
        if others and _WORD.search(key) and not _case_has_meaning([usual, *others]):
            merged |= dict.fromkeys(others, usual)
        elif others:
            apart.append(f"{others[0]!r} and {usual!r}")
    if apart:
        source.guess(name, f"{apart[0]} look alike, but are kept as different categories.")
    if merged:
        changes = ", ".join(f"{old!r} as {new!r}" for old, new in list(merged.items())[:5])
        source.guess(
            name, f"read {changes}. To keep labels as typed, set {option('types', {name: 'text'})}."
        )
    return merged


def _known_spellings(
    texts: Collection[str], known: Column, name: str, source: Source
) -> dict[str, str | None]:
    """Return a model's spelling of labels that only typing or a spreadsheet made differ."""
    labels = {label_text(label) for label in known.labels}
    new = sorted(set(texts) - labels)
    if not new:
        return {}
    by_key: dict[str, list[str]] = {}
    for label in labels:
        by_key.setdefault(_key_without_zeros(label), []).append(label)
    changes: dict[str, str | None] = {}
    for text in new:
        found = by_key.get(_key_without_zeros(text), [])
        if len(found) == 1 and not _case_has_meaning([text, *found]):
            changes[text] = found[0]
        elif not found and source.options.missing is None and text.lower() in MISSING_MARKS:
            changes[text] = None
    if changes and not isinstance(known.labels[0] if known.labels else "", bool):
        old, spelling = next(iter(changes.items()))
        source.guess(name, f"read {old!r} as {repr(spelling) if spelling else 'missing'}.")
    return changes


def _key_without_zeros(label: str) -> str:
    key = loose_key(label)
    whole = key.removesuffix(".0")
    return whole.lstrip("0") if whole.isdecimal() else key
