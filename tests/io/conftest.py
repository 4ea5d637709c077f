"""Fixtures for the tests of the readers."""

import pytest

from epicurves.io.readers import read_panel
from tests.dataset_fixtures import build_dataset as build_dataset


@pytest.fixture
def read_content(tmp_path):
    """Save text or bytes as the file `name`, and pass it to `reader`."""

    def save_and_read(content, name="cases.csv", reader=read_panel, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / name, **settings)

    return save_and_read
