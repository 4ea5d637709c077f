"""Timings of PACE against FDApy, and at sizes that FDApy cannot handle. Run: python -m benchmarks.fpca

FDApy uses P-splines, the faster of its two smoothers, and the times of its sparse curves lie on whole days
because it tabulates every pair of distinct times.
"""

import numpy as np
import pandas as pd

from benchmarks import simulated_curves
from benchmarks.harness import install_peer, print_timing, time_function

COMPONENT_COUNT = 2
# The lowest acceptable canonical correlation between our scores and those of FDApy.
MIN_AGREEMENT = 0.98
# The highest acceptable proportion of the true variance that a large fit leaves unexplained.
MAX_RELATIVE_ERROR = 0.05


def load_state_rates():
    """Load daily cases per million in the 50 states to 15 August 2020, dated by day of the year."""
    from epicurves.io.catalogue import SOURCES
    from epicurves.io.download import fetch_source

    totals = pd.read_csv(fetch_source(SOURCES["nyt/2020/us-states.csv"]), parse_dates=["date"])
    census = pd.read_csv(fetch_source(SOURCES["census/nst-est2019-alldata.csv"]), index_col="NAME")
    populations = census["POPESTIMATE2019"].drop(["District of Columbia", "Puerto Rico"])
    totals = totals[totals["date"] <= "2020-08-15"]
    rates = totals.groupby("state")["cases"].diff() / totals["state"].map(populations) * 1e6
    days = totals["date"].dt.day_of_year.astype(float)
    return pd.DataFrame({"region": totals["state"], "date": days, "value": rates}).dropna()


def simulate_short_curves():
    rng = np.random.default_rng(0)
    days = np.sort(rng.random((3000, 101)).argsort(axis=1)[:, :20], axis=1).astype(float)
    scores = simulated_curves.draw_scores(rng, len(days))
    return simulated_curves.build_curves(scores, days, rng.normal(0, 0.5, days.shape)).table


def prepare_epicurves(columns, settings):
    import epicurves as ec

    curves = pd.DataFrame(columns)
    return lambda: (
        ec.fpca(curves, **settings).scores.sort_index().iloc[:, :COMPONENT_COUNT].to_numpy().tolist()
    )


def prepare_fdapy(columns):
    from FDApy import IrregularFunctionalData
    from FDApy.preprocessing import UFPCA
    from FDApy.representation import DenseArgvals, IrregularArgvals, IrregularValues

    curves = dict(enumerate(rows.sort_values("date") for _, rows in pd.DataFrame(columns).groupby("region")))
    data = IrregularFunctionalData(
        IrregularArgvals(
            {key: DenseArgvals({"input_dim_0": rows["date"].to_numpy()}) for key, rows in curves.items()}
        ),
        IrregularValues({key: rows["value"].to_numpy() for key, rows in curves.items()}),
    )

    def run_fit():
        model = UFPCA(n_components=COMPONENT_COUNT, method="covariance")
        model.fit(data, method_smoothing="PS")
        return model.transform(method="PACE").tolist()

    return run_fit


def prepare_large_fit(design, settings):
    """Prepare a fit that returns the proportion of the true curves' variance that it leaves unexplained."""
    import epicurves as ec

    rng = np.random.default_rng(0)
    if design == "counties":
        simulated = simulated_curves.simulate_dense(rng, region_count=3340, date_count=1158)
    else:
        simulated = simulated_curves.simulate_sparse(rng, region_count=100_000, count_range=(20, 20))
    times = np.linspace(1, 99, 8)
    truth = simulated.evaluate_truth(times)

    def run_fit():
        fit = ec.fpca(simulated.table, **settings)
        fitted = fit.model.reconstruct_curves(fit.scores.to_numpy())[
            :, np.searchsorted(fit.model.grid, times)
        ]
        return float(np.mean((fitted - truth) ** 2) / truth.var(axis=0).mean())

    return run_fit


def compute_subspace_agreement(*scores):
    """Compute the smallest canonical correlation of two sets of scores, which ignores rotations."""
    first, second = (np.linalg.qr(values - np.mean(values, axis=0)).Q for values in scores)
    return np.linalg.svdvals(first.T @ second).min()


def main():
    python = install_peer("fdapy", "FDApy==1.0.3")
    cases = [
        ("50 states × 207 days", load_state_rates(), {"bandwidth_mean": 10.3, "bandwidth_covariance": 20.6}),
        (
            "3,000 curves of 20 points",
            simulate_short_curves(),
            {"bandwidth_mean": 5, "bandwidth_covariance": 10},
        ),
    ]
    for name, table, bandwidths in cases:
        columns = table.to_dict("list")
        fixed = time_function(prepare_epicurves, columns, {**bandwidths, "resamples": 0})
        peer = time_function(prepare_fdapy, columns, python=python)
        agreement = compute_subspace_agreement(fixed.result, peer.result)
        assert agreement > MIN_AGREEMENT, f"the scores correlate only {agreement:.3f} with FDApy's"
        print_timing(f"PACE, {name}, fixed bandwidths", fixed, peer, "FDApy")
        print_timing(
            f"PACE, {name}, cross-validated", time_function(prepare_epicurves, columns, {"resamples": 0})
        )
        print_timing(
            f"PACE, {name}, cross-validated, with bootstrap", time_function(prepare_epicurves, columns, {})
        )
    for design, name in (
        ("counties", "3,340 curves × 1,158 days"),
        ("irregular", "100,000 curves of 20 points"),
    ):
        timing = time_function(prepare_large_fit, design, {}, repeats=1)
        assert timing.result < MAX_RELATIVE_ERROR, (
            f"the fit leaves {timing.result:.0%} of the variance unexplained"
        )
        print_timing(f"PACE, {name}, cross-validated, with bootstrap", timing)


if __name__ == "__main__":
    main()
