"""Time and memory of reading a line list of 5 million cases, against `pandas.read_csv`.

Run as `python -m benchmarks.line_list`.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.data import prepare_read_csv
from benchmarks.harness import print_timing, time_function
from epicurves.data.diagnostics import ReadDiagnostics
from epicurves.data.long_table import select_latest_vintage
from epicurves.data.settings import CountsFile
from epicurves.io.counts import read_count_file

CASE_COUNT, DISTRICT_COUNT, DAY_COUNT, MEAN_DELAY_DAYS = 5_000_000, 100, 730, 5


def write_line_list(path: Path) -> None:
    """Write cases with a unique identifier, age, sex, district, onset date and report date."""
    rng = np.random.default_rng(0)
    onset_dates = np.datetime64("2022-01-01") + rng.integers(DAY_COUNT, size=CASE_COUNT)
    districts = pa.array([f"District {number}" for number in range(DISTRICT_COUNT)])
    columns = {
        "case_id": np.arange(CASE_COUNT),
        "age": rng.integers(100, size=CASE_COUNT),
        "sex": pa.array(["F", "M"]).take(rng.integers(2, size=CASE_COUNT)),
        "district": districts.take(rng.integers(DISTRICT_COUNT, size=CASE_COUNT)),
        "onset_date": onset_dates,
        "report_date": onset_dates + rng.poisson(MEAN_DELAY_DAYS, CASE_COUNT),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def prepare_read_line_list(path: str) -> Callable[[], int]:
    def count_cases() -> int:
        counts = read_count_file(Path(path), CountsFile.parse({"file": path}), ReadDiagnostics())
        return int(select_latest_vintage(counts.table)["cases"].sum())

    return count_cases


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        file_path = Path(temporary_directory, "cases.csv")
        write_line_list(file_path)
        timing = time_function(prepare_read_line_list, str(file_path))
        baseline = time_function(prepare_read_csv, str(file_path))
    assert timing.result == baseline.result
    print_timing(f"Read a line list of {CASE_COUNT:,} cases", timing, baseline, "pandas.read_csv")
