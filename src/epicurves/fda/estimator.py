"""Functional principal component analysis as a scikit-learn transformer."""

from dataclasses import replace
from numbers import Integral
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from epicurves.core.errors import InputError
from epicurves.curves.estimator import CurveEstimator
from epicurves.curves.sample import interpolate_rows, validate_curves
from epicurves.fda.fpca import fpca
from epicurves.fda.settings import Kernel


class FPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CurveEstimator):
    """Transform curves to their functional principal component scores.

    Each row of `X` is a curve, and NaN is a missing value. See `fpca` for the method.

    Parameters
    ----------
    n_components : int, "share" or "aic", default="share"
        The number of components, or the rule that selects it. If the covariance has fewer positive
        eigenvalues, the remaining scores are 0.
    share : float, default=0.99
        The proportion of variance to explain, if `n_components` is "share".
    bandwidth_mean, bandwidth_covariance : float or "auto", default="auto"
        In days, or in the unit of numeric `times`. "auto" cross-validates.
    kernel : {"gaussian", "epanechnikov"}, default="gaussian"
        The smoothing kernel.
    kind : {"count", "rate", "level", "share", "covariate"}, optional
        The type of the values, which determines their transformation. By default there is none.
    times : array-like of shape (n_features,), optional
        The date or time of each column. Default: a DataFrame's column labels, or else 0, 1, 2, ...
    resamples : int, default=0
        The number of bootstrap replicates for the intervals of `result_`. It does not affect the scores.
    random_state : int, RandomState or None, default=0
        Seeds the bootstrap.

    Attributes
    ----------
    n_components_ : int
        The number of scores.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The proportion of variance that each component explains.
    times_ : Index of shape (n_features,)
        The date or time of each column.
    result_ : Fpca
        The complete fit.

    References
    ----------
    - Yao, F., Müller, H.-G. and Wang, J.-L. (2005). Functional data analysis for sparse longitudinal data.
      Journal of the American Statistical Association, 100, 577-590.

    Examples
    --------
    >>> import numpy as np
    >>> import epicurves as ec
    >>> curves = np.outer(np.arange(10.0), np.sin(np.linspace(0, 3, 30)))
    >>> ec.FPCA(n_components=1).fit_transform(curves).argsort(axis=0).ravel()
    array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    """

    def __init__(
        self,
        n_components: int | Literal["share", "aic"] = "share",
        *,
        share: float = 0.99,
        bandwidth_mean: float | Literal["auto"] = "auto",
        bandwidth_covariance: float | Literal["auto"] = "auto",
        kernel: Kernel = "gaussian",
        kind: str | None = None,
        times: ArrayLike | None = None,
        resamples: int = 0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.share = share
        self.bandwidth_mean = bandwidth_mean
        self.bandwidth_covariance = bandwidth_covariance
        self.kernel = kernel
        self.kind = kind
        self.times = times
        self.resamples = resamples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the mean and the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves.
        y : None
            Ignored.

        Returns
        -------
        self : FPCA
        """
        requested = self.n_components
        is_rule = requested in ("share", "aic")
        if not (is_rule or (isinstance(requested, Integral) and int(requested) >= 1)):
            raise InputError(f"n_components must be a positive integer, 'share' or 'aic' (got {requested!r})")
        result = fpca(
            self._validate_curves(X, reset=True)[0],
            kind=self.kind,
            kernel=self.kernel,
            bandwidth_mean=self.bandwidth_mean,
            bandwidth_covariance=self.bandwidth_covariance,
            # `fpca` rejects a number above the covariance's rank, so the number is applied afterwards.
            components=requested if is_rule else 1,
            share=self.share,
            resamples=self.resamples,
            seed=self._draw_seed(),
        )
        self.n_components_ = self._n_features_out = (
            result.model.component_count if is_rule else int(requested)
        )
        component_count = min(self.n_components_, len(result.model.eigenvalues))
        self.result_ = replace(result, model=replace(result.model, component_count=component_count))
        self.explained_variance_ratio_ = np.pad(
            self.result_.shares, (0, self.n_components_ - component_count)
        )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Compute the conditional expectation of each curve's scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            0 for a row without observations.
        """
        check_is_fitted(self)
        curves, row_count = self._validate_curves(X, reset=False)
        scores, count = np.zeros((row_count, self.n_components_)), self.result_.model.component_count
        if len(curves):
            scores[curves.index, :count] = self.result_.score(curves)["score"].to_numpy().reshape(-1, count)
        return scores

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Reconstruct curves from their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            The scores.

        Returns
        -------
        curves : ndarray of shape (n_samples, n_features)
            At the times `times_`, in the unit of the input.
        """
        check_is_fitted(self)
        result, model = self.result_, self.result_.model
        # One curve per column converts `times_` to the model's unit, and preserves their order.
        columns = pd.DataFrame({"region": np.arange(len(self.times_)), "date": self.times_, "value": 0.0})
        times = validate_curves(columns, is_monthly=result.sample.is_monthly).times
        curves = model.reconstruct_curves(check_array(X)[:, : model.component_count])
        curves = interpolate_rows(curves, model.grid, times.clip(model.grid[0], model.grid[-1]))
        return result.curves.transform.inverse_transform(curves)
