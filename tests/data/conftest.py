"""Fixtures for the tests of datasets."""

from tests.dataset_fixtures import build_dataset as build_dataset
