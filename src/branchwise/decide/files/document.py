"""YAML or JSON as dicts, lists and text. No scalar is converted, and each knows its line."""

import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from branchwise.decide.faults import REPORTED, Faults, Place, ProblemError, Text

MOST_CHARACTERS, MOST_LEVELS, MOST_VALUES = 5_000_000, 400, 1_000_000
_GAPS = re.compile(r"(?m)^[ \xa0]+|(?<=:)[ \xa0\t]+|(?<![ \t])[ \t]+(?=#|\r?$)")
_MERGE = Text("<<")  # Only this very object merges: in quotes, << is a label.


class Entries(dict[Text, Any]):
    """A mapping in a file. An alias is the same object again, so it is hashed by identity."""

    line: int | None = None
    __hash__ = object.__hash__  # type: ignore[assignment]


def value_of(entries: Entries, key: str) -> Any:
    """Return what is under a key, whatever its letter case."""
    return next((value for other, value in entries.items() if other.lower() == key), None)


@dataclass
class _Open:
    content: Entries | list[Any]
    anchor: str | None
    n_values_before: int
    key: Text | None = None
    merged: dict[Text, Any] = field(default_factory=dict)


def check_length(text: str, file: Place) -> None:
    if len(text) > MOST_CHARACTERS:
        raise file.error(f"this is longer than the limit of {MOST_CHARACTERS:,} characters.")


def with_plain_spaces(text: str) -> str:
    """Pasting from a page or a spreadsheet leaves hard spaces and tabs where YAML needs spaces."""
    return _GAPS.sub(lambda match: " " * len(match[0]), text)


def parse_document(text: str, file: Place, faults: Faults) -> Any:
    check_length(text, file)
    builder = _Builder(file, faults)
    text = with_plain_spaces(text)
    try:
        for event in YAML(typ="base", pure=True).parse(text):
            builder.take(event)
    except ProblemError:
        raise
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:
        faults.add(*_syntax_fault(error, text, file))
        faults.stop_if_any()
    if not builder.documents:
        raise file.error("the file is empty.")
    return builder.documents[0]


def _syntax_fault(error: Exception, text: str, file: Place) -> tuple[Place, str]:
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        line = text.count("\n", 0, error.position) + 1 if hasattr(error, "position") else None
        return file._replace(line=line), f"this is not YAML or JSON: {str(error).splitlines()[0]}."
    line, problem, context = error.problem_mark.line + 1, str(error.problem), error.context or ""
    if "\\t" in problem:
        hint = "Indent with spaces, not tabs."
    elif error.context_mark and ("flow" in context or "quoted" in context):
        hint = f"Check the brackets, commas and quotes from line {error.context_mark.line + 1} on."
    else:
        hint = "Check the indentation and colons, and put quotes around text with ': ' in it."
    return file._replace(line=line), f"this is not YAML or JSON: {problem}. {hint}"


class _Builder:
    def __init__(self, file: Place, faults: Faults) -> None:
        self.documents: list[Any] = []
        self._file, self._faults = file, faults
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int]] = {}  # With how many values each stands for.
        self._n_values = 0

    def take(self, event: Any) -> None:
        place = self._file._replace(line=event.start_mark.line + 1)
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            self._faults.add(place, f"a problem has no use for the tag {event.tag!r}.")
        if isinstance(event, events.CollectionStartEvent):
            if len(self._open) == MOST_LEVELS:
                raise place.error(
                    f"this nests deeper than the limit of {MOST_LEVELS} levels."
                    " Move the deep parts to subtrees."
                )
            content = Entries() if isinstance(event, events.MappingStartEvent) else list[Any]()
            if isinstance(content, Entries):
                content.line = place.line
            self._open.append(_Open(content, event.anchor, self._n_values))
        elif isinstance(event, events.CollectionEndEvent):
            done = self._open.pop()
            if isinstance(done.content, Entries) and done.merged:
                own = dict(done.content)
                done.content.clear()
                done.content.update(done.merged | own)
            self._add(done.content, done.anchor, self._n_values - done.n_values_before, place)
        elif isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(f"*{event.anchor} needs a finished &{event.anchor} above it.")
            value, n_values = self._anchors[event.anchor]
            self._n_values += n_values
            self._add(value, None, 0, place)
        elif isinstance(event, events.ScalarEvent):
            # JSON spells a character beyond U+FFFF as two halves.
            whole = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            plain = {"": None, "<<": _MERGE} if not event.style else {}
            self._add(plain.get(whole, Text(whole).on(place.line)), event.anchor, 0, place)

    def _add(self, value: Any, anchor: str | None, n_within: int, place: Place) -> None:
        self._n_values += 1
        if self._n_values > MOST_VALUES:
            raise place.error(
                f"with its aliases written out, this has more than the limit of {MOST_VALUES:,}"
                " values. Share parts of a tree with subtrees and use."
            )
        if anchor:
            self._anchors[anchor] = value, n_within
        if not self._open:
            if value is not None and self.documents:
                raise place.error("a file holds one problem, but a second starts after '---'.")
            self.documents += [] if value is None else [value]
        elif isinstance((parent := self._open[-1]).content, list):
            parent.content.append(value)
        elif parent.key is _MERGE:
            self._merge(parent, value, place)
            parent.key = None
        elif parent.key is not None:
            self._enter(parent.content, parent.key, value)
            parent.key = None
        elif isinstance(value, Text):
            parent.key = value
        else:
            raise place.error("a key must be text. If it has brackets in it, put it in quotes.")

    def _merge(self, parent: _Open, value: Any, place: Place) -> None:
        """As YAML has it, a mapping's own keys win over merged ones, and earlier over later."""
        for source in value if isinstance(value, list) else [value]:
            if isinstance(source, Entries):
                parent.merged |= {k: v for k, v in source.items() if k not in parent.merged}
            else:
                self._faults.add(place, "<< merges a mapping. As a label, put it in quotes.")

    def _enter(self, entries: Entries, key: Text, value: Any) -> None:
        place = self._file.at(key)
        if value is None:
            self._no_value(entries, key, place)
        elif key in entries:
            earlier = next(other for other in entries if other == key)
            self._faults.add(place, f"{key!r} is here twice. The first is on line {earlier.line}.")
        else:
            entries[key] = value

    def _no_value(self, entries: Entries, key: Text, place: Place) -> None:
        last = next(reversed(entries), None)
        if last is None or last.line != key.line or not re.match(r"\d|.*\)$", key):
            hint = " Put a space after the colon." * (":" in key)
            self._faults.add(place, f"{key!r} has no value.{hint}")
            entries.setdefault(key, REPORTED)
        elif entries[last] is not REPORTED:
            self._faults.add(
                place._replace(part=repr(last)),
                f"within braces a comma ends the value, so {key!r} is left as a key with no value."
                " Write numbers with no commas (1400, 0.5), and put quotes around a call.",
            )
            entries[last] = REPORTED
