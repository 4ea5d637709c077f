"""Settings of the nowcast."""

from typing import Literal

from epicurves.surveillance.settings import SurveillanceAnalysis


class NowcastAnalysis(SurveillanceAnalysis):
    """The eventual value of each recent date, from report dates or vintages. `end` hides later reports."""

    method: Literal["nowcast"]
