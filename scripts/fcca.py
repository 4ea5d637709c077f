"""Functional canonical correlation between the curves of two measures."""

import pandas as pd

from epicurves.core.results import build_tests_table
from epicurves.core.tasks import FitContext, TaskSet
from epicurves.curves.sample import validate_curves
from epicurves.curves.transformation import (
    TransformedCurves,
    get_transform_arguments,
    label_spikes,
    transform_curves,
)
from epicurves.data.dataset import Dataset
from epicurves.data.selection import CurveSelection
from epicurves.fda.canonical import create_permutation_tasks
from epicurves.fda.cca_input import SIDES, CcaInput, build_cca_input, select_measure_pair
from epicurves.fda.fcca import fit_fcca, list_fcca_tests
from epicurves.fda.settings import MIN_CCA_REGION_COUNT, CcaAnalysis
from epicurves.stats.spatial_design import build_spatial_design


def run_analysis(dataset: Dataset, settings: CcaAnalysis, context: FitContext) -> dict[str, pd.DataFrame]:
    """Fit and test the canonical correlation, and return the tables of the analysis."""
    selections = select_measure_pair(dataset, settings)
    data, transformed = _prepare_input(selections, settings)
    result = fit_fcca(data, settings, context.seed, context.run_tasks)

    entries = {name: selections[0].summary_entries[name] for name in ("step_days", "time_axis")} | {
        "penalty_unit": f"squared values × days^{7 if settings.basis == 'fourier' else 5}",
        "penalty_chosen_by": "cross-validation over regions" if settings.penalty == "auto" else "set",
        "test": "permutation" if data.design.is_exchangeable else "sign_flip",
        "within_seasons": data.design.has_seasons,
    }
    spikes = []
    for side, selection, curves in zip(SIDES, selections, transformed, strict=True):
        for name in ("measure", "kind", "counts", "per"):
            entries[f"{side}_{name}"] = selection.summary_entries[name]
        entries[f"{side}_root"] = curves.transform.is_root
        spikes.append(label_spikes(curves.spikes, selection).assign(measure=selection.measure))

    tables = result.to_tables(entries)
    names = selections[0].regions.set_index("region")["name"]
    tables["scores"]["name"] = tables["scores"]["region"].map(names)
    if settings.flip:
        for table in (tables["weights"], tables["scores"]):
            table[table.filter(regex=r"_\d$").columns] *= -1
    return tables | {
        "bursts": pd.concat(spikes, ignore_index=True),
        "excluded": pd.concat([selection.excluded for selection in selections], ignore_index=True),
        "tests": build_tests_table(list_fcca_tests(result, selections)),
    }


def create_tasks(dataset: Dataset, settings: CcaAnalysis, context: FitContext) -> TaskSet:
    """Create the permutation tasks of `run_analysis`, for the workflow to distribute."""
    data, _ = _prepare_input(select_measure_pair(dataset, settings), settings)
    return create_permutation_tasks(data.problem, data.design, settings, context.seed)


def _prepare_input(
    selections: list[CurveSelection], settings: CcaAnalysis
) -> tuple[CcaInput, list[TransformedCurves]]:
    transformed = []
    for selection in selections:
        table, options = get_transform_arguments(selection, settings)
        sample = validate_curves(table, selection.measure)
        transformed.append(transform_curves(sample, scale=settings.scale, **options))
    samples = [curves.sample for curves in transformed]
    regions = selections[0].regions.set_index("region").loc[samples[0].regions].reset_index()
    if regions["place"].nunique() < MIN_CCA_REGION_COUNT:
        # The seasons of too few regions are treated as independent curves, and the test gets a caveat.
        regions = regions[["region"]]
    return build_cca_input(samples, build_spatial_design(regions), settings), transformed
