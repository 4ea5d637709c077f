"""Seeded properties of the readers and the repairs, over generated tables."""

import csv
from contextlib import suppress

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from epicurves.core.errors import InputError
from epicurves.core.frequency import Frequency
from epicurves.data.repair import repair_counts
from epicurves.data.settings import RepairPolicies
from epicurves.io.readers import read_covariates, read_panel

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
NAMES = [
    "NA",
    "007",
    "7b",
    "null",
    "São Tomé",
    "a, b",
    "a;b",
    'say "x"',
    "=1+1",
    "<script>",
    "50% & up_",
    "東京",
]


@st.composite
def draw_panel(draw):
    regions = sorted(draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True)))
    start = pd.Timestamp("2019-12-01") + pd.Timedelta(days=draw(st.integers(0, 500)))
    dates = pd.date_range(
        start, periods=draw(st.integers(3, 12)), freq=draw(st.sampled_from(["D", "7D"])), unit="us"
    )
    counts = (
        np.random.default_rng(draw(st.integers(0, 999))).lognormal(6, 3, len(regions) * len(dates)).round()
    )
    counts[draw(st.lists(st.integers(1, len(dates) - 1), max_size=2))] = np.nan
    return pd.DataFrame(
        {"region": np.repeat(regions, len(dates)), "date": np.tile(dates, len(regions)), "cases": counts}
    )


@settings(SEEDED, max_examples=60)
@given(
    draw_panel(),
    st.sampled_from(["long", "dates", "regions"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["%Y-%m-%d", "%d %b %Y", "%Y%m%d"]),
    st.sampled_from(["{:.0f}", "{:,.2f}"]),
    st.sampled_from(["", "\ufeff", "Weekly report\n\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(0, 99),
)
def test_layout_formats_and_row_order_do_not_affect_the_result(
    tmp_path, panel, layout, separator, day, number, title, quoting, seed
):
    separators = str.maketrans(",.", ".," if separator == ";" else ",.")
    formatted = panel.assign(
        date=panel["date"].dt.strftime(day),
        cases=panel["cases"].map(
            lambda count: number.format(count).translate(separators), na_action="ignore"
        ),
    )
    if layout != "long":
        index_column, header_column = ("region", "date") if layout == "dates" else ("date", "region")
        formatted = formatted.pivot(index=index_column, columns=header_column, values="cases").reset_index()
    text = formatted.sample(frac=1, random_state=seed).to_csv(index=False, sep=separator, quoting=quoting)
    (tmp_path / "cases.csv").write_text(title + text, encoding="utf-8")
    pd.testing.assert_frame_equal(read_panel(tmp_path / "cases.csv", cumulative=False), panel)


@settings(SEEDED, max_examples=25)
@given(draw_panel())
def test_differencing_inverts_accumulation(tmp_path, panel):
    totals = panel.assign(cases=panel.groupby("region")["cases"].cumsum())
    totals.to_csv(tmp_path / "cases.csv", index=False)
    read = read_panel(tmp_path / "cases.csv", cumulative=True, first_report="keep")
    pd.testing.assert_frame_equal(read, panel)


CELLS = ["", "date", "region", "cases", "week", "year", "as_of", "target", "population", "fips", "A", "Total"]
CELLS += [
    "2020-01-01",
    "2020-01-02",
    "1/2/20",
    "2020-W53",
    "2020",
    "0",
    "7",
    "-3",
    "1,5",
    "1.234",
    "<5",
    '"',
    "\0",
]


@settings(SEEDED, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.sampled_from(CELLS)), min_size=1, max_size=5)
)
def test_a_corrupted_file_is_read_or_rejected_but_never_crashes(tmp_path, corruptions):
    rows = [["region", "date", "new cases", "deaths"]]
    rows += [[region, f"2020-01-0{day}", str(7 - day), "1"] for region in "AB" for day in (1, 2)]
    for row, column, cell in corruptions:
        rows[row][column] = cell
    (tmp_path / "corrupted.csv").write_text("\n".join(",".join(row) for row in rows))
    for read in (read_panel, read_covariates):
        with suppress(InputError):
            table = read(tmp_path / "corrupted.csv")
            assert not table.duplicated([key for key in ("region", "date", "as_of") if key in table]).any()


POLICY = st.sampled_from(["spread", "mask", "keep"])
ANOMALOUS_COUNTS = arrays(
    float,
    st.tuples(st.integers(1, 3), st.integers(1, 45)),
    elements=st.sampled_from([np.nan, -40, -1, 0, 0, 1, 7, 23, 24, 30, 900]),
)


def apply_policies(values, step_days, cumulative, policies):
    return repair_counts(values, Frequency(step_days), policies, is_cumulative=cumulative)


@settings(SEEDED, max_examples=200)
@given(
    ANOMALOUS_COUNTS,
    st.sampled_from([1, 7]),
    st.booleans(),
    st.just(RepairPolicies.parse(True)) | st.builds(RepairPolicies, falls=POLICY, spikes=POLICY, gaps=POLICY),
)
def test_repairs_keep_totals_leave_nothing_negative_and_ignore_units(values, step_days, cumulative, policies):
    values.flags.writeable = False
    result = apply_policies(values, step_days, cumulative, policies)
    np.testing.assert_allclose(np.nansum(result.counts, axis=1), np.nansum(values, axis=1), atol=1e-6)
    assert policies.falls == "keep" or not (result.values < 0).any()
    np.testing.assert_allclose(
        apply_policies(values / 1024, step_days, cumulative, policies).values * 1024, result.values, atol=1e-6
    )
