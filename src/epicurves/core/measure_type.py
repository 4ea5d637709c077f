"""The type of a measure, which determines how it may be aggregated and transformed."""

from enum import StrEnum


class MeasureType(StrEnum):
    """What the values of a series represent. The values are those of the `kind` setting.

    A cumulative count has no type of its own: it is differenced on reading, and becomes a `COUNT`.
    """

    COUNT = "count"
    """An incident count: events that are new in each period, such as cases, deaths or admissions."""
    LEVEL = "level"
    """A prevalence, moving average or moving sum, such as patients in hospital."""
    RATE = "rate"
    """A count that is already divided by the population, such as incidence per 100,000."""
    SHARE = "share"
    """A proportion, from 0 to 1 or from 0 to 100 percent, such as test positivity."""
    COVARIATE = "covariate"
    """Not a measure of disease, and possibly negative, such as temperature."""

    @property
    def is_additive_over_regions(self) -> bool:
        """Whether the value of a set of regions is the sum of their values."""
        return self in (MeasureType.COUNT, MeasureType.LEVEL)

    @property
    def is_additive_over_time(self) -> bool:
        """Whether the value of a week is the sum of its days. Otherwise it is their mean."""
        return self is MeasureType.COUNT

    @property
    def description(self) -> str:
        """A noun phrase for error messages."""
        descriptions = {
            "count": "incident counts",
            "level": "a prevalence or moving average",
            "share": "a proportion",
        }
        return descriptions.get(self, f"a {self}")
