"""Dates and times as people write them."""

from typing import NamedTuple

import polars as pl

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS, 1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?"
)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]|\. )"
    r"(?P<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[,.] )(?P<c>[0-9]{1,4})"
)
_TIME = rf"^(?:{_DATE})?(?:(?:^|t|,? +){_CLOCK})?$"
_FIRST_YEAR_OF_TWO_DIGITS = 1969  # As POSIX has it.


class Parsed(NamedTuple):
    """What some distinct texts would mean. A value is null where the text is no such time."""

    day_first: pl.Series
    month_first: pl.Series
    has_zone: pl.Series


def parse_times(texts: pl.Series) -> Parsed:
    """Return dates if no text has a time of day, clock times if none has a date, else datetimes."""
    parts = texts.str.to_lowercase().str.extract_groups(_TIME).struct.unnest()
    a, b, c = (pl.col(name).cast(pl.Int32, strict=False) for name in "abc")
    named_a, named_b = (
        pl.col(name).replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Int32)
        for name in "ab"
    )
    n_a, n_b, n_c = (pl.col(name).str.len_bytes() for name in "abc")
    is_year_first = (n_a == 4) & a.is_not_null() & (n_c <= 2)
    has_order = a.is_not_null() & b.is_not_null() & (n_a <= 2)
    # 1.2.10 is more likely a version, and 10-11-12 could be in any order.
    is_unsure = has_order & (n_c == 2) & (pl.col("mark") != "/")
    is_unsure &= (pl.col("mark") != ".") | (n_a + n_b < 4)
    is_unsure |= (pl.col("mark") == " ") & a.is_not_null() & b.is_not_null()
    century = (c - _FIRST_YEAR_OF_TWO_DIGITS) % 100 + _FIRST_YEAR_OF_TWO_DIGITS
    year = pl.when(is_year_first).then(a).when(n_c == 4).then(c).when(n_c == 2).then(century)

    hour, half = pl.col("hour").cast(pl.Int32), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    clock = pl.format(
        "{}:{}:{}.{}",
        pl.when(pl.col("hour").is_null()).then(0).otherwise(hour),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("fraction").fill_null("0"),
    )
    has_zone = parts["zone"].is_not_null()
    if parts["a"].null_count() == parts.height:
        times = pl.when(pl.col("hour").is_not_null() & pl.col("zone").is_null()).then(clock)
        clocks = parts.select(times.str.to_time("%H:%M:%S%.f", strict=False)).to_series()
        return Parsed(clocks, clocks, has_zone)

    offset = pl.col("zone").str.replace(":", "").str.replace(r"^[a-z]+$", "+").str.pad_end(5, "0")
    is_fine = (parts["fraction"].str.strip_chars_end("0").str.len_bytes() > 6).any()

    def instants(is_day_first: bool) -> pl.Series:
        # Only days come first before dots.
        swaps = named_a.is_not_null() | (has_order & (not is_day_first) & (pl.col("mark") != "."))
        month = pl.when(swaps).then(pl.coalesce(named_a, a)).otherwise(pl.coalesce(named_b, b))
        day = pl.when(is_year_first).then(c).when(swaps).then(b).otherwise(a)
        text = pl.format("{}-{}-{} {}{}", year, month, day, clock, offset.fill_null("+0000"))
        parsed = (
            pl.when(~is_unsure)
            .then(text)
            .str.to_datetime(
                "%Y-%m-%d %H:%M:%S%.f%z", time_unit="ns" if is_fine else "us", strict=False
            )
        )
        result = parts.select(parsed).to_series()
        if has_zone.any():
            return result
        result = result.dt.replace_time_zone(None)
        return result.dt.date() if (result == result.dt.truncate("1d")).all() else result

    ordered = parts.select(has_order.fill_null(False)).to_series()
    day_first = instants(True)
    month_first = instants(False).cast(day_first.dtype) if ordered.any() else day_first
    return Parsed(day_first, month_first, has_zone)
