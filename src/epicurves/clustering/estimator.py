"""`cluster` as a scikit-learn estimator."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from epicurves.clustering.model import cluster
from epicurves.curves.estimator import CurveEstimator


class CurveMixture(ClusterMixin, CurveEstimator):
    """Gaussian mixture clustering of curves, with scikit-learn's interface.

    Each row of `X` is a curve, with NaN for a missing value. Clusters are numbered from 0.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters. "auto" selects it by BIC.
    by : {"auto", "size-and-timing", "shape"}, default="auto"
        The features: the size and timing of waves, or FPCA scores.
    n_components : int, "share" or "aic", default="share"
        The number of FPCA scores. With `by="auto"`, an integer implies "shape".
    covariance : {"auto", "shared", "separate"}, default="auto"
        One covariance for all clusters, or one each.
    starts : int, default=50
        The number of random starts of EM.
    kind : str, optional
        The measure type, such as "count", which determines the transformation.
    times : array-like of shape (n_features,), optional
        The time of each column. By default, a DataFrame's column labels or 0, 1, 2, ...
    resamples : int, default=0
        The number of bootstrap refits, for `result_.stability`.
    random_state : int, RandomState instance or None, default=0
        The seed. With None or an instance, a seed is drawn as in scikit-learn.

    Attributes
    ----------
    result_ : Clustering
        The result of `cluster`.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training curve.
    weights_ : ndarray of shape (n_clusters,)
        The clusters' proportions.

    References
    ----------
    - Fraley, C. and Raftery, A. E. (2002). Model-based clustering, discriminant analysis, and density
      estimation. Journal of the American Statistical Association 97, 611-631.

    Examples
    --------
    >>> import numpy as np
    >>> import epicurves as ec
    >>> peaks = np.repeat([10, 20], 6)[:, None] + np.linspace(0, 1, 12)[:, None]
    >>> curves = np.exp(-(((np.arange(30) - peaks) / 4) ** 2))
    >>> np.bincount(ec.CurveMixture(n_clusters=2).fit_predict(curves))
    array([6, 6])
    """

    def __init__(
        self,
        n_clusters: int | Literal["auto"] = "auto",
        *,
        by: Literal["auto", "size-and-timing", "shape"] = "auto",
        n_components: int | Literal["share", "aic"] = "share",
        covariance: Literal["auto", "shared", "separate"] = "auto",
        starts: int = 50,
        kind: str | None = None,
        times: ArrayLike | None = None,
        resamples: int = 0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.by = by
        self.n_components = n_components
        self.covariance = covariance
        self.starts = starts
        self.kind = kind
        self.times = times
        self.resamples = resamples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves.
        y : None
            Ignored.

        Returns
        -------
        self : CurveMixture
        """
        curves, row_count = self._validate_curves(X, reset=True)
        self.result_ = cluster(
            curves,
            clusters=self.n_clusters,
            by=self.by,
            components=self.n_components,
            covariance=self.covariance,
            starts=self.starts,
            kind=self.kind,
            resamples=self.resamples,
            seed=self._draw_seed(),
        )
        self.weights_ = self.result_.probabilities.mean().to_numpy()
        self.labels_ = np.full(row_count, self.weights_.argmax())
        self.labels_[curves.index] = self.result_.labels - 1
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the posterior probability of each cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves. A row without observations gets `weights_`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_clusters)
        """
        check_is_fitted(self)
        curves, row_count = self._validate_curves(X, reset=False)
        probabilities = np.tile(self.weights_, (row_count, 1))
        if len(curves):
            probabilities[curves.index] = self.result_.assign(curves)
        return probabilities

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Find the most probable cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        return self.predict_proba(X).argmax(axis=1)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Compute the mean log-likelihood of the curves' features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The curves.
        y : None
            Ignored.

        Returns
        -------
        log_likelihood : float
            It is comparable only between fits that have the same features.
        """
        check_is_fitted(self)
        curves, _ = self._validate_curves(X, reset=False)
        mixture = self.result_.mixture
        _, log_likelihood = mixture.predict(mixture.features.transform(curves, None).to_numpy())
        return log_likelihood / len(curves)
