"""Settings of the overview, outbreak detection, growth rates and season thresholds."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from epicurves.core.settings import Analysis, CurveAnalysis, Settings

DetectionMethod = Literal["default", "farrington", "ears"]
EarsVariant = Literal["C1", "C2", "C3"]
RtMethod = Literal["default", "cori"]
ErrorRate = Annotated[float, Field(gt=0, lt=0.5)]


class DescribeAnalysis(CurveAnalysis):
    """An overview: each measure over time, and when each region peaked."""

    method: Literal["describe"]
    top: int = Field(5, ge=1, le=8)
    """The number of highest-ranking regions to draw."""


class DetectionSettings(Settings):
    """The keywords of `detect_outbreaks`."""

    method: DetectionMethod = "default"
    alpha: ErrorRate = 0.005
    ears_variant: EarsVariant = "C1"


class RtSettings(Settings):
    """The keywords of `estimate_rt`."""

    method: RtMethod = "default"
    window: int = Field(7, ge=1, le=366)


class ThresholdSettings(Settings):
    """The keywords of `estimate_thresholds`."""

    season_start: int | None = Field(None, ge=1, le=12)
    """The month in which seasons start. Default: the month of least activity."""


class SurveillanceAnalysis(Analysis):
    """An analysis of one measure in each region and in their total."""

    measure: str | None = None
    """The measure to analyse. Default: the dataset's first."""


class OutbreaksAnalysis(SurveillanceAnalysis):
    """Outbreak signals, and the excess count over a period."""

    method: Literal["outbreaks"]
    algorithm: DetectionMethod = "default"
    """The detection algorithm."""
    alpha: ErrorRate = 0.005
    """The nominal probability of a false alarm, for each region and date."""
    ears_variant: EarsVariant = "C1"
    """The variant of EARS."""
    false_discovery_rate: ErrorRate = 0.05
    """The expected proportion of false signals among the significant ones."""
    recent: int = Field(4, ge=1)
    """The number of latest periods in which a signal counts as recent."""
    weekly: bool = True
    """Test daily data as totals of seven days, of which the last ends on the last date."""
    excess_start: date | None = None
    """The first date of the period of the excess count. Default: that of the largest signal."""
    excess_end: date | None = None
    """The last date of that period. Default, if `excess_start` is given: the data's last."""

    @model_validator(mode="after")
    def _check_excess_period(self) -> Self:
        if self.excess_end and not self.excess_start:
            raise ValueError("excess_end needs excess_start")
        if self.excess_start and self.excess_end and self.excess_start > self.excess_end:
            raise ValueError(f"excess_start ({self.excess_start}) is after excess_end ({self.excess_end})")
        return self


class GammaInterval(Settings):
    """A generation interval with a gamma distribution."""

    mean: float = Field(gt=1)
    """Its mean in days."""
    sd: float = Field(gt=0)
    """Its standard deviation in days."""


class GrowthAnalysis(SurveillanceAnalysis):
    """The growth rate, the doubling or halving time and, given a generation interval, Rt."""

    method: Literal["growth"]
    history: int = Field(1, ge=1)
    """The number of latest periods that are estimated for each region. The total has all periods."""
    generation_interval: GammaInterval | list[float] | None = None
    """`{mean: 4.7, sd: 2.9}` in days, or the probabilities of days 0, 1, 2, ... Without it there is no Rt."""
    algorithm: RtMethod = "default"
    """The estimator of Rt."""
    window: int = Field(7, ge=1, le=366)
    """The number of days over which `cori` assumes that Rt is constant."""

    @model_validator(mode="after")
    def _check_generation_interval(self) -> Self:
        if self.algorithm != "default" and self.generation_interval is None:
            raise ValueError(f"algorithm: {self.algorithm} estimates Rt, which needs generation_interval")
        return self


class ThresholdsAnalysis(SurveillanceAnalysis, ThresholdSettings):
    """Epidemic and intensity thresholds, by the Moving Epidemic Method."""

    method: Literal["thresholds"]
