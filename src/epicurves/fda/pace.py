"""Principal components analysis through conditional expectation (PACE).

References
----------
- Yao, F., Müller, H.-G. and Wang, J.-L. (2005). Functional data analysis for sparse longitudinal data.
  Journal of the American Statistical Association, 100, 577-590.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from epicurves.core.errors import InputError
from epicurves.curves.sample import (
    MAX_EXACT_INTERVAL_COUNT,
    NODE_TOLERANCE,
    CurveSample,
    build_time_nodes,
    compute_node_totals,
    find_nearest_nodes,
)
from epicurves.fda.conditioning import (
    MAX_COMPONENT_COUNT,
    RELATIVE_NOISE_VARIANCES,
    SufficientStatistics,
    compute_noise_deviances,
    compute_posterior,
    decompose_covariance,
    refine_components,
)
from epicurves.fda.settings import MIN_CURVE_COUNT, Kernel, PaceSettings
from epicurves.fda.smoothing import (
    KERNEL_SCALES,
    LocalLinearSmoother,
    PairTotals,
    select_covariance_bandwidth,
    select_mean_bandwidth,
    smooth_diagonal,
)

# The automatic grid subdivides the data's nodes until it has this many intervals, for accurate integrals.
MIN_GRID_INTERVAL_COUNT = 50
# If the nodes reach the upper limit, it has GRID_DENSITY intervals per kernel standard deviation instead.
RESAMPLED_GRID_LIMITS = (100, 400)
GRID_DENSITY = 2
# The diagonal estimate of the noise variance is used if it is within this ratio of the likelihood estimate.
MAX_NOISE_RATIO = 2
# Number of curves from which the likelihood estimate is computed.
NOISE_CURVE_COUNT = 100
# Curves are sparse if they average at most this many observations, on at most half of the nodes.
MAX_SPARSE_OBSERVATION_COUNT = 20
MAX_REFINED_CURVE_COUNT = 1000


@dataclass(frozen=True)
class Scores:
    """Conditional scores on all components. Each attribute has the shape (curve_count, eigenvalue_count).

    Attributes
    ----------
    values, variances : ndarray
        The conditional mean and variance of each score.
    deviances : ndarray
        −2 times the log-likelihood of the curve under the first 1, 2, ... components.
    """

    values: np.ndarray
    variances: np.ndarray
    deviances: np.ndarray

    @property
    def aic(self) -> np.ndarray:
        """Akaike's criterion for the first 1, 2, ... components."""
        return self.deviances.sum(axis=0) + 2 * np.arange(1, self.deviances.shape[1] + 1)


@dataclass(frozen=True)
class PaceModel:
    """The estimated mean, covariance and noise variance. Times are in the unit of `CurveSample.times`.

    Attributes
    ----------
    kernel : {"gaussian", "epanechnikov"}
    bandwidth_mean, bandwidth_covariance : float
    nodes, node_mean : ndarray of shape (node_count,)
        The times at which the data were binned, and the mean at each.
    grid, mean : ndarray of shape (grid_size,)
        The times at which functions are estimated, and the mean at each.
    covariance : ndarray of shape (grid_size, grid_size)
        The smoothed surface, before negative eigenvalues are dropped and before any refinement.
    eigenvalues : ndarray of shape (eigenvalue_count,)
        The positive eigenvalues, at most 20. Scores are conditional on a model with all of them.
    eigenfunctions : ndarray of shape (grid_size, eigenvalue_count)
    noise_variance : float
    noise_method : {"diagonal", "likelihood"}
    is_refined : bool
        Whether the components were refined by EM.
    component_count : int
        The number of leading components that are retained in results.
    """

    kernel: Kernel
    bandwidth_mean: float
    bandwidth_covariance: float
    nodes: np.ndarray
    node_mean: np.ndarray
    grid: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    eigenvalues: np.ndarray
    eigenfunctions: np.ndarray
    noise_variance: float
    noise_method: str
    is_refined: bool
    component_count: int

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """Each eigenvalue divided by the sum of all."""
        return self.eigenvalues / self.eigenvalues.sum()

    @property
    def loadings(self) -> np.ndarray:
        """The eigenfunctions times the standard deviations of their scores."""
        return self.eigenfunctions * self.eigenvalues**0.5

    def compute_residuals(self, sample: CurveSample) -> CurveSample:
        """Subtract the mean from `sample`."""
        return sample.with_values(sample.values - np.interp(sample.times, self.nodes, self.node_mean))

    def predict_scores(self, sample: CurveSample) -> Scores:
        """Compute the conditional scores of each curve of `sample`, whose times must lie within the grid."""
        means, variances, deviances = [], [], []
        for block in sample.list_blocks():
            residuals = self.compute_residuals(sample.take_block(block))
            statistics = SufficientStatistics.from_residuals(residuals, self.grid)
            posterior = compute_posterior(statistics, self.loadings, self.noise_variance)
            factors = posterior.inverse_cholesky
            means.append(posterior.means * self.eigenvalues**0.5)
            variances.append(np.einsum("cjk,cjk->ck", factors, factors) * self.eigenvalues)
            deviances.append(posterior.deviances)
        return Scores(np.concatenate(means), np.concatenate(variances), np.concatenate(deviances))

    def reconstruct_curves(self, scores: np.ndarray) -> np.ndarray:
        """Convert `scores` on the first k components, of shape (curve_count, k), to curves on the grid."""
        return self.mean + scores @ self.eigenfunctions[:, : scores.shape[1]].T


def fit_pace(sample: CurveSample, settings: PaceSettings) -> tuple[PaceModel, Scores]:
    """Smooth the mean and the covariance of `sample`, decompose the covariance, and score every curve."""
    check_curves(sample)
    kernel, nodes = settings.kernel, build_time_nodes(sample.times)
    if (bandwidth_mean := settings.bandwidth_mean) == "auto":
        bandwidth_mean = select_mean_bandwidth(sample, nodes, kernel)
    counts, sums = compute_node_totals(sample, nodes)
    node_mean = LocalLinearSmoother(nodes, nodes, bandwidth_mean, kernel).smooth_curve(counts, sums)
    _check_bandwidth(node_mean, nodes, sample, "bandwidth_mean", bandwidth_mean)
    residuals = sample.with_values(sample.values - np.interp(sample.times, nodes, node_mean))

    if (bandwidth_covariance := settings.bandwidth_covariance) == "auto":
        bandwidth_covariance = select_covariance_bandwidth(residuals, nodes, kernel)
    grid = _build_grid(nodes, settings, min(bandwidth_mean, bandwidth_covariance))
    totals = PairTotals.from_residuals(residuals, nodes)
    smoother = LocalLinearSmoother(grid, nodes, bandwidth_covariance, kernel)
    covariance = smoother.smooth_surface(totals)
    _check_bandwidth(covariance, grid, sample, "bandwidth_covariance", bandwidth_covariance)
    covariance = (covariance + covariance.T) / 2
    eigenvalues, eigenfunctions = decompose_covariance(covariance, grid)
    if not len(eigenvalues):
        raise InputError("the curves differ by noise alone: their covariance has no positive eigenvalue")
    mean = LocalLinearSmoother(grid, nodes, bandwidth_mean, kernel).smooth_curve(counts, sums)
    _check_bandwidth(mean, grid, sample, "bandwidth_mean", bandwidth_mean)

    loadings = eigenfunctions * eigenvalues**0.5
    total_variance = smoother.smooth_curve(totals.counts, totals.squares)
    excess_variance = total_variance - smooth_diagonal(totals, nodes, grid, bandwidth_covariance, kernel)
    noise_variance, noise_method = _estimate_noise_variance(excess_variance, residuals, grid, loadings)
    if is_refined := _is_refinement_required(sample, nodes, settings):
        statistics = SufficientStatistics.from_residuals(residuals, grid)
        eigenvalues, eigenfunctions = refine_components(statistics, loadings, noise_variance, grid)
        noise_variance = _maximize_noise_likelihood(residuals, grid, eigenfunctions * eigenvalues**0.5)
        noise_method = "likelihood"

    model = PaceModel(
        kernel=kernel,
        bandwidth_mean=bandwidth_mean,
        bandwidth_covariance=bandwidth_covariance,
        nodes=nodes,
        node_mean=node_mean,
        grid=grid,
        mean=mean,
        covariance=covariance,
        eigenvalues=eigenvalues,
        eigenfunctions=_orient_eigenfunctions(eigenfunctions, mean),
        noise_variance=noise_variance,
        noise_method=noise_method,
        is_refined=is_refined,
        component_count=len(eigenvalues),
    )
    scores = model.predict_scores(sample)
    return replace(model, component_count=_select_component_count(model, scores, settings)), scores


def check_curves(sample: CurveSample) -> None:
    """Raise `InputError` if `sample` has too few curves or dates, or no variation between curves."""
    if len(sample) < MIN_CURVE_COUNT:
        raise InputError(
            f"the curves must be of at least {MIN_CURVE_COUNT} regions, and there are {len(sample)}"
        )
    first_time, last_time = sample.times.min(), sample.times.max()
    if not ((sample.times > first_time) & (sample.times < last_time)).any():
        raise InputError("the curves need at least 3 different dates")
    if len(sample.times) == len(sample):
        raise InputError("each region has one date, so the covariance between dates cannot be estimated")
    nodes = np.linspace(first_time, last_time, MAX_EXACT_INTERVAL_COUNT + 1)
    node_indices, last_values = find_nearest_nodes(sample.times, nodes), np.zeros(len(nodes))
    last_values[node_indices] = sample.values
    # Equal values at each node are evidence only if most observations share their node with another.
    is_identical = (sample.values == last_values[node_indices]).all() and (
        np.median(np.bincount(node_indices)[node_indices]) > 1
    )
    if is_identical or np.ptp(sample.values) == 0:
        raise InputError("every region has the same curve, so there is no variation to describe")


def _check_bandwidth(
    estimate: np.ndarray, points: np.ndarray, sample: CurveSample, name: str, bandwidth: float
) -> None:
    """Raise `InputError` if `estimate`, a curve or surface at `points`, is undefined anywhere."""
    if len(undefined := np.argwhere(np.isnan(estimate))):
        times = " together with ".join(dict.fromkeys(map(sample.format_time, points[undefined[0]])))
        raise InputError(f"{name} ({bandwidth:g}) is too narrow: too few regions are observed near {times}")


def _build_grid(nodes: np.ndarray, settings: PaceSettings, bandwidth: float) -> np.ndarray:
    interval_count = len(nodes) - 1
    if settings.grid != "auto":
        interval_count = settings.grid - 1
    elif interval_count < max(RESAMPLED_GRID_LIMITS):
        interval_count *= ceil(MIN_GRID_INTERVAL_COUNT / interval_count)
    else:
        period_in_sds = (nodes[-1] - nodes[0]) * KERNEL_SCALES[settings.kernel] / bandwidth
        interval_count = int(
            np.clip(ceil(GRID_DENSITY * period_in_sds - NODE_TOLERANCE), *RESAMPLED_GRID_LIMITS)
        )
    return np.linspace(nodes[0], nodes[-1], interval_count + 1)


def _orient_eigenfunctions(eigenfunctions: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Give each function a positive inner product with `mean` or, if that is 0, with a rising line."""
    products = mean @ eigenfunctions
    is_nonzero = np.abs(products) > 1e-12 * (np.abs(mean) @ np.abs(eigenfunctions))
    products = np.where(is_nonzero, products, np.arange(len(mean)) @ eigenfunctions)
    return eigenfunctions * np.where(products < 0, -1, 1)


def _estimate_noise_variance(
    excess_variance: np.ndarray, residuals: CurveSample, grid: np.ndarray, loadings: np.ndarray
) -> tuple[float, str]:
    """Average `excess_variance` over the middle half of the period, and return it with its method's name.

    This difference of two smooths can be far off, and even negative, so it is checked by likelihood.
    """
    quarters = np.linspace(0, 4, len(grid))
    is_middle = (quarters > 1 + 1e-9) & (quarters < 3 - 1e-9)
    half_period = (grid[-1] - grid[0]) / 2
    diagonal_estimate = float(np.trapezoid(excess_variance[is_middle], grid[is_middle]) / half_period)
    likelihood_estimate = _maximize_noise_likelihood(residuals, grid, loadings)
    if likelihood_estimate / MAX_NOISE_RATIO < diagonal_estimate < likelihood_estimate * MAX_NOISE_RATIO:
        return diagonal_estimate, "diagonal"
    return likelihood_estimate, "likelihood"


def _maximize_noise_likelihood(residuals: CurveSample, grid: np.ndarray, loadings: np.ndarray) -> float:
    statistics = SufficientStatistics.from_residuals(residuals.subsample(NOISE_CURVE_COUNT), grid)
    candidates = RELATIVE_NOISE_VARIANCES * np.mean(residuals.values**2)
    return float(candidates[compute_noise_deviances(statistics, loadings, candidates).argmin()])


def _is_refinement_required(sample: CurveSample, nodes: np.ndarray, settings: PaceSettings) -> bool:
    is_feasible = len(sample) <= MAX_REFINED_CURVE_COUNT
    if settings.refine == "auto":
        is_sparse = len(sample.times) / len(sample) <= min(MAX_SPARSE_OBSERVATION_COUNT, len(nodes) / 2)
        return is_feasible and is_sparse and settings.bandwidth_covariance == "auto"
    if settings.refine and not is_feasible:
        raise InputError(
            f"refine takes at most {MAX_REFINED_CURVE_COUNT:,} regions, and there are {len(sample):,}"
        )
    return settings.refine


def _select_component_count(model: PaceModel, scores: Scores, settings: PaceSettings) -> int:
    if settings.components == "aic":
        return int(scores.aic.argmin()) + 1
    if settings.components == "share":
        return int(np.searchsorted(model.explained_variance_ratio.cumsum(), settings.share - 1e-12)) + 1
    if settings.components > len(model.eigenvalues):
        raise InputError(
            f"components: {settings.components} were requested, but only {len(model.eigenvalues)} exist"
            f" (the positive eigenvalues of the smoothed covariance, at most {MAX_COMPONENT_COUNT})"
        )
    return settings.components
