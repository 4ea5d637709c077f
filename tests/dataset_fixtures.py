"""Helpers that build datasets and their snapshots, shared by the tests of `data` and `io`."""

from io import BytesIO

import pytest
from pyarrow.parquet import ParquetFile

from epicurves.core.panel import stack_panels
from epicurves.data.dataset import Dataset
from epicurves.data.settings import DatasetSettings
from epicurves.data.strata import get_first_stratum, scale_strata
from epicurves.data.vintages import VintageArchive
from scripts.read import read_dataset
from scripts.scale import scale_dataset


@pytest.fixture
def build_dataset(tmp_path):
    """Save each table as <keyword>.csv, and run the read and scale stages with Parquet between them."""

    def run_stages(settings=None, **tables):
        for name, table in tables.items():
            content = table if isinstance(table, str) else table.to_csv(index=False)
            (tmp_path / f"{name}.csv").write_text(content)
        files = {name: f"{name}.csv" for name in tables if name in DatasetSettings.model_fields}
        parsed = DatasetSettings.parse(files | (settings or {}))
        published = read_dataset(parsed, {spec.key: tmp_path / spec.key for spec in parsed.list_files()}, 0)
        for name, table in published.items():
            published[name] = ParquetFile(BytesIO(table.to_parquet(index=False))).read().to_pandas()
        return Dataset.from_tables(get_first_stratum(scale_strata(scale_dataset, published, parsed)))

    return run_stages


def get_origins(dataset):
    return VintageArchive.from_dataset(dataset).origins


def build_snapshot(dataset, origin):
    """Return the cleaned panel that was available at `origin`, as a long table."""
    return stack_panels(VintageArchive.from_dataset(dataset).get_cleaned_panels(origin))
