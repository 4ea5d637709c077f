"""Parse a single cell as a date, a numbered week or a month."""

import re
from datetime import date, datetime, timedelta
from typing import Any

from epicurves.core.frequency import SATURDAY
from epicurves.io.cells import format_cell

VALID_YEARS = range(1800, 2200)
# Two-digit years from this one on belong to the 20th century.
CENTURY_PIVOT = 50

DATE_ORDERS = ("dmy", "mdy", "ymd")
LAST_WEEKDAYS = {"mmwr": SATURDAY, "iso": SATURDAY + 1}
SPREADSHEET_EPOCH = date(1899, 12, 30)
ENGLISH_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(ENGLISH_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
# Text that is ignored: R's "X" prefix, a weekday, an ordinal suffix, the start of a range, a time of day.
IGNORED_TEXT = re.compile(
    r"^(x(?=\d)|'|(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )|(?<=\d)(st|nd|rd|th)\b( of)?"
    r"|^\d{4}-\d\d-\d\d ?(/|-|–|to) ?(?=\d{4}-)"
    r"|(t|,? |(?<=\d{4}):)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)?$"
)
ISO_DATE = re.compile(r"(1[89]|2[01])\d\d-\d\d-\d\d", re.ASCII)
ISO_WEEK_DATE = re.compile(r"(\d{4})-w(\d\d)-([1-7])")
COMPACT_DATE = re.compile(r"([12]\d{3})(\d\d)(\d\d)")
SERIAL_DATE = re.compile(r"([2-6]\d{4})(\.\d+)?")
YEAR_WEEK = re.compile(r"(?P<year>\d{4})[-_/ ]?(?P<prefix>w|wk|week|ew)?[-_ ]?(?P<week>\d\d?)")
WEEK_YEAR = re.compile(r"(?P<prefix>w|wk|week|ew) ?(?P<week>\d\d?)[-_/, ]+(?P<year>\d{4})")
YEAR_MONTH = re.compile(r"(?P<year>\d{4})(?:[-_/. ]?m?(?=\d\d)|[-_/. m])(?P<month>\d\d?|[a-z]{3,9})")
MONTH_YEAR = re.compile(r"(?P<month>\d\d?|[a-z]{3,9})\.?[-_/., ]+(?P<year>\d{4}|(?<=[a-z]-)\d\d)")


def parse_day(cell: Any, order: str) -> date | None:
    """Parse `cell` as a date, or return None. `order`, such as "dmy", applies only if it is ambiguous."""
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    text = IGNORED_TEXT.sub("", format_cell(cell).lower())
    if serial := SERIAL_DATE.fullmatch(text):
        return SPREADSHEET_EPOCH + timedelta(int(serial[1]))
    week_date = ISO_WEEK_DATE.fullmatch(text)
    match = week_date or COMPACT_DATE.fullmatch(text)
    parts = list(match.groups()) if match else re.findall(r"[0-9]+|[a-z]+", text)
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0] in MONTH_NUMBERS:
        order = "mdy"
    elif parts[1] in MONTH_NUMBERS and (order == "mdy" or len(parts[2]) == 4):
        order = "dmy"
    year_text, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        if week_date:
            return date.fromisocalendar(*map(int, parts))
        year = int(year_text)
        if len(year_text) == 2:
            year += 1900 if year >= CENTURY_PIVOT else 2000
        return date(year, MONTH_NUMBERS.get(month) or int(month), int(day)) if year in VALID_YEARS else None
    except (ValueError, OverflowError):
        return None


def parse_day_of_year(token: str) -> date | None:
    """Parse a token such as "2020-60", or return None."""
    try:
        day = datetime.strptime(token, "%Y-%j").date()
    except ValueError:
        return None
    return day if token.startswith(str(day.year)) else None


def parse_month(cell: Any) -> date | None:
    """Parse `cell` as a year and month, and return the first day, or None.

    >>> {str(parse_month(cell)) for cell in ("1994-02", "Feb 1994", "2/1994", "1994M02", "199402", "Feb-94")}
    {'1994-02-01'}
    """
    text = format_cell(cell).lower()
    match = YEAR_MONTH.fullmatch(text) or MONTH_YEAR.fullmatch(text)
    return parse_day(f"1 {match['month']} {match['year']}", "dmy") if match else None


def match_week(cell: Any) -> re.Match[str] | None:
    """Match `cell` as a numbered week, with the groups `year`, `week` and `prefix` (such as "w")."""
    text = format_cell(cell).lower()
    match = YEAR_WEEK.fullmatch(text) or WEEK_YEAR.fullmatch(text)
    is_serial_date = text.isdigit() and len(text) == 5
    return match if match and int(match["year"]) in VALID_YEARS and not is_serial_date else None


def parse_week(cell: Any, system: str) -> date | None:
    """Return the last day of an "iso" or "mmwr" week, or None. In both systems, week 1 contains 4 January.

    >>> print(parse_week("2020-W53", "iso"), parse_week("201453", "mmwr"), parse_week("201553", "mmwr"))
    2021-01-03 2015-01-03 None
    """
    if (match := match_week(cell)) is None:
        return None
    january_4 = date(int(match["year"]), 1, 4)
    first_week_end = january_4 + timedelta((LAST_WEEKDAYS[system] - january_4.weekday()) % 7)
    week_end = first_week_end + timedelta(weeks=int(match["week"]) - 1)
    # A week belongs to the year of its middle day.
    return week_end if (week_end - timedelta(3)).year == january_4.year else None


def is_date(cell: Any) -> bool:
    """Whether `cell` is a date, a week with a prefix, or a month that is not a number such as 2012.05."""
    if any(parse_day(cell, order) for order in DATE_ORDERS):
        return True
    week = match_week(cell)
    is_month = parse_month(cell) and not re.fullmatch(r"[\d.]+", format_cell(cell))
    return bool(is_month or (week and week["prefix"]))
