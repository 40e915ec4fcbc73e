"""Sparse-representation classification (Wright et al. 2009)."""

import numpy as np

from apetrap.arrays import Floats, Integers

L1_PENALTY = 0.02
_ADMM_RHO = 0.5
_RELAXATION = 1.7


class SparseClassifier:
    """Codes a face as a sparse sum of `atoms`, which has a unit-length row per gallery face."""

    def __init__(self, atoms: Floats, labels: Integers, class_count: int) -> None:
        self._atoms = atoms.astype(np.float32)
        self._class_indices = [np.flatnonzero(labels == label) for label in range(class_count)]
        # By the matrix inversion lemma, only a features x features inverse is needed.
        inverse = np.linalg.inv(_ADMM_RHO * np.eye(atoms.shape[1]) + self._atoms.T @ self._atoms)
        self._solver = (inverse @ self._atoms.T).astype(np.float32)

    def compute_coefficients(self, features: Floats, iteration_count: int = 40) -> Floats:
        """Minimise |row - p @ atoms|^2 / 2 + L1_PENALTY |p|_1 for each row, by ADMM."""
        features = features.astype(np.float32)
        sparse, dual = np.zeros((2, len(features), len(self._atoms)), np.float32)
        for _ in range(iteration_count):
            residual = features - (sparse - dual) @ self._atoms
            dense = sparse + _RELAXATION * (residual @ self._solver - dual)
            dense += dual
            dual = np.clip(dense, -L1_PENALTY / _ADMM_RHO, L1_PENALTY / _ADMM_RHO)
            sparse = dense - dual
        return np.asarray(sparse)

    def compute_residuals(self, features: Floats) -> tuple[Floats, Floats]:
        """Return each row's residual per class, and its sparsity concentration index."""
        coefficients, class_count = self.compute_coefficients(features), len(self._class_indices)
        residuals, l1_norms = np.empty((2, len(features), class_count))
        for label, indices in enumerate(self._class_indices):
            weights = coefficients[:, indices]
            residuals[:, label] = np.linalg.norm(features - weights @ self._atoms[indices], axis=1)
            l1_norms[:, label] = np.abs(weights).sum(1)
        peak_to_mean = class_count * l1_norms.max(1) / (l1_norms.sum(1) + 1e-9)
        return residuals, ((peak_to_mean - 1) / max(class_count - 1, 1)).clip(0, 1)
