"""The long-run covariance of a functional time series, its eigenfunctions, and a test of stationarity.

Throughout, `curves` has shape (curve_count, point_count): curves in time order, on a common grid.

References
----------
- Horváth, L., Kokoszka, P. and Rice, G. (2014). Testing stationarity of functional time series. Journal of
  Econometrics 179, 66-82.
- Rice, G. and Shang, H. L. (2017). A plug-in bandwidth selection procedure for long-run covariance estimation
  with stationary functional time series. Journal of Time Series Analysis 38, 591-609.
"""

from dataclasses import dataclass

import numpy as np

from epicurves.core.results import TestResult
from epicurves.forecasting.settings import FtsSettings
from epicurves.stats.monte_carlo import ALPHA

# Lag windows, as functions of the lag divided by the bandwidth.
KERNELS = {
    "bartlett": lambda lags: np.clip(1 - lags, 0, 1),
    "flat-top": lambda lags: np.clip(2 - 2 * lags, 0, 1),
}
# An eigenvalue is rounding error if it is below this proportion of the curves' mean square ...
VARIANCE_TOLERANCE = 1e-20
# ... or below these proportions of the largest eigenvalue, for the components and for the test.
COMPONENT_TOLERANCE, TEST_TOLERANCE = 1e-12, 1e-9
# With fewer curves, the stationarity test has little power and exceeds its nominal size.
MIN_TEST_CURVES = 30
# The upper limit of the integral that inverts the characteristic function.
INTEGRATION_LIMIT = 1000


@dataclass(frozen=True)
class DynamicComponents:
    """The leading eigenfunctions of the long-run covariance (dynamic functional principal components).

    Attributes
    ----------
    bandwidth : float
        In curves.
    mean : ndarray of shape (point_count,)
    explained_variance_ratio : ndarray of shape (component_count,)
        Proportions of the long-run variance.
    eigenfunctions : ndarray of shape (point_count, component_count)
        Each has unit Euclidean norm and a non-negative sum.
    scores : ndarray of shape (curve_count, component_count)
    """

    bandwidth: float
    mean: np.ndarray
    explained_variance_ratio: np.ndarray
    eigenfunctions: np.ndarray
    scores: np.ndarray


def estimate_long_run_covariance(
    curves: np.ndarray, kernel: str, bandwidth: float, lag_power: int = 0
) -> np.ndarray:
    """Compute Σ K(|i| / bandwidth) |i|^lag_power γᵢ over all lags i, of shape (point_count, point_count).

    K is `KERNELS[kernel]`, and γᵢ is the sample autocovariance with divisor `curve_count`.
    """
    centred, indices = curves - curves.mean(axis=0), np.arange(len(curves))
    lags = np.abs(np.subtract.outer(indices, indices))
    weights = KERNELS[kernel](lags / bandwidth) * lags**lag_power
    return centred.T @ weights @ centred / len(curves)


def select_bandwidth(curves: np.ndarray) -> float:
    """Apply Rice and Shang's plug-in rule, [2n ‖C₁‖² / (⅔ (‖C₀‖² + tr(C₀)²))]^⅓.

    Cₖ is the flat-top pilot estimate with `lag_power` k and bandwidth n^⅕. The result is at least 1, because
    all smaller bandwidths give the same estimate.
    """
    curve_count = len(curves)
    pilot, lag_weighted_pilot = (
        estimate_long_run_covariance(curves, "flat-top", curve_count**0.2, lag_power) for lag_power in (0, 1)
    )
    variance = ((pilot**2).sum() + np.trace(pilot) ** 2) * 2 / 3
    if variance <= 0:
        return 1.0
    return max(1.0, float(2 * curve_count * (lag_weighted_pilot**2).sum() / variance) ** (1 / 3))


def fit_dynamic_components(curves: np.ndarray, settings: FtsSettings) -> DynamicComponents:
    """Find the fewest eigenfunctions that explain `settings.explained`. Identical curves have none."""
    bandwidth = settings.bandwidth or select_bandwidth(curves)
    eigenvalues, eigenvectors = np.linalg.eigh(
        estimate_long_run_covariance(curves, settings.kernel, bandwidth)
    )
    is_positive = eigenvalues > max(
        VARIANCE_TOLERANCE * (curves**2).mean(), COMPONENT_TOLERANCE * eigenvalues[-1]
    )
    eigenvalues, eigenvectors = eigenvalues[is_positive][::-1], eigenvectors[:, is_positive][:, ::-1]
    ratios = eigenvalues / eigenvalues.sum()
    component_count = np.searchsorted(ratios.cumsum(), settings.explained) + 1
    eigenfunctions = eigenvectors[:, :component_count]
    eigenfunctions = eigenfunctions * np.where(eigenfunctions.sum(axis=0) < 0, -1, 1)
    mean = curves.mean(axis=0)
    scores = (curves - mean) @ eigenfunctions
    return DynamicComponents(bandwidth, mean, ratios[:component_count], eigenfunctions, scores)


def run_stationarity_test(curves: np.ndarray) -> TestResult:
    """Test the null hypothesis that `curves` is stationary (Horváth, Kokoszka and Rice).

    The statistic is the mean square of the centred curves' partial sums, divided by n. Its null limit is
    Σ λᵢ ∫ Bᵢ², for Brownian bridges Bᵢ and the eigenvalues λᵢ of the long-run covariance (flat-top kernel,
    bandwidth √n).

    Returns
    -------
    result : TestResult
        The verdict is "caution" if the test rejects or has the caveat "few_curves", and else "describes".

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(100, 5))
    >>> trend = np.arange(100)[:, None] / 50
    >>> run_stationarity_test(noise).p_value > 0.05 > run_stationarity_test(noise + trend).p_value
    True
    """
    curve_count, point_count = curves.shape
    statistic = float(((curves - curves.mean(axis=0)).cumsum(axis=0) ** 2).mean() / curve_count)
    covariance = estimate_long_run_covariance(curves, "flat-top", np.sqrt(curve_count))
    eigenvalues = np.linalg.eigvalsh(covariance) / point_count
    is_positive = eigenvalues > max(VARIANCE_TOLERANCE * (curves**2).mean(), TEST_TOLERANCE * eigenvalues[-1])
    p_value = compute_bridge_tail(statistic, eigenvalues[is_positive]) if is_positive.any() else 1.0
    caveats = ("few_curves",) if curve_count < MIN_TEST_CURVES else ()
    is_doubtful = bool(caveats) or p_value < ALPHA
    return TestResult(
        "stationarity", "caution" if is_doubtful else "describes", statistic, p_value=p_value, caveats=caveats
    )


def compute_bridge_tail(statistic: float, weights: np.ndarray) -> float:
    """Compute P(Σ wᵢ ∫ Bᵢ² > statistic) for independent Brownian bridges Bᵢ, by Gil-Pelaez inversion.

    The characteristic function is Π √(zᵢ / sinh zᵢ), with zᵢ² = −2i t wᵢ.
    """
    weights, statistic = weights / weights.sum(), statistic / weights.sum()
    # The midpoint rule aliases the distribution at 2π / step from the statistic, far beyond its tail.
    step = min(1.0, 3 / statistic)
    frequencies = np.arange(0.5 * step, INTEGRATION_LIMIT, step)
    roots = np.sqrt(-2j * np.outer(frequencies, weights))
    characteristic = np.exp(-0.5 * (roots + np.log(-np.expm1(-2 * roots) / (2 * roots))).sum(axis=1))
    integral = step * ((np.exp(-1j * frequencies * statistic) * characteristic).imag / frequencies).sum()
    return float(np.clip(0.5 + integral / np.pi, 0, 1))
