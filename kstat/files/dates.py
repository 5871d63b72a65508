"""Dates and times in the spellings that people use."""

import re
from typing import Any

import pandas as pd

from kstat.errors import KstatError
from kstat.files.places import place

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|[a-z]{3,4}|[-+]\d\d:?\d\d)?"
_DAY = "|".join(
    (
        r"\d{4}[-/.]\s?\d\d?[-/.]\s?\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?(?:\d\d){1,2}",
        r"(?:19|20)\d\d(?:[-/]\d\d?|[- ]?[qw]\d\d?)|\d\d?/(?:19|20)\d\d",
        rf"\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*\d{{2,4}})?",
        r"\d\d?\.? [^\W\d]{3,10}\.? \d{4}",
        rf"{_MONTH}[-/ ]\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?",
        r"-?\d+ days?",
    )
)
DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[t, ]+{_CLOCK})?|{_CLOCK}", re.IGNORECASE)

_NUMERIC_DAY = r"^([0-9]{1,2})([-/.]) ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{2})\b(.*)$"
_FIELDS = {"dmy": [3, 2, 0], "mdy": [3, 0, 2], "ymd": [0, 2, 3]}
_DURATION = r"(?:-?[0-9]+ days?,? ?)?(?:[0-9]+:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?"
_ZONED = r"(?i):[0-9]{2}(?:\.[0-9]+)? ?(?:z|utc|gmt|[-+][0-9]{2}:?[0-9]{2})$"


def read_dates(cells: "pd.Series[str]", order: str | None) -> "pd.Series[Any] | None":
    """Dates or durations, or None for labels, such as weeks, that name no one moment."""
    try:
        return _read_dates(cells, order)
    except (pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta, OverflowError) as error:
        raise KstatError(
            f"{cells.name!r} has a date or duration out of range ({error}). "
            "If it means missing, name it with --na."
        ) from None


def _read_dates(cells: "pd.Series[str]", order: str | None) -> "pd.Series[Any] | None":
    spans = cells.str.replace("^([0-9]+:[0-9]{2})$", r"\1:00", regex=True)
    if spans.str.fullmatch(_DURATION).all():
        _require_hours(cells, spans.ne(cells))
        return pd.to_timedelta(spans)
    _require_zones_throughout(cells)
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        spelt = _year_first(cells[dates.isna()], order)
        # Without a year, or with an unknown zone, the parser would fill in a guess.
        complete = spelt.str.contains("[0-9]{4}|[0-9].*[-/ ][0-9]{2}$|^[0-9]+:")
        spelt = spelt[complete & ~spelt.str.contains(" [A-Z]{1,3}[SDE]T$")]
        others = pd.to_datetime(spelt, format="mixed", errors="coerce", utc=True)
        dates = pd.concat([dates.dropna(), others]).reindex(cells.index)
    if dates.isna().all():
        return None
    if dates.isna().any():
        line = dates.isna().idxmax()
        raise KstatError(
            f"{place(cells, line)} is not a date like the rest. Mend it, or give --date-order, "
            f"--na or --ignore-lines {line}."
        )
    return dates


def _require_hours(cells: "pd.Series[str]", short: "pd.Series[bool]") -> None:
    """Beside 1:02:03, a race time of 47:03 is not 47 hours."""
    beyond_a_day = cells.str.fullmatch("(?:2[5-9]|[3-5][0-9]):[0-9]{2}")
    if beyond_a_day.any() and not short.all():
        raise KstatError(
            f"{place(cells, beyond_a_day.idxmax())} may be minutes or hours, beside "
            f"{cells[~short].iloc[0]!r}. Write every time as hours:minutes:seconds."
        )


def _require_zones_throughout(cells: "pd.Series[str]") -> None:
    zoned = cells.str.contains(_ZONED)
    if zoned.any() and not zoned.all():
        raise KstatError(
            f"{place(cells, zoned.idxmin())} has no time zone, but others have. "
            "Give all of them one, or none."
        )


def _year_first(cells: "pd.Series[str]", order: str | None) -> "pd.Series[str]":
    """Respell dates such as 31/01/2024, in one order for the whole column."""
    parts = cells.str.extract(_NUMERIC_DAY).dropna(subset=0)
    if parts.empty:
        return cells
    fields = _FIELDS[order or _proven_order(cells, parts)]
    year, month, day = (parts[field].astype(int) for field in fields)
    if (short := year < 100).any():
        year = year.mask(short, (year + 31) % 100 + 1969)
        if year.max() - year.min() > 50:
            raise KstatError(
                f"{place(cells, short.idxmax())} leaves its century open. Write years in full."
            )
    # A month above 12 must fail, where the parser would swap it with the day.
    day_text = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
    spelt = (day_text + parts[4].fillna("")).where(month.between(1, 12), "")
    return spelt.reindex(cells.index).fillna(cells)


def _proven_order(cells: "pd.Series[str]", parts: pd.DataFrame) -> str:
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = first.max() > 12, second.max() > 12
    # Two digits at the end may be the day of a date that starts with its year.
    year_last = month_first or (parts[3].astype(int) > 31).any() or parts[1].eq(".").all()
    if year_last and day_first != month_first:
        return "dmy" if day_first else "mdy"
    if not month_first and (parts[1].eq(".").all() or (year_last and first.eq(second).all())):
        return "dmy"
    raise KstatError(
        f"{place(cells, parts.index[0])} can be read in more than one order. "
        "Give --date-order dmy, mdy or ymd."
    )
