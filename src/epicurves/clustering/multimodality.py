"""A test for distinct groups: an antimode in the kernel density of any one feature.

The statistic is the depth of the deepest antimode of the square root of the density. As in the dip test
(Hartigan and Hartigan, 1985), it is calibrated on the uniform distribution, the least favourable unimodal
distribution.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epicurves.core.tasks import create_rng
from epicurves.stats.monte_carlo import ALPHA, compute_p_values, draw_null_sequentially

# The density is evaluated at GRID_SIZE points, on the range left by trimming this proportion at each end.
GRID_SIZE, TRIMMED_PROPORTION = 65, 0.02
# Kernel standard deviations, as proportions of that range: one for two or three groups, and one for more.
BANDWIDTHS = np.array([0.075, 0.04])
# Subtracted from the depth at each bandwidth, because the smaller has deeper antimodes under the null.
DEPTH_OFFSETS = np.array([0, 0.45])
# Relative weights of the features in the weighted Bonferroni correction. Any other feature has weight 1.
BONFERRONI_WEIGHTS = {"timing": 3, "size": 2, "balance between waves": 2, "component 1": 3, "component 2": 2}
# The hypothesis tests of a clustering need this many regions.
MIN_TESTED_REGION_COUNT = 6
# Limit on the size of a simulated sample. The null distribution of the depth is stable beyond it.
MAX_SIMULATED_SIZE = 400
SIMULATION_STREAM = 10


@dataclass(frozen=True)
class Antimode:
    """The most significant local minimum of a feature's density.

    Attributes
    ----------
    feature : str
    depth : float
        The test statistic: the square root of the smoothed count at the lower mode, less that at the minimum.
    p_value : float
        For the null hypothesis that every feature is unimodal, adjusted for the number of features.
    is_in_window : ndarray of bool of shape (3, region_count)
        Whether each region is in a window, of equal widths, at the left mode, antimode and right mode.
    """

    feature: str
    depth: float
    p_value: float
    is_in_window: np.ndarray

    def summarize_windows(self, labels: np.ndarray) -> dict[str, int]:
        """Count the regions at the lower mode and at the antimode, and find each mode's main cluster.

        `labels` has shape (region_count,) and counts from 0. The clusters in the result count from 1.
        """
        left_count, antimode_count, right_count = self.is_in_window.sum(axis=1).tolist()
        first, second = sorted(
            int(np.bincount(labels[is_at_mode], minlength=1).argmax()) + 1
            for is_at_mode in self.is_in_window[::2]
        )
        return {
            "regions_at_mode": min(left_count, right_count),
            "regions_at_antimode": antimode_count,
            "first_mode_cluster": first,
            "second_mode_cluster": second,
        }


def run_multimodality_test(
    features: pd.DataFrame, simulation_count: int, seed: int, *, add_principal_component: bool
) -> Antimode | None:
    """Test whether any column of `features` is multimodal.

    Parameters
    ----------
    features : DataFrame of shape (region_count, feature_count)
    simulation_count : int
        The minimum number of uniform samples. More are drawn if the p-value is close to the threshold.
    seed : int
    add_principal_component : bool
        Whether to test the first principal component of the standardised features too, which detects groups
        that differ moderately in several features.

    Returns
    -------
    antimode : Antimode or None
        That of the significant feature with the largest weight, or else of the feature with the smallest
        adjusted p-value. None if there are too few regions, or all features are constant.
    """
    features = features.loc[:, features.nunique() > 1]
    if len(features) < MIN_TESTED_REGION_COUNT or features.empty:
        return None
    if add_principal_component and features.shape[1] > 1:
        standardized = (features - features.mean()) / features.std()
        loadings = np.linalg.svd(standardized, full_matrices=False)[2][0]
        leading_names = features.columns[np.sort(np.argsort(-abs(loadings))[:2])]
        features = features.assign(**{" and ".join(leading_names) + " together": standardized @ loadings})
    positions = _scale_to_trimmed_range(features.to_numpy().T)
    root_densities = _estimate_root_densities(positions)
    depth_profiles = _compute_depth_profiles(root_densities)
    depths = depth_profiles.max(axis=(1, 2))

    def draw_null_depths(rng: np.random.Generator, count: int) -> np.ndarray:
        return compute_antimode_depths(rng.random((count, min(len(features), MAX_SIMULATED_SIZE))).T)

    weights = np.array([BONFERRONI_WEIGHTS.get(name, 1) for name in features])
    weights = weights / weights.sum()
    initial_depths = draw_null_depths(create_rng(seed, SIMULATION_STREAM), simulation_count)
    null_depths = draw_null_sequentially(depths, initial_depths, draw_null_depths, ALPHA * weights)
    p_values = compute_p_values(depths, null_depths) / weights

    best = np.lexsort([-depths, np.where(p_values <= ALPHA, -weights, p_values)])[0]
    bandwidth_index, antimode = np.unravel_index(depth_profiles[best].argmax(), depth_profiles.shape[1:])
    density = root_densities[best, bandwidth_index]
    left_mode, right_mode = density[: antimode + 1].argmax(), antimode + density[antimode:].argmax()
    centers = np.array([left_mode, antimode, right_mode]) / (GRID_SIZE - 1)
    # A rectangular window of this half-width has the area of the Gaussian kernel.
    half_width = BANDWIDTHS[bandwidth_index] * np.sqrt(np.pi / 2)
    is_in_window = abs(positions[best] - centers[:, None]) < half_width
    return Antimode(
        features.columns[best], float(depths[best]), min(float(p_values.min()), 1.0), is_in_window
    )


def compute_antimode_depths(points: np.ndarray) -> np.ndarray:
    """Compute the test statistic for each column of `points`, of shape (point_count, feature_count)."""
    root_densities = _estimate_root_densities(_scale_to_trimmed_range(points.T))
    return _compute_depth_profiles(root_densities).max(axis=(1, 2))


def _scale_to_trimmed_range(samples: np.ndarray) -> np.ndarray:
    """Map the trimmed range of each row of `samples` to [0, 1]."""
    low, high = np.quantile(samples, [TRIMMED_PROPORTION, 1 - TRIMMED_PROPORTION], axis=1, keepdims=True)
    return (samples - low) / np.where(high > low, high - low, np.ptp(samples, axis=1, keepdims=True))


def _estimate_root_densities(positions: np.ndarray) -> np.ndarray:
    """Return sqrt(kernel-weighted count + 1/4), with shape (sample_count, bandwidth_count, GRID_SIZE).

    The square root stabilises the variance of a count.
    """
    sample_count, padding = len(positions), GRID_SIZE // 4
    bin_count = GRID_SIZE + 2 * padding
    bins = (positions * (GRID_SIZE - 1) + padding).round().clip(0, bin_count - 1).astype(int)
    flat_bins = (bins + bin_count * np.arange(sample_count)[:, None]).ravel()
    counts = np.bincount(flat_bins, minlength=sample_count * bin_count).reshape(-1, bin_count)
    offsets = (np.arange(bin_count)[:, None, None] - padding - np.arange(GRID_SIZE)) / (GRID_SIZE - 1)
    kernels = np.exp(-((offsets / BANDWIDTHS[:, None]) ** 2) / 2)
    return np.sqrt(np.tensordot(counts, kernels, 1) + 1 / 4)


def _compute_depth_profiles(root_densities: np.ndarray) -> np.ndarray:
    """Compute how far each grid point is below the lower of the maxima to its left and to its right."""
    left_maxima = np.maximum.accumulate(root_densities, axis=2)
    right_maxima = np.maximum.accumulate(root_densities[..., ::-1], axis=2)[..., ::-1]
    return np.minimum(left_maxima, right_maxima) - root_densities - DEPTH_OFFSETS[:, None]
