"""Sentences on how regions report, which the overview and the forecast share."""

import pandas as pd

from epicurves.core.errors import format_list
from epicurves.core.frequency import Frequency
from epicurves.core.results import Tables, read_summary
from epicurves.report.interface import Finding, attach_caption
from epicurves.surveillance.direction import MIN_DIRECTION_PROBABILITY

TREND_DEFINITION = (
    f"Rising or falling has a probability of over {MIN_DIRECTION_PROBABILITY:.0%}, from the estimated "
    "growth rate. It allows for late reports, and ignores downward revisions and backlogs."
)


def format_reporting_findings(tables: Tables, consequence: str) -> list[Finding]:
    """Report the rows of `tables["discontinued"]` with their `consequence`, and any spread reports."""
    findings, table = [], _format_last_dates(tables)
    if len(table):
        entries = table["name"] + " (last report " + table["last_date"] + ")"
        check = f"Their next reports are long overdue, by their own schedules. {consequence}"
        findings.append(Finding(f"Reporting is discontinued in {format_list(entries)}.", check, "caution"))
    if read_summary(tables).get("filled"):
        unit = Frequency(int(read_summary(tables)["step_days"])).unit
        sentence = f"Some reports cover several {unit}s, and are spread evenly over them here."
        findings.append(Finding(sentence, "The dataset keeps them as reported.", "describes"))
    return findings


def format_last_reports(tables: Tables) -> pd.Series:
    """State the last date of each discontinued region. The index is the region."""
    return "Reporting stopped after " + _format_last_dates(tables).set_index("region")["last_date"] + "."


@attach_caption("The regions that have stopped reporting, with the last date of each.")
def build_discontinued_table(tables: Tables) -> pd.DataFrame | None:
    table = _format_last_dates(tables)[["name", "last_date"]]
    return table.set_axis(["region", "last date"], axis=1) if len(table) else None


def _format_last_dates(tables: Tables) -> pd.DataFrame:
    table, frequency = tables["discontinued"], Frequency(int(read_summary(tables)["step_days"]))
    return table.assign(last_date=table["last_date"].map(frequency.format_date).astype("str"))
