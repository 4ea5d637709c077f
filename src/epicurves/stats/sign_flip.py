"""A sign-flip test of association between two sets of spatially autocorrelated variables.

Both sets are whitened. Under independence, the product of a region's two contrasts is symmetric about 0, so
the null distribution of the sum of products is obtained by giving each region a random sign.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from epicurves.core.tasks import create_rng
from epicurves.stats.monte_carlo import ALPHA, compute_p_values, draw_null_sequentially, draw_random_signs
from epicurves.stats.spatial_design import SpatialDesign

# For principal component scores, the statistic is maximized over these numbers of leading components.
LEADING_COMPONENT_COUNTS = (1, 2, 4, 8)
# Attenuation common to both sets, as in small populations, leaves a weak large-scale pattern in the
# contrasts, which inflates the type I error on a large map. Above this many regions, spatial blocks are
# therefore flipped instead of regions.
MAX_FLIPPED_REGION_COUNT = 100
BLOCK_COUNT = 16
# Directions of a whitened set with a smaller norm are dropped as linearly dependent.
RANK_TOLERANCE = 1e-8


class MonteCarloResult(NamedTuple):
    """An observed statistic, its simulated null distribution and its upper-tail p-value."""

    statistic: float
    null_distribution: np.ndarray
    p_value: float


@dataclass(frozen=True)
class SignFlipTest:
    """The test statistic for two sets of variables, and a sampler of its null distribution.

    Attributes
    ----------
    products : ndarray of shape (unit_count, pair_count)
        The products of contrasts, by flipped unit (region or block) and pair of columns. Under random
        signs, the sum of each column has variance 1.
    pair_subsets : ndarray of shape (pair_count, subset_count)
        1 where a pair contributes to a subset's chi-squared statistic, otherwise 0.
    """

    products: np.ndarray
    pair_subsets: np.ndarray

    @classmethod
    def from_samples(
        cls, design: SpatialDesign, first: np.ndarray, second: np.ndarray, *, is_ordered: bool = False
    ) -> Self:
        """Whiten two sets of variables and multiply their contrasts.

        Parameters
        ----------
        design : SpatialDesign
        first, second : ndarray of shape (row_count,) or (row_count, column_count)
            Without NaN. The two may differ in their number of columns.
        is_ordered : bool, default=False
            Whether the columns are principal component scores in order of decreasing variance.
        """
        first, second = (
            _compute_orthonormal_contrasts(design, np.asarray(values, float), is_ordered)
            for values in (first, second)
        )
        products = (first[:, :, None] * second[:, None]).reshape(len(first), first.shape[1] * second.shape[1])

        # The seasons of a region are not independent, so they are summed and share one sign.
        is_large_map = design.has_coordinates and design.region_count > MAX_FLIPPED_REGION_COUNT
        units = design.assign_blocks(BLOCK_COUNT) if is_large_map else design.region_indices
        unit_products = np.zeros((units.max() + 1, products.shape[1]))
        np.add.at(unit_products, units[design.contrast_rows], products)
        null_sd = np.linalg.norm(unit_products, axis=0)

        first_columns, second_columns = np.indices((first.shape[1], second.shape[1])).reshape(2, -1)
        counts = LEADING_COMPONENT_COUNTS if is_ordered else (np.inf,)
        subsets = np.array(
            [
                (first_columns < first_count) & (second_columns < second_count)
                for first_count in counts
                for second_count in counts
            ]
        )
        return cls(unit_products / np.where(null_sd > 1e-12, null_sd, np.inf), subsets.T.astype(float))

    @property
    def statistic(self) -> float:
        """The observed statistic, approximately on the scale of a z-score."""
        return float(self._compute_statistics(self.products.sum(axis=0, keepdims=True))[0])

    def draw_null(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Draw statistics under random signs. Shape (draw_count,)."""
        signs = draw_random_signs(rng, draw_count, len(self.products))
        return self._compute_statistics(signs @ self.products)

    def _compute_statistics(self, sums: np.ndarray) -> np.ndarray:
        """Convert each subset's chi-squared to a z-score (Wilson-Hilferty), and take the largest."""
        degrees_of_freedom = np.maximum(self.pair_subsets.sum(axis=0), 1)
        variance = 2 / (9 * degrees_of_freedom)
        cube_roots = np.cbrt(sums**2 @ self.pair_subsets / degrees_of_freedom)
        return ((cube_roots - 1 + variance) / np.sqrt(variance)).max(axis=1)


def run_sign_flip_test(
    design: SpatialDesign,
    first: np.ndarray,
    second: np.ndarray,
    seed: int,
    draw_count: int = 999,
    alpha: float | np.ndarray = ALPHA,
) -> MonteCarloResult:
    """Test whether two sets of variables are independent, allowing for the dependence in `design`.

    Parameters
    ----------
    design : SpatialDesign
    first, second : ndarray of shape (row_count,) or (row_count, column_count)
        Without NaN. Pass groups as indicator columns, and a skewed variable as its ranks.
    seed : int
    draw_count : int, default=999
        The initial size of the null distribution. It grows if the p-value is close to `alpha`.
    alpha : float or ndarray, default=0.05
        The significance levels with which the p-value will be compared.

    Returns
    -------
    result : MonteCarloResult
    """
    test = SignFlipTest.from_samples(design, first, second)
    initial_draws = test.draw_null(create_rng(seed), draw_count)
    null_distribution = draw_null_sequentially(test.statistic, initial_draws, test.draw_null, alpha)
    p_value = float(compute_p_values(test.statistic, null_distribution))
    return MonteCarloResult(test.statistic, null_distribution, p_value)


def _compute_orthonormal_contrasts(design: SpatialDesign, values: np.ndarray, is_ordered: bool) -> np.ndarray:
    values = values.reshape(len(values), -1)
    values = values[:, np.ptp(values, axis=0) > 0]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    if not values.size:
        return np.zeros((len(design.contrast_rows), 0))
    if is_ordered:
        basis, triangular = np.linalg.qr(design.whiten_columns(values))
        return basis[:, np.abs(triangular.diagonal()) > RANK_TOLERANCE]
    # Unlike the QR factor, the polar factor does not depend on the order of the columns.
    left, singular_values, right = np.linalg.svd(design.fit_whitener(values)(values), full_matrices=False)
    is_retained = singular_values > RANK_TOLERANCE
    return left[:, is_retained] @ right[is_retained]
