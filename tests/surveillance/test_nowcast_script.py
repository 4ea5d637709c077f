"""The nowcast of a dataset: the study method, and its use by growth rates and forecasts."""

import pandas as pd
import pytest

import epicurves as ec
from benchmarks.simulated_reports import simulate_line_list
from epicurves.core.errors import InputError
from epicurves.core.results import read_summary, read_tests
from epicurves.core.tasks import FitContext
from epicurves.data.dataset import Dataset
from epicurves.data.settings import DatasetSettings
from epicurves.forecasting.settings import ForecastAnalysis
from epicurves.plots.methods.nowcast import draw_epidemic_curve
from epicurves.report.methods.nowcast import format_findings, format_region_sentences
from epicurves.surveillance.growth import tabulate_growth_rate
from epicurves.surveillance.nowcast import get_reported_counts
from epicurves.surveillance.nowcast_settings import NowcastAnalysis
from scripts import forecast, nowcast, read, scale

LINE_LIST = {"date": "onset_date", "vintage": "report_date"}


def read_file(path, counts, **options):
    settings = DatasetSettings.parse({"counts": {"file": path.name, **counts}, **options})
    return Dataset.from_tables(
        scale.scale_dataset(read.read_dataset(settings, {path.name: path}, 0), settings)
    )


def run_nowcast(dataset, **options):
    settings = NowcastAnalysis.parse({"method": "nowcast", "dataset": "data", **options})
    return nowcast.run_analysis(dataset, settings, FitContext())


@pytest.fixture(scope="module")
def outbreak(tmp_path_factory):
    """The file of two regions that grow by 6% a day, and their true daily total."""
    (first, first_onsets), (second, second_onsets) = (
        simulate_line_list(seed, day_count=68) for seed in (0, 1)
    )
    path = tmp_path_factory.mktemp("outbreak") / "cases.csv"
    pd.concat([first, second.assign(region="b")]).to_csv(path, index=False)
    return path, first_onsets + second_onsets


def test_findings_and_figure_give_the_reported_and_eventual_counts(outbreak):
    path, onsets = outbreak
    tables = run_nowcast(read_file(path, LINE_LIST))
    (week, total), cases = read_tests(tables), pd.read_csv(path)
    assert week.lower < onsets.tail(7).sum() < week.upper < 2 * week.lower
    assert total.lower < onsets.sum() < total.upper
    reported_count = (cases["onset_date"] >= "2024-03-02").sum()
    assert f"from 2024-03-02 to 2024-03-08: {reported_count} reported" in format_findings(tables)[0].sentence
    assert set(format_region_sentences(tables)["region"]) == {"a", "b", "total"}
    reported_bars, unreported_bars = draw_epidemic_curve(tables).axes[0].containers
    assert sum(reported_bars.datavalues) == len(cases)
    assert sum(unreported_bars.datavalues) == pytest.approx(onsets.sum() - len(cases), rel=0.25)


def test_end_hides_later_reports(outbreak):
    cases, tables = pd.read_csv(outbreak[0]), run_nowcast(read_file(outbreak[0], LINE_LIST), end="2024-02-21")
    assert read_summary(tables)["eventual_total_reported"] == (cases["report_date"] <= "2024-02-21").sum()


@pytest.mark.parametrize(("options", "day_count"), [({}, 1), ({"weekly": True}, 7)])
def test_completeness_reveals_the_growth(outbreak, options, day_count):
    dataset = read_file(outbreak[0], LINE_LIST, **options)
    panel, completeness = get_reported_counts(dataset, dataset.measures[0])
    rates = tabulate_growth_rate(panel, len(panel.dates) - 1, completeness)["growth_rate"]
    assert (rates / day_count).tolist() == pytest.approx([0.06, 0.06], abs=0.02)


def test_data_without_vintages_is_rejected(outbreak):
    dataset = read_file(outbreak[0], {"date": "report_date", "line_list": True})
    with pytest.raises(InputError, match="needs report dates or vintages"):
        run_nowcast(dataset)


@pytest.mark.parametrize(("options", "day_count"), [({}, 1), ({"weekly": True}, 7)])
def test_forecast_continues_from_the_nowcast(outbreak, options, day_count):
    dataset = read_file(outbreak[0], LINE_LIST, **options)
    settings = ForecastAnalysis.parse({"method": "forecast", "dataset": "data"})
    tables = forecast.run_analysis(dataset, settings, FitContext())
    nowcasts = tables["nowcast"].merge(run_nowcast(dataset)["estimates"], on=["region", "date"])
    assert len(nowcasts) and nowcasts["median_x"].tolist() == nowcasts["median_y"].tolist()
    first = tables["bands"].query("region == 'total'").iloc[0]
    last_week_mean = outbreak[1][: first["date"] - pd.Timedelta(days=day_count)].tail(7).mean()
    assert last_week_mean < first["median"] / day_count < 2 * last_week_mean


def test_downward_revisions_lower_the_nowcast():
    dates = pd.date_range("2024-01-06", periods=20, freq="7D")
    rows = [(date, as_of, 120 if date == as_of else 100) for as_of in dates for date in dates[dates <= as_of]]
    last = ec.nowcast_counts(pd.DataFrame(rows, columns=["date", "as_of", "value"])).iloc[-1]
    assert (last["reported"], last["median"]) == (120, pytest.approx(100, rel=0.01))
