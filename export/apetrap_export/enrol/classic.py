"""Fit the paper's sparse-representation and SVM classifiers to a gallery."""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from apetrap.arrays import Floats, Integers
from apetrap.faces.sample import FaceSample
from apetrap.identity.classic.classifier import ClassicClassifier, fuse_scores
from apetrap.identity.classic.gabor import extract_gabor_features
from apetrap.identity.classic.sparse import SparseClassifier
from apetrap.identity.classic.surf import extract_surf_features
from apetrap.identity.scores import FrameScores, normalise_rows
from apetrap_export.sklearn_onnx import convert_to_onnx

_PCA_SIZE = 400
_LPP_SIZE = 160
_LPP_SHRINKAGE = 0.3
_SVM_C = 10.0
_SVM_GAMMA = 0.25


class ClassicTrainer:
    """Precomputes the unsupervised steps, which all cross-validation folds share."""

    min_individuals = 2

    def __init__(self, samples: Sequence[FaceSample], labels: Integers) -> None:
        gabor = np.array([extract_gabor_features(sample.crop) for sample in samples])
        self._surf = np.array([extract_surf_features(sample.crop) for sample in samples])
        self._pca = PCA(min(_PCA_SIZE, len(labels)), svd_solver="randomized", random_state=0)
        self._gabor, self._labels = self._pca.fit_transform(gabor), labels
        self._kernel = rbf_kernel(self._surf, gamma=_SVM_GAMMA).astype(float)

    def build_classifier(self) -> ClassicClassifier:
        projection = fit_lpp(self._gabor, self._labels)
        return ClassicClassifier(
            self._pca.mean_.astype(np.float32),
            (self._pca.components_.T @ projection).astype(np.float32),
            normalise_rows(self._gabor @ projection).astype(np.float32),
            self._labels,
            convert_to_onnx(_fit_svm("rbf", self._surf, self._labels), self._surf),
        )

    def score_fold(self, gallery_indices: Integers, query_indices: Integers) -> FrameScores:
        classes, labels = np.unique(self._labels[gallery_indices], return_inverse=True)
        features = normalise_rows(self._gabor @ fit_lpp(self._gabor[gallery_indices], labels))
        sparse = SparseClassifier(features[gallery_indices], labels, len(classes))
        gallery_kernel = self._kernel[np.ix_(gallery_indices, gallery_indices)]
        svm = _fit_svm("precomputed", gallery_kernel, labels)
        margins = svm.decision_function(self._kernel[np.ix_(query_indices, gallery_indices)])
        if margins.ndim == 1:  # with two classes, scikit-learn flips the sign and drops an axis
            margins = -margins[:, None]
        return fuse_scores(*sparse.compute_residuals(features[query_indices]), margins)


def fit_lpp(features: Floats, labels: Integers) -> Floats:
    """Fit a locality preserving projection (He and Niyogi) with a within-class heat kernel."""
    features, dimension = features.astype(float), features.shape[1]
    local_scatter, total_scatter = np.zeros((2, dimension, dimension))
    kernel_width = 2 * features.var(0).sum() + 1e-12
    for label in np.unique(labels):
        rows = features[labels == label]
        affinity = rbf_kernel(rows, gamma=1 / kernel_width) / len(rows)
        class_scatter = rows.T * affinity.sum(1) @ rows
        total_scatter += class_scatter
        local_scatter += class_scatter - rows.T @ affinity @ rows
    # Without shrinkage, the projection overfits the noise in a small gallery.
    ridge = _LPP_SHRINKAGE * np.trace(total_scatter) / dimension + 1e-12
    local_scatter += ridge * np.eye(dimension)
    eigenvectors: Floats = scipy.linalg.eigh(total_scatter, local_scatter)[1][:, ::-1]
    return eigenvectors[:, :_LPP_SIZE]


def _fit_svm(kernel: str, features: Floats, labels: Integers) -> SVC:
    svm = SVC(C=_SVM_C, kernel=kernel, gamma=_SVM_GAMMA, decision_function_shape="ovo")
    # With one or two samples per class, scikit-learn warns that this may be regression.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return svm.fit(features, labels)
