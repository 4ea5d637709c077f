import pandas as pd
import pytest

from epicurves.core.errors import InputError
from epicurves.core.results import build_summary_table
from epicurves.report.settings import Claim
from scripts import claims

RESULTS = {
    "a": {
        "summary": build_summary_table(share=0.684, starts=12, kernel="gaussian"),
        "scores": pd.DataFrame(
            {
                "model": ["x", "x", "y", "y"],
                "date": pd.to_datetime(["2021-01-01", "2021-01-02"] * 2),
                "error": [3.0, 4.0, 1.0, float("nan")],
            }
        ),
        "optima": pd.DataFrame({"rank": [1, 2], "starts": [7, 3]}),
        "optimum_labels": pd.DataFrame(
            {"rank": [1] * 3 + [2] * 3, "region": list("pqr") * 2, "cluster": [1, 1, 2, 1, 2, 2]}
        ),
    }
}
SHARE = {"analysis": "a", "summary": "share"}
OPTIMA = {"analysis": "a", "table": "optimum_labels"}
PARTITION = {"sizes": [1, 2], "members": [["p"], ["r"]]}


def select_errors(reduce=None, **where):
    return {"analysis": "a", "table": "scores", "column": "error", "where": where, "reduce": reduce}


def evaluate_claim(**claim):
    return claims.evaluate_claims({"c": Claim.parse({"says": "It is so.", **claim})}, RESULTS).iloc[0]


@pytest.mark.parametrize(
    ("claim", "ours", "is_passed"),
    [
        ({"published": 0.68, "ours": SHARE, "tolerance": 0.005}, "0.684", True),
        ({"published": 0.68, "ours": SHARE, "tolerance": 0.003}, "0.684", False),
        # The root mean square of 3 and 4 is 3.536.
        ({"published": [0, 0], "ours": select_errors(model="x"), "tolerance": 3.54}, "3; 4", True),
        ({"published": [0, 0], "ours": select_errors(model="x"), "tolerance": 3.53}, "3; 4", False),
        (
            {
                "published": "less",
                "ours": select_errors("mean", model="x"),
                "at_most": select_errors("mean", model="y"),
            },
            "3.5",
            False,
        ),
        ({"published": "more", "ours": select_errors(date="2021-01-01"), "at_least": 1}, "3; 1", True),
        ({"published": "some", "ours": select_errors(model="y"), "at_least": 0}, "1; nan", False),
        ({"published": "some", "ours": select_errors(model="z"), "at_least": 0}, "none found", False),
        ({"published": "none", "ours": select_errors("count", model="z"), "equals": 0}, "0", True),
        (
            {"published": "so", "ours": {"analysis": "a", "summary": "kernel"}, "equals": "gaussian"},
            "gaussian",
            True,
        ),
        (
            {"published": PARTITION, "ours": OPTIMA, "partition": True},
            "rank 2 of 2 optima, reached from 3 of 12 starts",
            True,
        ),
        (
            {"published": PARTITION, "ours": {**OPTIMA, "where": {"rank": 1}}, "partition": True},
            "not found",
            False,
        ),
    ],
)
def test_the_verdict_follows_from_the_test(claim, ours, is_passed):
    row = evaluate_claim(**claim)
    assert row["ours"].startswith(ours)
    assert row["verdict"] == ("holds" if is_passed else "does not hold")


def test_a_misspelt_column_is_an_error_and_not_a_verdict():
    with pytest.raises(InputError, match=r"claims\.c: the table 'scores' has no column 'modle'"):
        evaluate_claim(published=1, ours=select_errors(modle="x"), tolerance=1)


def test_a_claim_can_select_from_a_dataset():
    selection = {"analysis": "a", "dataset": "d", "table": "quality", "column": "problem"}
    claim = Claim.parse({"says": "A gap.", "published": "gap", "ours": selection, "equals": "gap"})
    datasets = {"d": {"quality": pd.DataFrame({"problem": ["gap"]})}}
    assert claims.evaluate_claims({"c": claim}, RESULTS, datasets)["verdict"].item() == "holds"


def test_a_claim_has_exactly_one_test():
    with pytest.raises(InputError, match="exactly one"):
        evaluate_claim(published=1, ours=SHARE, tolerance=1, at_least=0)
