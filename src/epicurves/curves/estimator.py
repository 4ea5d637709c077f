"""The base class of the scikit-learn estimators, which treats each row of an array as a curve."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from epicurves.core.wide_format import parse_column_times

# The smallest `X` that can be fitted. scikit-learn checks it, so that its standard messages are raised.
MIN_FIT_SHAPE = {"ensure_min_samples": 3, "ensure_min_features": 2}


class CurveEstimator(BaseEstimator):
    """An estimator for which each row of `X` is a curve, with NaN for a missing value.

    The columns are observed at the parameter `times` or, if it is None, at a DataFrame's column labels.
    """

    times: ArrayLike | None
    random_state: int | np.random.RandomState | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_curves(self, X: ArrayLike, *, reset: bool) -> tuple[pd.DataFrame, int]:
        """Check `X`. If `reset`, as in `fit`, also record its times.

        Returns
        -------
        curves : DataFrame
            The rows that have an observation within the fitted period, indexed by their position in `X`.
        row_count : int
            The number of rows of `X`.
        """
        limits = MIN_FIT_SHAPE if reset else {}
        values = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan", **limits)
        if reset:
            self._record_times(getattr(X, "columns", range(values.shape[1])), values)
        # Sparse test curves can have observations outside the period of the training curves.
        curves = pd.DataFrame(values, columns=self.times_).loc[:, self._is_in_period]
        if curves.shape[1] == 2:
            # Smoothing needs three times, so the midpoint is interpolated.
            first_time, last_time = curves.columns
            curves = curves.assign(midpoint=curves.mean(axis=1, skipna=False))
            curves.columns = pd.Index([first_time, last_time, first_time + (last_time - first_time) / 2])
        return curves.dropna(how="all"), len(curves)

    def _draw_seed(self) -> int:
        """Return `random_state` if it is an integer, and otherwise draw a seed from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _record_times(self, column_labels: ArrayLike, values: np.ndarray) -> None:
        labels = pd.Index(column_labels if self.times is None else self.times)
        if len(labels) != values.shape[1]:
            raise ValueError(f"times has {len(labels)} entries, and X has {values.shape[1]} columns")
        self.times_ = parse_column_times(labels)
        observed_times = self.times_[np.isfinite(values).any(axis=0)]
        self._is_in_period = (self.times_ >= observed_times.min()) & (self.times_ <= observed_times.max())
