"""Monte Carlo p-values, with sequential sampling that makes a test's decision independent of the seed."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from epicurves.core.tasks import create_rng

NullSampler = Callable[[np.random.Generator, int], np.ndarray]
"""Takes a generator and `draw_count`, and returns that many statistics drawn under the null hypothesis."""

# The default significance level.
ALPHA = 0.05
# The default limit on the size of a sequentially drawn null distribution.
MAX_DRAW_COUNT = 20_000
# Upper bound, at each look, on the probability of stopping on the wrong side of the significance level.
RESAMPLING_RISK = 5e-4
# A draw within this distance of the observed statistic is a tie, and counts as an exceedance.
TIE_TOLERANCE = 1e-9
# Separates the random streams of sequential draws from those of tasks, whose keys are small integers.
SEQUENTIAL_SPAWN_KEY = 1 << 20


def compute_p_values(observed: ArrayLike, null_distribution: np.ndarray) -> np.ndarray:
    """Compute upper-tail Monte Carlo p-values, (1 + exceedances) / (1 + draws).

    Parameters
    ----------
    observed : float or array-like of shape (statistic_count,)
    null_distribution : ndarray of shape (draw_count,) or (draw_count, column_count)
        Statistics drawn under the null hypothesis. Only the first column is used.

    Returns
    -------
    p_values : ndarray with the shape of `observed`

    Examples
    --------
    >>> compute_p_values([0.5, 9], np.arange(4.0)).tolist()
    [0.8, 0.2]
    """
    return (1 + _count_exceedances(observed, null_distribution)) / (1 + len(null_distribution))


def draw_null_sequentially(
    observed: ArrayLike,
    initial_draws: np.ndarray,
    draw_null: NullSampler,
    alpha: float | np.ndarray = ALPHA,
    max_draw_count: int = MAX_DRAW_COUNT,
) -> np.ndarray:
    """Draw from a null distribution until every p-value is clearly above or below `alpha`.

    If `initial_draws` do not decide the test, they are replaced by draws from a fixed seed, whose number
    doubles at each step. A p-value close to `alpha` therefore gets the same decision for every seed.

    Parameters
    ----------
    observed : float or array-like of shape (statistic_count,)
    initial_draws : ndarray of shape (draw_count,) or (draw_count, column_count)
        The first column is the test statistic. Further columns are kept but not tested.
    draw_null : NullSampler
        Returns further rows like those of `initial_draws`.
    alpha : float or ndarray, default=0.05
        One or more significance levels, broadcastable with `observed`.
    max_draw_count : int, default=20000
        Sampling stops here even if the test is undecided.

    Returns
    -------
    null_distribution : ndarray
        `initial_draws` itself, or a longer array with the same columns.
    """
    if _is_decided(observed, initial_draws, alpha):
        return initial_draws
    max_draw_count = max(max_draw_count, len(initial_draws))
    draws = initial_draws[:0]
    while len(draws) < max_draw_count and not _is_decided(observed, draws, alpha):
        batch_size = min(max(len(draws), 2 * len(initial_draws)) + 1, max_draw_count - len(draws))
        rng = create_rng(0, SEQUENTIAL_SPAWN_KEY, len(draws))
        draws = np.concatenate([draws, draw_null(rng, batch_size)])
    return draws


def draw_random_signs(rng: np.random.Generator, draw_count: int, size: int) -> np.ndarray:
    """Draw a float32 array of shape (draw_count, size) in which -1 and 1 are equally probable."""
    random_bytes = rng.integers(256, size=(draw_count, (size + 7) // 8), dtype=np.uint8)
    return 1 - 2 * np.unpackbits(random_bytes, axis=1, count=size).astype(np.float32)


def _count_exceedances(observed: ArrayLike, draws: np.ndarray) -> np.ndarray:
    statistics = np.sort(draws if draws.ndim == 1 else draws[:, 0])
    return len(draws) - statistics.searchsorted(np.asarray(observed) - TIE_TOLERANCE)


def _is_decided(observed: ArrayLike, draws: np.ndarray, alpha: float | np.ndarray) -> bool:
    """Whether the Chernoff bound on a binomial tail excludes `alpha` for every p-value."""
    p_values = (_count_exceedances(observed, draws) / max(len(draws), 1)).clip(1e-12, 1 - 1e-12)
    divergence = p_values * np.log(p_values / alpha) + (1 - p_values) * np.log((1 - p_values) / (1 - alpha))
    return bool((np.exp(-len(draws) * divergence) < RESAMPLING_RISK).all())
