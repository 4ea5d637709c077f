"""Sample tables for the readers: the expected result, and the same data as text."""

import numpy as np
import pandas as pd

DATES = pd.date_range("2020-03-09", periods=8, unit="us")
CASES = {"01": [1200, 900, 1500, 30, 0, 2250, 700, 800], "NA": [5, 2, 8, 1, 9, 3, 7, 4]}
EXPECTED = pd.DataFrame(
    [
        (region, day, float(n))
        for region, counts in CASES.items()
        for day, n in zip(DATES, counts, strict=True)
    ],
    columns=["region", "date", "cases"],
)
SAMPLE_CSV = EXPECTED.astype({"cases": int}).to_csv(index=False)
WIDE_SAMPLE = EXPECTED.astype({"cases": int}).pivot(index="date", columns="region", values="cases")


def format_sample(separator=",", date_format="%Y-%m-%d", format_number=lambda n: f"{n:.0f}"):
    table = EXPECTED.assign(
        date=EXPECTED["date"].dt.strftime(date_format), cases=EXPECTED["cases"].map(format_number)
    )
    return table.to_csv(index=False, sep=separator)


def simulate_counts(regions=("A", "B", "C", "D"), days=40):
    rates = np.random.default_rng(0).uniform(20, 200, (len(regions), 1)) * np.exp(np.sin(np.arange(days) / 9))
    return pd.DataFrame(
        {
            "region": np.repeat(regions, days),
            "date": np.tile(pd.date_range("2021-01-01", periods=days, unit="us"), len(regions)),
            "cases": np.random.default_rng(1).poisson(rates).ravel().astype(float),
        }
    )
