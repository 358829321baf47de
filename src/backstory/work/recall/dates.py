"""The stretches of time that a question names."""

import calendar
import contextlib
import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_COUNTS = {word: n for n, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}
_VAGUE_COUNTS = {"a few": 2.5, "a couple of": 2.5, "a": 1}
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_DAY = r"[0-3]?\d(?!\d)"
_DATE = re.compile(
    rf"""\b(?: (?P<iso>\d{{4}}-\d\d-\d\d)
    | (?:(?P<which>last|this|in|during|of|since|early|late|mid)[\ -])?
      (?:(?P<day>{_DAY})(?:st|nd|rd|th)?\ (?:of\ )?)? (?P<month>{_MONTH})\b\.?
      (?:\ (?P<day_after>{_DAY})(?:st|nd|rd|th)?)? (?:,?\ ?(?:of\ )?(?P<year>(?:19|20)\d\d))?
    | (?:last\ |this\ |(?=\w+\ (?:of\ )?\d{{4}}))(?P<season>{"|".join(_SEASONS)})
      (?:\ (?:of\ )?(?P<season_year>\d{{4}}))?
    | (?:in|during|of)\ (?P<whole_year>(?:19|20)\d\d)
    | (?P<count>\d{{1,3}}|{"|".join(map(re.escape, _VAGUE_COUNTS | _COUNTS))})\ (?P<unit>day|week|month|year)s?\ ago
    | (?P<near>last|this|past)\ (?P<period>weekend|week|month|year|{"|".join(_WEEKDAYS)})
    | (?P<recent>day\ before\ yesterday|yesterday|last\ night|today|this\ morning) )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class Span(NamedTuple):
    first: date
    last: date


def spans(text: str, today: date) -> list[Span]:
    """A month or day without a year is the latest one that has come."""
    return list(_spans(text, today))


def _spans(text: str, today: date) -> Iterator[Span]:
    for match in _DATE.finditer(text):
        parts = {name: value.lower() for name, value in match.groupdict().items() if value}
        with contextlib.suppress(ValueError, OverflowError):  # 31 February
            if span := _calendar(parts, today) or _relative(parts, today):
                yield span


def _months(year: int, month: int, count: int = 1) -> Span:
    last_year, last_month = divmod(year * 12 + month + count - 2, 12)
    last_day = calendar.monthrange(last_year, last_month + 1)[1]
    return Span(date(year, month, 1), date(last_year, last_month + 1, last_day))


def _calendar(parts: dict[str, str], today: date) -> Span | None:
    if "iso" in parts:
        return Span(*[date.fromisoformat(parts["iso"])] * 2)
    if "whole_year" in parts:
        return _months(int(parts["whole_year"]), 1, 12)
    if "season" in parts:
        month = _SEASONS[parts["season"]]
        return _months(int(parts.get("season_year") or today.year - (month > today.month)), month, 3)
    # "May" and "march" are also plain words, so a month needs company.
    if "month" not in parts or len(parts) == 1:
        return None
    month = next(number for number, name in enumerate(_MONTHS, 1) if name.startswith(parts["month"]))
    passed = month < today.month or (month == today.month and parts.get("which") != "last")
    year = int(parts.get("year") or today.year - (not passed))
    day = parts.get("day") or parts.get("day_after")
    return Span(*[date(year, month, int(day))] * 2) if day else _months(year, month)


def _relative(parts: dict[str, str], today: date) -> Span | None:
    def back(first: float, last: float) -> Span:
        return Span(today - timedelta(first), today - timedelta(max(0, last)))

    if recent := parts.get("recent"):
        days = 2 if recent.startswith("day") else int(recent in ("yesterday", "last night"))
        return back(days, days)
    if count := parts.get("count"):
        number = int(count) if count.isdigit() else (_VAGUE_COUNTS | _COUNTS)[count]
        unit = _DAYS[parts["unit"]]
        return back(int(number * unit + unit / 2), int(number * unit - unit / 2 + 0.5))
    period, last = parts.get("period"), parts.get("near") == "last"
    if period in _WEEKDAYS or period == "weekend":
        days = (today.weekday() - _WEEKDAYS.index(period.replace("weekend", "saturday"))) % 7 or 7 * last
        return back(days, days - (period == "weekend"))
    if period and parts["near"] == "past":
        return back(_DAYS[period], 0)
    if period == "week":
        return back(today.weekday() + 7 * last, today.weekday() + 1 if last else 0)
    if period == "month":
        first = today.replace(day=1) - timedelta(last)
        return _months(first.year, first.month)
    return _months(today.year - last, 1, 12) if period else None
