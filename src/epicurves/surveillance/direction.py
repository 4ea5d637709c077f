"""The one rule that calls a series rising or falling, from its estimated growth rate."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from epicurves.surveillance.count_model import Z_975

# A series is rising if the probability of growth is over this, and falling if that of a decline is.
MIN_DIRECTION_PROBABILITY = 0.9


def compute_growth_probability(table: pd.DataFrame) -> pd.Series:
    """Return the probability of a positive growth rate for each row of `estimate_growth_rate`'s `table`."""
    standard_error = (table["upper"] - table["lower"]) / (2 * Z_975)
    return ndtr(table["growth_rate"] / standard_error).rename("growth_probability")


def classify_growth(table: pd.DataFrame) -> pd.Series:
    """Classify each row of `table` as "rising", "falling" or "unclear". A missing estimate is unclear.

    Parameters
    ----------
    table : DataFrame
        `growth_rate`, and the limits `lower` and `upper` of its 95% interval.

    Examples
    --------
    >>> rates = pd.Series([0.07, 0.06, -0.07, np.nan])
    >>> table = pd.DataFrame({"growth_rate": rates, "lower": rates - 0.1, "upper": rates + 0.1})
    >>> classify_growth(table).tolist()
    ['rising', 'unclear', 'falling', 'unclear']
    """
    probability = compute_growth_probability(table)
    conditions = [probability > MIN_DIRECTION_PROBABILITY, probability < 1 - MIN_DIRECTION_PROBABILITY]
    return pd.Series(np.select(conditions, ["rising", "falling"], "unclear"), table.index, "str", "trend")
