"""What can be written in a cell of a table: any, labels, lists, ranges and their opposites."""

import re
from collections.abc import Container
from typing import NamedTuple

ANY = frozenset({"-", "--", "–", "—", "*", "any", "anything", "don't care", "(any)"})
OTHERWISE = frozenset({"else", "otherwise", "anything else"})

_NEGATION = re.compile(r"not ?\((.*)\)|(?:!=|<>|≠|(?:all |any |anything )?except )(.*)", re.I)
_UNIT = r"(?: ?(?:%|[$€£¥₹]))?"
NUMBER = (
    rf"[-+−]?(?:[$€£¥₹] ?)?(?:(?:\d+(?:[.,'’]\d+| \d{{3}}\b)*|\.\d+)(?:e[-+]?\d+)?|inf|∞){_UNIT}"
)
_ITEM = re.compile(
    rf"""\s*("[^"]*"(?=\s*(?:[,;|]|$))|[\[\](]\s*{NUMBER}\s*[,;]\s*{NUMBER}\s*[\[\])]"""
    r"|(?:[^,;|(]|\([^()]*\)|\(|(?<=\d),(?=\d))+)",
    re.I,
)
_SIGNS = {
    "<": ("<", "under", "below", "less than", "fewer than"),
    "<=": ("<=", "=<", "≤", "at most", "up to", ".."),
    ">": (">", "over", "above", "more than", "greater than"),
    ">=": (">=", "=>", "≥", "at least", "from"),
}
_SIGN_OF = {word: sign for sign, words in _SIGNS.items() for word in words}
_SIGN = "|".join(map(re.escape, sorted(_SIGN_OF, key=len, reverse=True))).replace(" ", "x20")


class Range(NamedTuple):
    """Its ends are still text, and None where there is none."""

    low: str | None
    high: str | None
    takes_low: bool = True
    takes_high: bool = True


class Cell(NamedTuple):
    items: tuple[str, ...] = ()  # Of a list. With none, and negated, the cell takes any value.
    is_negated: bool = True


def parse_cell(text: str, plain: Container[str] = ()) -> Cell:
    """`plain` holds texts known to be one value: those tell 1,2 (a list) from 1,2 (a number)."""
    if text.lower() in ANY or text.lower() in OTHERWISE:
        return Cell()
    if negation := _NEGATION.fullmatch(text):
        text = negation[1] or negation[2] or ""
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1]
    items: list[str] = []
    for item in filter(None, (item.strip() for item in _ITEM.findall(text))):
        is_digits = re.fullmatch(r"\d+(,\d+)+", item) is not None
        parts = item.split(",") if is_digits else re.split(" or ", item, flags=re.I)
        is_long = is_digits and len(parts) > 2 and any(len(part) != 3 for part in parts[1:])
        is_known = all(part.lower() in plain or RANGES.parse(part) for part in parts)
        items += parts if is_long or is_known else [item]
    return Cell(tuple(items), negation is not None)


def unquoted(item: str) -> str:
    is_quoted = len(item) > 1 and item[0] == item[-1] == '"'
    return item[1:-1] if is_quoted else re.sub(r"^==? ?(?=[^<>])", "", item)


class RangeReader:
    """Reads ranges whose ends match a pattern."""

    def __init__(self, end: str) -> None:
        def pattern(text: str) -> re.Pattern[str]:
            return re.compile(text.replace(" ", r"\s*").replace("END", f"({end})"), re.I)

        self._compared = pattern(rf"({_SIGN}) END(?: (?:and|&)? ({_SIGN}) END)?")
        self._bracketed = pattern(r"([\[\](]) END (?:\.\.\.?|…|,|;) END ([\[\])])")
        self._joined = pattern(
            r"(?:(?:from|between)\s)? END (?:\.\.\.?|…|-|–|—|\sto\s|\sand\s) (<)? END"
        )
        self._around = pattern(r"END (<=?|≤) [^\W\d][\w\s]*? (<=?|≤) END")
        self._open = pattern(
            r"END (?:(\+|\.\.|(?:or|and)\s(?:more|over|above|up|older|higher))"
            r"|(?:or|and)\s(?:less|fewer|under|below|younger|lower))"
        )

    def parse(self, item: str) -> Range | None:
        if found := self._bracketed.fullmatch(item):
            return Range(found[2], found[3], found[1] == "[", found[4] == "]")
        if found := self._joined.fullmatch(item):
            return Range(found[1], found[3], True, not found[2])
        if found := self._compared.fullmatch(item):
            pairs = (found.group(1, 2), found.group(3, 4))
            ends = {_SIGN_OF[sign.lower()]: end for sign, end in pairs if sign}
            if len({sign[0] for sign in ends}) < 1 + bool(found[3]):
                return None
            low, high = ends.get(">") or ends.get(">="), ends.get("<") or ends.get("<=")
            return Range(low, high, ">" not in ends, "<" not in ends)
        if found := self._around.fullmatch(item):
            return Range(found[1], found[4], found[2] != "<", found[3] != "<")
        if found := self._open.fullmatch(item):
            return Range(found[1], None) if found[2] else Range(None, found[1])
        return None


RANGES = RangeReader(NUMBER)


def is_number(item: str) -> bool:
    return re.fullmatch(NUMBER, item, re.I) is not None


def number_range(item: str) -> Range | None:
    """Return the range that an item is, if only of one number."""
    number = unquoted(item)
    return Range(number, number) if is_number(number) else RANGES.parse(item)


def is_comparison(item: str) -> bool:
    """Whether an item is surely meant as a range, as 10-20, which may be a code, is not."""
    return re.search(r"^[<>≤≥]|^=[<>]|\d\.\.|\.\.\d", item) is not None
