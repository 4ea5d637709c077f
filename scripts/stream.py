"""Mine fuzzy association rules in each region's sliding windows, test them, and score their predictions."""

import pandas as pd

from epicurves.core.results import build_tests_table
from epicurves.core.tasks import FitContext, TaskSet
from epicurves.data.dataset import Dataset
from epicurves.fuzzy.diagnostics import Diagnostic, build_diagnostics_table
from epicurves.fuzzy.prediction import FoldScore, assess_predictions, summarize_scores, to_score_arrays
from epicurves.fuzzy.settings import StreamAnalysis
from epicurves.fuzzy.stream_prediction import RollingOriginScorer
from epicurves.fuzzy.stream_results import (
    assess_stream_rules,
    build_region_tables,
    combine_regions,
    unpack_arrays,
)
from epicurves.fuzzy.stream_tasks import MiningPlan, mine_region, prepare_streams
from epicurves.fuzzy.study_variables import VariableSelection, get_smoothing_span, select_variables


def create_tasks(dataset: Dataset, settings: StreamAnalysis, context: FitContext) -> TaskSet:
    """Return one task per region, which mines its stream and scores its predictions."""
    return _plan_analysis(dataset, settings)[-1]


def run_analysis(dataset: Dataset, settings: StreamAnalysis, context: FitContext) -> dict[str, pd.DataFrame]:
    """Return the tables of the method `stream`."""
    selection, plan, tasks = _plan_analysis(dataset, settings)
    task_results = context.run_tasks(*tasks)
    result = combine_regions(plan, task_results)
    scores = unpack_arrays(task_results[task_results["window"] == result.window], FoldScore._fields)
    comparison, prediction_tests = assess_predictions(scores)
    diagnostics = result.diagnostics + selection.diagnostics
    if settings.predict and scores.empty:
        diagnostics.append(Diagnostic("too_short_to_score"))

    rules = result.rules.copy(deep=False)
    rules.insert(1, "name", rules["region"].map(dataset.regions.set_index("region")["name"]).astype("str"))
    reported_rules = rules[rules["window"] == result.window]
    tables = result.to_tables(
        sizes=", ".join(map(str, plan.settings.window_sizes)),
        smooth=get_smoothing_span(dataset, settings),
        windows=max(map(len, plan.streams)) - result.window + 1,
        rules=len(reported_rules),
        stable=reported_rules["stable"].sum(),
        significant=reported_rules["significant"].sum(),
        min_support=settings.min_support,
        min_stability=settings.min_stability,
        alpha=settings.alpha,
        shifts=len(plan.shifts) - 1,
        auto_lags=settings.has_auto_lags,
        lags_tested=bool(plan.lag_selection.p_values),
        step_days=dataset.frequency.value,
    )
    return tables | {
        "tests": build_tests_table(assess_stream_rules(result) + prediction_tests),
        "diagnostics": build_diagnostics_table(diagnostics),
        "rules": rules,
        "variables": selection.build_variables_table(plan.streams[0].variables),
        "prediction": summarize_scores(scores),
        "model_comparison": comparison,
        **build_region_tables(plan, settings.history),
    }


def _plan_analysis(
    dataset: Dataset, settings: StreamAnalysis
) -> tuple[VariableSelection, MiningPlan, TaskSet]:
    selection = unsmoothed = select_variables(dataset, settings)
    if settings.has_auto_lags and get_smoothing_span(dataset, settings) > 1:
        unsmoothed = select_variables(dataset, settings.model_copy(update={"smooth": 1}))
    prepared = prepare_streams(selection.streams, unsmoothed.streams, settings, selection.start)
    plan, scorer = MiningPlan.from_prepared(prepared), RollingOriginScorer(prepared)

    def analyze_region(index: int) -> pd.DataFrame:
        scores = scorer.score_stream(plan.streams[index]) if settings.predict else []
        return mine_region(plan, index, **to_score_arrays(scores))

    return selection, plan, TaskSet(analyze_region, len(plan.streams))
